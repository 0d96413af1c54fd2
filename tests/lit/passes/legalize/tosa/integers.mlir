// RUN: xtac-opt %s --tfl-to-tosa | FileCheck %s

!q = !quant.uniform<i8:f32, 0.125:-3>
!r = !quant.uniform<i8:f32, 0.375:5>
!u = !quant.uniform<u8:f32, 0.5:120>
!w = !quant.uniform<i16:f32, 0.0009765625>
!unit = !quant.uniform<i16:f32, 3.0517578125E-5>
!a = tensor<2x4x!q>
!b = tensor<2x4x!r>
!wide = tensor<2x4x!w>
!filter = tensor<2x1x1x2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>

// CHECK-LABEL: func @main
// CHECK-SAME: tensor<1x3x3x2xi8> {xtac.scale = 1.250000e-01 : f64, xtac.zero_point = -3 : i32}
// CHECK: "tosa.conv2d"{{.*}}acc_type = i32
// CHECK: dense<[33, 34]> : tensor<2xi8>
// CHECK: "tosa.rescale"{{.*}}per_channel = true, rounding_mode = #tosa.rounding_mode<DOUBLE_ROUND>
// CHECK: "tosa.clamp"{{.*}}max_val = 21 : i8, min_val = 5 : i8
func.func @main(%x: tensor<1x3x3x2x!q>, %f: !filter) -> tensor<1x3x3x2x!r> {
  %none = "tfl.no_value"() <{value}> : () -> none
  %0 = "tfl.conv_2d"(%x, %f, %none) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "RELU6", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x3x3x2x!q>, !filter, none) -> tensor<1x3x3x2x!r>
  return %0 : tensor<1x3x3x2x!r>
}

// CHECK-LABEL: func @wide_convolution
// CHECK: dense<[-5, 70000000000]> : tensor<2xi48>
// CHECK: "tosa.conv2d"{{.*}}acc_type = i48
// CHECK: "tosa.rescale"{{.*}}scale32 = false
func.func @wide_convolution(%x: tensor<1x3x3x2x!w>, %f: !filter) -> tensor<1x3x3x2x!w> {
  %bias = "tfl.pseudo_const"() <{value = dense<[-5, 70000000000]> : tensor<2xi64>}> : () -> tensor<2xi64>
  %0 = "tfl.conv_2d"(%x, %f, %bias) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x3x3x2x!w>, !filter, tensor<2xi64>) -> tensor<1x3x3x2x!w>
  return %0 : tensor<1x3x3x2x!w>
}

// CHECK-LABEL: func @products
// CHECK: "tosa.conv2d"
// CHECK: "tosa.rescale"{{.*}}SINGLE_ROUND
// CHECK: "tosa.matmul"{{.*}} -> tensor<1x2x4xi32>
// CHECK: "tosa.rescale"{{.*}}DOUBLE_ROUND
func.func @products(%x: !a, %w: tensor<4x4x!q>) -> !b {
  %none = "tfl.no_value"() <{value}> : () -> none
  %0 = "tfl.fully_connected"(%x, %w, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!a, tensor<4x4x!q>, none) -> !b
  %1 = "tfl.batch_matmul"(%0, %w) : (!b, tensor<4x4x!q>) -> !b
  return %1 : !b
}

// CHECK-LABEL: func @arithmetic
// CHECK-COUNT-3: "tosa.rescale"
// CHECK-NEXT: "tosa.add"
// CHECK: "tosa.mul"
// CHECK: "tosa.sub"
// CHECK: "tosa.mul"(%[[DIFFERENCE:[0-9]+]], %[[DIFFERENCE]],
// CHECK: "tosa.abs"
// CHECK: "tosa.select"
// CHECK: "tosa.clamp"{{.*}}min_val = -3 : i8
// CHECK: "tosa.equal"
func.func @arithmetic(%x: !a, %y: !b) -> tensor<2x4xi1> {
  %0 = "tfl.add"(%x, %y) <{fused_activation_function = "NONE"}> : (!a, !b) -> !b
  %1 = "tfl.mul"(%0, %x) <{fused_activation_function = "NONE"}> : (!b, !a) -> !b
  %2 = "tfl.squared_difference"(%1, %x) : (!b, !a) -> !b
  %3 = "tfl.abs"(%2) : (!b) -> !a
  %4 = "tfl.leaky_relu"(%3) <{alpha = 0.25 : f32}> : (!a) -> !a
  %5 = "tfl.relu"(%4) : (!a) -> !a
  %6 = "tfl.equal"(%5, %y) : (!a, !b) -> tensor<2x4xi1>
  return %6 : tensor<2x4xi1>
}

