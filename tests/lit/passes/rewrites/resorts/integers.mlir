// RUN: xtac-opt %s --tfl-apply-rewrites='rules=negative-is-difference,floor-division-is-division,choice-is-arithmetic,any-is-not-all-not,product-is-multiplications,one-hot-is-comparison,axes-count-from-the-front' | FileCheck %s

// CHECK-LABEL: @negative_is_difference(
// CHECK:       tfl.sub{{[" (].*}}tensor<16xi32>
// CHECK-NEXT:  return
func.func @negative_is_difference(%arg0: tensor<16xi32>) -> tensor<16xi32> {
  %0 = "tfl.neg"(%arg0) : (tensor<16xi32>) -> tensor<16xi32>
  return %0 : tensor<16xi32>
}

// CHECK-LABEL: @floor_division_is_division(
// CHECK:       tfl.div{{[" (].*}}tensor<8x4xi32>
// CHECK:       tfl.mul{{[" (].*}}tensor<8x4xi32>
// CHECK:       tfl.sub{{[" (].*}}tensor<8x4xi32>
// CHECK:       tfl.less{{[" (].*}}tensor<8x4xi1>
// CHECK:       tfl.less{{[" (].*}}tensor<4xi1>
// CHECK:       tfl.not_equal{{[" (].*}}tensor<8x4xi1>
// CHECK:       tfl.not_equal{{[" (].*}}tensor<8x4xi1>
// CHECK:       tfl.logical_and{{[" (].*}}tensor<8x4xi1>
// CHECK:       tfl.cast{{[" (].*}}tensor<8x4xi32>
// CHECK:       tfl.sub{{[" (].*}}tensor<8x4xi32>
// CHECK-NEXT:  return
func.func @floor_division_is_division(%arg0: tensor<8x4xi32>) -> tensor<8x4xi32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[3, -3, 7, -2147483648]> : tensor<4xi32>}> : () -> tensor<4xi32>
  %1 = tfl.floor_div(%arg0, %0) : (tensor<8x4xi32>, tensor<4xi32>) -> tensor<8x4xi32>
  return %1 : tensor<8x4xi32>
}

// CHECK-LABEL: @choice_is_arithmetic(
// CHECK:       tfl.cast{{[" (].*}}tensor<4xi32>
// CHECK:       tfl.sub{{[" (].*}}tensor<4xi32>
// CHECK:       tfl.mul{{[" (].*}}tensor<2x2x3x4xi32>
// CHECK:       tfl.mul{{[" (].*}}tensor<2x2x3x4xi32>
// CHECK:       tfl.add{{[" (].*}}tensor<2x2x3x4xi32>
// CHECK-NEXT:  return
func.func @choice_is_arithmetic(%arg0: tensor<4xi1>, %arg1: tensor<2x2x3x4xi32>, %arg2: tensor<2x2x3x4xi32>) -> tensor<2x2x3x4xi32> {
  %0 = "tfl.select_v2"(%arg0, %arg1, %arg2) : (tensor<4xi1>, tensor<2x2x3x4xi32>, tensor<2x2x3x4xi32>) -> tensor<2x2x3x4xi32>
  return %0 : tensor<2x2x3x4xi32>
}

// CHECK-LABEL: @any_is_not_all_not(
// CHECK:       tfl.logical_not{{[" (].*}}tensor<8x2xi1>
// CHECK:       tfl.reduce_all{{[" (].*}}tensor<8xi1>
// CHECK:       tfl.logical_not{{[" (].*}}tensor<8xi1>
// CHECK-NEXT:  return
func.func @any_is_not_all_not(%arg0: tensor<8x2xi1>) -> tensor<8xi1> {
  %0 = "tfl.pseudo_const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %1 = "tfl.reduce_any"(%arg0, %0) <{keep_dims = false}> : (tensor<8x2xi1>, tensor<1xi32>) -> tensor<8xi1>
  return %1 : tensor<8xi1>
}

// CHECK-LABEL: @product_is_multiplications(
// CHECK:       tfl.slice{{[" (].*}}tensor<1x3x2xf32>
// CHECK:       tfl.slice{{[" (].*}}tensor<1x3x2xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<1x3x2xf32>
// CHECK:       tfl.slice{{[" (].*}}tensor<1x3x1xf32>
// CHECK:       tfl.slice{{[" (].*}}tensor<1x3x1xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<1x3x1xf32>
// CHECK-NEXT:  return
func.func @product_is_multiplications(%arg0: tensor<2x3x2xf32> {xtac.range = [-4.000000e+00, 4.000000e+00]}) -> tensor<1x3x1xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[0, -1]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %1 = "tfl.reduce_prod"(%arg0, %0) <{keep_dims = true}> : (tensor<2x3x2xf32>, tensor<2xi32>) -> tensor<1x3x1xf32>
  return %1 : tensor<1x3x1xf32>
}

// CHECK-LABEL: @one_hot_is_comparison(
// CHECK:       tfl.reshape{{[" (].*}}tensor<2x3x1xi32>
// CHECK:       tfl.equal{{[" (].*}}tensor<2x3x4xi1>
// CHECK:       tfl.select_v2{{[" (].*}}tensor<2x3x4xf32>
// CHECK-NEXT:  return
func.func @one_hot_is_comparison(%arg0: tensor<2x3xi32>) -> tensor<2x3x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e+00> : tensor<f32>}> : () -> tensor<f32>
  %1 = "tfl.pseudo_const"() <{value = dense<-2.000000e+00> : tensor<f32>}> : () -> tensor<f32>
  %2 = "tfl.pseudo_const"() <{value = dense<4> : tensor<i32>}> : () -> tensor<i32>
  %3 = "tfl.one_hot"(%arg0, %2, %0, %1) <{axis = -1 : i32}> : (tensor<2x3xi32>, tensor<i32>, tensor<f32>, tensor<f32>) -> tensor<2x3x4xf32>
  return %3 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @axes_count_from_the_front(
// CHECK:       tfl.transpose{{[" (].*}}tensor<3x2xf32>
// CHECK-NEXT:  return
func.func @axes_count_from_the_front(%arg0: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[-1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %1 = "tfl.transpose"(%arg0, %0) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}
