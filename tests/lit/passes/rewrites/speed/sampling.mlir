// RUN: xtac-opt %s --tfl-apply-rewrites='rules=channels-are-gathered-together,indices-take-the-shape' | FileCheck %s

// CHECK-LABEL: @channels_are_gathered_together(
// CHECK:       tfl.broadcast_to{{.*}} tensor<2x1x5xi32>
// CHECK:       tfl.less{{.*}} tensor<2x1x5xi1>
// CHECK:       tfl.select_v2{{.*}} tensor<2x1x5xi32>
// CHECK:       tfl.transpose{{.*}} tensor<2x4x3xf32>
// CHECK:       tfl.concatenation{{.*}} tensor<2x5x2xi32>
// CHECK:       tfl.gather_nd{{.*}} tensor<2x5x3xf32>
// CHECK:       tfl.transpose{{.*}} tensor<2x3x5xf32>
// CHECK-NEXT:  return
func.func @channels_are_gathered_together(%arg0: tensor<2x3x4xf32>, %arg1: tensor<2x1x5xf32>) -> tensor<2x3x5xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[2, 3, 5]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %1 = "tfl.broadcast_to"(%arg1, %0) : (tensor<2x1x5xf32>, tensor<3xi32>) -> tensor<2x3x5xf32>
  %2 = "tfl.pseudo_const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
  %3 = tfl.less(%1, %2) : (tensor<2x3x5xf32>, tensor<f32>) -> tensor<2x3x5xi1>
  %4 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
  %5 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %6 = "tfl.pseudo_const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
  %7 = "tfl.select_v2"(%3, %5, %6) : (tensor<2x3x5xi1>, tensor<i32>, tensor<i32>) -> tensor<2x3x5xi32>
  %8 = "tfl.pseudo_const"() <{value = dense<[[[0]], [[1]]]> : tensor<2x1x1xi32>}> : () -> tensor<2x1x1xi32>
  %9 = "tfl.pseudo_const"() <{value = dense<[2, 3, 5]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %10 = "tfl.broadcast_to"(%8, %9) : (tensor<2x1x1xi32>, tensor<3xi32>) -> tensor<2x3x5xi32>
  %11 = "tfl.pseudo_const"() <{value = dense<[[[0], [1], [2]]]> : tensor<1x3x1xi32>}> : () -> tensor<1x3x1xi32>
  %12 = "tfl.pseudo_const"() <{value = dense<[2, 3, 5]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %13 = "tfl.broadcast_to"(%11, %12) : (tensor<1x3x1xi32>, tensor<3xi32>) -> tensor<2x3x5xi32>
  %14 = "tfl.pseudo_const"() <{value = dense<[2, 3, 5, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %15 = "tfl.reshape"(%10, %14) : (tensor<2x3x5xi32>, tensor<4xi32>) -> tensor<2x3x5x1xi32>
  %16 = "tfl.pseudo_const"() <{value = dense<[2, 3, 5, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %17 = "tfl.reshape"(%13, %16) : (tensor<2x3x5xi32>, tensor<4xi32>) -> tensor<2x3x5x1xi32>
  %18 = "tfl.pseudo_const"() <{value = dense<[2, 3, 5, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %19 = "tfl.reshape"(%7, %18) : (tensor<2x3x5xi32>, tensor<4xi32>) -> tensor<2x3x5x1xi32>
  %20 = "tfl.concatenation"(%15, %17, %19) <{axis = 3 : i32, fused_activation_function = "NONE"}> : (tensor<2x3x5x1xi32>, tensor<2x3x5x1xi32>, tensor<2x3x5x1xi32>) -> tensor<2x3x5x3xi32>
  %21 = "tfl.gather_nd"(%arg0, %20) : (tensor<2x3x4xf32>, tensor<2x3x5x3xi32>) -> tensor<2x3x5xf32>
  return %21 : tensor<2x3x5xf32>
}

// CHECK-LABEL: @indices_take_the_shape(
// CHECK-NOT:   tfl.reshape
// CHECK:       tfl.gather{{.*}} tensor<2x3x4xf32>
// CHECK-NEXT:  return
func.func @indices_take_the_shape(%arg0: tensor<5x4xf32>, %arg1: tensor<2x3xi32>) -> tensor<2x3x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<6> : tensor<1xi32>}> : () -> tensor<1xi32>
  %1 = "tfl.reshape"(%arg1, %0) : (tensor<2x3xi32>, tensor<1xi32>) -> tensor<6xi32>
  %2 = "tfl.gather"(%arg0, %1) <{axis = 0 : i32, batch_dims = 0 : i32}> : (tensor<5x4xf32>, tensor<6xi32>) -> tensor<6x4xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<[2, 3, 4]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %4 = "tfl.reshape"(%2, %3) : (tensor<6x4xf32>, tensor<3xi32>) -> tensor<2x3x4xf32>
  return %4 : tensor<2x3x4xf32>
}
