// RUN: xtac-opt %s --tfl-apply-rewrites='rules=blocks-are-scaled-after-lookup,lookup-gathers-widened-table' | FileCheck %s

// CHECK-LABEL: @blocks_are_scaled_after_lookup(
// CHECK:       tfl.dequantize{{.*}}tensor<2x4x!quant.uniform<i4:f32, 1.000000e+00>>
// CHECK:       tfl.gather{{.*}} -> tensor<5x2xf16>
// CHECK:       tfl.mul{{.*}}(tensor<1x5x2x2xf32>, tensor<1x5x2x1xf32>)
func.func @blocks_are_scaled_after_lookup(%arg0: tensor<5xi32>) -> tensor<5x4xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x4x!quant.uniform<i4:f32:{0:1, 1:2}, {{5.000000e-01,2.500000e-01},{1.000000e+00,2.000000e+00}}>>, value = dense<1> : tensor<2x4xi4>}> : () -> tensor<2x4x!quant.uniform<i4:f32:{0:1, 1:2}, {{5.000000e-01,2.500000e-01},{1.000000e+00,2.000000e+00}}>>
  %1 = "tfl.embedding_lookup"(%arg0, %0) : (tensor<5xi32>, tensor<2x4x!quant.uniform<i4:f32:{0:1, 1:2}, {{5.000000e-01,2.500000e-01},{1.000000e+00,2.000000e+00}}>>) -> tensor<5x4xf32>
  return %1 : tensor<5x4xf32>
}

// CHECK-LABEL: @lookup_gathers_widened_table(
// CHECK:       tfl.dequantize{{.*}} -> tensor<2x4xf32>
// CHECK-NEXT:  tfl.gather
// CHECK-NEXT:  return
func.func @lookup_gathers_widened_table(%arg0: tensor<5xi32>) -> tensor<5x4xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<2x4xi8>}> : () -> tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.embedding_lookup"(%arg0, %0) : (tensor<5xi32>, tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>) -> tensor<5x4xf32>
  return %1 : tensor<5x4xf32>
}
