// RUN: xtac-opt %s --tf-device-recompute-lists | FileCheck %s

!list = tensor<!tf_type.variant>
!rows = tensor<2x3xf32>

// The draw is passed on, and what is pure is copied.
// CHECK: %[[DRAWN:.*]] = "tf_device.cluster"
// CHECK-NEXT: %[[NOISE:.*]] = "tf.RandomUniform"
// CHECK: tf_device.return %[[NOISE]] : tensor<2x3xf32>
// CHECK: "tf_device.cluster"
// CHECK-NEXT: %[[ROWS:.*]] = "tf.Neg"(%[[DRAWN]])
// CHECK-NEXT: %[[LIST:.*]] = "tf.TensorListFromTensor"(%[[ROWS]],
// CHECK-NEXT: "tf.TensorListLength"(%[[LIST]])
func.func @main(%shape: tensor<2xi32>, %item: tensor<1xi32>) -> tensor<i32> {
  %0 = "tf_device.cluster"() ({
    %1 = "tf.RandomUniform"(%shape) : (tensor<2xi32>) -> !rows
    %2 = "tf.Neg"(%1) : (!rows) -> !rows
    %3 = "tf.TensorListFromTensor"(%2, %item) : (!rows, tensor<1xi32>) -> !list
    tf_device.return %3 : !list
  }) : () -> !list
  %4 = "tf_device.cluster"() ({
    %5 = "tf.TensorListLength"(%0) : (!list) -> tensor<i32>
    tf_device.return %5 : tensor<i32>
  }) : () -> tensor<i32>
  return %4 : tensor<i32>
}
