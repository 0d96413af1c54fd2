// RUN: xtac-opt %s --tfl-apply-rewrites='rules=clamp-moves-before-cast,comparison-of-clamped-cast,masked-int64-is-int32,lookup-at-clamped-cast,narrowed-cast-is-cast,float-of-cast-is-truncation,settled-choice-is-operand,gather-nd-of-columns,batch-of-one-needs-no-index' | FileCheck %s

// CHECK-LABEL: @clamp_moves_before_cast(
// CHECK:       dense<0x4C000000>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%arg0, {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       dense<0xCC000000>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[MINIMUM]], {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[MAXIMUM]]{{.*}} tensor<4xi32>
// CHECK:       dense<35>
// CHECK:       %[[MINIMUM2:[0-9]+]] = "tfl.minimum"(%[[CAST]], {{%[0-9]+}}{{.*}} tensor<4xi32>
// CHECK:       dense<0>
// CHECK:       %[[MAXIMUM2:[0-9]+]] = "tfl.maximum"(%[[MINIMUM2]], {{%[0-9]+}}{{.*}} tensor<4xi32>
// CHECK:       %[[CAST2:[0-9]+]] = "tfl.cast"(%[[MAXIMUM2]]{{.*}} tensor<4xi64>
// CHECK:       return %[[CAST2]]
func.func @clamp_moves_before_cast(%arg0: tensor<4xf32>) -> tensor<4xi64> {
  %0 = "tfl.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xi64>
  %1 = "tfl.pseudo_const"() <{value = dense<35> : tensor<i64>}> : () -> tensor<i64>
  %2 = "tfl.minimum"(%0, %1) : (tensor<4xi64>, tensor<i64>) -> tensor<4xi64>
  %3 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i64>}> : () -> tensor<i64>
  %4 = "tfl.maximum"(%2, %3) : (tensor<4xi64>, tensor<i64>) -> tensor<4xi64>
  return %4 : tensor<4xi64>
}

// CHECK-LABEL: @comparison_of_clamped_cast(
// CHECK:       dense<0x4C000000>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%arg0, {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       dense<0xCC000000>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[MINIMUM]], {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[MAXIMUM]]{{.*}} tensor<4xi32>
// CHECK:       dense<1>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add(%[[CAST]], {{%[0-9]+}}{{.*}} tensor<4xi32>
// CHECK:       dense<9>
// CHECK:       %[[LESS:[0-9]+]] = tfl.less(%[[ADD]], {{%[0-9]+}}{{.*}} tensor<4xi1>
// CHECK:       return %[[LESS]]
func.func @comparison_of_clamped_cast(%arg0: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "tfl.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xi64>
  %1 = "tfl.pseudo_const"() <{value = dense<1> : tensor<i64>}> : () -> tensor<i64>
  %2 = tfl.add(%0, %1) <{fused_activation_function = "NONE"}> : (tensor<4xi64>, tensor<i64>) -> tensor<4xi64>
  %3 = "tfl.pseudo_const"() <{value = dense<9> : tensor<i64>}> : () -> tensor<i64>
  %4 = tfl.less(%2, %3) : (tensor<4xi64>, tensor<i64>) -> tensor<4xi1>
  return %4 : tensor<4xi1>
}

