// RUN: xtac-opt %s --tfl-limit-memory='max-memory=60k' | FileCheck %s
// RUN: xtac-opt %s --tfl-limit-memory='max-memory=1M' | FileCheck %s --check-prefix=FITS
// RUN: not xtac-opt %s --tfl-limit-memory='max-memory=4k' 2>&1 | FileCheck %s --check-prefix=LEAST

// The PAD joins the convolution. Each stripe reads its rows and a halo, with the same filters.
// CHECK:      OfflineMemoryAllocation
// CHECK-DAG:  %[[WIDEN:[a-z_0-9]+]] = {{.*}} tensor<15x1x1x4xf32>
// CHECK:      %[[TOP:[a-z_0-9]+]] = "tfl.slice"
// CHECK:      "tfl.conv_2d"(%[[TOP]], %[[WIDEN]],
// CHECK:      "tfl.conv_2d"
// CHECK:      %[[NEXT:[a-z_0-9]+]] = "tfl.slice"(%arg0
// CHECK:      "tfl.conv_2d"(%[[NEXT]], %[[WIDEN]],
// CHECK:      "tfl.concatenation"{{.*}} -> tensor<1x32x32x2xf32>

// FITS-NOT: {{OfflineMemoryAllocation|tfl.slice}}
// FITS:     tfl.pad
// FITS-NOT: tfl.slice

// LEAST: error: the arena cannot be brought down to 4,096 bytes; the least that was reached is
// LEAST: note: the peak is at this
func.func @main(%x: tensor<1x32x32x4xf32>) -> tensor<1x32x32x2xf32> {
  %widen = arith.constant dense<0.5> : tensor<15x1x1x4xf32>
  %narrow = arith.constant dense<0.25> : tensor<2x3x3x15xf32>
  %none = "tfl.no_value"() {value} : () -> none
  %border = arith.constant dense<[[0, 0], [1, 1], [1, 1], [0, 0]]> : tensor<4x2xi32>
  %0 = "tfl.conv_2d"(%x, %widen, %none) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "RELU"} : (tensor<1x32x32x4xf32>, tensor<15x1x1x4xf32>, none) -> tensor<1x32x32x15xf32>
  %1 = "tfl.pad"(%0, %border) : (tensor<1x32x32x15xf32>, tensor<4x2xi32>) -> tensor<1x34x34x15xf32>
  %2 = "tfl.conv_2d"(%1, %narrow, %none) {padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE"} : (tensor<1x34x34x15xf32>, tensor<2x3x3x15xf32>, none) -> tensor<1x32x32x2xf32>
  return %2 : tensor<1x32x32x2xf32>
}
