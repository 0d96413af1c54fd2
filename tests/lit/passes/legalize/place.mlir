// RUN: xtac-opt %s --split-input-file --verify-diagnostics --tf-place-for-xla | FileCheck %s

// A program that marks nothing is marked as a whole, and what has no legalization is taken out.
// CHECK: func.func @main
// CHECK-NEXT: "tf.StatefulPartitionedCall"{{.*}}f = @main_compiled{{.*}}_XlaMustCompile = true
// CHECK-LABEL: func.func private @main_compiled
// CHECK-NEXT: "tf.Neg"(%arg0) :
// CHECK-NEXT: "tf.Unique"{{.*}}_xla_outside_compilation = "auto"
// CHECK-NEXT: "tf.Invented"{{.*}}_xla_outside_compilation = "auto"
func.func @main(%x: tensor<4xi32>) -> tensor<?xi32> {
  %0 = "tf.Neg"(%x) {device = "/device:CPU:1"} : (tensor<4xi32>) -> tensor<4xi32>
  // expected-remark @+1 {{'tf.Unique' stays on the host: the shape of its result depends on its data}}
  %1:2 = "tf.Unique"(%0) : (tensor<4xi32>) -> (tensor<?xi32>, tensor<4xi32>)
  // expected-remark @+1 {{'tf.Invented' stays on the host: none is defined for tf.Invented}}
  %2 = "tf.Invented"(%1#0) : (tensor<?xi32>) -> tensor<?xi32>
  return %2 : tensor<?xi32>
}

// -----

// A shape may follow from an integer argument, but not from what the cluster computes on floats.
// CHECK-LABEL: func.func private @main_compiled
// CHECK: "tf.Fill"(%{{.*}}, %arg2) :
// CHECK: "tf.Fill"{{.*}}_xla_outside_compilation
// CHECK-NOT: "tf.Fill"
func.func @main(%n: tensor<1xi32>, %x: tensor<1xf32>, %y: tensor<f32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %twice = "tf.AddV2"(%n, %n) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  %0 = "tf.Fill"(%twice, %y) : (tensor<1xi32>, tensor<f32>) -> tensor<?xf32>
  %cast = "tf.Cast"(%x) : (tensor<1xf32>) -> tensor<1xi32>
  // expected-remark @+1 {{'tf.Fill' stays on the host: an operand that decides a shape or an axis is not constant}}
  %1 = "tf.Fill"(%cast, %y) : (tensor<1xi32>, tensor<f32>) -> tensor<?xf32>
  %unused = "tf.Fill"(%cast, %y) : (tensor<1xi32>, tensor<f32>) -> tensor<?xf32>
  return %0, %1 : tensor<?xf32>, tensor<?xf32>
}

// -----

// CHECK-LABEL: func.func private @main_compiled
// CHECK: "tf.While"{{.*}}_xla_outside_compilation
func.func @main(%x: tensor<1xf32>) -> tensor<?xf32> {
  // expected-remark @+1 {{'tf.While' stays on the host: a value is 1 float32 on one path and 2 float32 on another}}
  %0 = "tf.While"(%x) {cond = @is_small, body = @double, is_stateless = true, shape_invariant} : (tensor<1xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func private @is_small(%x: tensor<?xf32>) -> tensor<i1> {
  %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %sum = "tf.Sum"(%x, %axis) : (tensor<?xf32>, tensor<i32>) -> tensor<f32>
  %most = "tf.Const"() {value = dense<9.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.Less"(%sum, %most) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @double(%x: tensor<?xf32>) -> tensor<?xf32> {
  %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.ConcatV2"(%x, %x, %axis) : (tensor<?xf32>, tensor<?xf32>, tensor<i32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
