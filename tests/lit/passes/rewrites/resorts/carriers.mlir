// RUN: xtac-opt %s --tfl-apply-rewrites='rules=integers-are-carried-as-floats,integers-are-carried-in-halves,reals-are-carried-as-floats,cast-of-bytes-is-dequantize,cast-to-bytes-is-quantize' | FileCheck %s

// CHECK-LABEL: @integers_are_carried_as_floats(
// CHECK:       tfl.cast{{[" (].*}}tensor<2x2x3x4xf32>
// CHECK:       tfl.gather{{[" (].*}}tensor<2x2x3x3xf32>
// CHECK:       tfl.cast{{[" (].*}}tensor<2x2x3x3x!quant.uniform<i16:f32, 2.44140625E-4>>
// CHECK-NEXT:  return
func.func @integers_are_carried_as_floats(%arg0: tensor<2x2x3x4x!quant.uniform<i16:f32, 2.44140625E-4>>, %arg1: tensor<3xi32>) -> tensor<2x2x3x3x!quant.uniform<i16:f32, 2.44140625E-4>> {
  %0 = "tfl.gather"(%arg0, %arg1) <{axis = 3 : i32, batch_dims = 0 : i32}> : (tensor<2x2x3x4x!quant.uniform<i16:f32, 2.44140625E-4>>, tensor<3xi32>) -> tensor<2x2x3x3x!quant.uniform<i16:f32, 2.44140625E-4>>
  return %0 : tensor<2x2x3x3x!quant.uniform<i16:f32, 2.44140625E-4>>
}

// CHECK-LABEL: @integers_are_carried_in_halves(
// CHECK:       tfl.div{{[" (].*}}tensor<2x2x3x4xi32>
// CHECK:       tfl.cast{{[" (].*}}tensor<2x2x3x4xf32>
// CHECK:       tfl.transpose{{[" (].*}}tensor<4x3x2x2xf32>
// CHECK:       tfl.cast{{[" (].*}}tensor<4x3x2x2xi32>
// CHECK:       tfl.div{{[" (].*}}tensor<2x2x3x4xi32>
// CHECK:       tfl.mul{{[" (].*}}tensor<2x2x3x4xi32>
// CHECK:       tfl.sub{{[" (].*}}tensor<2x2x3x4xi32>
// CHECK:       tfl.cast{{[" (].*}}tensor<2x2x3x4xf32>
// CHECK:       tfl.transpose{{[" (].*}}tensor<4x3x2x2xf32>
// CHECK:       tfl.cast{{[" (].*}}tensor<4x3x2x2xi32>
// CHECK:       tfl.mul{{[" (].*}}tensor<4x3x2x2xi32>
// CHECK:       tfl.add{{[" (].*}}tensor<4x3x2x2xi32>
// CHECK-NEXT:  return
func.func @integers_are_carried_in_halves(%arg0: tensor<2x2x3x4xi32>) -> tensor<4x3x2x2xi32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[3, 2, 1, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %1 = "tfl.transpose"(%arg0, %0) : (tensor<2x2x3x4xi32>, tensor<4xi32>) -> tensor<4x3x2x2xi32>
  return %1 : tensor<4x3x2x2xi32>
}

// CHECK-LABEL: @reals_are_carried_as_floats(
// CHECK:       tfl.dequantize{{[" (].*}}tensor<1x2x2x4xf32>
// CHECK:       tfl.resize_bilinear{{[" (].*}}tensor<1x4x4x4xf32>
// CHECK:       tfl.quantize{{[" (].*}}tensor<1x4x4x4x!quant.uniform<i16:f32, 2.44140625E-4>>
// CHECK-NEXT:  return
func.func @reals_are_carried_as_floats(%arg0: tensor<1x2x2x4x!quant.uniform<i16:f32, 2.44140625E-4>>) -> tensor<1x4x4x4x!quant.uniform<i16:f32, 2.44140625E-4>> {
  %0 = "tfl.pseudo_const"() <{value = dense<4> : tensor<2xi32>}> : () -> tensor<2xi32>
  %1 = "tfl.resize_bilinear"(%arg0, %0) <{align_corners = false, half_pixel_centers = false}> : (tensor<1x2x2x4x!quant.uniform<i16:f32, 2.44140625E-4>>, tensor<2xi32>) -> tensor<1x4x4x4x!quant.uniform<i16:f32, 2.44140625E-4>>
  return %1 : tensor<1x4x4x4x!quant.uniform<i16:f32, 2.44140625E-4>>
}

// CHECK-LABEL: @cast_of_bytes_is_dequantize(
// CHECK:       tfl.reshape{{[" (].*}}tensor<64x!quant.uniform<u8:f32, 1.000000e+00>>
// CHECK:       tfl.dequantize{{[" (].*}}tensor<64xf32>
// CHECK-NEXT:  return
func.func @cast_of_bytes_is_dequantize(%arg0: tensor<64xui8>) -> tensor<64xf32> {
  %0 = "tfl.cast"(%arg0) : (tensor<64xui8>) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: @cast_to_bytes_is_quantize(
// CHECK:       tfl.minimum{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.maximum{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.cast{{[" (].*}}tensor<64xi32>
// CHECK:       tfl.add{{[" (].*}}tensor<64xi32>
// CHECK:       tfl.cast{{[" (].*}}tensor<64x!quant.uniform<i8:f32, 1.000000e+00:-128>>
// CHECK:       tfl.quantize{{[" (].*}}tensor<64x!quant.uniform<u8:f32, 1.000000e+00>>
// CHECK:       tfl.reshape{{[" (].*}}tensor<64xui8>
// CHECK-NEXT:  return
func.func @cast_to_bytes_is_quantize(%arg0: tensor<64xf32>) -> tensor<64xui8> {
  %0 = "tfl.cast"(%arg0) : (tensor<64xf32>) -> tensor<64xui8>
  return %0 : tensor<64xui8>
}
