// RUN: xtac-opt %s --tfl-apply-rewrites='rules=weights-widen-at-rank-4,unsigned-weights-are-signed,fully-connected-keeps-its-axes,point-filter-has-several-taps,point-filter-is-padded,groups-are-convolutions,depthwise-filter-is-widened,version-is-the-quantizers' | FileCheck %s

// CHECK-LABEL: @weights_widen_at_rank_4(
// CHECK:       tfl.dequantize{{.*}}tensor<3x1x1x2x!quant.uniform<i4:f32:3,
// CHECK:       tfl.reshape{{.*}} -> tensor<3x2xf32>
func.func @weights_widen_at_rank_4(%arg0: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<3x2x!quant.uniform<i4:f32:1, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<3x2xi4>}> : () -> tensor<3x2x!quant.uniform<i4:f32:1, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.dequantize"(%0) : (tensor<3x2x!quant.uniform<i4:f32:1, {5.000000e-01,2.500000e-01}>>) -> tensor<3x2xf32>
  %2 = tfl.add %arg0, %1 {fused_activation_function = "NONE"} : tensor<3x2xf32>
  return %2 : tensor<3x2xf32>
}

// CHECK-LABEL: @unsigned_weights_are_signed(
// CHECK:       tfl.fully_connected{{.*}}tensor<2x4x!quant.uniform<i8:f32, 5.000000e-01>>
func.func @unsigned_weights_are_signed(%arg0: tensor<1x4xf32>) -> tensor<1x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x4x!quant.uniform<u8:f32, 5.000000e-01>>, value = dense<1> : tensor<2x4xui8>}> : () -> tensor<2x4x!quant.uniform<u8:f32, 5.000000e-01>>
  %1 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<2xf32>}> : () -> tensor<2xf32>
  %2 = "tfl.fully_connected"(%arg0, %0, %1) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<1x4xf32>, tensor<2x4x!quant.uniform<u8:f32, 5.000000e-01>>, tensor<2xf32>) -> tensor<1x2xf32>
  return %2 : tensor<1x2xf32>
}

// CHECK-LABEL: @fully_connected_keeps_its_axes(
// CHECK:       tfl.fully_connected{{.*}}keep_num_dims = true{{.*}} -> tensor<1x3x2xf32>
// CHECK:       tfl.reshape{{.*}} -> tensor<3x2xf32>
func.func @fully_connected_keeps_its_axes(%arg0: tensor<1x3x4xf32>) -> tensor<3x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<2x4xi8>}> : () -> tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<2xf32>}> : () -> tensor<2xf32>
  %2 = "tfl.fully_connected"(%arg0, %0, %1) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<1x3x4xf32>, tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, tensor<2xf32>) -> tensor<3x2xf32>
  return %2 : tensor<3x2xf32>
}

// CHECK-LABEL: @point_filter_has_several_taps(
// CHECK:       tfl.transpose{{.*}} -> tensor<16x2x2x2xf32>
// CHECK:       tfl.conv_2d{{.*}}stride_w = 4{{.*}}(tensor<1x4x8x4xf32>, tensor<2x1x2x2x!quant
// CHECK-NEXT:  return
func.func @point_filter_has_several_taps(%arg0: tensor<1x4x4x8xf32>) -> tensor<1x4x2x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x1x1x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<2x1x1x4xi8>}> : () -> tensor<2x1x1x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<2xf32>}> : () -> tensor<2xf32>
  %2 = "tfl.conv_2d"(%arg0, %0, %1) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 2 : i32}> : (tensor<1x4x4x8xf32>, tensor<2x1x1x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, tensor<2xf32>) -> tensor<1x4x2x2xf32>
  return %2 : tensor<1x4x2x2xf32>
}

// CHECK-LABEL: @point_filter_is_padded(
// CHECK:       tfl.conv_2d{{.*}}padding = "SAME"{{.*}}tensor<2x1x2x4x!quant
// CHECK-NEXT:  return
func.func @point_filter_is_padded(%arg0: tensor<1x?x?x4xf32>) -> tensor<1x?x?x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x1x1x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<2x1x1x4xi8>}> : () -> tensor<2x1x1x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<2xf32>}> : () -> tensor<2xf32>
  %2 = "tfl.conv_2d"(%arg0, %0, %1) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 1 : i32, stride_w = 2 : i32}> : (tensor<1x?x?x4xf32>, tensor<2x1x1x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, tensor<2xf32>) -> tensor<1x?x?x2xf32>
  return %2 : tensor<1x?x?x2xf32>
}

// CHECK-LABEL: @groups_are_convolutions(
// CHECK-COUNT-2:tfl.conv_2d{{.*}}(tensor<1x4x4x2xf32>, tensor<1x1x1x2xf32>, tensor<1xf32>)
// CHECK-NEXT:  tfl.concatenation
func.func @groups_are_convolutions(%arg0: tensor<1x4x4x4xf32>) -> tensor<1x4x4x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x1x1x2x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<2x1x1x2xi8>}> : () -> tensor<2x1x1x2x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.dequantize"(%0) : (tensor<2x1x1x2x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>) -> tensor<2x1x1x2xf32>
  %2 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<2xf32>}> : () -> tensor<2xf32>
  %3 = "tfl.conv_2d"(%arg0, %1, %2) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x4x4x4xf32>, tensor<2x1x1x2xf32>, tensor<2xf32>) -> tensor<1x4x4x2xf32>
  return %3 : tensor<1x4x4x2xf32>
}

// CHECK-LABEL: @depthwise_filter_is_widened(
// CHECK-NOT:   tfl.dequantize
// CHECK:       5.000000e-01, 2.500000e-01{{.*}}tensor<1x1x1x2xf32>
// CHECK-NEXT:  tfl.depthwise_conv_2d
func.func @depthwise_filter_is_widened(%arg0: tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<1x1x1x2x!quant.uniform<i8:f32:3, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<1x1x1x2xi8>}> : () -> tensor<1x1x1x2x!quant.uniform<i8:f32:3, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.dequantize"(%0) : (tensor<1x1x1x2x!quant.uniform<i8:f32:3, {5.000000e-01,2.500000e-01}>>) -> tensor<1x1x1x2xf32>
  %2 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<2xf32>}> : () -> tensor<2xf32>
  %3 = "tfl.depthwise_conv_2d"(%arg0, %1, %2) <{depth_multiplier = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x4x4x2xf32>, tensor<1x1x1x2xf32>, tensor<2xf32>) -> tensor<1x4x4x2xf32>
  return %3 : tensor<1x4x4x2xf32>
}

// CHECK-LABEL: @version_is_the_quantizers(
// CHECK:       tfl.dequantize{{.*}}xtac.version = {computed = 5 : i32, stored = 1 : i32}
func.func @version_is_the_quantizers(%arg0: tensor<2x1x1x2xf32>) -> tensor<2x1x1x2xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x1x1x2x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<2x1x1x2xi8>}> : () -> tensor<2x1x1x2x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.dequantize"(%0) : (tensor<2x1x1x2x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>) -> tensor<2x1x1x2xf32>
  %2 = tfl.add %arg0, %1 {fused_activation_function = "NONE"} : tensor<2x1x1x2xf32>
  return %2 : tensor<2x1x1x2xf32>
}
