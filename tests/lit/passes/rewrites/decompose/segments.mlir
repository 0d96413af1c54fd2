// RUN: xtac-opt %s --tfl-apply-rewrites='rules=segments-are-reduced-rows,scatter-is-sum-of-rows' | FileCheck %s

// CHECK-LABEL: @segments_are_reduced_rows(
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x1x5x3xf32>
// CHECK:       dense<0.000000e+00>
// CHECK:       %[[PADV2:[0-9]+]] = "tfl.padv2"(%[[RESHAPE]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x6x3xf32>
// CHECK:       %[[GATHER:[0-9]+]] = "tfl.gather"(%[[PADV2]], {{%[0-9]+}}{{.*}} tensor<1x1x9x3xf32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[GATHER]], {{%[0-9]+}}{{.*}} tensor<1x3x3x3xf32>
// CHECK:       %[[SUM:[0-9]+]] = "tfl.sum"(%[[RESHAPE2]], {{%[0-9]+}}{{.*}} tensor<1x3x1x3xf32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%[[SUM]], {{%[0-9]+}}{{.*}} tensor<3x3xf32>
// CHECK:       return %[[RESHAPE3]]
func.func @segments_are_reduced_rows(%arg0: tensor<5x3xf32>) -> tensor<3x3xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[0, 0, 0, 1, 2]> : tensor<5xi32>}> : () -> tensor<5xi32>
  %1 = "tfl.segment_sum"(%arg0, %0) : (tensor<5x3xf32>, tensor<5xi32>) -> tensor<3x3xf32>
  return %1 : tensor<3x3xf32>
}

// CHECK-LABEL: @scatter_is_sum_of_rows(
// CHECK:       dense<4>
// CHECK:       %[[FLOOR_MOD:[0-9]+]] = "tfl.floor_mod"(%arg1, {{%[0-9]+}}{{.*}} tensor<3x1xi32>
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%[[FLOOR_MOD]], {{%[0-9]+}}{{.*}} tensor<1x1x3x1xi32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x1x3x2xf32>
// CHECK:       dense<0.000000e+00>
// CHECK:       %[[EQUAL:[0-9]+]] = "tfl.equal"(%[[RESHAPE]], {{%[0-9]+}}{{.*}} tensor<1x4x3x1xi1>
// CHECK:       %[[SELECT_V2:[0-9]+]] = "tfl.select_v2"(%[[EQUAL]], %[[RESHAPE2]], {{%[0-9]+}}{{.*}} tensor<1x4x3x2xf32>
// CHECK:       %[[SUM:[0-9]+]] = "tfl.sum"(%[[SELECT_V2]], {{%[0-9]+}}{{.*}} tensor<1x4x1x2xf32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%[[SUM]], {{%[0-9]+}}{{.*}} tensor<4x2xf32>
// CHECK:       return %[[RESHAPE3]]
func.func @scatter_is_sum_of_rows(%arg0: tensor<3x2xf32>, %arg1: tensor<3x1xi32>) -> tensor<4x2xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<4> : tensor<i32>}> : () -> tensor<i32>
  %1 = "tfl.floor_mod"(%arg1, %0) : (tensor<3x1xi32>, tensor<i32>) -> tensor<3x1xi32>
  %2 = "tfl.pseudo_const"() <{value = dense<[4, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %3 = "tfl.scatter_nd"(%1, %arg0, %2) : (tensor<3x1xi32>, tensor<3x2xf32>, tensor<2xi32>) -> tensor<4x2xf32>
  return %3 : tensor<4x2xf32>
}
