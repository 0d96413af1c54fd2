// RUN: xtac-opt %s --tfl-apply-rewrites='rules=version-is-what-it-needs,activation-is-separate,integer-activation-is-clamp,computed-bias-is-add,add-n-is-adds,relu-0-to-1-is-clamp,prelu-is-arithmetic,whole-power-is-product,softmax-beta-is-mul,log-softmax-is-arithmetic,l2-normalization-is-arithmetic,arg-min-is-arg-max,cumsum-is-plain-cumsum,power-of-magnitude' | FileCheck %s
// RUN: xtac-opt %s --tfl-apply-rewrites='rules=repeated-operand-is-copy' | FileCheck %s --check-prefix=COPY
// RUN: xtac-opt %s --tfl-apply-rewrites='rules=version-is-later' | FileCheck %s --check-prefix=LATER
// RUN: xtac-opt %s --tfl-apply-rewrites='rules=constant-base-is-squared' | FileCheck %s --check-prefix=BASE
// RUN: xtac-opt %s --tfl-apply-rewrites='rules=log-softmax-is-arithmetic,l2-normalization-is-arithmetic precision=fp16' | FileCheck %s --check-prefix=HALF

// CHECK-LABEL: @version_is_what_it_needs(
// CHECK-NEXT:  "tfl.abs"(%arg0) : (tensor<4xf32>)
func.func @version_is_what_it_needs(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tfl.abs"(%arg0) {xtac.version = {computed = 1 : i32, stored = 5 : i32}} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// COPY-LABEL: @repeated_operand_is_copy(
// COPY:       %[[NEG:[0-9]+]] = "tfl.neg"(%arg0){{.*}} tensor<4xf32>
// COPY:       %[[NEG2:[0-9]+]] = "tfl.neg"(%[[NEG]]){{.*}} tensor<4xf32>
// COPY:       %[[SUB:[0-9]+]] = tfl.sub %arg0, %[[NEG2]]{{.*}} tensor<4xf32>
// COPY:       return %[[SUB]]
func.func @repeated_operand_is_copy(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tfl.sub %arg0, %arg0 {fused_activation_function = "NONE"} : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @integer_activation_is_clamp(
// CHECK:       %[[SUM:[0-9]+]] = tfl.add %arg0, %arg0 {fused_activation_function = "NONE"
// CHECK:       %[[LOW:[0-9]+]] = "tfl.maximum"(%[[SUM]],
// CHECK:       dense<6>
// CHECK:       "tfl.minimum"(%[[LOW]],
func.func @integer_activation_is_clamp(%arg0: tensor<4xi32>) -> tensor<4xi32> {
  %0 = tfl.add %arg0, %arg0 {fused_activation_function = "RELU6"} : tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @activation_is_separate(
// CHECK:       %[[TRANSPOSE_CONV:[0-9]+]] = "tfl.transpose_conv"({{%.*}}, {{%.*}}, %arg0, {{%.*}}){{.*}}padding = "SAME"{{.*}}stride_h = 2{{.*}}stride_w = 2{{.*}} tensor<1x4x4x3xf32>
// CHECK:       %[[RELU6:[0-9]+]] = "tfl.relu6"(%[[TRANSPOSE_CONV]]){{.*}} tensor<1x4x4x3xf32>
// CHECK-NEXT:  return %[[RELU6]]
func.func @activation_is_separate(%arg0: tensor<1x2x2x2xf32>) -> tensor<1x4x4x3xf32> {
  %0 = arith.constant dense<[1, 4, 4, 3]> : tensor<4xi32>
  %1 = arith.constant dense<0.5> : tensor<3x2x2x2xf32>
  %2 = "tfl.no_value"() <{value}> : () -> none
  %3 = "tfl.transpose_conv"(%0, %1, %arg0, %2) <{fused_activation_function = "RELU6", padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32}> : (tensor<4xi32>, tensor<3x2x2x2xf32>, tensor<1x2x2x2xf32>, none) -> tensor<1x4x4x3xf32>
  return %3 : tensor<1x4x4x3xf32>
}

// CHECK-LABEL: @computed_bias_is_add(
// CHECK:       %[[FC:[0-9]+]] = "tfl.fully_connected"(%arg0, {{%.*}}, {{%.*}}){{.*}} tensor<2x3xf32>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add(%[[FC]], %arg1){{.*}}fused_activation_function = "RELU"{{.*}} tensor<2x3xf32>
// CHECK-NEXT:  return %[[ADD]]
func.func @computed_bias_is_add(%arg0: tensor<2x4xf32>, %arg1: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = arith.constant dense<0.5> : tensor<3x4xf32>
  %1 = "tfl.fully_connected"(%arg0, %0, %arg1) <{fused_activation_function = "RELU", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<2x4xf32>, tensor<3x4xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @add_n_is_adds(
// CHECK:       %[[ADD:[0-9]+]] = tfl.add %arg0, %arg1{{.*}} tensor<4xf32>
// CHECK:       %[[ADD2:[0-9]+]] = tfl.add %[[ADD]], %arg2{{.*}} tensor<4xf32>
// CHECK-NEXT:  return %[[ADD2]]
func.func @add_n_is_adds(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>, %arg2: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tfl.add_n"(%arg0, %arg1, %arg2) : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @relu_0_to_1_is_clamp(
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<1.000000e+00>
// CHECK:       %[[RELU:[0-9]+]] = "tfl.relu"(%arg0){{.*}} tensor<4xf32>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[C1]], %[[RELU]]){{.*}} tensor<4xf32>
// CHECK:       return %[[MINIMUM]]
func.func @relu_0_to_1_is_clamp(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tfl.relu_0_to_1"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @prelu_is_arithmetic(
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<0.000000e+00>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%arg0, %[[C1]]){{.*}} tensor<2x4xf32>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[MINIMUM]], {{%.*}}){{.*}} tensor<2x4xf32>
// CHECK:       %[[RELU:[0-9]+]] = "tfl.relu"(%arg0){{.*}} tensor<2x4xf32>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add %[[RELU]], %[[MUL]]{{.*}} tensor<2x4xf32>
// CHECK:       return %[[ADD]]
func.func @prelu_is_arithmetic(%arg0: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %slope = arith.constant dense<0.25> : tensor<4xf32>
  %0 = "tfl.prelu"(%arg0, %slope) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @whole_power_is_product(
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<1.000000e+00>
// CHECK:       %[[DIV:[0-9]+]] = tfl.div(%[[C1]], %arg0){{.*}} tensor<4xf32>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul %[[DIV]], %[[DIV]]{{.*}} tensor<4xf32>
// CHECK:       %[[MUL2:[0-9]+]] = tfl.mul %[[MUL]], %[[DIV]]{{.*}} tensor<4xf32>
// CHECK:       return %[[MUL2]]
func.func @whole_power_is_product(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.constant dense<-3.000000e+00> : tensor<f32>
  %1 = tfl.pow(%arg0, %0) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @softmax_beta_is_mul(
// CHECK:       %[[REDUCE_MAX:[0-9]+]] = "tfl.reduce_max"(%arg0, {{%.*}}){{.*}} tensor<1xf32>
// CHECK:       %[[SUB:[0-9]+]] = tfl.sub(%arg0, %[[REDUCE_MAX]]){{.*}} tensor<4xf32>
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<2.000000e+00>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[SUB]], %[[C1]]){{.*}} tensor<4xf32>
// CHECK:       %[[SOFTMAX:[0-9]+]] = "tfl.softmax"(%[[MUL]]){{.*}} tensor<4xf32>
// CHECK:       return %[[SOFTMAX]]
func.func @softmax_beta_is_mul(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tfl.softmax"(%arg0) <{beta = 2.000000e+00 : f32}> : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @log_softmax_is_arithmetic(
// CHECK:       %[[REDUCE_MAX:[0-9]+]] = "tfl.reduce_max"(%arg0, {{%.*}}){{.*}} tensor<2x1xf32>
// CHECK:       %[[SUB:[0-9]+]] = tfl.sub(%arg0, %[[REDUCE_MAX]]){{.*}} tensor<2x4xf32>
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<0.000000e+00>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[C1]], %[[SUB]]){{.*}} tensor<2x4xf32>
// CHECK:       %[[EXP:[0-9]+]] = "tfl.exp"(%[[MINIMUM]]){{.*}} tensor<2x4xf32>
// CHECK:       %[[SUM:[0-9]+]] = "tfl.sum"(%[[EXP]], {{%.*}}){{.*}} tensor<2x1xf32>
// CHECK:       %[[LOG:[0-9]+]] = "tfl.log"(%[[SUM]]){{.*}} tensor<2x1xf32>
// CHECK:       %[[SUB2:[0-9]+]] = tfl.sub(%[[SUB]], %[[LOG]]){{.*}} tensor<2x4xf32>
// CHECK:       return %[[SUB2]]
func.func @log_softmax_is_arithmetic(%arg0: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "tfl.log_softmax"(%arg0) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @l2_normalization_is_arithmetic(
// CHECK:       %[[SQUARE:[0-9]+]] = "tfl.square"(%arg0){{.*}} tensor<2x4xf32>
// CHECK:       %[[SUM:[0-9]+]] = "tfl.sum"(%[[SQUARE]], {{%.*}}){{.*}} tensor<2x1xf32>
// CHECK:       %[[SQRT:[0-9]+]] = "tfl.sqrt"(%[[SUM]]){{.*}} tensor<2x1xf32>
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<9.99999997E-7>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[C1]], %[[SQRT]]){{.*}} tensor<2x1xf32>
// CHECK:       %[[DIV:[0-9]+]] = tfl.div(%arg0, %[[MAXIMUM]]){{.*}} tensor<2x4xf32>
// CHECK:       return %[[DIV]]
func.func @l2_normalization_is_arithmetic(%arg0: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "tfl.l2_normalization"(%arg0) <{fused_activation_function = "NONE"}> : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @arg_min_is_arg_max(
// CHECK:       %[[NEG:[0-9]+]] = "tfl.neg"(%arg0){{.*}} tensor<2x4xf32>
// CHECK:       %[[ARG_MAX:[0-9]+]] = "tfl.arg_max"(%[[NEG]], {{%.*}}){{.*}} tensor<2xi32>
// CHECK-NEXT:  return %[[ARG_MAX]]
func.func @arg_min_is_arg_max(%arg0: tensor<2x4xf32>) -> tensor<2xi32> {
  %0 = arith.constant dense<1> : tensor<i32>
  %1 = "tfl.arg_min"(%arg0, %0) : (tensor<2x4xf32>, tensor<i32>) -> tensor<2xi32>
  return %1 : tensor<2xi32>
}

// CHECK-LABEL: @cumsum_is_plain_cumsum(
// CHECK:       %[[REVERSE_V2:[0-9]+]] = "tfl.reverse_v2"(%arg0, {{%.*}}){{.*}} tensor<2x4xf32>
// CHECK:       %[[PAD:[0-9]+]] = "tfl.pad"(%[[REVERSE_V2]], {{%.*}}){{.*}} tensor<2x5xf32>
// CHECK:       %[[SLICE:[0-9]+]] = "tfl.slice"(%[[PAD]], {{%.*}}, {{%.*}}){{.*}} tensor<2x4xf32>
// CHECK:       %[[CUMSUM:[0-9]+]] = "tfl.cumsum"(%[[SLICE]], {{%.*}}){{.*}} tensor<2x4xf32>
// CHECK:       %[[REVERSE_V22:[0-9]+]] = "tfl.reverse_v2"(%[[CUMSUM]], {{%.*}}){{.*}} tensor<2x4xf32>
// CHECK-NEXT:  return %[[REVERSE_V22]]
func.func @cumsum_is_plain_cumsum(%arg0: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = arith.constant dense<1> : tensor<i32>
  %1 = "tfl.cumsum"(%arg0, %0) <{exclusive = true, reverse = true}> : (tensor<2x4xf32>, tensor<i32>) -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}

// CHECK-LABEL: @power_of_magnitude(
// CHECK:       %[[C1:[0-9]+]] = {{.*}}dense<1.000000e+00>
// CHECK:       %[[DIV:[0-9]+]] = tfl.div(%[[C1]], %arg0){{.*}} tensor<4xf32>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add %arg0, %[[DIV]]{{.*}} tensor<4xf32>
// CHECK:       %[[LESS:[0-9]+]] = tfl.less(%[[ADD]], {{%.*}}){{.*}} tensor<4xi1>
// CHECK:       %[[LESS2:[0-9]+]] = tfl.less(%arg0, {{%.*}}){{.*}} tensor<4xi1>
// CHECK:       %[[LESS3:[0-9]+]] = tfl.less({{%.*}}, %arg0){{.*}} tensor<4xi1>
// CHECK:       %[[LOGICAL_AND:[0-9]+]] = tfl.logical_and %[[LESS2]], %[[LESS3]]{{.*}} tensor<4xi1>
// CHECK:       %[[ABS:[0-9]+]] = "tfl.abs"(%arg0){{.*}} tensor<4xf32>
// CHECK:       %[[POW:[0-9]+]] = tfl.pow(%[[ABS]], {{%.*}}){{.*}} tensor<4xf32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[LESS]]){{.*}} tensor<4xf32>
// CHECK:       %[[C2:[0-9]+]] = {{.*}}dense<0.000000e+00>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[CAST]], %[[C2]]){{.*}} tensor<4xf32>
// CHECK:       %[[ADD2:[0-9]+]] = tfl.add(%[[MUL]], {{%.*}}){{.*}} tensor<4xf32>
// CHECK:       %[[C3:[0-9]+]] = {{.*}}dense<2.000000e+00>
// CHECK:       %[[FLOOR_MOD:[0-9]+]] = "tfl.floor_mod"(%[[ADD2]], %[[C3]]){{.*}} tensor<4xf32>
// CHECK:       %[[EQUAL:[0-9]+]] = "tfl.equal"(%[[FLOOR_MOD]], %[[C1]]){{.*}} tensor<4xi1>
// CHECK:       %[[FLOOR:[0-9]+]] = "tfl.floor"(%[[ADD2]]){{.*}} tensor<4xf32>
// CHECK:       %[[LESS4:[0-9]+]] = tfl.less(%[[FLOOR]], %[[ADD2]]){{.*}} tensor<4xi1>
// CHECK:       %[[NEG:[0-9]+]] = "tfl.neg"(%[[POW]]){{.*}} tensor<4xf32>
// CHECK:       %[[LOGICAL_AND2:[0-9]+]] = tfl.logical_and %[[LESS]], %[[EQUAL]]{{.*}} tensor<4xi1>
// CHECK:       %[[SELECT_V2:[0-9]+]] = "tfl.select_v2"(%[[LOGICAL_AND2]], %[[NEG]], %[[POW]]){{.*}} tensor<4xf32>
// CHECK:       %[[SUB:[0-9]+]] = tfl.sub(%[[NEG]], %[[C1]]){{.*}} tensor<4xf32>
// CHECK:       %[[SQRT:[0-9]+]] = "tfl.sqrt"(%[[SUB]]){{.*}} tensor<4xf32>
// CHECK:       %[[LOGICAL_AND3:[0-9]+]] = tfl.logical_and %[[LOGICAL_AND]], %[[LESS4]]{{.*}} tensor<4xi1>
// CHECK:       %[[SELECT_V22:[0-9]+]] = "tfl.select_v2"(%[[LOGICAL_AND3]], %[[SQRT]], %[[SELECT_V2]]){{.*}} tensor<4xf32>
// CHECK:       return %[[SELECT_V22]]
func.func @power_of_magnitude(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.constant dense<21.0> : tensor<f32>
  %1 = "tfl.pow"(%arg0, %0) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// HALF-LABEL: @long_log_softmax(
// HALF:       %[[REDUCE_MAX:[0-9]+]] = "tfl.reduce_max"(%arg0, {{%.*}}){{.*}} tensor<1x1xf32>
// HALF:       %[[SUB:[0-9]+]] = tfl.sub(%arg0, %[[REDUCE_MAX]]){{.*}} tensor<1x1000xf32>
// HALF:       %[[C1:[0-9]+]] = {{.*}}dense<0.000000e+00>
// HALF:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[C1]], %[[SUB]]){{.*}} tensor<1x1000xf32>
// HALF:       %[[C2:[0-9]+]] = {{.*}}dense<1.000000e+01>
// HALF:       %[[ADD:[0-9]+]] = tfl.add(%[[MINIMUM]], %[[C2]]){{.*}} tensor<1x1000xf32>
// HALF:       %[[EXP:[0-9]+]] = "tfl.exp"(%[[ADD]]){{.*}} tensor<1x1000xf32>
// HALF:       %[[MEAN:[0-9]+]] = "tfl.mean"(%[[EXP]], {{%.*}}){{.*}} tensor<1x1xf32>
// HALF:       %[[LOG:[0-9]+]] = "tfl.log"(%[[MEAN]]){{.*}} tensor<1x1xf32>
// HALF:       %[[C3:[0-9]+]] = {{.*}}dense<-3.09224463>
// HALF:       %[[ADD2:[0-9]+]] = tfl.add(%[[LOG]], %[[C3]]){{.*}} tensor<1x1xf32>
// HALF:       %[[SUB2:[0-9]+]] = tfl.sub(%[[SUB]], %[[ADD2]]){{.*}} tensor<1x1000xf32>
// HALF:       return %[[SUB2]]
func.func @long_log_softmax(%arg0: tensor<1x1000xf32>) -> tensor<1x1000xf32> {
  %0 = "tfl.log_softmax"(%arg0) : (tensor<1x1000xf32>) -> tensor<1x1000xf32>
  return %0 : tensor<1x1000xf32>
}

// HALF-LABEL: @scaled_l2_normalization(
// HALF:       %[[ABS:[0-9]+]] = "tfl.abs"(%arg0){{.*}} tensor<2x4xf32>
// HALF:       %[[C1:[0-9]+]] = {{.*}}dense<1.638400e+04>
// HALF:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[ABS]], %[[C1]]){{.*}} tensor<2x4xf32>
// HALF:       %[[REDUCE_MAX:[0-9]+]] = "tfl.reduce_max"(%[[MINIMUM]], {{%.*}}){{.*}} tensor<2x1xf32>
// HALF:       %[[C2:[0-9]+]] = {{.*}}dense<6.10351563E-5>
// HALF:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[REDUCE_MAX]], %[[C2]]){{.*}} tensor<2x1xf32>
// HALF:       %[[DIV:[0-9]+]] = tfl.div(%arg0, %[[MAXIMUM]]){{.*}} tensor<2x4xf32>
// HALF:       %[[C3:[0-9]+]] = {{.*}}dense<3.200000e+01>
// HALF:       %[[MUL:[0-9]+]] = tfl.mul(%[[DIV]], %[[C3]]){{.*}} tensor<2x4xf32>
// HALF:       %[[SQUARE:[0-9]+]] = "tfl.square"(%[[MUL]]){{.*}} tensor<2x4xf32>
// HALF:       %[[MEAN:[0-9]+]] = "tfl.mean"(%[[SQUARE]], {{%.*}}){{.*}} tensor<2x1xf32>
// HALF:       %[[SQRT:[0-9]+]] = "tfl.sqrt"(%[[MEAN]]){{.*}} tensor<2x1xf32>
// HALF:       %[[C4:[0-9]+]] = {{.*}}dense<6.10351563E-5>
// HALF:       %[[DIV2:[0-9]+]] = tfl.div(%[[C4]], %[[MAXIMUM]]){{.*}} tensor<2x1xf32>
// HALF:       %[[C5:[0-9]+]] = {{.*}}dense<2.621440e-01>
// HALF:       %[[MUL2:[0-9]+]] = tfl.mul(%[[DIV2]], %[[C5]]){{.*}} tensor<2x1xf32>
// HALF:       %[[C6:[0-9]+]] = {{.*}}dense<1.600000e+01>
// HALF:       %[[MUL3:[0-9]+]] = tfl.mul(%[[DIV]], %[[C6]]){{.*}} tensor<2x4xf32>
// HALF:       %[[MAXIMUM2:[0-9]+]] = "tfl.maximum"(%[[MUL2]], %[[SQRT]]){{.*}} tensor<2x1xf32>
// HALF:       %[[DIV3:[0-9]+]] = tfl.div(%[[MUL3]], %[[MAXIMUM2]]){{.*}} tensor<2x4xf32>
// HALF:       return %[[DIV3]]
func.func @scaled_l2_normalization(%arg0: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "tfl.l2_normalization"(%arg0) <{fused_activation_function = "NONE"}> : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// LATER-LABEL: @version_is_later(
// LATER-NEXT:  "tfl.max_pool_2d"(%arg0){{.*}}xtac.version = {computed = 1 : i32, stored = 3 : i32}
func.func @version_is_later(%arg0: tensor<1x5x4x2xf32>) -> tensor<1x2x2x2xf32> {
  %0 = "tfl.max_pool_2d"(%arg0) <{filter_height = 3 : i32, filter_width = 2 : i32, fused_activation_function = "NONE", padding = "VALID", stride_h = 2 : i32, stride_w = 2 : i32}> : (tensor<1x5x4x2xf32>) -> tensor<1x2x2x2xf32>
  return %0 : tensor<1x2x2x2xf32>
}

// BASE-LABEL: @constant_base_is_squared(
// BASE:       dense<2.500000e+01>
// BASE:       tfl.mul(%arg0,
// BASE-NEXT:  tfl.pow
func.func @constant_base_is_squared(%arg0: tensor<4xf32>) -> tensor<4xf32> {
  %base = arith.constant dense<5.0> : tensor<f32>
  %0 = "tfl.pow"(%base, %arg0) : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
