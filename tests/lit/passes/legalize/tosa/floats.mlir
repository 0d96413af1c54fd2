// RUN: xtac-opt %s --tfl-to-tosa | FileCheck %s

!v = tensor<4xf32>
!i = tensor<4xi32>
!image = tensor<1x6x6x2xf32>

// CHECK-LABEL: func @main
// CHECK: "tosa.reshape"(%arg1, {{.*}} -> tensor<1x4xf32>
// CHECK: "tosa.add"
// CHECK: "tosa.clamp"{{.*}}max_val = 6.0{{.*}}min_val = 0.0{{.*}}PROPAGATE
func.func @main(%x: tensor<2x4xf32>, %y: !v) -> tensor<2x4xf32> {
  %0 = "tfl.add"(%x, %y) <{fused_activation_function = "RELU6"}> : (tensor<2x4xf32>, !v) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: func @curves
// CHECK: "tosa.rsqrt"
// CHECK-NEXT: "tosa.reciprocal"
// CHECK: "tosa.erf"
// CHECK: "tosa.select"
// CHECK: "tosa.clamp"{{.*}}max_val = 0x7F800000
// CHECK: "tosa.log"
// CHECK: "tosa.exp"
func.func @curves(%x: !v) -> !v {
  %c = "tfl.pseudo_const"() <{value = dense<0.75> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tfl.sqrt"(%x) : (!v) -> !v
  %1 = "tfl.gelu"(%0) : (!v) -> !v
  %2 = "tfl.leaky_relu"(%1) <{alpha = 0.25 : f32}> : (!v) -> !v
  %3 = "tfl.relu"(%2) : (!v) -> !v
  %4 = "tfl.pow"(%3, %c) : (!v, tensor<f32>) -> !v
  return %4 : !v
}

// With NaN, LiteRT gives the second operand.
// CHECK-LABEL: func @maxima
// CHECK: "tosa.maximum"{{.*}}IGNORE
// CHECK: "tosa.minimum"{{.*}}PROPAGATE
// CHECK-NEXT: "tosa.greater"
// CHECK-NEXT: "tosa.select"
// CHECK-NEXT: "tosa.greater_equal"(%arg0,
func.func @maxima(%x: !v) -> tensor<4xi1> {
  %c = "tfl.pseudo_const"() <{value = dense<1.0> : !v}> : () -> !v
  %0 = "tfl.maximum"(%x, %c) : (!v, !v) -> !v
  %1 = "tfl.minimum"(%c, %0) : (!v, !v) -> !v
  %2 = "tfl.maximum"(%x, %1) : (!v, !v) -> !v
  %3 = "tfl.less_equal"(%2, %x) : (!v, !v) -> tensor<4xi1>
  return %3 : tensor<4xi1>
}

// TOSA's cast rounds to the nearest integer.
// CHECK-LABEL: func @whole_numbers
// CHECK: "tosa.ceil"
// CHECK: "tosa.floor"
// CHECK: "tosa.cast"
// CHECK: "tosa.intdiv"
// CHECK: "tosa.arithmetic_right_shift"{{.*}}round = false
func.func @whole_numbers(%x: !v, %y: !i) -> !i {
  %0 = "tfl.cast"(%x) : (!v) -> !i
  %1 = "tfl.floor_div"(%0, %y) : (!i, !i) -> !i
  %2 = "tfl.right_shift"(%1, %y) : (!i, !i) -> !i
  return %2 : !i
}

// No window reads the last row and column.
// CHECK-LABEL: func @convolution
// CHECK: "tosa.cast"{{.*}}(tensor<4x3x3x2xf16>) -> tensor<4x3x3x2xf32>
// CHECK: "tosa.slice"(%arg0, {{.*}} -> tensor<1x5x5x2xf32>
// CHECK: "tosa.conv2d"{{.*}}pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>
func.func @convolution(%x: !image, %bias: !v) -> tensor<1x2x2x4xf32> {
  %h = "tfl.pseudo_const"() <{value = dense<0.5> : tensor<4x3x3x2xf16>}> : () -> tensor<4x3x3x2xf16>
  %w = "tfl.dequantize"(%h) : (tensor<4x3x3x2xf16>) -> tensor<4x3x3x2xf32>
  %0 = "tfl.conv_2d"(%x, %w, %bias) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32}> : (!image, tensor<4x3x3x2xf32>, !v) -> tensor<1x2x2x4xf32>
  return %0 : tensor<1x2x2x4xf32>
}

// The input is quantized at run time, as LiteRT does it.
// CHECK-LABEL: func @hybrid
// CHECK: "tosa.reduce_min"(%arg0)
// CHECK: "tosa.floor"
// CHECK: "tosa.conv2d"{{.*}}acc_type = f32
// CHECK: "tosa.reduce_min"
// CHECK: "tosa.matmul"
func.func @hybrid(%x: tensor<2x4xf32>, %w: tensor<4x4x!quant.uniform<i8:f32, 0.5>>, %bias: !v) -> tensor<2x4xf32> {
  %0 = "tfl.fully_connected"(%x, %w, %bias) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<2x4xf32>, tensor<4x4x!quant.uniform<i8:f32, 0.5>>, !v) -> tensor<2x4xf32>
  %1 = "tfl.batch_matmul"(%0, %w) : (tensor<2x4xf32>, tensor<4x4x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}

// CHECK-LABEL: func @attention
// CHECK: "tosa.transpose"{{.*}}perms = array<i32: 0, 2, 1>
// CHECK: "tosa.matmul"
// CHECK-NEXT: "tosa.reduce_max"
// CHECK: "tosa.exp"
// CHECK: "tosa.reciprocal"
func.func @attention(%x: tensor<2x3x4xf32>) -> tensor<2x3x3xf32> {
  %0 = "tfl.batch_matmul"(%x, %x) <{adj_y = true}> : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x3xf32>
  %1 = "tfl.softmax"(%0) <{beta = 1.0 : f32}> : (tensor<2x3x3xf32>) -> tensor<2x3x3xf32>
  return %1 : tensor<2x3x3xf32>
}

// CHECK-LABEL: func @images
// CHECK: "tosa.max_pool2d"{{.*}}IGNORE{{.*}}pad = array<i64: 0, 1, 0, 1>
// CHECK: "tosa.resize"{{.*}}BILINEAR
// CHECK: "tosa.resize"{{.*}}NEAREST_NEIGHBOR
func.func @images(%x: !image) -> tensor<1x12x12x2xf32> {
  %six = "tfl.pseudo_const"() <{value = dense<6> : tensor<2xi32>}> : () -> tensor<2xi32>
  %twelve = "tfl.pseudo_const"() <{value = dense<12> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tfl.max_pool_2d"(%x) <{filter_height = 3 : i32, filter_width = 3 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32}> : (!image) -> tensor<1x3x3x2xf32>
  %1 = "tfl.resize_bilinear"(%0, %six) <{align_corners = false, half_pixel_centers = true}> : (tensor<1x3x3x2xf32>, tensor<2xi32>) -> !image
  %2 = "tfl.resize_nearest_neighbor"(%1, %twelve) <{align_corners = false}> : (!image, tensor<2xi32>) -> tensor<1x12x12x2xf32>
  return %2 : tensor<1x12x12x2xf32>
}

// CHECK-LABEL: func @reductions
// CHECK-SAME: -> tensor<i32>
// CHECK-COUNT-2: "tosa.pad"
// CHECK: "tosa.reduce_sum"
// CHECK: "tosa.reduce_max"
// CHECK: "tosa.negate"
// CHECK: "tosa.argmax"
func.func @reductions(%x: tensor<4x3x2xf32>) -> tensor<i64> {
  %a = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %0 = "tfl.cumsum"(%x, %a) : (tensor<4x3x2xf32>, tensor<i32>) -> tensor<4x3x2xf32>
  %1 = "tfl.mean"(%0, %a) : (tensor<4x3x2xf32>, tensor<i32>) -> tensor<3x2xf32>
  %2 = "tfl.reduce_max"(%1, %a) : (tensor<3x2xf32>, tensor<i32>) -> tensor<2xf32>
  %3 = "tfl.arg_min"(%2, %a) : (tensor<2xf32>, tensor<i32>) -> tensor<i64>
  return %3 : tensor<i64>
}

// CHECK-LABEL: func @spectrum
// CHECK: "tosa.pad"
// CHECK: "tosa.rfft2d"{{.*}} -> (tensor<1x1x5xf32>, tensor<1x1x5xf32>)
// CHECK: "tosa.concat"{{.*}} -> tensor<1x5x2xf32>
// CHECK: "tosa.rsqrt"
// CHECK: "tosa.slice"
func.func @spectrum(%x: tensor<1x6xf32>) -> (tensor<1x5xf32>, tensor<1x5xf32>) {
  %n = "tfl.pseudo_const"() <{value = dense<[1, 8]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %0 = "tfl.rfft2d"(%x, %n) : (tensor<1x6xf32>, tensor<2xi32>) -> tensor<1x5xcomplex<f32>>
  %1 = "tfl.complex_abs"(%0) : (tensor<1x5xcomplex<f32>>) -> tensor<1x5xf32>
  %2 = "tfl.imag"(%0) : (tensor<1x5xcomplex<f32>>) -> tensor<1x5xf32>
  return %1, %2 : tensor<1x5xf32>, tensor<1x5xf32>
}

// CHECK-LABEL: func @moves
// CHECK: "tosa.tile"
// CHECK: "tosa.transpose"
// CHECK: "tosa.tile"
// CHECK: "tosa.reverse"
// CHECK: "tosa.pad"
// CHECK: "tosa.concat"
// CHECK: "tosa.slice"{{.*}} -> tensor<2x2xf32>
// CHECK: "tosa.gather"{{.*}}(tensor<1x4x1xf32>, tensor<1x4xi32>)
// CHECK: "tosa.select"
// CHECK: "tosa.slice"{{.*}}(tensor<2x2x1xf32>, {{.*}} -> tensor<2x1x1xf32>
func.func @moves(%x: !v, %i: !i, %c: tensor<4xi1>) -> tensor<2xf32> {
  %shape = "tfl.pseudo_const"() <{value = dense<[2, 4]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %order = "tfl.pseudo_const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %twos = "tfl.pseudo_const"() <{value = dense<2> : tensor<2xi32>}> : () -> tensor<2xi32>
  %edges = "tfl.pseudo_const"() <{value = dense<1> : tensor<2x2xi32>}> : () -> tensor<2x2xi32>
  %zero = "tfl.pseudo_const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %two = "tfl.pseudo_const"() <{value = dense<2> : tensor<1xi32>}> : () -> tensor<1xi32>
  %four = "tfl.pseudo_const"() <{value = dense<4> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = "tfl.broadcast_to"(%x, %shape) : (!v, tensor<2xi32>) -> tensor<2x4xf32>
  %1 = "tfl.transpose"(%0, %order) : (tensor<2x4xf32>, tensor<2xi32>) -> tensor<4x2xf32>
  %2 = "tfl.tile"(%1, %twos) : (tensor<4x2xf32>, tensor<2xi32>) -> tensor<8x4xf32>
  %3 = "tfl.reverse_v2"(%2, %zero) : (tensor<8x4xf32>, tensor<1xi32>) -> tensor<8x4xf32>
  %4 = "tfl.pad"(%3, %edges) : (tensor<8x4xf32>, tensor<2x2xi32>) -> tensor<10x6xf32>
  %5 = "tfl.concatenation"(%4, %4) <{axis = -1 : i32, fused_activation_function = "NONE"}> : (tensor<10x6xf32>, tensor<10x6xf32>) -> tensor<10x12xf32>
  %6 = "tfl.slice"(%5, %shape, %twos) : (tensor<10x12xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<2x2xf32>
  %7 = "tfl.reshape"(%6, %four) : (tensor<2x2xf32>, tensor<1xi32>) -> !v
  %8 = "tfl.gather"(%7, %i) <{axis = 0 : i32}> : (!v, !i) -> !v
  %9 = "tfl.select_v2"(%c, %8, %x) : (tensor<4xi1>, !v, !v) -> !v
  %10 = "tfl.strided_slice"(%9, %zero, %four, %two) <{begin_mask = 0 : i32, ellipsis_mask = 0 : i32, end_mask = 0 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (!v, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<2xf32>
  return %10 : tensor<2xf32>
}
