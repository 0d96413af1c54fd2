// RUN: xtac-opt %s --tfl-to-tosa | FileCheck %s

!v = tensor<2xf32>
!handle = tensor<!tf_type.resource>
!q = !quant.uniform<i8:f32, 0.0078125:4>
!w = !quant.uniform<i16:f32, 0.000244140625>
!m = tensor<2x2x!quant.uniform<i8:f32, 0.0078125>>
!bias = tensor<2x!quant.uniform<i32:f32, 6.103515625E-5>>

// CHECK: "tosa.variable"() <{initial_value = dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>, sym_name = "sum"
// CHECK-NOT: @start

// CHECK-LABEL: func @main
// CHECK-NEXT: "tosa.variable_read"() <{name = "sum"}>
// CHECK-NEXT: %[[SUM:.*]] = "tosa.add"
// CHECK-NEXT: "tosa.variable_write"(%[[SUM]]) <{name = "sum"}>
// CHECK-NEXT: return %[[SUM]]
func.func @main(%x: !v) -> !v {
  "tfl.call_once"() <{session_init_function = "start"}> : () -> ()
  %h = "tfl.var_handle"() <{shared_name = "sum"}> : () -> !handle
  %0 = "tfl.read_variable"(%h) : (!handle) -> !v
  %1 = tfl.add %0, %x {fused_activation_function = "NONE"} : !v
  "tfl.assign_variable"(%h, %1) : (!handle, !v) -> ()
  %2 = "tfl.read_variable"(%h) : (!handle) -> !v
  return %2 : !v
}

func.func private @start() {
  %h = "tfl.var_handle"() <{shared_name = "sum"}> : () -> !handle
  %c = "tfl.pseudo_const"() <{value = dense<[1.0, 2.0]> : !v}> : () -> !v
  "tfl.assign_variable"(%h, %c) : (!handle, !v) -> ()
  return
}

// What a region reads is passed in, and its constants are its own.
// CHECK-LABEL: func @loop_and_branch
// CHECK-NEXT: "tosa.while_loop"(%arg0)
// CHECK: "tosa.const"
// CHECK: "tosa.greater"
// CHECK: "tosa.yield"
// CHECK: "tosa.exp"
// CHECK: "tosa.cond_if"(%arg1, %{{.*}}, %arg0)
// CHECK-NOT: call
func.func @loop_and_branch(%x: tensor<f32>, %c: tensor<i1>) -> tensor<f32> {
  %limit = "tfl.pseudo_const"() <{value = dense<9.0> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tfl.while"(%x) ({
  ^bb0(%y: tensor<f32>):
    %1 = "tfl.less"(%y, %limit) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    "tfl.yield"(%1) : (tensor<i1>) -> ()
  }, {
  ^bb0(%y: tensor<f32>):
    %1 = func.call @turn(%y) : (tensor<f32>) -> tensor<f32>
    "tfl.yield"(%1) : (tensor<f32>) -> ()
  }) : (tensor<f32>) -> tensor<f32>
  %2 = "tfl.if"(%c) ({
    "tfl.yield"(%0) : (tensor<f32>) -> ()
  }, {
    "tfl.yield"(%x) : (tensor<f32>) -> ()
  }) : (tensor<i1>) -> tensor<f32>
  return %2 : tensor<f32>
}

func.func private @turn(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tfl.exp"(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// Each other signature is a module of its own, with its variables.
// CHECK-LABEL: module @lstm
// CHECK-NEXT: "tosa.variable"() <{initial_value = dense<4> : tensor<1x2xi8>, sym_name = "state#0"
// CHECK-NEXT: "tosa.variable"() <{initial_value = dense<0> : tensor<1x2x2xi8>, sym_name = "state#1"
// CHECK: "tosa.variable_read"() <{name = "state#0"}>
// CHECK-COUNT-5: "tosa.gather"{{.*}}tensor<1x65536x1xi16>
// CHECK: "tosa.variable_write"{{.*}}"state#1"}> : (tensor<1x2x2xi8>)
func.func @lstm(%x: tensor<1x1x2x!q>, %m: !m, %b: !bias) -> tensor<1x1x2x!q> {
  %n = "tfl.no_value"() <{value}> : () -> none
  %y = "tfl.pseudo_qconst"() <{qtype = tensor<1x2x!q>, value = dense<0> : tensor<1x2xi8>}> {tfl.is_variable} : () -> tensor<1x2x!q>
  %cell = "tfl.pseudo_qconst"() <{qtype = tensor<1x2x!w>, value = dense<0> : tensor<1x2xi16>}> {tfl.is_variable} : () -> tensor<1x2x!w>
  %0 = "tfl.unidirectional_sequence_lstm"(%x, %m, %m, %m, %m, %m, %m, %m, %m, %n, %n, %n, %b, %b, %b, %b, %n, %n, %y, %cell, %n, %n, %n, %n) <{effective_hidden_scale_intermediate = tensor<0x!q>, fused_activation_function = "TANH", time_major = true}> : (tensor<1x1x2x!q>, !m, !m, !m, !m, !m, !m, !m, !m, none, none, none, !bias, !bias, !bias, !bias, none, none, tensor<1x2x!q>, tensor<1x2x!w>, none, none, none, none) -> tensor<1x1x2x!q>
  return %0 : tensor<1x1x2x!q>
}

// CHECK-LABEL: func @svdf
// CHECK: "tosa.variable_read"() <{name = "state#2"}>
// CHECK: "tosa.conv2d"
// CHECK: "tosa.concat"{{.*}} -> tensor<1x2x4xi32>
// CHECK: "tosa.variable_write"
// CHECK: "tosa.reduce_sum"
func.func @svdf(%x: tensor<1x2x!q>, %m: !m, %times: tensor<2x3x!w>, %b: !bias) -> tensor<1x2x!q> {
  %memory = "tfl.pseudo_qconst"() <{qtype = tensor<1x6x!w>, value = dense<0> : tensor<1x6xi16>}> {tfl.is_variable} : () -> tensor<1x6x!w>
  %0 = "tfl.svdf"(%x, %m, %times, %b, %memory) <{fused_activation_function = "RELU", rank = 1 : i32}> : (tensor<1x2x!q>, !m, tensor<2x3x!w>, !bias, tensor<1x6x!w>) -> tensor<1x2x!q>
  return %0 : tensor<1x2x!q>
}