// CHECK-LABEL: func @curves
// CHECK-COUNT-2: "tosa.table"{{.*}}tensor<256xi8>
// CHECK: "tosa.rescale"{{.*}} -> tensor<2x4xi16>
// CHECK: "tosa.table"{{.*}}tensor<513xi16>) -> tensor<2x4xi32>
// CHECK: "tosa.abs"
// CHECK: "tosa.cast"{{.*}} -> tensor<2x4xi16>
func.func @curves(%x: !a) -> tensor<2x4x!unit> {
  %0 = "tfl.gelu"(%x) : (!a) -> !b
  %1 = "tfl.hard_swish"(%0) : (!b) -> !a
  %2 = "tfl.quantize"(%1) <{qtype = !wide}> : (!a) -> !wide
  %3 = "tfl.exp"(%2) : (!wide) -> !wide
  %4 = "tfl.tanh"(%3) : (!wide) -> tensor<2x4x!unit>
  return %4 : tensor<2x4x!unit>
}

// CHECK-LABEL: func @softmax
// CHECK-COUNT-4: "tosa.table"{{.*}}tensor<256xi8>
// CHECK: "tosa.clz"
// CHECK: "tosa.table"{{.*}}tensor<513xi16>
// CHECK: "tosa.clz"
// CHECK: "tosa.table"{{.*}}tensor<513xi16>
func.func @softmax(%x: !a, %y: !wide) -> (tensor<2x4x!quant.uniform<i8:f32, 0.00390625:-128>>, tensor<2x4x!unit>) {
  %0 = "tfl.softmax"(%x) <{beta = 1.0 : f32}> : (!a) -> tensor<2x4x!quant.uniform<i8:f32, 0.00390625:-128>>
  %1 = "tfl.softmax"(%y) <{beta = 1.0 : f32}> : (!wide) -> tensor<2x4x!unit>
  return %0, %1 : tensor<2x4x!quant.uniform<i8:f32, 0.00390625:-128>>, tensor<2x4x!unit>
}

// uint8 is held as int8, and is itself at the interface.
// CHECK-LABEL: func @unsigned
// CHECK-SAME: tensor<1x2x2x1xui8>
// CHECK: "tosa.rescale"(%arg0{{.*}}input_unsigned = true
// CHECK: "tosa.avg_pool2d"
// CHECK: "tosa.resize"{{.*}} -> tensor<1x4x4x1xi32>
// CHECK: "tosa.reduce_sum"
// CHECK: "tosa.rescale"{{.*}}output_unsigned = true{{.*}} -> tensor<1x4x1xui8>
func.func @unsigned(%x: tensor<1x2x2x1x!u>) -> tensor<1x4x1x!u> {
  %size = "tfl.pseudo_const"() <{value = dense<4> : tensor<2xi32>}> : () -> tensor<2xi32>
  %axis = "tfl.pseudo_const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %0 = "tfl.average_pool_2d"(%x) <{filter_height = 2 : i32, filter_width = 2 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x2x2x1x!u>) -> tensor<1x2x2x1x!u>
  %1 = "tfl.resize_bilinear"(%0, %size) <{align_corners = false}> : (tensor<1x2x2x1x!u>, tensor<2xi32>) -> tensor<1x4x4x1x!u>
  %2 = "tfl.mean"(%1, %axis) : (tensor<1x4x4x1x!u>, tensor<i32>) -> tensor<1x4x1x!u>
  return %2 : tensor<1x4x1x!u>
}

// CHECK-LABEL: func @through_floats
// CHECK: "tosa.cast"(%arg0)
// CHECK: "tosa.floor"
// CHECK: "tosa.greater_equal"
// CHECK: "tosa.cast"{{.*}} -> tensor<2x4xi8>
func.func @through_floats(%x: !a) -> !b {
  %0 = "tfl.dequantize"(%x) : (!a) -> tensor<2x4xf32>
  %1 = "tfl.quantize"(%0) <{qtype = !b}> : (tensor<2x4xf32>) -> !b
  return %1 : !b
}
