// RUN: xtac-opt %s --load-dialect-plugin=%S/tiny_npu.py --tfl-lower-to-target=target=tiny-npu --verify-diagnostics
// RUN: xtac check %s --plugin %S/tiny_npu.py -t tiny-npu | filecheck %s

// CHECK: ops on the NPU 0/3
// CHECK: AVERAGE_POOL_2D is refused
// CHECK: tiny-npu: the op lowers to npu; whole-pool-is-mean: it is not the plain mean of a whole image
!large = tensor<1x4x4x2x!quant.uniform<i8:f32, 0.5>>
!small = tensor<1x2x2x2x!quant.uniform<i8:f32, 0.5>>
func.func @main(%x: !large, %real: tensor<1x4xf32>) -> (!small, tensor<1x4x1xf32>) {
  // expected-error @+2 {{3 ops cannot be converted to npu}}
  // expected-note @+1 {{whole-pool-is-mean: it is not the plain mean of a whole image}}
  %0 = "tfl.average_pool_2d"(%x) {filter_height = 2 : i32, filter_width = 2 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32} : (!large) -> !small
  // expected-note @+1 {{'tfl.abs' is left: there is no pattern for ABS}}
  %1 = "tfl.abs"(%0) : (!small) -> !small
  %axis = arith.constant dense<2> : tensor<i32>
  // expected-note @+1 {{reshape-is-view: tensor<1x4xf32> is not of int8}}
  %2 = "tfl.expand_dims"(%real, %axis) : (tensor<1x4xf32>, tensor<i32>) -> tensor<1x4x1xf32>
  return %1, %2 : !small, tensor<1x4x1xf32>
}
