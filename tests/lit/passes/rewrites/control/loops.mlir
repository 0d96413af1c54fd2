// RUN: xtac-opt %s --tfl-apply-rewrites='rules=loop-is-its-turns' | FileCheck %s
// RUN: xtac-opt %s --tfl-apply-rewrites='rules=invariants-leave-loop' | FileCheck %s --check-prefix=HOIST

// CHECK-LABEL: @grows(
// CHECK-NOT:   tfl.while
// CHECK:       %[[ONE:[0-9]+]] = "tfl.tanh"(%arg0)
// CHECK-NEXT:  %[[TWO:[0-9]+]] = "tfl.tanh"(%[[ONE]])
// CHECK-NEXT:  %[[ALL:[0-9]+]] = "tfl.concatenation"(%arg0, %[[ONE]], %[[TWO]]){{.*}} -> tensor<3x4xf32>
// CHECK-NEXT:  return %[[ALL]] : tensor<3x4xf32>
func.func @grows(%x: tensor<1x4xf32>) -> tensor<?x4xf32> {
  %zero = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %0:3 = "tfl.while"(%zero, %x, %x) ({
  ^bb0(%i: tensor<i32>, %last: tensor<1x4xf32>, %rows: tensor<?x4xf32>):
    %two = "tfl.pseudo_const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %more = "tfl.less"(%i, %two) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tfl.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %last: tensor<1x4xf32>, %rows: tensor<?x4xf32>):
    %one = "tfl.pseudo_const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %next = tfl.add %i, %one {fused_activation_function = "NONE"} : tensor<i32>
    %row = "tfl.tanh"(%last) : (tensor<1x4xf32>) -> tensor<1x4xf32>
    %longer = "tfl.concatenation"(%rows, %row) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (tensor<?x4xf32>, tensor<1x4xf32>) -> tensor<?x4xf32>
    "tfl.yield"(%next, %row, %longer) : (tensor<i32>, tensor<1x4xf32>, tensor<?x4xf32>) -> ()
  }) : (tensor<i32>, tensor<1x4xf32>, tensor<1x4xf32>) -> (tensor<i32>, tensor<1x4xf32>, tensor<?x4xf32>)
  return %0#2 : tensor<?x4xf32>
}

// CHECK-LABEL: @open_ended(
// CHECK-NEXT:  "tfl.while"
// HOIST-LABEL: @open_ended(
// HOIST-NEXT:  %[[STEP:[0-9]+]] = "tfl.exp"(%arg1)
// HOIST-NEXT:  "tfl.while"(%arg0, %arg1, %[[STEP]])
// HOIST:       }, {
// HOIST-NEXT:  ^bb0(%[[SUM:arg[0-9]+]]: tensor<f32>, %[[Y:arg[0-9]+]]: tensor<f32>, %[[Z:arg[0-9]+]]: tensor<f32>):
// HOIST-NEXT:  %[[NEXT:[0-9]+]] = tfl.add %[[SUM]], %[[Z]]
// HOIST-NEXT:  "tfl.yield"(%[[NEXT]], %[[Y]], %[[Z]])
func.func @open_ended(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %0:2 = "tfl.while"(%x, %y) ({
  ^bb0(%sum: tensor<f32>, %fixed: tensor<f32>):
    %more = "tfl.less"(%sum, %fixed) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    "tfl.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%sum: tensor<f32>, %fixed: tensor<f32>):
    %step = "tfl.exp"(%fixed) : (tensor<f32>) -> tensor<f32>
    %next = tfl.add %sum, %step {fused_activation_function = "NONE"} : tensor<f32>
    "tfl.yield"(%next, %fixed) : (tensor<f32>, tensor<f32>) -> ()
  }) : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %0#0 : tensor<f32>
}
