// RUN: xtac-opt %s --tfl-wide-in-float | FileCheck %s

// CHECK-LABEL: @casts_only_at_the_ends(
// CHECK-NEXT:  tfl.cast{{.*}} -> tensor<2x3xf32>
// CHECK:       tfl.softmax{{.*}} -> tensor<2x3xf32>
// CHECK-NOT:   tfl.cast
// CHECK:       tfl.gelu{{.*}} -> tensor<2x3xf32>
// CHECK:       tfl.round
// CHECK-NEXT:  tfl.cast{{.*}} -> tensor<2x3x!quant.uniform<i16
// CHECK-NEXT:  return
func.func @casts_only_at_the_ends(%arg0: tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>) -> tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>> {
  %0 = "tfl.softmax"(%arg0) <{beta = 1.000000e+00 : f32}> : (tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>) -> tensor<2x3x!quant.uniform<i16:f32, 3.0517578125E-5>>
  %1 = "tfl.gelu"(%0) <{approximate = false}> : (tensor<2x3x!quant.uniform<i16:f32, 3.0517578125E-5>>) -> tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>
  return %1 : tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>
}
