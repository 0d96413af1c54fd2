// RUN: xtac-opt %s --tfl-apply-rewrites='rules=halves-are-floats,sparse-weights-are-dense,sparse-weights-are-nearly-dense,narrow-weights-are-bytes,factor-is-widened,scales-are-product,rows-are-scaled-after-lookup,hybrid-layer-is-float,detections-are-of-floats' | FileCheck %s

// CHECK-LABEL: @halves_are_floats(
// CHECK-NOT:   tfl.dequantize
// CHECK:       tfl.add{{[" (].*}}tensor<2x2xf32>
// CHECK-NEXT:  return
func.func @halves_are_floats(%arg0: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[[2.502440e-01, 7.944330e-01], [5.512700e-01, -5.498050e-01]]> : tensor<2x2xf16>}> : () -> tensor<2x2xf16>
  %1 = "tfl.dequantize"(%0) : (tensor<2x2xf16>) -> tensor<2x2xf32>
  %2 = tfl.add %arg0, %1 {fused_activation_function = "NONE"} : tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}

// CHECK-LABEL: @sparse_weights_are_dense(
// CHECK:       tfl.densify{{[" (].*}}tensor<4x4xf32>
// CHECK:       tfl.fully_connected{{[" (].*}}tensor<2x4xf32>
// CHECK-NEXT:  return
func.func @sparse_weights_are_dense(%arg0: tensor<2x4xf32> {xtac.range = [-4.000000e+00, 4.000000e+00]}) -> tensor<2x4xf32> {
  %0 = "tfl.pseudo_sparse_const"() <{compressed_data = dense<[1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00]> : tensor<4xf32>, s_param = #tfl.sparsity_parameter<traversal_order = [0, 1], block_map = [], dim_metadata = <format = DENSE, dense_size = 4, segments = [], indices = []>, <format = SPARSE_CSR, dense_size = 0, segments = [0, 1, 2, 3, 4], indices = [0, 1, 2, 3]>>, value = dense<0.000000e+00> : tensor<4x4xf32>}> : () -> tensor<4x4xf32>
  %1 = "tfl.no_value"() <{value}> : () -> none
  %2 = "tfl.fully_connected"(%arg0, %0, %1) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<2x4xf32>, tensor<4x4xf32>, none) -> tensor<2x4xf32>
  return %2 : tensor<2x4xf32>
}

// CHECK-LABEL: @sparse_weights_are_nearly_dense(
// CHECK:       tfl.densify{{[" (].*}}tensor<4x4xf32>
// CHECK:       tfl.fully_connected{{[" (].*}}tensor<2x4xf32>
// CHECK-NEXT:  return
func.func @sparse_weights_are_nearly_dense(%arg0: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "tfl.pseudo_sparse_const"() <{compressed_data = dense<[1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00]> : tensor<4xf32>, s_param = #tfl.sparsity_parameter<traversal_order = [0, 1], block_map = [], dim_metadata = <format = DENSE, dense_size = 4, segments = [], indices = []>, <format = SPARSE_CSR, dense_size = 0, segments = [0, 1, 2, 3, 4], indices = [0, 1, 2, 3]>>, value = dense<0.000000e+00> : tensor<4x4xf32>}> : () -> tensor<4x4xf32>
  %1 = "tfl.no_value"() <{value}> : () -> none
  %2 = "tfl.fully_connected"(%arg0, %0, %1) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<2x4xf32>, tensor<4x4xf32>, none) -> tensor<2x4xf32>
  return %2 : tensor<2x4xf32>
}