// CHECK-LABEL: @masked_int64_is_int32(
// CHECK:       %[[FLOOR:[0-9]+]] = "tfl.floor"(%arg0{{.*}} tensor<4xf32>
// CHECK:       dense<0x4C000000>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[FLOOR]], {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       dense<0xCC000000>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[MINIMUM]], {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[MAXIMUM]]{{.*}} tensor<4xi32>
// CHECK:       dense<0>
// CHECK:       %[[GREATER_EQUAL:[0-9]+]] = tfl.greater_equal(%[[CAST]], {{%[0-9]+}}{{.*}} tensor<4xi1>
// CHECK:       dense<9>
// CHECK:       %[[LESS:[0-9]+]] = tfl.less(%[[CAST]], {{%[0-9]+}}{{.*}} tensor<4xi1>
// CHECK:       %[[LOGICAL_AND:[0-9]+]] = tfl.logical_and %[[GREATER_EQUAL]], %[[LESS]]{{.*}} tensor<4xi1>
// CHECK:       dense<0>
// CHECK:       %[[SELECT_V2:[0-9]+]] = "tfl.select_v2"(%[[LOGICAL_AND]], %[[CAST]], {{%[0-9]+}}{{.*}} tensor<4xi32>
// CHECK:       %[[CAST2:[0-9]+]] = "tfl.cast"(%[[SELECT_V2]]{{.*}} tensor<4xi64>
// CHECK:       return %[[CAST2]]
func.func @masked_int64_is_int32(%arg0: tensor<4xf32>) -> tensor<4xi64> {
  %0 = "tfl.floor"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tfl.cast"(%0) : (tensor<4xf32>) -> tensor<4xi64>
  %2 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i64>}> : () -> tensor<i64>
  %3 = tfl.greater_equal(%1, %2) : (tensor<4xi64>, tensor<i64>) -> tensor<4xi1>
  %4 = "tfl.pseudo_const"() <{value = dense<9> : tensor<i64>}> : () -> tensor<i64>
  %5 = tfl.less(%1, %4) : (tensor<4xi64>, tensor<i64>) -> tensor<4xi1>
  %6 = tfl.logical_and %3, %5 : tensor<4xi1>
  %7 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i64>}> : () -> tensor<i64>
  %8 = "tfl.select_v2"(%6, %1, %7) : (tensor<4xi1>, tensor<4xi64>, tensor<i64>) -> tensor<4xi64>
  return %8 : tensor<4xi64>
}

