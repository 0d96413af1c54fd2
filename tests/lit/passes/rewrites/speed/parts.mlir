// RUN: xtac-opt %s --tfl-apply-rewrites='rules=slice-comes-first' | FileCheck %s

// CHECK-LABEL: @slice_comes_first(
// CHECK:       tfl.slice{{.*}} tensor<1x1x4xf32>
// CHECK:       tfl.fully_connected{{.*}} tensor<1x1x8xf32>
// CHECK:       tfl.tanh{{.*}} tensor<1x1x8xf32>
// CHECK:       tfl.fully_connected{{.*}} tensor<1x1x4xf32>
// CHECK:       tfl.add{{.*}} tensor<1x1x4xf32>
// CHECK-NEXT:  return
func.func @slice_comes_first(%arg0: tensor<1x6x4xf32>) -> tensor<1x1x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<8x4xf32>}> : () -> tensor<8x4xf32>
  %1 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<8xf32>}> : () -> tensor<8xf32>
  %2 = "tfl.fully_connected"(%arg0, %0, %1) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<1x6x4xf32>, tensor<8x4xf32>, tensor<8xf32>) -> tensor<1x6x8xf32>
  %3 = "tfl.tanh"(%2) : (tensor<1x6x8xf32>) -> tensor<1x6x8xf32>
  %4 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4x8xf32>}> : () -> tensor<4x8xf32>
  %5 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %6 = "tfl.fully_connected"(%3, %4, %5) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<1x6x8xf32>, tensor<4x8xf32>, tensor<4xf32>) -> tensor<1x6x4xf32>
  %7 = tfl.add %arg0, %6 {fused_activation_function = "NONE"} : tensor<1x6x4xf32>
  %8 = "tfl.pseudo_const"() <{value = dense<0> : tensor<3xi32>}> : () -> tensor<3xi32>
  %9 = "tfl.pseudo_const"() <{value = dense<[1, 1, 4]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %10 = "tfl.slice"(%7, %8, %9) : (tensor<1x6x4xf32>, tensor<3xi32>, tensor<3xi32>) -> tensor<1x1x4xf32>
  return %10 : tensor<1x1x4xf32>
}
