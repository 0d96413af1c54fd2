// RUN: xtac-opt %s --tfl-apply-rewrites='rules=gelu-is-arithmetic,curve-is-lookup,clamp-is-maximum-and-minimum,sign-is-comparisons,power-is-exponential,top-k-is-repeated-arg-max' | FileCheck %s

// CHECK-LABEL: @gelu_is_arithmetic(
// CHECK:       tfl.abs{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.add{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.div{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.add{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.add{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.add{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.add{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.add{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.add{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.exp{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.greater{{[" (].*}}tensor<64xi1>
// CHECK:       tfl.cast{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.sub{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.abs{{[" (].*}}tensor<64xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<64xf32>
// CHECK-NEXT:  return
func.func @gelu_is_arithmetic(%arg0: tensor<64xf32>) -> tensor<64xf32> {
  %0 = "tfl.gelu"(%arg0) <{approximate = false}> : (tensor<64xf32>) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: @curve_is_lookup(
// CHECK:       tfl.cast{{[" (].*}}tensor<256xi32>
// CHECK:       tfl.add{{[" (].*}}tensor<256xi32>
// CHECK:       tfl.gather{{[" (].*}}tensor<256x!quant.uniform<i8:f32, 0.05000000074505806:-7>>
// CHECK-NEXT:  return
func.func @curve_is_lookup(%arg0: tensor<256x!quant.uniform<i8:f32, 0.029999999329447746:9>>) -> tensor<256x!quant.uniform<i8:f32, 0.05000000074505806:-7>> {
  %0 = "tfl.gelu"(%arg0) <{approximate = false}> : (tensor<256x!quant.uniform<i8:f32, 0.029999999329447746:9>>) -> tensor<256x!quant.uniform<i8:f32, 0.05000000074505806:-7>>
  return %0 : tensor<256x!quant.uniform<i8:f32, 0.05000000074505806:-7>>
}

// CHECK-LABEL: @clamp_is_maximum_and_minimum(
// CHECK:       tfl.maximum{{[" (].*}}tensor<16xf32>
// CHECK:       tfl.minimum{{[" (].*}}tensor<16xf32>
// CHECK-NEXT:  return
func.func @clamp_is_maximum_and_minimum(%arg0: tensor<16xf32>) -> tensor<16xf32> {
  %0 = "tfl.relu_n1_to_1"(%arg0) : (tensor<16xf32>) -> tensor<16xf32>
  return %0 : tensor<16xf32>
}

// CHECK-LABEL: @sign_is_comparisons(
// CHECK:       tfl.less{{[" (].*}}tensor<16xi1>
// CHECK:       tfl.abs{{[" (].*}}tensor<16xf32>
// CHECK:       tfl.select_v2{{[" (].*}}tensor<16xf32>
// CHECK:       tfl.greater{{[" (].*}}tensor<16xi1>
// CHECK:       tfl.select_v2{{[" (].*}}tensor<16xf32>
// CHECK-NEXT:  return
func.func @sign_is_comparisons(%arg0: tensor<16xf32>) -> tensor<16xf32> {
  %0 = "tfl.sign"(%arg0) : (tensor<16xf32>) -> tensor<16xf32>
  return %0 : tensor<16xf32>
}

// CHECK-LABEL: @power_is_exponential(
// CHECK:       tfl.log{{[" (].*}}tensor<16xf32>
// CHECK:       tfl.mul{{[" (].*}}tensor<16xf32>
// CHECK:       tfl.exp{{[" (].*}}tensor<16xf32>
// CHECK-NEXT:  return
func.func @power_is_exponential(%arg0: tensor<16xf32> {xtac.range = [0.000000e+00, 5.000000e+01]}) -> tensor<16xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<3.000000e-01> : tensor<f32>}> : () -> tensor<f32>
  %1 = tfl.pow(%arg0, %0) : (tensor<16xf32>, tensor<f32>) -> tensor<16xf32>
  return %1 : tensor<16xf32>
}

// CHECK-LABEL: @top_k_is_repeated_arg_max(
// CHECK:       tfl.reshape{{[" (].*}}tensor<6x8xf32>
// CHECK:       tfl.maximum{{[" (].*}}tensor<6x8xf32>
// CHECK:       tfl.arg_max{{[" (].*}}tensor<6xi32>
// CHECK:       tfl.reshape{{[" (].*}}tensor<6x1xi32>
// CHECK:       tfl.equal{{[" (].*}}tensor<6x8xi1>
// CHECK:       tfl.select_v2{{[" (].*}}tensor<6x8xf32>
// CHECK:       tfl.arg_max{{[" (].*}}tensor<6xi32>
// CHECK:       tfl.reshape{{[" (].*}}tensor<6x1xi32>
// CHECK:       tfl.concatenation{{[" (].*}}tensor<6x2xi32>
// CHECK:       tfl.gather{{[" (].*}}tensor<6x2xf32>
// CHECK:       tfl.reshape{{[" (].*}}tensor<2x3x2xf32>
// CHECK:       tfl.reshape{{[" (].*}}tensor<2x3x2xi32>
// CHECK-NEXT:  return
func.func @top_k_is_repeated_arg_max(%arg0: tensor<2x3x8xf32>) -> (tensor<2x3x2xf32>, tensor<2x3x2xi32>) {
  %0 = "tfl.pseudo_const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
  %values, %indices = "tfl.topk_v2"(%arg0, %0) : (tensor<2x3x8xf32>, tensor<i32>) -> (tensor<2x3x2xf32>, tensor<2x3x2xi32>)
  return %values, %indices : tensor<2x3x2xf32>, tensor<2x3x2xi32>
}
