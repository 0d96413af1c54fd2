// RUN: xtac-opt %s --tfl-apply-rewrites='rules=conv-3d-transpose-is-transpose-conv' | FileCheck %s

// CHECK-LABEL: @conv_3d_transpose_is_transpose_conv(
// CHECK:       %[[TRANSPOSE_CONV:[0-9]+]] = "tfl.transpose_conv"({{%[0-9]+}}, {{%[0-9]+}}, %arg0, {{%[0-9]+}}{{.*}} tensor<2x2x2x3xf32>
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%[[TRANSPOSE_CONV]], {{%[0-9]+}}{{.*}} tensor<2x4x3x1xf32>
// CHECK:       %[[TRANSPOSE:[0-9]+]] = "tfl.transpose"(%[[RESHAPE]], {{%[0-9]+}}{{.*}} tensor<2x3x4x1xf32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[TRANSPOSE]], {{%[0-9]+}}{{.*}} tensor<1x6x4x1xf32>
// CHECK:       %[[PAD:[0-9]+]] = "tfl.pad"(%[[RESHAPE2]], {{%[0-9]+}}{{.*}} tensor<1x7x4x1xf32>
// CHECK:       %[[GATHER:[0-9]+]] = "tfl.gather"(%[[PAD]], {{%[0-9]+}}{{.*}} tensor<1x4x4x1xf32>
// CHECK:       %[[GATHER2:[0-9]+]] = "tfl.gather"(%[[PAD]], {{%[0-9]+}}{{.*}} tensor<1x4x4x1xf32>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add %[[GATHER]], %[[GATHER2]]{{.*}} tensor<1x4x4x1xf32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%[[ADD]], {{%[0-9]+}}{{.*}} tensor<4x2x2x1xf32>
// CHECK:       %[[ADD2:[0-9]+]] = tfl.add(%[[RESHAPE3]], {{%[0-9]+}}{{.*}} tensor<4x2x2x1xf32>
// CHECK:       %[[RESHAPE4:[0-9]+]] = "tfl.reshape"(%[[ADD2]], {{%[0-9]+}}{{.*}} tensor<1x4x2x2x1xf32>
// CHECK:       %[[RESHAPE5:[0-9]+]] = "tfl.reshape"(%[[RESHAPE4]], {{%[0-9]+}}{{.*}} tensor<4x2x2x1xf32>
// CHECK:       return %[[RESHAPE5]]
func.func @conv_3d_transpose_is_transpose_conv(%arg0: tensor<2x2x2x1xf32>) -> tensor<4x2x2x1xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<0.273923367> : tensor<1xf32>}> : () -> tensor<1xf32>
  %1 = "tfl.pseudo_const"() <{value = dense<[1, 4, 2, 2, 1]> : tensor<5xi32>}> : () -> tensor<5xi32>
  %2 = "tfl.pseudo_const"() <{value = dense<[[[[[0.273923367]]]], [[[[-0.460426569]]]], [[[[-0.918052971]]]]]> : tensor<3x1x1x1x1xf32>}> : () -> tensor<3x1x1x1x1xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<[1, 2, 2, 2, 1]> : tensor<5xi32>}> : () -> tensor<5xi32>
  %4 = "tfl.reshape"(%arg0, %3) : (tensor<2x2x2x1xf32>, tensor<5xi32>) -> tensor<1x2x2x2x1xf32>
  %5 = "tfl.conv_3d_transpose"(%1, %2, %4, %0) <{dilation_d_factor = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_d = 2 : i32, stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<5xi32>, tensor<3x1x1x1x1xf32>, tensor<1x2x2x2x1xf32>, tensor<1xf32>) -> tensor<1x4x2x2x1xf32>
  %6 = "tfl.pseudo_const"() <{value = dense<[-1, 2, 2, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %7 = "tfl.reshape"(%5, %6) : (tensor<1x4x2x2x1xf32>, tensor<4xi32>) -> tensor<4x2x2x1xf32>
  return %7 : tensor<4x2x2x1xf32>
}
