// RUN: xtac-opt %s --tfl-order-ops | FileCheck %s --check-prefix=ORDER
// RUN: xtac-opt %s --tfl-order-ops --tfl-plan-arena | FileCheck %s --check-prefix=PLAN
// RUN: xtac-opt %s --tfl-order-ops --tfl-plan-arena --tfl-drop-arena-plan | FileCheck %s --check-prefix=ORDER

// Each large tensor is reduced before the next is made.
// ORDER-NOT:  OfflineMemoryAllocation
// ORDER:      tfl.broadcast_to
// ORDER-NOT:  {{tfl.broadcast_to|arena_offset}}
// ORDER:      tfl.sum
// ORDER:      tfl.broadcast_to
// ORDER:      tfl.sum

// The TANH writes over its operand.
// PLAN:      OfflineMemoryAllocation
// PLAN:      tfl.broadcast_to{{.*}}arena_offset = [[AT:[0-9]+]] :
// PLAN:      tfl.tanh{{.*}}arena_offset = [[AT]] :
func.func @main(%x: tensor<16xf32>) -> (tensor<16xf32>, tensor<16xf32>) {
  %shape = arith.constant dense<[100, 16]> : tensor<2xi32>
  %axis = arith.constant dense<0> : tensor<1xi32>
  %0 = "tfl.broadcast_to"(%x, %shape) : (tensor<16xf32>, tensor<2xi32>) -> tensor<100x16xf32>
  %1 = "tfl.broadcast_to"(%x, %shape) : (tensor<16xf32>, tensor<2xi32>) -> tensor<100x16xf32>
  %2 = "tfl.tanh"(%0) : (tensor<100x16xf32>) -> tensor<100x16xf32>
  %3 = "tfl.tanh"(%1) : (tensor<100x16xf32>) -> tensor<100x16xf32>
  %4 = "tfl.sum"(%2, %axis) {keep_dims = false} : (tensor<100x16xf32>, tensor<1xi32>) -> tensor<16xf32>
  %5 = "tfl.sum"(%3, %axis) {keep_dims = false} : (tensor<100x16xf32>, tensor<1xi32>) -> tensor<16xf32>
  return %4, %5 : tensor<16xf32>, tensor<16xf32>
}
