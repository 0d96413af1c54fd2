// RUN: xtac-opt %s --tfl-apply-rewrites='rules=fixed-choice-is-its-branch,choice-is-select' | FileCheck %s

// CHECK-LABEL: @computed(
// CHECK-NEXT:  %[[LOG:[0-9]+]] = "tfl.log"(%arg1)
// CHECK:       %[[MASK:[0-9]+]] = "tfl.reshape"(%arg0,{{.*}} -> tensor<1x1xi1>
// CHECK-NEXT:  %[[CHOSEN:[0-9]+]] = "tfl.select_v2"(%[[MASK]], %[[LOG]], %arg1)
// CHECK-NEXT:  return %[[CHOSEN]]
func.func @computed(%test: tensor<i1>, %x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "tfl.if"(%test) ({
    %1 = "tfl.log"(%x) : (tensor<2x4xf32>) -> tensor<2x4xf32>
    "tfl.yield"(%1) : (tensor<2x4xf32>) -> ()
  }, {
    "tfl.yield"(%x) : (tensor<2x4xf32>) -> ()
  }) : (tensor<i1>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @fixed(
// CHECK-NEXT:  %[[ABS:[0-9]+]] = "tfl.abs"(%arg0)
// CHECK-NEXT:  return %[[ABS]]
func.func @fixed(%x: tensor<4xf32>) -> tensor<4xf32> {
  %test = "tfl.pseudo_const"() <{value = dense<false> : tensor<i1>}> : () -> tensor<i1>
  %0 = "tfl.if"(%test) ({
    %1 = "tfl.log"(%x) : (tensor<4xf32>) -> tensor<4xf32>
    "tfl.yield"(%1) : (tensor<4xf32>) -> ()
  }, {
    %1 = "tfl.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
    "tfl.yield"(%1) : (tensor<4xf32>) -> ()
  }) : (tensor<i1>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
