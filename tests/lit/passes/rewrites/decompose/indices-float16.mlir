// RUN: xtac-opt %s --tfl-apply-rewrites='rules=whole-floats-are-integers precision=fp16' | FileCheck %s

// CHECK-LABEL: @whole_floats_are_integers(
// CHECK:       %[[RELU6:[0-9]+]] = "tfl.relu6"(%arg0{{.*}} tensor<4xf32>
// CHECK:       %[[FLOOR:[0-9]+]] = "tfl.floor"(%[[RELU6]]{{.*}} tensor<4xf32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[FLOOR]]{{.*}} tensor<4xi32>
// CHECK:       dense<1001>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[CAST]], {{%[0-9]+}}{{.*}} tensor<4xi32>
// CHECK:       return %[[MUL]]
func.func @whole_floats_are_integers(%arg0: tensor<4xf32>) -> tensor<4xi32> {
  %0 = "tfl.relu6"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tfl.floor"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "tfl.pseudo_const"() <{value = dense<1.001000e+03> : tensor<f32>}> : () -> tensor<f32>
  %3 = tfl.mul(%1, %2) <{fused_activation_function = "NONE"}> : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %4 = "tfl.cast"(%3) : (tensor<4xf32>) -> tensor<4xi32>
  return %4 : tensor<4xi32>
}
