// RUN: xtac-opt %s --tfl-apply-rewrites='rules=layers-in-a-row-are-one,average-comes-first,narrow-layers-are-one' | FileCheck %s

// CHECK-LABEL: @layers_in_a_row_are_one(
// CHECK:       tfl.mul{{.*}} tensor<2x5x6x4xf32>
// CHECK-NOT:   tensor<2x5x6x9xf32>
// CHECK:       tfl.fully_connected{{.*}} tensor<2x5x6x3xf32>
// CHECK-NEXT:  return
func.func @layers_in_a_row_are_one(%arg0: tensor<2x5x6x4xf32> {xtac.range = [-1.0, 1.0]}) -> tensor<2x5x6x3xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
  %1 = tfl.mul(%arg0, %0) <{fused_activation_function = "NONE"}> : (tensor<2x5x6x4xf32>, tensor<f32>) -> tensor<2x5x6x4xf32>
  %2 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<9x4xf32>}> : () -> tensor<9x4xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<9xf32>}> : () -> tensor<9xf32>
  %4 = "tfl.fully_connected"(%1, %2, %3) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<2x5x6x4xf32>, tensor<9x4xf32>, tensor<9xf32>) -> tensor<2x5x6x9xf32>
  %5 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<3x9xf32>}> : () -> tensor<3x9xf32>
  %6 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<3xf32>}> : () -> tensor<3xf32>
  %7 = "tfl.fully_connected"(%4, %5, %6) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<2x5x6x9xf32>, tensor<3x9xf32>, tensor<3xf32>) -> tensor<2x5x6x3xf32>
  return %7 : tensor<2x5x6x3xf32>
}

// CHECK-LABEL: @average_comes_first(
// CHECK:       tfl.mul{{.*}} tensor<2x5x6x4xf32>
// CHECK:       tfl.average_pool_2d{{.*}} tensor<2x3x3x4xf32>
// CHECK:       tfl.conv_2d{{.*}} tensor<2x3x3x3xf32>
// CHECK-NEXT:  return
func.func @average_comes_first(%arg0: tensor<2x5x6x4xf32>) -> tensor<2x3x3x3xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
  %1 = tfl.mul(%arg0, %0) <{fused_activation_function = "NONE"}> : (tensor<2x5x6x4xf32>, tensor<f32>) -> tensor<2x5x6x4xf32>
  %2 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<3x1x1x4xf32>}> : () -> tensor<3x1x1x4xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<3xf32>}> : () -> tensor<3xf32>
  %4 = "tfl.conv_2d"(%1, %2, %3) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<2x5x6x4xf32>, tensor<3x1x1x4xf32>, tensor<3xf32>) -> tensor<2x5x6x3xf32>
  %5 = "tfl.average_pool_2d"(%4) <{filter_height = 3 : i32, filter_width = 2 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32}> : (tensor<2x5x6x3xf32>) -> tensor<2x3x3x3xf32>
  return %5 : tensor<2x3x3x3xf32>
}

// CHECK-LABEL: @narrow_layers_are_one(
// CHECK:       tfl.fully_connected{{.*}} tensor<5x5xf32>
// CHECK:       tfl.slice{{.*}} tensor<5x4xf32>
// CHECK:       tfl.slice{{.*}} tensor<5x1xf32>
// CHECK-NEXT:  return
func.func @narrow_layers_are_one(%arg0: tensor<5x3xf32>) -> (tensor<5x4xf32>, tensor<5x1xf32>) {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4x3xf32>}> : () -> tensor<4x3xf32>
  %1 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %2 = "tfl.fully_connected"(%arg0, %0, %1) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<5x3xf32>, tensor<4x3xf32>, tensor<4xf32>) -> tensor<5x4xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<1x3xf32>}> : () -> tensor<1x3xf32>
  %4 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<1xf32>}> : () -> tensor<1xf32>
  %5 = "tfl.fully_connected"(%arg0, %3, %4) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<5x3xf32>, tensor<1x3xf32>, tensor<1xf32>) -> tensor<5x1xf32>
  return %2, %5 : tensor<5x4xf32>, tensor<5x1xf32>
}
