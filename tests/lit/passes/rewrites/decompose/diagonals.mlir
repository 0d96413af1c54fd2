// RUN: xtac-opt %s --tfl-apply-rewrites='rules=diagonal-is-padded-column,diagonal-is-first-column,reverse-sequence-is-gather' | FileCheck %s

// CHECK-LABEL: @diagonal_is_padded_column(
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x1x3x1xf32>
// CHECK:       %[[PAD:[0-9]+]] = "tfl.pad"(%[[RESHAPE]], {{%[0-9]+}}{{.*}} tensor<1x1x3x4xf32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[PAD]], {{%[0-9]+}}{{.*}} tensor<1x1x1x12xf32>
// CHECK:       %[[SLICE:[0-9]+]] = "tfl.slice"(%[[RESHAPE2]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x1x9xf32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%[[SLICE]], {{%[0-9]+}}{{.*}} tensor<3x3xf32>
// CHECK:       return %[[RESHAPE3]]
func.func @diagonal_is_padded_column(%arg0: tensor<3xf32>) -> tensor<3x3xf32> {
  %0 = "tfl.matrix_diag"(%arg0) : (tensor<3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}

// CHECK-LABEL: @diagonal_is_first_column(
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x1x1x9xf32>
// CHECK:       %[[PAD:[0-9]+]] = "tfl.pad"(%[[RESHAPE]], {{%[0-9]+}}{{.*}} tensor<1x1x1x12xf32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[PAD]], {{%[0-9]+}}{{.*}} tensor<1x1x3x4xf32>
// CHECK:       %[[SLICE:[0-9]+]] = "tfl.slice"(%[[RESHAPE2]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x3x3xf32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%arg1, {{%[0-9]+}}{{.*}} tensor<1x1x3x1xf32>
// CHECK:       %[[CONCATENATION:[0-9]+]] = "tfl.concatenation"(%[[RESHAPE3]], %[[SLICE]]{{.*}} tensor<1x1x3x4xf32>
// CHECK:       %[[RESHAPE4:[0-9]+]] = "tfl.reshape"(%[[CONCATENATION]], {{%[0-9]+}}{{.*}} tensor<1x1x1x12xf32>
// CHECK:       %[[SLICE2:[0-9]+]] = "tfl.slice"(%[[RESHAPE4]], {{%[0-9]+}}, {{%[0-9]+}}{{.*}} tensor<1x1x1x9xf32>
// CHECK:       %[[RESHAPE5:[0-9]+]] = "tfl.reshape"(%[[SLICE2]], {{%[0-9]+}}{{.*}} tensor<3x3xf32>
// CHECK:       return %[[RESHAPE5]]
func.func @diagonal_is_first_column(%arg0: tensor<3x3xf32>, %arg1: tensor<3xf32>) -> tensor<3x3xf32> {
  %0 = "tfl.matrix_set_diag"(%arg0, %arg1) : (tensor<3x3xf32>, tensor<3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}

// CHECK-LABEL: @reverse_sequence_is_gather(
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg1, {{%[0-9]+}}{{.*}} tensor<1x1x2x1xi32>
// CHECK:       dense<0>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[RESHAPE]], {{%[0-9]+}}{{.*}} tensor<1x1x2x1xi32>
// CHECK:       %[[SUB:[0-9]+]] = tfl.sub(%[[MAXIMUM]], {{%[0-9]+}}{{.*}} tensor<1x1x2x3xi32>
// CHECK:       %[[SUB2:[0-9]+]] = tfl.sub(%[[MAXIMUM]], %[[SUB]]{{.*}} tensor<1x1x2x3xi32>
// CHECK:       dense<1>
// CHECK:       %[[SUB3:[0-9]+]] = tfl.sub(%[[SUB2]], {{%[0-9]+}}{{.*}} tensor<1x1x2x3xi32>
// CHECK:       dense<0>
// CHECK:       %[[LESS:[0-9]+]] = tfl.less(%[[SUB]], {{%[0-9]+}}{{.*}} tensor<1x1x2x3xi1>
// CHECK:       %[[SELECT_V2:[0-9]+]] = "tfl.select_v2"(%[[LESS]], %[[SUB3]], %[[SUB]]{{.*}} tensor<1x1x2x3xi32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[SELECT_V2]], {{%[0-9]+}}{{.*}} tensor<2x3xi32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<2x3x1xf32>
// CHECK:       %[[GATHER:[0-9]+]] = "tfl.gather"(%[[RESHAPE3]], %[[RESHAPE2]]{{.*}} tensor<2x3x1xf32>
// CHECK:       %[[RESHAPE4:[0-9]+]] = "tfl.reshape"(%[[GATHER]], {{%[0-9]+}}{{.*}} tensor<2x3xf32>
// CHECK:       return %[[RESHAPE4]]
func.func @reverse_sequence_is_gather(%arg0: tensor<2x3xf32>, %arg1: tensor<2xi32>) -> tensor<2x3xf32> {
  %0 = "tfl.reverse_sequence"(%arg0, %arg1) <{batch_dim = 0 : i32, seq_dim = 1 : i32}> : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