// CHECK-LABEL: @narrow_weights_are_bytes(
// CHECK:       tfl.fully_connected{{[" (].*}}tensor<2x4x!quant.uniform<i8:f32, 0.019999999552965164:3>>
// CHECK-NEXT:  return
func.func @narrow_weights_are_bytes(%arg0: tensor<2x8x!quant.uniform<i8:f32, 0.019999999552965164:3>>) -> tensor<2x4x!quant.uniform<i8:f32, 0.019999999552965164:3>> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<4x!quant.uniform<i32:f32:0, {1.9999999494757503E-4,3.9999998989515007E-4,5.9999997029080987E-4,7.9999997979030013E-4}>>, value = dense<[-4, -3, -2, -1]> : tensor<4xi32>}> : () -> tensor<4x!quant.uniform<i32:f32:0, {1.9999999494757503E-4,3.9999998989515007E-4,5.9999997029080987E-4,7.9999997979030013E-4}>>
  %1 = "tfl.pseudo_qconst"() <{qtype = tensor<4x8x!quant.uniform<i4:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>, value = dense<[[7, 2, 2, 6, 1, 4, 5, -5], [-8, -4, -4, 5, 6, -8, -1, 5], [-6, 4, -7, -1, 5, -4, -3, -4], [3, -4, 7, -1, -1, 0, 1, 0]]> : tensor<4x8xi4>}> : () -> tensor<4x8x!quant.uniform<i4:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>
  %2 = "tfl.fully_connected"(%arg0, %1, %0) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<2x8x!quant.uniform<i8:f32, 0.019999999552965164:3>>, tensor<4x8x!quant.uniform<i4:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>, tensor<4x!quant.uniform<i32:f32:0, {1.9999999494757503E-4,3.9999998989515007E-4,5.9999997029080987E-4,7.9999997979030013E-4}>>) -> tensor<2x4x!quant.uniform<i8:f32, 0.019999999552965164:3>>
  return %2 : tensor<2x4x!quant.uniform<i8:f32, 0.019999999552965164:3>>
}

// CHECK-LABEL: @factor_is_widened(
// CHECK:       tfl.quantize{{[" (].*}}tensor<4x3x!quant.uniform<i16:f32, 0.0010000000474974513>>
// CHECK:       tfl.batch_matmul{{[" (].*}}tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>
// CHECK-NEXT:  return
func.func @factor_is_widened(%arg0: tensor<2x4x!quant.uniform<i16:f32, 2.44140625E-4>>, %arg1: tensor<4x3x!quant.uniform<i8:f32, 0.0010000000474974513>>) -> tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>> {
  %0 = "tfl.batch_matmul"(%arg0, %arg1) <{adj_x = false, adj_y = false, asymmetric_quantize_inputs = false}> : (tensor<2x4x!quant.uniform<i16:f32, 2.44140625E-4>>, tensor<4x3x!quant.uniform<i8:f32, 0.0010000000474974513>>) -> tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>
  return %0 : tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>
}

// CHECK-LABEL: @scales_are_product(
// CHECK:       tfl.cast{{[" (].*}}tensor<4x2xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<4x2xf32>
// CHECK:       tfl.add{{[" (].*}}tensor<4x2xf32>
// CHECK-NEXT:  return
func.func @scales_are_product(%arg0: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<4x2x!quant.uniform<i8:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>, value = dense<[[113, 32], [47, 101], [20, 70], [85, -71]]> : tensor<4x2xi8>}> : () -> tensor<4x2x!quant.uniform<i8:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>
  %1 = "tfl.dequantize"(%0) : (tensor<4x2x!quant.uniform<i8:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>) -> tensor<4x2xf32>
  %2 = tfl.add %arg0, %1 {fused_activation_function = "NONE"} : tensor<4x2xf32>
  return %2 : tensor<4x2xf32>
}

// CHECK-LABEL: @rows_are_scaled_after_lookup(
// CHECK:       tfl.gather{{[" (].*}}tensor<5x1xf32>
// CHECK:       tfl.gather{{[" (].*}}tensor<5x8xi8>
// CHECK:       tfl.cast{{[" (].*}}tensor<5x8xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<5x8xf32>
// CHECK-NEXT:  return
func.func @rows_are_scaled_after_lookup(%arg0: tensor<5xi32>) -> tensor<5x8xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<4x8x!quant.uniform<i8:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>, value = dense<[[113, 32, 47, 101, 20, 70, 85, -71], [-114, -52, -56, 95, 105, -127, -1, 82], [-95, 76, -98, -9, 81, -51, -41, -57], [56, -63, 125, -15, -6, 1, 21, 13]]> : tensor<4x8xi8>}> : () -> tensor<4x8x!quant.uniform<i8:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>
  %1 = "tfl.embedding_lookup"(%arg0, %0) : (tensor<5xi32>, tensor<4x8x!quant.uniform<i8:f32:0, {0.0099999997764825821,0.019999999552965164,0.029999999329447746,0.039999999105930328}>>) -> tensor<5x8xf32>
  return %1 : tensor<5x8xf32>
}

