// RUN: xtac-opt %s --load-dialect-plugin=%S/tiny_npu.py --tfl-lower-to-target=target=tiny-npu | filecheck %s
// RUN: xtac compile %s --plugin %S/tiny_npu.py -t tiny-npu -o %t.npu | filecheck %s --check-prefix=SUMMARY
// RUN: filecheck %s --check-prefix=COMMANDS < %t.npu

// CHECK: func.func @main(%arg0: tensor<1x3x4x2xi8>) -> tensor<1x3xi8>
// SAME becomes explicit padding, RELU6 a pair of bounds, and the scales a multiplier and a shift.
// CHECK-NEXT: "npu.conv"(%arg0)
// CHECK-SAME: bounds = array<i64: -128, -32>, multipliers = array<i64: 1073741824>
// CHECK-SAME: padding = [array<i64: 0, 1>, array<i64: 0, 0>], shifts = array<i64: -3>
// CHECK-NEXT: "npu.mean"
// FULLY_CONNECTED goes by way of CONV_2D.
// CHECK-NEXT: "npu.conv"{{.*}}tensor<3x1x1x2xi8>
// CHECK-NEXT: "npu.view"
// CHECK-NEXT: "npu.softmax"
// CHECK-NEXT: return

// SUMMARY: ops on the NPU 4/4 4/4
// SUMMARY: verified on LiteRT: {{.*}} lowered to npu, {{.*}} on its kernels

// COMMANDS: {"inputs": 1, "commands": [{"op": "npu.conv", "reads": 0, "shape": [1, 2, 2, 2],
// COMMANDS-SAME: "outputs": [5]}
!image = tensor<1x3x4x2x!quant.uniform<i8:f32, 0.0625:3>>
!taps = tensor<1x2x2x2x!quant.uniform<i8:f32, 0.0625>>
!offsets = tensor<2x!quant.uniform<i32:f32, 0.00390625>>
!features = tensor<1x2x2x2x!quant.uniform<i8:f32, 0.0625:-128>>
!means = tensor<1x1x1x2x!quant.uniform<i8:f32, 0.0625:-128>>
!matrix = tensor<3x2x!quant.uniform<i8:f32, 0.03125>>
!logits = tensor<1x3x!quant.uniform<i8:f32, 0.05>>
!shares = tensor<1x3x!quant.uniform<i8:f32, 0.00390625:-128>>
func.func @main(%x: !image) -> !shares {
  %taps = "tfl.pseudo_qconst"() {qtype = !taps, value = dense<[[[[9, -7], [4, 8]], [[-3, 5], [6, 2]]]]> : tensor<1x2x2x2xi8>} : () -> !taps
  %offsets = "tfl.pseudo_qconst"() {qtype = !offsets, value = dense<[300, 500]> : tensor<2xi32>} : () -> !offsets
  %0 = "tfl.depthwise_conv_2d"(%x, %taps, %offsets) {depth_multiplier = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "RELU6", padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32} : (!image, !taps, !offsets) -> !features
  %1 = "tfl.average_pool_2d"(%0) {filter_height = 2 : i32, filter_width = 2 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32} : (!features) -> !means
  %matrix = "tfl.pseudo_qconst"() {qtype = !matrix, value = dense<[[20, -9], [-14, 17], [3, 4]]> : tensor<3x2xi8>} : () -> !matrix
  %none = "tfl.no_value"() {value} : () -> none
  %2 = "tfl.fully_connected"(%1, %matrix, %none) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (!means, !matrix, none) -> !logits
  %3 = "tfl.softmax"(%2) {beta = 1.0 : f32} : (!logits) -> !shares
  return %3 : !shares
}
