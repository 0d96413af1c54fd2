// RUN: xtac-opt %s --tfl-apply-rewrites='rules=hlo-arithmetic-is-builtin,hlo-gather-is-gather' | FileCheck %s

// CHECK-LABEL: @hlo_arithmetic_is_builtin(
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%arg1, %arg0{{.*}} tensor<3xf32>
// CHECK:       return %[[MAXIMUM]]
func.func @hlo_arithmetic_is_builtin(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "stablehlo.maximum"(%arg0, %arg1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @hlo_gather_is_gather(
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg1, {{%[0-9]+}}{{.*}} tensor<1x1x4x1xi32>
// CHECK:       dense<0>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[RESHAPE]], {{%[0-9]+}}{{.*}} tensor<1x1x4x1xi32>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[MAXIMUM]], {{%[0-9]+}}{{.*}} tensor<1x1x4x1xi32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[MINIMUM]], {{%[0-9]+}}{{.*}} tensor<4xi32>
// CHECK:       %[[GATHER:[0-9]+]] = "tfl.gather"(%arg0, %[[RESHAPE2]]{{.*}} tensor<4x3xf32>
// CHECK:       return %[[GATHER]]
func.func @hlo_gather_is_gather(%arg0: tensor<5x3xf32>, %arg1: tensor<4x1xi32>) -> tensor<4x3xf32> {
  %0 = "stablehlo.gather"(%arg0, %arg1) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 1, 3>}> : (tensor<5x3xf32>, tensor<4x1xi32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}
