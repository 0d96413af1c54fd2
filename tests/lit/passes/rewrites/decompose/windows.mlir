// RUN: xtac-opt %s --tfl-apply-rewrites='rules=reduce-window-is-pool,reduce-window-is-slices,dilate-is-pad,interior-pad-is-pad' | FileCheck %s

// CHECK-LABEL: @reduce_window_is_pool(
// CHECK:       %[[MAX_POOL_2D:[0-9]+]] = "tfl.max_pool_2d"(%arg0{{.*}} tensor<1x3x3x4xf32>
// CHECK:       return %[[MAX_POOL_2D]]
func.func @reduce_window_is_pool(%arg0: tensor<1x5x6x4xf32>) -> tensor<1x3x3x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<0xFF800000> : tensor<f32>}> : () -> tensor<f32>
  %1 = "stablehlo.reduce_window"(%arg0, %0) <{window_dimensions = array<i64: 1, 3, 3, 1>}> ({
  ^bb0(%arg1: tensor<f32>, %arg2: tensor<f32>):
    %2 = "stablehlo.maximum"(%arg1, %arg2) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%2) : (tensor<f32>) -> ()
  }) {base_dilations = array<i64: 1, 1, 1, 1>, padding = dense<[[0, 0], [1, 1], [0, 1], [0, 0]]> : tensor<4x2xi64>, window_dilations = array<i64: 1, 1, 1, 1>, window_strides = array<i64: 1, 2, 2, 1>} : (tensor<1x5x6x4xf32>, tensor<f32>) -> tensor<1x3x3x4xf32>
  return %1 : tensor<1x3x3x4xf32>
}

// CHECK-LABEL: @reduce_window_is_slices(
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x1x8x1xf32>
// CHECK:       %[[SLICE:[0-9]+]] = "tfl.slice"(%[[RESHAPE]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x7x1xf32>
// CHECK:       %[[SLICE2:[0-9]+]] = "tfl.slice"(%[[RESHAPE]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x7x1xf32>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add %[[SLICE]], %[[SLICE2]]{{.*}} tensor<1x1x7x1xf32>
// CHECK:       %[[STRIDED_SLICE:[0-9]+]] = "tfl.strided_slice"(%[[ADD]], {{%[0-9]+}}, {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x3x1xf32>
// CHECK:       %[[STRIDED_SLICE2:[0-9]+]] = "tfl.strided_slice"(%[[ADD]], {{%[0-9]+}}, {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x3x1xf32>
// CHECK:       %[[ADD2:[0-9]+]] = tfl.add %[[STRIDED_SLICE]], %[[STRIDED_SLICE2]]{{.*}} tensor<1x1x3x1xf32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[ADD2]], {{%[0-9]+}}{{.*}} tensor<3xf32>
// CHECK:       return %[[RESHAPE2]]
func.func @reduce_window_is_slices(%arg0: tensor<8xf32>) -> tensor<3xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
  %1 = "tfl.pseudo_const"() <{value = dense<4> : tensor<1xi64>}> : () -> tensor<1xi64>
  %2 = "tfl.pseudo_const"() <{value = dense<2> : tensor<1xi64>}> : () -> tensor<1xi64>
  %3 = "tfl.pseudo_const"() <{value = dense<1> : tensor<1xi64>}> : () -> tensor<1xi64>
  %4 = "tfl.reduce_window"(%arg0, %0, %1, %2, %3) <{reduce_function = "ADD"}> : (tensor<8xf32>, tensor<f32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<3xf32>
  return %4 : tensor<3xf32>
}

// CHECK-LABEL: @dilate_is_pad(
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x3x1x1xf32>
// CHECK:       %[[PAD:[0-9]+]] = "tfl.pad"(%[[RESHAPE]], {{%[0-9]+}}{{.*}} tensor<1x3x2x1xf32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[PAD]], {{%[0-9]+}}{{.*}} tensor<1x1x6x1xf32>
// CHECK:       %[[SLICE:[0-9]+]] = "tfl.slice"(%[[RESHAPE2]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x5x1xf32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%[[SLICE]], {{%[0-9]+}}{{.*}} tensor<5xf32>
// CHECK:       return %[[RESHAPE3]]
func.func @dilate_is_pad(%arg0: tensor<3xf32>) -> tensor<5xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<2> : tensor<1xi32>}> : () -> tensor<1xi32>
  %1 = "tfl.pseudo_const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
  %2 = "tfl.dilate"(%arg0, %0, %1) : (tensor<3xf32>, tensor<1xi32>, tensor<f32>) -> tensor<5xf32>
  return %2 : tensor<5xf32>
}

// CHECK-LABEL: @interior_pad_is_pad(
// CHECK:       dense<2.000000e+00>
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x3x1x1xf32>
// CHECK:       %[[PADV2:[0-9]+]] = "tfl.padv2"(%[[RESHAPE]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x3x2x1xf32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[PADV2]], {{%[0-9]+}}{{.*}} tensor<1x1x6x1xf32>
// CHECK:       %[[PADV22:[0-9]+]] = "tfl.padv2"(%[[RESHAPE2]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x7x1xf32>
// CHECK:       %[[SLICE:[0-9]+]] = "tfl.slice"(%[[PADV22]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x5x1xf32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%[[SLICE]], {{%[0-9]+}}{{.*}} tensor<5xf32>
// CHECK:       return %[[RESHAPE3]]
func.func @interior_pad_is_pad(%arg0: tensor<3xf32>) -> tensor<5xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<2.000000e+00> : tensor<f32>}> : () -> tensor<f32>
  %1 = "stablehlo.pad"(%arg0, %0) <{edge_padding_high = array<i64: -1>, edge_padding_low = array<i64: 1>, interior_padding = array<i64: 1>}> : (tensor<3xf32>, tensor<f32>) -> tensor<5xf32>
  return %1 : tensor<5xf32>
}
