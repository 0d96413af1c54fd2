// RUN: xtac-opt %s --tfl-apply-rewrites='rules=moves-are-one-transpose' | FileCheck %s

// CHECK-LABEL: @moves_are_one_transpose(
// CHECK:       tfl.transpose{{.*}} tensor<2x6x2x3xf32>
// CHECK:       return
func.func @moves_are_one_transpose(%arg0: tensor<1x4x6x3xf32>) -> tensor<1x2x3x12xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<0> : tensor<4xi32>}> : () -> tensor<4xi32>
  %1 = "tfl.pseudo_const"() <{value = dense<0> : tensor<4xi32>}> : () -> tensor<4xi32>
  %2 = "tfl.pseudo_const"() <{value = dense<[1, 2, 2, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %3 = "tfl.strided_slice"(%arg0, %0, %1, %2) <{begin_mask = 9 : i32, ellipsis_mask = 0 : i32, end_mask = 15 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (tensor<1x4x6x3xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<1x2x3x3xf32>
  %4 = "tfl.pseudo_const"() <{value = dense<[0, 1, 0, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %5 = "tfl.pseudo_const"() <{value = dense<0> : tensor<4xi32>}> : () -> tensor<4xi32>
  %6 = "tfl.pseudo_const"() <{value = dense<[1, 2, 2, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %7 = "tfl.strided_slice"(%arg0, %4, %5, %6) <{begin_mask = 9 : i32, ellipsis_mask = 0 : i32, end_mask = 15 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (tensor<1x4x6x3xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<1x2x3x3xf32>
  %8 = "tfl.pseudo_const"() <{value = dense<[0, 0, 1, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %9 = "tfl.pseudo_const"() <{value = dense<0> : tensor<4xi32>}> : () -> tensor<4xi32>
  %10 = "tfl.pseudo_const"() <{value = dense<[1, 2, 2, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %11 = "tfl.strided_slice"(%arg0, %8, %9, %10) <{begin_mask = 9 : i32, ellipsis_mask = 0 : i32, end_mask = 15 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (tensor<1x4x6x3xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<1x2x3x3xf32>
  %12 = "tfl.pseudo_const"() <{value = dense<[0, 1, 1, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %13 = "tfl.pseudo_const"() <{value = dense<0> : tensor<4xi32>}> : () -> tensor<4xi32>
  %14 = "tfl.pseudo_const"() <{value = dense<[1, 2, 2, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %15 = "tfl.strided_slice"(%arg0, %12, %13, %14) <{begin_mask = 9 : i32, ellipsis_mask = 0 : i32, end_mask = 15 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (tensor<1x4x6x3xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<1x2x3x3xf32>
  %16 = "tfl.concatenation"(%3, %7, %11, %15) <{axis = 3 : i32, fused_activation_function = "NONE"}> : (tensor<1x2x3x3xf32>, tensor<1x2x3x3xf32>, tensor<1x2x3x3xf32>, tensor<1x2x3x3xf32>) -> tensor<1x2x3x12xf32>
  return %16 : tensor<1x2x3x12xf32>
}
