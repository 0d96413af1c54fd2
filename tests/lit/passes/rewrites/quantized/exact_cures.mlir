// RUN: xtac-opt %s --tfl-apply-rewrites='rules=inverse-root-in-float,hard-swish-in-float,squared-difference-in-float,table-in-float,zero-point-joins-product,quantized-prelu-is-two-parts,clamp-is-arithmetic,drop-fine-constant,fine-constant-is-coarser,drop-idle-requantize,fine-operand-is-zero,softmax-in-float-steps' | FileCheck %s

!q = !quant.uniform<i8:f32, 0.03125:5>
!positive = !quant.uniform<i8:f32, 0.013:-128>
!fine = !quant.uniform<i8:f32, 1.0e-06>

// CHECK-LABEL: @inverse_root_in_float(
// CHECK:       "tfl.dequantize"(%arg0)
// CHECK:       "tfl.maximum"
// CHECK:       "tfl.rsqrt"{{.*}} tensor<4xf32>
// CHECK:       "tfl.quantize"
func.func @inverse_root_in_float(%arg0: tensor<4x!positive>) -> tensor<4x!q> {
  %0 = "tfl.rsqrt"(%arg0) : (tensor<4x!positive>) -> tensor<4x!q>
  return %0 : tensor<4x!q>
}

// CHECK-LABEL: @curves_in_float(
// CHECK:       "tfl.hard_swish"{{.*}} tensor<4xf32>
// CHECK:       "tfl.quantize"
// CHECK:       "tfl.gelu"{{.*}} tensor<4xf32>
// CHECK-NEXT:  "tfl.quantize"
func.func @curves_in_float(%arg0: tensor<4x!positive>) -> tensor<4x!q> {
  %0 = "tfl.hard_swish"(%arg0) : (tensor<4x!positive>) -> tensor<4x!positive>
  %1 = "tfl.gelu"(%0) <{approximate = false}> : (tensor<4x!positive>) -> tensor<4x!q>
  return %1 : tensor<4x!q>
}

// CHECK-LABEL: @squared_difference_in_float(
// CHECK:       %[[LEFT:[0-9]+]] = "tfl.round"
// CHECK:       %[[RIGHT:[0-9]+]] = "tfl.round"
// CHECK:       tfl.squared_difference{{.*}}%[[LEFT]], %[[RIGHT]]{{.*}} tensor<4xf32>
// CHECK:       "tfl.quantize"
func.func @squared_difference_in_float(%arg0: tensor<4x!q>, %arg1: tensor<4x!q>) -> tensor<4x!positive> {
  %0 = "tfl.squared_difference"(%arg0, %arg1) : (tensor<4x!q>, tensor<4x!q>) -> tensor<4x!positive>
  return %0 : tensor<4x!positive>
}

// CHECK-LABEL: @zero_point_joins_product(
// CHECK:       "tfl.pad"(%arg1
// CHECK:       value = dense<[5, 5, -5, -5]>
// CHECK:       %[[RIGHT:[0-9]+]] = tfl.add{{.*}} tensor<3x4x!quant.uniform<i8:f32, 3.125000e-02>>
// CHECK:       %[[LEFT:[0-9]+]] = "tfl.concatenation"(%arg0, %arg0)
// CHECK:       "tfl.batch_matmul"(%[[LEFT]], %[[RIGHT]])
func.func @zero_point_joins_product(%arg0: tensor<3x2x!q>, %arg1: tensor<3x2x!q>) -> tensor<3x3x!q> {
  %0 = "tfl.batch_matmul"(%arg0, %arg1) <{adj_x = false, adj_y = true}> : (tensor<3x2x!q>, tensor<3x2x!q>) -> tensor<3x3x!q>
  return %0 : tensor<3x3x!q>
}

// CHECK-LABEL: @prelu_and_its_clamp(
// CHECK:       %[[BELOW:[0-9]+]] = tfl.add(%arg0{{.*}}:127>>
// CHECK:       %[[SLOPED:[0-9]+]] = tfl.mul(%[[BELOW]]
// CHECK:       %[[ABOVE:[0-9]+]] = tfl.add(%arg0{{.*}}"RELU"
// CHECK:       tfl.add %[[ABOVE]], %[[SLOPED]]
func.func @prelu_and_its_clamp(%arg0: tensor<4x!q>) -> tensor<4x!q> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<1x!positive>, value = dense<-100> : tensor<1xi8>}> : () -> tensor<1x!positive>
  %1 = "tfl.prelu"(%arg0, %0) : (tensor<4x!q>, tensor<1x!positive>) -> tensor<4x!q>
  return %1 : tensor<4x!q>
}

// CHECK-LABEL: @fine_constants(
// CHECK-NEXT:  value = dense<3>
// CHECK-NEXT:  %[[ADD:[0-9]+]] = tfl.add(%arg0
// CHECK-NEXT:  return %[[ADD]]
func.func @fine_constants(%arg0: tensor<4x!q>) -> tensor<4x!positive> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<1x!fine>, value = dense<76> : tensor<1xi8>}> : () -> tensor<1x!fine>
  %1 = "tfl.add"(%arg0, %0) <{fused_activation_function = "NONE"}> : (tensor<4x!q>, tensor<1x!fine>) -> tensor<4x!q>
  %2 = "tfl.quantize"(%1) <{qtype = tensor<4x!q>}> : (tensor<4x!q>) -> tensor<4x!q>
  %3 = "tfl.add"(%2, %0) <{fused_activation_function = "NONE"}> : (tensor<4x!q>, tensor<1x!fine>) -> tensor<4x!positive>
  return %3 : tensor<4x!positive>
}

// CHECK-LABEL: @fine_operand_is_zero(
// CHECK-NEXT:  %[[ZERO:[0-9]+]] = "tfl.pseudo_qconst"{{.*}}value = dense<0>
// CHECK-NEXT:  tfl.sub(%[[ZERO]], %arg0)
func.func @fine_operand_is_zero(%arg0: tensor<4x!q>, %arg1: tensor<4x!fine>) -> tensor<4x!q> {
  %0 = "tfl.sub"(%arg1, %arg0) <{fused_activation_function = "NONE"}> : (tensor<4x!fine>, tensor<4x!q>) -> tensor<4x!q>
  return %0 : tensor<4x!q>
}

// CHECK-LABEL: @softmax_in_float_steps(
// CHECK:       %[[HIGHEST:[0-9]+]] = "tfl.reduce_max"(%arg0
// CHECK:       tfl.sub(%arg0, %[[HIGHEST]]){{.*}}:127>>
// CHECK:       %[[TERMS:[0-9]+]] = "tfl.exp"{{.*}} tensor<2x4xf32>
// CHECK:       "tfl.sum"(%[[TERMS]]{{.*}} tensor<2x1xf32>
// CHECK:       "tfl.floor"
// CHECK:       "tfl.quantize"
func.func @softmax_in_float_steps(%arg0: tensor<2x4x!q>) -> tensor<2x4x!quant.uniform<i8:f32, 0.00390625:-128>> {
  %0 = "tfl.softmax"(%arg0) <{beta = 1.0 : f32}> : (tensor<2x4x!q>) -> tensor<2x4x!quant.uniform<i8:f32, 0.00390625:-128>>
  return %0 : tensor<2x4x!quant.uniform<i8:f32, 0.00390625:-128>>
}
