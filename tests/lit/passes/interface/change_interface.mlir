// RUN: xtac-opt %s --tfl-change-interface='target=litert-gpu' | FileCheck %s
// RUN: xtac check %s -t litert-gpu | FileCheck %s --check-prefix=OFFER

// OFFER: one is int64; --allow-interface-change can cure that

// CHECK:       xtac_interface_changes
// CHECK-LABEL: @main(%arg0: tensor<1x6x5x8xf32>) -> tensor<1x6x5xi32>
// CHECK:       "tfl.reshape"(%arg0, {{.*}} -> tensor<1x2x3x5x8xf32>
// CHECK:       %[[WIDE:[0-9]+]] = "tfl.arg_max"
// CHECK-NEXT:  %[[NARROW:[0-9]+]] = "tfl.cast"(%[[WIDE]])
// CHECK-NEXT:  return %[[NARROW]]
func.func @main(%x: tensor<1x2x3x5x8xf32>) -> tensor<1x6x5xi64> {
  %shape = "tfl.pseudo_const"() <{value = dense<[1, 6, 5, 8]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %axis = "tfl.pseudo_const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
  %0 = "tfl.tanh"(%x) : (tensor<1x2x3x5x8xf32>) -> tensor<1x2x3x5x8xf32>
  %1 = "tfl.reshape"(%0, %shape) : (tensor<1x2x3x5x8xf32>, tensor<4xi32>) -> tensor<1x6x5x8xf32>
  %2 = "tfl.arg_max"(%1, %axis) : (tensor<1x6x5x8xf32>, tensor<i32>) -> tensor<1x6x5xi64>
  return %2 : tensor<1x6x5xi64>
}
