// RUN: xtac-opt %s --tfl-apply-rewrites='rules=wide-op-above-largest-rank' | FileCheck %s

// CHECK-LABEL: @wide_op_above_largest_rank(
// CHECK:       dense<4> : tensor<1xi32>
// CHECK-NEXT:  tfl.sum{{.*}}(tensor<1x1x1x2x3x!quant
func.func @wide_op_above_largest_rank(%arg0: tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>) -> tensor<2x!quant.uniform<i16:f32, 2.44140625E-4>> {
  %0 = "tfl.pseudo_const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %1 = "tfl.sum"(%arg0, %0) <{keep_dims = false}> : (tensor<2x3x!quant.uniform<i16:f32, 2.44140625E-4>>, tensor<1xi32>) -> tensor<2x!quant.uniform<i16:f32, 2.44140625E-4>>
  return %1 : tensor<2x!quant.uniform<i16:f32, 2.44140625E-4>>
}
