// RUN: xtac-opt %s --tfl-apply-rewrites='rules=winograd-tiles' | FileCheck %s

// CHECK-LABEL: @winograd_tiles(
// CHECK:       tfl.pad{{.*}} tensor<1x1x73x32xf32>
// CHECK:       tfl.depthwise_conv_2d{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.depthwise_conv_2d{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.depthwise_conv_2d{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.pad{{.*}} tensor<1x1x73x32xf32>
// CHECK:       tfl.depthwise_conv_2d{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.add{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.add{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.sub{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.sub{{.*}} tensor<1x1x36x32xf32>
// CHECK:       tfl.concatenation{{.*}} tensor<1x1x36x64xf32>
// CHECK:       return
func.func @winograd_tiles(%arg0: tensor<1x1x72x32xf32> {xtac.range = [-4.000000e+00, 4.000000e+00]}) -> tensor<1x1x72x32xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<32x1x3x32xf32>}> : () -> tensor<32x1x3x32xf32>
  %1 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<32xf32>}> : () -> tensor<32xf32>
  %2 = "tfl.conv_2d"(%arg0, %0, %1) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x1x72x32xf32>, tensor<32x1x3x32xf32>, tensor<32xf32>) -> tensor<1x1x72x32xf32>
  return %2 : tensor<1x1x72x32xf32>
}
