// RUN: xtac-opt %s --tfl-apply-rewrites='rules=merge-casts,int64-is-int32,small-integers-in-float' | FileCheck %s

// CHECK-LABEL: @merge_casts(
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%arg0){{.*}} tensor<4xf32>
// CHECK-NEXT:  return %[[CAST]]
func.func @merge_casts(%arg0: tensor<4xi32>) -> tensor<4xf32> {
  %0 = "tfl.cast"(%arg0) : (tensor<4xi32>) -> tensor<4xi64>
  %1 = "tfl.cast"(%0) : (tensor<4xi64>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @int64_is_int32(
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<1> : tensor<i32>
// CHECK:       %[[ARG_MAX:[0-9]+]] = "tfl.arg_max"(%arg0, %[[C1]]){{.*}} tensor<2xi32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[ARG_MAX]]){{.*}} tensor<2xi64>
// CHECK-NEXT:  return %[[CAST]]
func.func @int64_is_int32(%arg0: tensor<2x8xf32>) -> tensor<2xi64> {
  %0 = "tfl.pseudo_const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %1 = "tfl.arg_max"(%arg0, %0) : (tensor<2x8xf32>, tensor<i32>) -> tensor<2xi64>
  return %1 : tensor<2xi64>
}

// CHECK-LABEL: @small_integers_in_float(
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<0> : tensor<i32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%arg0){{.*}} tensor<8xf32>
// CHECK:       %[[CUMSUM:[0-9]+]] = "tfl.cumsum"(%[[CAST]], %[[C1]]){{.*}} tensor<8xf32>
// CHECK:       %[[CAST2:[0-9]+]] = "tfl.cast"(%[[CUMSUM]]){{.*}} tensor<8xi32>
// CHECK-NEXT:  return %[[CAST2]]
func.func @small_integers_in_float(%arg0: tensor<8xi1>) -> tensor<8xi32> {
  %0 = "tfl.cast"(%arg0) : (tensor<8xi1>) -> tensor<8xi32>
  %1 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %2 = "tfl.cumsum"(%0, %1) <{exclusive = false, reverse = false}> : (tensor<8xi32>, tensor<i32>) -> tensor<8xi32>
  return %2 : tensor<8xi32>
}
