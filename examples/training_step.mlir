// One step of gradient descent on two TPUs. Each has half of the batch and its own copy of the
// weights; they add up their gradients.
//
// RUN: xtac-opt %s --tf-clustering --tfrt-lower-cluster-to-runtime-ops-tpu | filecheck %s
// CHECK: "tf._TPUCompileMlir"
// CHECK: tf_device.replicate
// CHECK: "tf.TPUExecuteAndUpdateVariables"
// CHECK-NOT: "tf.ResourceApplyGradientDescent"

!x = tensor<4x3xf32>
!y = tensor<4x1xf32>
!w = tensor<3x1xf32>
!variable = tensor<*x!tf_type.resource<!w>>

module attributes {tf.versions = {producer = 1 : i32}, tf.devices = [
    "/job:localhost/replica:0/task:0/device:CPU:0", "/job:localhost/replica:0/task:0/device:TPU_SYSTEM:0",
    "/job:localhost/replica:0/task:0/device:TPU:0", "/job:localhost/replica:0/task:0/device:TPU:1"]} {
  func.func @main(%x0: !x, %x1: !x, %y0: !y, %y1: !y, %w0: !variable, %w1: !variable) -> (!y, !y) {
    "tf.TPUReplicateMetadata"() {_tpu_replicate = "step", num_replicas = 2} : () -> ()
    %x = "tf.TPUReplicatedInput"(%x0, %x1) : (!x, !x) -> !x
    %y = "tf.TPUReplicatedInput"(%y0, %y1) : (!y, !y) -> !y
    %w = "tf.TPUReplicatedInput"(%w0, %w1) : (!variable, !variable) -> !variable
    %weights = "tf.ReadVariableOp"(%w) {_tpu_replicate = "step"} : (!variable) -> !w
    %guess = "tf.MatMul"(%x, %weights) {_tpu_replicate = "step"} : (!x, !w) -> !y
    %error = "tf.Sub"(%guess, %y) {_tpu_replicate = "step"} : (!y, !y) -> !y
    %own = "tf.MatMul"(%x, %error) {_tpu_replicate = "step", transpose_a = true} : (!x, !y) -> !w
    %both = "tf.Const"() {_tpu_replicate = "step", value = dense<[[0, 1]]> : tensor<1x2xi32>} : () -> tensor<1x2xi32>
    %gradient = "tf.CrossReplicaSum"(%own, %both) {_tpu_replicate = "step"} : (!w, tensor<1x2xi32>) -> !w
    %rate = "tf.Const"() {_tpu_replicate = "step", value = dense<0.03> : tensor<f32>} : () -> tensor<f32>
    "tf.ResourceApplyGradientDescent"(%w, %rate, %gradient) {_tpu_replicate = "step"} : (!variable, tensor<f32>, !w) -> ()
    %errors:2 = "tf.TPUReplicatedOutput"(%error) : (!y) -> (!y, !y)
    return %errors#0, %errors#1 : !y, !y
  }
}
