// RUN: xtac-opt %s --tfl-apply-rewrites='rules=unsigned-op-is-signed,unsigned-op-is-nearly-signed,parts-are-requantized,unsigned-layer-is-nearly-signed,changes-of-sign-cancel' | FileCheck %s

// CHECK-LABEL: @unsigned_op_is_signed(
// CHECK:       tfl.quantize{{[" (].*}}tensor<2x2x3x4x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.pad{{[" (].*}}tensor<2x2x3x7x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.quantize{{[" (].*}}tensor<2x2x3x7x!quant.uniform<u8:f32, 0.019999999552965164:131>>
// CHECK-NEXT:  return
func.func @unsigned_op_is_signed(%arg0: tensor<2x2x3x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>) -> tensor<2x2x3x7x!quant.uniform<u8:f32, 0.019999999552965164:131>> {
  %0 = "tfl.pseudo_const"() <{value = dense<[[0, 0], [0, 0], [0, 0], [1, 2]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
  %1 = "tfl.pad"(%arg0, %0) : (tensor<2x2x3x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>, tensor<4x2xi32>) -> tensor<2x2x3x7x!quant.uniform<u8:f32, 0.019999999552965164:131>>
  return %1 : tensor<2x2x3x7x!quant.uniform<u8:f32, 0.019999999552965164:131>>
}

// CHECK-LABEL: @unsigned_op_is_nearly_signed(
// CHECK:       tfl.quantize{{[" (].*}}tensor<2x2x3x4x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.quantize{{[" (].*}}tensor<4x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.add{{[" (].*}}tensor<2x2x3x4x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.quantize{{[" (].*}}tensor<2x2x3x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>
// CHECK-NEXT:  return
func.func @unsigned_op_is_nearly_signed(%arg0: tensor<2x2x3x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>, %arg1: tensor<4x!quant.uniform<u8:f32, 0.019999999552965164:131>>) -> tensor<2x2x3x4x!quant.uniform<u8:f32, 0.019999999552965164:131>> {
  %0 = tfl.add(%arg0, %arg1) <{fused_activation_function = "NONE"}> : (tensor<2x2x3x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>, tensor<4x!quant.uniform<u8:f32, 0.019999999552965164:131>>) -> tensor<2x2x3x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>
  return %0 : tensor<2x2x3x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>
}

// CHECK-LABEL: @parts_are_requantized(
// CHECK:       tfl.quantize{{[" (].*}}tensor<8x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.quantize{{[" (].*}}tensor<8x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.concatenation{{[" (].*}}tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK-NEXT:  tfl.quantize{{[" (].*}}tensor<16x!quant.uniform<u8:f32, 0.019999999552965164:131>>
// CHECK-NEXT:  return
func.func @parts_are_requantized(%arg0: tensor<8x!quant.uniform<u8:f32, 0.019999999552965164:131>>, %arg1: tensor<8x!quant.uniform<u8:f32, 0.0099999997764825821:3>>) -> tensor<16x!quant.uniform<u8:f32, 0.019999999552965164:131>> {
  %0 = "tfl.concatenation"(%arg0, %arg1) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (tensor<8x!quant.uniform<u8:f32, 0.019999999552965164:131>>, tensor<8x!quant.uniform<u8:f32, 0.0099999997764825821:3>>) -> tensor<16x!quant.uniform<u8:f32, 0.019999999552965164:131>>
  return %0 : tensor<16x!quant.uniform<u8:f32, 0.019999999552965164:131>>
}

// CHECK-LABEL: @unsigned_layer_is_nearly_signed(
// CHECK:       tfl.quantize{{[" (].*}}tensor<2x8x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.fully_connected{{[" (].*}}tensor<2x5x!quant.uniform<i8:f32, 0.019999999552965164:-8>>
// CHECK:       tfl.quantize{{[" (].*}}tensor<2x5x!quant.uniform<u8:f32, 0.019999999552965164:120>>
// CHECK-NEXT:  return
func.func @unsigned_layer_is_nearly_signed(%arg0: tensor<2x8x!quant.uniform<u8:f32, 0.019999999552965164:131>>) -> tensor<2x5x!quant.uniform<u8:f32, 0.019999999552965164:120>> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<5x!quant.uniform<i32:f32, 4.0000002627493814E-5>>, value = dense<[-4, -3, -2, -1, 0]> : tensor<5xi32>}> : () -> tensor<5x!quant.uniform<i32:f32, 4.0000002627493814E-5>>
  %1 = "tfl.pseudo_qconst"() <{qtype = tensor<5x8x!quant.uniform<u8:f32, 0.0020000000949949026:150>>, value = dense<[[241, 160, 175, 229, 148, 198, 213, 57], [14, 76, 72, 223, 233, 1, 127, 210], [33, 204, 30, 119, 209, 77, 87, 71], [184, 65, 253, 113, 122, 129, 149, 141], [130, 254, 206, 202, 179, 159, 87, 253]]> : tensor<5x8xui8>}> : () -> tensor<5x8x!quant.uniform<u8:f32, 0.0020000000949949026:150>>
  %2 = "tfl.fully_connected"(%arg0, %1, %0) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<2x8x!quant.uniform<u8:f32, 0.019999999552965164:131>>, tensor<5x8x!quant.uniform<u8:f32, 0.0020000000949949026:150>>, tensor<5x!quant.uniform<i32:f32, 4.0000002627493814E-5>>) -> tensor<2x5x!quant.uniform<u8:f32, 0.019999999552965164:120>>
  return %2 : tensor<2x5x!quant.uniform<u8:f32, 0.019999999552965164:120>>
}

// CHECK-LABEL: @changes_of_sign_cancel(
// CHECK:       tfl.abs{{[" (].*}}tensor<2x8x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK-NOT:   tfl.quantize
// CHECK:       tfl.reshape{{[" (].*}}tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK:       tfl.abs{{[" (].*}}tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK-NEXT:  return
func.func @changes_of_sign_cancel(%arg0: tensor<2x8x!quant.uniform<i8:f32, 0.019999999552965164:3>>) -> tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>> {
  %0 = "tfl.abs"(%arg0) : (tensor<2x8x!quant.uniform<i8:f32, 0.019999999552965164:3>>) -> tensor<2x8x!quant.uniform<i8:f32, 0.019999999552965164:3>>
  %1 = "tfl.quantize"(%0) <{qtype = tensor<2x8x!quant.uniform<u8:f32, 0.019999999552965164:131>>}> : (tensor<2x8x!quant.uniform<i8:f32, 0.019999999552965164:3>>) -> tensor<2x8x!quant.uniform<u8:f32, 0.019999999552965164:131>>
  %2 = "tfl.pseudo_const"() <{value = dense<16> : tensor<1xi32>}> : () -> tensor<1xi32>
  %3 = "tfl.reshape"(%1, %2) : (tensor<2x8x!quant.uniform<u8:f32, 0.019999999552965164:131>>, tensor<1xi32>) -> tensor<16x!quant.uniform<u8:f32, 0.019999999552965164:131>>
  %4 = "tfl.quantize"(%3) <{qtype = tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>>}> : (tensor<16x!quant.uniform<u8:f32, 0.019999999552965164:131>>) -> tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>>
  %5 = "tfl.abs"(%4) : (tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>>) -> tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>>
  return %5 : tensor<16x!quant.uniform<i8:f32, 0.019999999552965164:3>>
}
