// RUN: xtac-opt %s --tfl-apply-rewrites='rules=resize-comes-last,enlarging-joins-convolution,each-phase-is-convolution' | FileCheck %s
// RUN: xtac-opt %s --tfl-apply-rewrites='rules=each-phase-is-channels' | FileCheck %s --check-prefix=CHANNELS

// CHECK-LABEL: @resize_comes_last(
// CHECK:       tfl.conv_2d{{.*}} tensor<1x3x4x5xf32>
// CHECK:       tfl.resize_bilinear{{.*}} tensor<1x6x8x5xf32>
// CHECK-NEXT:  return
func.func @resize_comes_last(%arg0: tensor<1x3x4x2xf32> {xtac.range = [-1.0, 1.0]}) -> tensor<1x6x8x5xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[6, 8]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %1 = "tfl.resize_bilinear"(%arg0, %0) <{align_corners = false, half_pixel_centers = false}> : (tensor<1x3x4x2xf32>, tensor<2xi32>) -> tensor<1x6x8x2xf32>
  %2 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<5x1x1x2xf32>}> : () -> tensor<5x1x1x2xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<5xf32>}> : () -> tensor<5xf32>
  %4 = "tfl.conv_2d"(%1, %2, %3) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x6x8x2xf32>, tensor<5x1x1x2xf32>, tensor<5xf32>) -> tensor<1x6x8x5xf32>
  return %4 : tensor<1x6x8x5xf32>
}

// CHECK-LABEL: @enlarging_joins_convolution(
// CHECK:       tfl.mul{{.*}} tensor<1x3x4x2xf32>
// CHECK:       tfl.pad{{.*}} tensor<1x4x5x2xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<1x3x4x5xf32>
// CHECK:       tfl.pad{{.*}} tensor<1x4x5x2xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<1x3x4x5xf32>
// CHECK:       tfl.pad{{.*}} tensor<1x4x5x2xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<1x3x4x5xf32>
// CHECK:       tfl.pad{{.*}} tensor<1x4x5x2xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<1x3x4x5xf32>
// CHECK:       tfl.concatenation{{.*}} tensor<1x3x4x10xf32>
// CHECK:       tfl.concatenation{{.*}} tensor<1x3x4x10xf32>
// CHECK:       tfl.concatenation{{.*}} tensor<1x3x8x10xf32>
// CHECK:       return
func.func @enlarging_joins_convolution(%arg0: tensor<1x3x4x2xf32> {xtac.range = [-1.0, 1.0]}) -> tensor<1x6x8x5xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
  %1 = tfl.mul(%arg0, %0) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x2xf32>, tensor<f32>) -> tensor<1x3x4x2xf32>
  %2 = "tfl.pseudo_const"() <{value = dense<[6, 8]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %3 = "tfl.resize_nearest_neighbor"(%1, %2) <{align_corners = false, half_pixel_centers = false}> : (tensor<1x3x4x2xf32>, tensor<2xi32>) -> tensor<1x6x8x2xf32>
  %4 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<5x3x3x2xf32>}> : () -> tensor<5x3x3x2xf32>
  %5 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<5xf32>}> : () -> tensor<5xf32>
  %6 = "tfl.conv_2d"(%3, %4, %5) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x6x8x2xf32>, tensor<5x3x3x2xf32>, tensor<5xf32>) -> tensor<1x6x8x5xf32>
  return %6 : tensor<1x6x8x5xf32>
}

// CHECK-LABEL: @each_phase_is_convolution(
// CHECK:       tfl.pad{{.*}} tensor<2x4x5x2xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<2x3x4x3xf32>
// CHECK:       tfl.pad{{.*}} tensor<2x4x4x2xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<2x3x4x3xf32>
// CHECK:       tfl.pad{{.*}} tensor<2x3x5x2xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<2x3x4x3xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<2x3x4x3xf32>
// CHECK:       tfl.concatenation{{.*}} tensor<2x3x4x6xf32>
// CHECK:       tfl.concatenation{{.*}} tensor<2x3x4x6xf32>
// CHECK:       tfl.concatenation{{.*}} tensor<2x3x8x6xf32>
// CHECK:       return
func.func @each_phase_is_convolution(%arg0: tensor<2x3x4x2xf32>) -> tensor<2x6x8x3xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<3x3x3x2xf32>}> : () -> tensor<3x3x3x2xf32>
  %1 = "tfl.pseudo_const"() <{value = dense<[2, 6, 8, 3]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %2 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<3xf32>}> : () -> tensor<3xf32>
  %3 = "tfl.transpose_conv"(%1, %0, %arg0, %2) <{fused_activation_function = "NONE", padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32}> : (tensor<4xi32>, tensor<3x3x3x2xf32>, tensor<2x3x4x2xf32>, tensor<3xf32>) -> tensor<2x6x8x3xf32>
  return %3 : tensor<2x6x8x3xf32>
}

// CHANNELS-LABEL: @each_phase_is_channels(
// CHANNELS:       tfl.conv_2d{{.*}} tensor<2x3x4x6xf32>
// CHANNELS:       tfl.conv_2d{{.*}} tensor<2x3x4x6xf32>
// CHANNELS:       tfl.concatenation{{.*}} tensor<2x3x8x6xf32>
// CHANNELS:       return
func.func @each_phase_is_channels(%arg0: tensor<2x3x4x2xf32>) -> tensor<2x6x8x3xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<3x2x2x2xf32>}> : () -> tensor<3x2x2x2xf32>
  %1 = "tfl.pseudo_const"() <{value = dense<[2, 6, 8, 3]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %2 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<3xf32>}> : () -> tensor<3xf32>
  %3 = "tfl.transpose_conv"(%1, %0, %arg0, %2) <{fused_activation_function = "NONE", padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32}> : (tensor<4xi32>, tensor<3x2x2x2xf32>, tensor<2x3x4x2xf32>, tensor<3xf32>) -> tensor<2x6x8x3xf32>
  return %3 : tensor<2x6x8x3xf32>
}