// CHECK-LABEL: @lookup_at_clamped_cast(
// CHECK:       dense<0x4C000000>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%arg0, {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       dense<0xCC000000>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[MINIMUM]], {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[MAXIMUM]]{{.*}} tensor<4xi32>
// CHECK:       %[[GATHER:[0-9]+]] = "tfl.gather"(%arg1, %[[CAST]]{{.*}} tensor<4xf32>
// CHECK:       return %[[GATHER]]
func.func @lookup_at_clamped_cast(%arg0: tensor<4xf32>, %arg1: tensor<5xf32>) -> tensor<4xf32> {
  %0 = "tfl.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xi64>
  %1 = "tfl.gather"(%arg1, %0) <{axis = 0 : i32, batch_dims = 0 : i32}> : (tensor<5xf32>, tensor<4xi64>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @narrowed_cast_is_cast(
// CHECK:       %[[RELU6:[0-9]+]] = "tfl.relu6"(%arg0{{.*}} tensor<4xf32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[RELU6]]{{.*}} tensor<4xi32>
// CHECK:       return %[[CAST]]
func.func @narrowed_cast_is_cast(%arg0: tensor<4xf32>) -> tensor<4xi32> {
  %0 = "tfl.relu6"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tfl.cast"(%0) : (tensor<4xf32>) -> tensor<4xi64>
  %2 = "tfl.cast"(%1) : (tensor<4xi64>) -> tensor<4xi32>
  return %2 : tensor<4xi32>
}

// CHECK-LABEL: @float_of_cast_is_truncation(
// CHECK:       %[[CEIL:[0-9]+]] = "tfl.ceil"(%arg0{{.*}} tensor<4xf32>
// CHECK:       dense<0.000000e+00>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[CEIL]], {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       %[[FLOOR:[0-9]+]] = "tfl.floor"(%arg0{{.*}} tensor<4xf32>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[FLOOR]], %[[MINIMUM]]{{.*}} tensor<4xf32>
// CHECK:       dense<0.000000e+00>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add(%[[MAXIMUM]], {{%[0-9]+}}{{.*}} tensor<4xf32>
// CHECK:       return %[[ADD]]
func.func @float_of_cast_is_truncation(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tfl.cast"(%arg0) : (tensor<4xf32>) -> tensor<4xi64>
  %1 = "tfl.cast"(%0) : (tensor<4xi64>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @settled_choice_is_operand(
// CHECK:       dense<0>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%arg0, {{%[0-9]+}}{{.*}} tensor<4xi32>
// CHECK:       %[[NEG:[0-9]+]] = "tfl.neg"(%[[MAXIMUM]]{{.*}} tensor<4xi32>
// CHECK:       return %[[NEG]]
func.func @settled_choice_is_operand(%arg0: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %1 = "tfl.maximum"(%arg0, %0) : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  %2 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %3 = tfl.less(%1, %2) : (tensor<4xi32>, tensor<i32>) -> tensor<4xi1>
  %4 = "tfl.pseudo_const"() <{value = dense<9> : tensor<i32>}> : () -> tensor<i32>
  %5 = tfl.add(%1, %4) <{fused_activation_function = "NONE"}> : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  %6 = "tfl.select"(%3, %5, %1) : (tensor<4xi1>, tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %7 = "tfl.neg"(%6) : (tensor<4xi32>) -> tensor<4xi32>
  return %7 : tensor<4xi32>
}

// CHECK-LABEL: @gather_nd_of_columns(
// CHECK:       dense<2>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%arg0, {{%[0-9]+}}{{.*}} tensor<5x1xi32>
// CHECK:       dense<0>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[MINIMUM]], {{%[0-9]+}}{{.*}} tensor<5x1xi32>
// CHECK:       dense<1>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add(%[[MAXIMUM]], {{%[0-9]+}}{{.*}} tensor<5x1xi32>
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%[[MAXIMUM]], {{%[0-9]+}}{{.*}} tensor<5xi32>
// CHECK:       dense<4>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[RESHAPE]], {{%[0-9]+}}{{.*}} tensor<5xi32>
// CHECK:       %[[RESHAPE2:[0-9]+]] = "tfl.reshape"(%[[ADD]], {{%[0-9]+}}{{.*}} tensor<5xi32>
// CHECK:       %[[ADD2:[0-9]+]] = tfl.add %[[RESHAPE2]], %[[MUL]]{{.*}} tensor<5xi32>
// CHECK:       %[[RESHAPE3:[0-9]+]] = "tfl.reshape"(%arg1, {{%[0-9]+}}{{.*}} tensor<12x2xf32>
// CHECK:       %[[GATHER:[0-9]+]] = "tfl.gather"(%[[RESHAPE3]], %[[ADD2]]{{.*}} tensor<5x2xf32>
// CHECK:       return %[[GATHER]]
func.func @gather_nd_of_columns(%arg0: tensor<5x1xi32>, %arg1: tensor<3x4x2xf32>) -> tensor<5x2xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
  %1 = "tfl.minimum"(%arg0, %0) : (tensor<5x1xi32>, tensor<i32>) -> tensor<5x1xi32>
  %2 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %3 = "tfl.maximum"(%1, %2) : (tensor<5x1xi32>, tensor<i32>) -> tensor<5x1xi32>
  %4 = "tfl.pseudo_const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %5 = tfl.add(%3, %4) <{fused_activation_function = "NONE"}> : (tensor<5x1xi32>, tensor<i32>) -> tensor<5x1xi32>
  %6 = "tfl.concatenation"(%3, %5) <{axis = 1 : i32, fused_activation_function = "NONE"}> : (tensor<5x1xi32>, tensor<5x1xi32>) -> tensor<5x2xi32>
  %7 = "tfl.gather_nd"(%arg1, %6) : (tensor<3x4x2xf32>, tensor<5x2xi32>) -> tensor<5x2xf32>
  return %7 : tensor<5x2xf32>
}

// CHECK-LABEL: @batch_of_one_needs_no_index(
// CHECK:       %[[RESHAPE:[0-9]+]] = "tfl.reshape"(%arg0, {{%[0-9]+}}{{.*}} tensor<3x4x2xf32>
// CHECK:       %[[GATHER_ND:[0-9]+]] = "tfl.gather_nd"(%[[RESHAPE]], %arg1{{.*}} tensor<5x2xf32>
// CHECK:       return %[[GATHER_ND]]
func.func @batch_of_one_needs_no_index(%arg0: tensor<1x3x4x2xf32>, %arg1: tensor<5x2xi32>) -> tensor<5x2xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<0> : tensor<5x1xi32>}> : () -> tensor<5x1xi32>
  %1 = "tfl.concatenation"(%0, %arg1) <{axis = 1 : i32, fused_activation_function = "NONE"}> : (tensor<5x1xi32>, tensor<5x2xi32>) -> tensor<5x3xi32>
  %2 = "tfl.gather_nd"(%arg0, %1) : (tensor<1x3x4x2xf32>, tensor<5x3xi32>) -> tensor<5x2xf32>
  return %2 : tensor<5x2xf32>
}