// CHECK-LABEL: @hybrid_layer_is_float(
// CHECK:       tfl.dequantize{{[" (].*}}tensor<4x8xf32>
// CHECK:       tfl.fully_connected{{[" (].*}}tensor<2x4xf32>
// CHECK-NEXT:  return
func.func @hybrid_layer_is_float(%arg0: tensor<2x8xf32>) -> tensor<2x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[-4.000000e+00, -3.000000e+00, -2.000000e+00, -1.000000e+00]> : tensor<4xf32>}> : () -> tensor<4xf32>
  %1 = "tfl.pseudo_qconst"() <{qtype = tensor<4x8x!quant.uniform<i8:f32, 0.0099999997764825821>>, value = dense<[[113, 32, 47, 101, 20, 70, 85, -71], [-114, -52, -56, 95, 105, -127, -1, 82], [-95, 76, -98, -9, 81, -51, -41, -57], [56, -63, 125, -15, -6, 1, 21, 13]]> : tensor<4x8xi8>}> : () -> tensor<4x8x!quant.uniform<i8:f32, 0.0099999997764825821>>
  %2 = "tfl.fully_connected"(%arg0, %1, %0) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<2x8xf32>, tensor<4x8x!quant.uniform<i8:f32, 0.0099999997764825821>>, tensor<4xf32>) -> tensor<2x4xf32>
  return %2 : tensor<2x4xf32>
}

// CHECK-LABEL: @detections_are_of_floats(
// CHECK:       tfl.dequantize{{[" (].*}}tensor<1x6x4xf32>
// CHECK:       tfl.dequantize{{[" (].*}}tensor<1x6x3xf32>
// CHECK:       tfl.dequantize{{[" (].*}}tensor<6x4xf32>
// CHECK:       tfl.custom{{[" (].*}}tensor<*xf32>
// CHECK-NEXT:  return
func.func @detections_are_of_floats(%arg0: tensor<1x6x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>, %arg1: tensor<1x6x3x!quant.uniform<u8:f32, 0.019999999552965164:131>>) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>) {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<6x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>, value = dense<[[136, 140, 144, 148], [153, 157, 161, 165], [169, 173, 177, 181], [186, 190, 194, 198], [202, 206, 210, 214], [219, 223, 227, 231]]> : tensor<6x4xui8>}> : () -> tensor<6x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>
  %1:4 = "tfl.custom"(%arg0, %arg1, %0) <{custom_code = "TFLite_Detection_PostProcess", custom_option = #tfl<const_bytes : "0x6D61785F646574656374696F6E73006D61785F636C61737365735F7065725F646574656374696F6E006E756D5F636C6173736573006E6D735F73636F72655F7468726573686F6C64006E6D735F696F755F7468726573686F6C6400785F7363616C6500795F7363616C6500685F7363616C6500775F7363616C650009116E7E364B580F28210000000C0000000000000001000000000000000900000000000000000000000000244001000000000000000300000000000000000000000000E03F9A9999999999B93F02000000000000000000000000002440000000000000244000000000000024400F07070F0F070F0F0F512701">}> : (tensor<1x6x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>, tensor<1x6x3x!quant.uniform<u8:f32, 0.019999999552965164:131>>, tensor<6x4x!quant.uniform<u8:f32, 0.019999999552965164:131>>) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>)
  return %1#0, %1#1, %1#2, %1#3 : tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>
}
