// RUN: xtac-opt %s --tfl-target-annotation=device-specs=litert-gpu --tfl-rescale='sizes=0.arg0=10,0.0=19,0.1=0' | FileCheck %s

// The sum stays at 1/256 of its size, and the small weights take that factor.
// CHECK:      dense<3.906250e-03>
// CHECK-NEXT: %[[X:[0-9]+]] = tfl.mul(%arg0,
// CHECK-NEXT: %[[SUM:[0-9]+]] = "tfl.sum"(%[[X]],
// CHECK-NOT:  tfl.mul
// CHECK:      "tfl.fully_connected"(%[[SUM]],
func.func @main(%x: tensor<1x512x4xf32>) -> tensor<1x4xf32> {
  %axis = arith.constant dense<1> : tensor<1xi32>
  %weights = arith.constant dense<1.0e-6> : tensor<4x4xf32>
  %none = "tfl.no_value"() {value} : () -> none
  %0 = "tfl.sum"(%x, %axis) {keep_dims = false} : (tensor<1x512x4xf32>, tensor<1xi32>) -> tensor<1x4xf32>
  %1 = "tfl.fully_connected"(%0, %weights, %none) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<1x4xf32>, tensor<4x4xf32>, none) -> tensor<1x4xf32>
  return %1 : tensor<1x4xf32>
}
