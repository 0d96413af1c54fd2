// RUN: xtac-opt %s --tfl-apply-rewrites='rules=transpose-in-32-bits,scalar-gains-or-loses-unit-axes,mean-keeps-its-axes,padded-operand-is-copy,constant-condition-is-computed,comparison-follows-move,floor-is-floor-div,row-scales-are-product' --split-input-file | FileCheck %s

// CHECK-LABEL: @halves
// CHECK:       %[[WIDE:[a-z0-9_]+]] = "tfl.cast"(%arg0){{.*}} -> tensor<2x3xf32>
// CHECK:       %[[MOVED:[a-z0-9_]+]] = "tfl.transpose"(%[[WIDE]],
// CHECK:       "tfl.cast"(%[[MOVED]]){{.*}} -> tensor<3x2xf16>
func.func @halves(%x: tensor<2x3xf16>) -> tensor<3x2xf16> {
  %perm = arith.constant dense<[1, 0]> : tensor<2xi32>
  %0 = "tfl.transpose"(%x, %perm) : (tensor<2x3xf16>, tensor<2xi32>) -> tensor<3x2xf16>
  return %0 : tensor<3x2xf16>
}

// -----

// CHECK-LABEL: @scalar
// CHECK:       %[[VECTOR:[a-z0-9_]+]] = "tfl.expand_dims"(%arg0, {{.*}} -> tensor<1xf32>
// CHECK:       "tfl.reshape"(%[[VECTOR]], {{.*}} -> tensor<1x1xf32>
func.func @scalar(%x: tensor<f32>) -> tensor<1x1xf32> {
  %shape = arith.constant dense<1> : tensor<2xi32>
  %0 = "tfl.reshape"(%x, %shape) : (tensor<f32>, tensor<2xi32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// -----

// CHECK-LABEL: @mean
// CHECK:       %[[KEPT:[a-z0-9_]+]] = "tfl.mean"(%arg0, {{.*}}keep_dims = true{{.*}} -> tensor<1x4x1xf32>
// CHECK:       "tfl.reshape"(%[[KEPT]], {{.*}} -> tensor<1x4xf32>
func.func @mean(%x: tensor<1x4x8xf32>) -> tensor<1x4xf32> {
  %axes = arith.constant dense<2> : tensor<1xi32>
  %0 = "tfl.mean"(%x, %axes) {keep_dims = false} : (tensor<1x4x8xf32>, tensor<1xi32>) -> tensor<1x4xf32>
  return %0 : tensor<1x4xf32>
}

// -----

// CHECK-LABEL: @padded
// CHECK:       %[[PADDED:[a-z0-9_]+]] = "tfl.pad"
// CHECK:       %[[NEGATED:[a-z0-9_]+]] = "tfl.neg"(%[[PADDED]])
// CHECK:       %[[COPY:[a-z0-9_]+]] = "tfl.neg"(%[[NEGATED]])
// CHECK:       "tfl.average_pool_2d"(%[[COPY]])
func.func @padded(%x: tensor<1x2x2x3xf32>) -> tensor<1x2x2x3xf32> {
  %amounts = arith.constant dense<[[0, 0], [1, 1], [1, 1], [0, 0]]> : tensor<4x2xi32>
  %0 = "tfl.pad"(%x, %amounts) : (tensor<1x2x2x3xf32>, tensor<4x2xi32>) -> tensor<1x4x4x3xf32>
  %1 = "tfl.average_pool_2d"(%0) {filter_height = 3 : i32, filter_width = 3 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (tensor<1x4x4x3xf32>) -> tensor<1x2x2x3xf32>
  return %1 : tensor<1x2x2x3xf32>
}

// -----

// CHECK-LABEL: @constant_condition
// CHECK:       %[[MARKS:[a-z0-9_]+]] = "tfl.dequantize"
// CHECK:       %[[MASK:[a-z0-9_]+]] = {{.*}}tfl.greater{{.*}}%[[MARKS]]
// CHECK:       "tfl.select_v2"(%[[MASK]], %arg0, %arg1)
func.func @constant_condition(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %mask = arith.constant dense<[true, false]> : tensor<2xi1>
  %0 = "tfl.select_v2"(%mask, %x, %y) : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// CHECK-LABEL: @moved_mask
// CHECK:       %[[MOVED:[a-z0-9_]+]] = "tfl.reshape"(%arg0, {{.*}} -> tensor<2x3xf32>
// CHECK:       tfl.less{{.*}}%[[MOVED]]{{.*}} -> tensor<2x3xi1>
func.func @moved_mask(%x: tensor<6xf32>) -> tensor<2x3xi1> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %shape = arith.constant dense<[2, 3]> : tensor<2xi32>
  %0 = "tfl.less"(%x, %zero) : (tensor<6xf32>, tensor<f32>) -> tensor<6xi1>
  %1 = "tfl.reshape"(%0, %shape) : (tensor<6xi1>, tensor<2xi32>) -> tensor<2x3xi1>
  return %1 : tensor<2x3xi1>
}

// -----

// CHECK-LABEL: @floor
// CHECK:       %[[ONE:[a-z0-9_]+]] = {{.*}}dense<1.0{{.*}}tensor<f32>
// CHECK:       tfl.floor_div{{.*}}%arg0, %[[ONE]]
func.func @floor(%x: tensor<6xf32>) -> tensor<6xf32> {
  %0 = "tfl.floor"(%x) : (tensor<6xf32>) -> tensor<6xf32>
  return %0 : tensor<6xf32>
}

// -----

// CHECK-LABEL: @scaled_rows
// CHECK:       %[[PRODUCT:[a-z0-9_]+]] = "tfl.fully_connected"{{.*}}!quant.uniform<i8:f32, 2.5{{0*}}e-01>
// CHECK:       %[[RATIOS:[a-z0-9_]+]] = {{.*}}dense<[1.0{{.*}}, 2.0{{.*}}]>
// CHECK:       tfl.mul{{.*}}%[[PRODUCT]], %[[RATIOS]]
!w = tensor<2x4x!quant.uniform<i8:f32:0, {0.25, 0.5}>>
func.func @scaled_rows(%x: tensor<1x4xf32>) -> tensor<1x2xf32> {
  %w = "tfl.pseudo_qconst"() {qtype = !w, value = dense<3> : tensor<2x4xi8>} : () -> !w
  %none = "tfl.no_value"() {value} : () -> none
  %0 = "tfl.fully_connected"(%x, %w, %none) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<1x4xf32>, !w, none) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}
