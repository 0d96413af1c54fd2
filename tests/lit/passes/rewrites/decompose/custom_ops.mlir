// RUN: xtac-opt %s --tfl-apply-rewrites='rules=flex-op-is-builtins,mediapipe-op-is-builtins,complex-part-is-real-arithmetic' | FileCheck %s

// CHECK-LABEL: @flex_op_is_builtins(
// CHECK:       %[[FRAMES:[0-9]+]] = "tfl.reshape"(%arg0, {{.*}} tensor<?x6x8x3xf32>
// CHECK:       "tfl.max_pool_2d"(%[[FRAMES]]) {{.*}} tensor<?x3x4x3xf32>
// CHECK:       "tfl.max_pool_2d"({{.*}} (tensor<?x4x12x3xf32>) -> tensor<?x2x12x3xf32>
// CHECK:       "tfl.reshape"({{.*}} tensor<?x2x3x4x3xf32>
func.func @flex_op_is_builtins(%arg0: tensor<?x4x6x8x3xf32>) -> tensor<?x2x3x4x3xf32> {
  // A window of 2x2x2, with that stride, VALID.
  %0 = "tfl.custom"(%arg0) <{custom_code = "FlexMaxPool3D", custom_option = #tfl<const_bytes : "0x094D6178506F6F6C3344004F12094D6178506F6F6C33442A150A056B73697A65120C0A0A180118021802180218012A170A0773747269646573120C0A0A180118021802180218012A120A0770616464696E671207120556414C4944025B511464042801">}> : (tensor<?x4x6x8x3xf32>) -> tensor<?x2x3x4x3xf32>
  return %0 : tensor<?x2x3x4x3xf32>
}

// CHECK-LABEL: @mediapipe_op_is_builtins(
// CHECK:       %[[LEFT:[0-9]+]] = "tfl.strided_slice"(%arg0,
// CHECK:       %[[RIGHT:[0-9]+]] = "tfl.strided_slice"(%arg0,
// CHECK:       %[[BEST:[0-9]+]] = "tfl.maximum"(%[[LEFT]], %[[RIGHT]])
// CHECK:       %[[WINS:[0-9]+]] = tfl.greater{{.}}%[[RIGHT]], %[[LEFT]]
// CHECK:       %[[PLACE:[0-9]+]] = "tfl.select_v2"(%[[WINS]],
// CHECK-NEXT:  return %[[BEST]], %[[PLACE]]
func.func @mediapipe_op_is_builtins(%arg0: tensor<1x2x4x3xf32>) -> (tensor<1x2x2x3xf32>, tensor<1x2x2x3xf32>) {
  // A window of 1x2, with that stride, SAME.
  %0:2 = "tfl.custom"(%arg0) <{custom_code = "MaxPoolingWithArgmax2D", custom_option = #tfl<const_bytes : "0x010000000200000001000000020000000100000000000000">}> : (tensor<1x2x4x3xf32>) -> (tensor<1x2x2x3xf32>, tensor<1x2x2x3xf32>)
  return %0#0, %0#1 : tensor<1x2x2x3xf32>, tensor<1x2x2x3xf32>
}

// CHECK-LABEL: @complex_part_is_real_arithmetic(
// CHECK-NEXT:  %[[PRODUCT:[0-9]+]] = tfl.mul %arg1, %arg2
// CHECK-NEXT:  return %[[PRODUCT]]
func.func @complex_part_is_real_arithmetic(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>, %arg2: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tfl.custom"(%arg0, %arg1) <{custom_code = "FlexComplex", custom_option = #tfl<const_bytes : "0x07436F6D706C657800091207436F6D706C657802130B1464042801">}> : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xcomplex<f32>>
  %1 = "tfl.cast"(%arg2) : (tensor<4xf32>) -> tensor<4xcomplex<f32>>
  %2 = tfl.mul %0, %1 {fused_activation_function = "NONE"} : tensor<4xcomplex<f32>>
  %3 = "tfl.imag"(%2) : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
  return %3 : tensor<4xf32>
}
