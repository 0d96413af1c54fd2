// RUN: xtac-opt %s | xtac-opt --mlir-print-op-generic | xtac-opt | FileCheck %s

// CHECK-LABEL: @islands
// CHECK:      %0 = tf_executor.graph {
// CHECK-NEXT:   %outputs:2, %control = tf_executor.island wraps "tf.Unpack"(%arg0) {axis = 0 : i64} : (tensor<2xf32>) -> (tensor<f32>, tensor<f32>)
// CHECK-NEXT:   %control_0 = tf_executor.island(%control) wraps "tf.NoOp"() : () -> ()
// CHECK-NEXT:   %outputs_1, %control_2 = tf_executor.island {
// CHECK-NEXT:     tf_executor.yield %outputs#1 : tensor<f32>
// CHECK-NEXT:   }
// CHECK-NEXT:   tf_executor.fetch %outputs_1, %control_0 : tensor<f32>, !tf_executor.control
func.func @islands(%x: tensor<2xf32>) -> tensor<f32> {
  %y = tf_executor.graph {
    %a, %b, %done = tf_executor.island wraps "tf.Unpack"(%x) {axis = 0} : (tensor<2xf32>) -> (tensor<f32>, tensor<f32>)
    %idle = tf_executor.island(%done) { "tf.NoOp"() : () -> () }
    %c:2 = tf_executor.island { tf_executor.yield %b : tensor<f32> }
    tf_executor.fetch %c#0, %idle : tensor<f32>, !tf_executor.control
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: @dataflow
// CHECK:      %0:3 = tf_executor.NextIteration.Source : tensor<f32>
// CHECK-NEXT: %1:2 = tf_executor.Enter %arg0 frame "loop" parallel_iterations 4 constant : tensor<f32>
// CHECK-NEXT: %2:3 = tf_executor.Merge %1#0, %0#0 : tensor<f32>
// CHECK-NEXT: %3:2 = tf_executor.LoopCond %arg1, %2#2 : tensor<i1>
// CHECK-NEXT: %4:3 = tf_executor.Switch %2#0, %3#0 : (tensor<f32>, tensor<i1>) -> (tensor<*xf32>, tensor<f32>, !tf_executor.control)
// CHECK-NEXT: %5:2 = tf_executor.Exit %4#0 : tensor<*xf32> {name = "out"}
// CHECK-NEXT: tf_executor.NextIteration.Sink [%0#1] %4#1 : tensor<f32>
// CHECK-NEXT: %6 = tf_executor.ControlTrigger %5#1
func.func @dataflow(%x: tensor<f32>, %more: tensor<i1>) {
  tf_executor.graph {
    %back:3 = tf_executor.NextIteration.Source : tensor<f32>
    %in:2 = tf_executor.Enter %x frame "loop" parallel_iterations 4 constant : tensor<f32>
    %now:3 = tf_executor.Merge %in#0, %back#0 : tensor<f32>
    %test:2 = tf_executor.LoopCond %more, %now#2 : tensor<i1>
    %ways:3 = tf_executor.Switch %now#0, %test#0 : (tensor<f32>, tensor<i1>) -> (tensor<*xf32>, tensor<f32>, !tf_executor.control)
    %out:2 = tf_executor.Exit %ways#0 : tensor<*xf32> {name = "out"}
    tf_executor.NextIteration.Sink [%back#1] %ways#1 : tensor<f32>
    %end = tf_executor.ControlTrigger %out#1
  }
  return
}

// Packed inputs are written last, and a terminator with no operands may be left out.
// CHECK-LABEL: @replicas
// CHECK:      %0:2 = tf_device.replicate([%arg0, %arg1] as %arg2: tensor<f32>, %arg1 as %arg3: tensor<f32>) {devices = {core = ["a", "b"]}, n = 2 : i32} {
// CHECK-NEXT:   tf_device.return %arg3 : tensor<f32>
// CHECK:      tf_device.replicate {n = 3 : i32} {
// CHECK-NEXT:   tf_device.return
func.func @replicas(%a: tensor<f32>, %b: tensor<f32>) {
  %r:2 = tf_device.replicate(%b as %same: tensor<f32>, [%a, %b] as %own: tensor<f32>) {n = 2 : i32, devices = {core = ["a", "b"]}} {
    tf_device.return %same : tensor<f32>
  }
  tf_device.replicate {n = 3 : i32} {}
  return
}

// CHECK-LABEL: @attributes
// CHECK: "tf.VarHandleOp"() <{shared_name = "w"}> {shape = #tf_type.shape<2x?x0>}
// CHECK: "tf.Novel"() {f = #tf_type.func<@replicas, {k = 1 : i64}>, shapes = [#tf_type.shape<>, #tf_type.shape<*>]} : () -> tensor<!tf_type.qint8>
func.func @attributes() {
  %w = "tf.VarHandleOp"() {shared_name = "w", shape = #tf_type.shape<2x?x0>} : () -> tensor<!tf_type.resource>
  %q = "tf.Novel"() {f = #tf_type.func<@replicas, {k = 1}>, shapes = [#tf_type.shape<>, #tf_type.shape<*>]} : () -> tensor<!tf_type.qint8>
  return
}
