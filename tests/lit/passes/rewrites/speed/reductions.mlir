// RUN: xtac-opt %s --tfl-apply-rewrites='rules=reduce-outer-axes-first,search-along-rows,integer-sum-along-rows' | FileCheck %s
// RUN: xtac-opt %s --tfl-apply-rewrites='rules=sum-outer-axes-first,search-along-rows,integer-sum-along-rows' | FileCheck %s

// CHECK-LABEL: @reduce_outer_axes_first(
// CHECK:       %[[MEAN:[0-9]+]] = "tfl.mean"(%arg0, {{%.*}}){{.*}} tensor<1x8x4xf32>
// CHECK:       %[[MEAN2:[0-9]+]] = "tfl.mean"(%[[MEAN]], {{%.*}}){{.*}} tensor<1x8x1xf32>
// CHECK-NEXT:  return %[[MEAN2]]
func.func @reduce_outer_axes_first(%arg0: tensor<40x8x4xf32>) -> tensor<1x8x1xf32> {
  %0 = arith.constant dense<[0, 2]> : tensor<2xi32>
  %1 = "tfl.mean"(%arg0, %0) <{keep_dims = true}> : (tensor<40x8x4xf32>, tensor<2xi32>) -> tensor<1x8x1xf32>
  return %1 : tensor<1x8x1xf32>
}

// CHECK-LABEL: @search_along_rows(
// CHECK:       %[[ROWS:[0-9]+]] = "tfl.transpose"(%arg0, {{%.*}}){{.*}} -> tensor<3x40x!quant
// CHECK:       "tfl.arg_max"(%[[ROWS]], {{%.*}}){{.*}} tensor<3xi32>
func.func @search_along_rows(%arg0: tensor<40x3x!quant.uniform<i8:f32, 0.5>>) -> tensor<3xi32> {
  %0 = arith.constant dense<0> : tensor<i32>
  %1 = "tfl.arg_max"(%arg0, %0) : (tensor<40x3x!quant.uniform<i8:f32, 0.5>>, tensor<i32>) -> tensor<3xi32>
  return %1 : tensor<3xi32>
}

// CHECK-LABEL: @integer_sum_along_rows(
// CHECK:       %[[ROWS:[0-9]+]] = "tfl.transpose"(%arg0, {{%.*}}){{.*}} -> tensor<8x40x4x!quant
// CHECK:       "tfl.mean"(%[[ROWS]], {{%.*}}){{.*}} -> tensor<8x!quant
func.func @integer_sum_along_rows(%arg0: tensor<40x8x4x!quant.uniform<i8:f32, 0.5>>) -> tensor<8x!quant.uniform<i8:f32, 0.25>> {
  %0 = arith.constant dense<[0, 2]> : tensor<2xi32>
  %1 = "tfl.mean"(%arg0, %0) <{keep_dims = false}> : (tensor<40x8x4x!quant.uniform<i8:f32, 0.5>>, tensor<2xi32>) -> tensor<8x!quant.uniform<i8:f32, 0.25>>
  return %1 : tensor<8x!quant.uniform<i8:f32, 0.25>>
}
