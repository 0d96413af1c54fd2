// RUN: xtac-opt %s --split-input-file --verify-diagnostics --tf-legalize-to-stablehlo | FileCheck %s

// Shapes come from the launch, shape arithmetic folds, and a written variable is one more result.
// CHECK: "tf.XlaLaunch"{{.*}}xtac.cluster = "cluster_0"
// CHECK: module @cluster_0 attributes {mhlo.num_replicas = 1 : i32, xtac.updates = [1]}
// CHECK-NEXT: func.func @main(%arg0: tensor<2x3xf32>, %arg1: tensor<6xf32> {xtac.variable}) -> tensor<6xf32>
// CHECK-NEXT: %0 = "stablehlo.reshape"(%arg0)
// CHECK-NEXT: %1 = "stablehlo.add"(%arg1, %0)
// CHECK-NEXT: return %1
!variable = tensor<!tf_type.resource<tensor<6xf32>>>
func.func @main(%x: tensor<2x3xf32>, %v: !variable) {
  "tf.XlaLaunch"(%x, %v) {function = @add, operandSegmentSizes = array<i32: 0, 1, 1>} : (tensor<2x3xf32>, !variable) -> ()
  return
}
func.func private @add(%x: tensor<*xf32>, %v: !variable) {
  %shape = "tf.VariableShape"(%v) : (!variable) -> tensor<?xi32>
  %flat = "tf.Reshape"(%x, %shape) : (tensor<*xf32>, tensor<?xi32>) -> tensor<*xf32>
  "tf.AssignAddVariableOp"(%v, %flat) : (!variable, tensor<*xf32>) -> ()
  return
}

// -----

// A loop carries only what it changes.
// CHECK: module @cluster_0
// CHECK: "stablehlo.while"(%arg0) ({
// CHECK: "stablehlo.compare"(%{{.*}}, %arg1) <{comparison_direction = #stablehlo<comparison_direction LT>}>
// CHECK: "stablehlo.multiply"
// CHECK: }) : (tensor<f32>) -> tensor<f32>
!f = tensor<f32>
func.func @main(%x: !f, %limit: !f) -> !f {
  %0 = "tf.XlaLaunch"(%x, %limit) {function = @loop, operandSegmentSizes = array<i32: 0, 2, 0>} : (!f, !f) -> !f
  return %0 : !f
}
func.func private @loop(%x: !f, %limit: !f) -> !f {
  %0:2 = "tf.While"(%x, %limit) {cond = @is_less, body = @square, is_stateless = true} : (!f, !f) -> (!f, !f)
  return %0#0 : !f
}
func.func private @is_less(%x: !f, %limit: !f) -> tensor<i1> {
  %0 = "tf.Less"(%x, %limit) : (!f, !f) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @square(%x: !f, %limit: !f) -> (!f, !f) {
  %0 = "tf.Square"(%x) : (!f) -> !f
  return %0, %limit : !f, !f
}

// -----

// CHECK: "tf.XlaLaunch"{{.*}}xtac.refused
// CHECK-NOT: module @cluster
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  // expected-remark @+1 {{this cluster stays on the host: 'tf.Invented' has no legalization: none is defined for tf.Invented}}
  %0 = "tf.XlaLaunch"(%x) {function = @f, operandSegmentSizes = array<i32: 0, 1, 0>} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @f(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Invented"(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
