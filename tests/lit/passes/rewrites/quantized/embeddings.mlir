// RUN: xtac-opt %s --tfl-apply-rewrites='rules=table-has-a-scale-for-each-row,lookup-reads-quantized-table,lookup-reads-half-table' | FileCheck %s

// CHECK-LABEL: @table_has_a_scale_for_each_row(
// CHECK:       tfl.embedding_lookup{{.*}}<i8:f32:0, {5.000000e-01,5.000000e-01}>
// CHECK-NEXT:  return
func.func @table_has_a_scale_for_each_row(%arg0: tensor<5xi32>) -> tensor<5x4xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x4x!quant.uniform<i8:f32, 5.000000e-01>>, value = dense<1> : tensor<2x4xi8>}> : () -> tensor<2x4x!quant.uniform<i8:f32, 5.000000e-01>>
  %1 = "tfl.embedding_lookup"(%arg0, %0) : (tensor<5xi32>, tensor<2x4x!quant.uniform<i8:f32, 5.000000e-01>>) -> tensor<5x4xf32>
  return %1 : tensor<5x4xf32>
}

// CHECK-LABEL: @lookup_reads_quantized_table(
// CHECK-NOT:   tfl.dequantize
// CHECK:       tfl.embedding_lookup{{.*}}tensor<2x4x!quant.uniform<i8:f32:0,
// CHECK-NEXT:  return
func.func @lookup_reads_quantized_table(%arg0: tensor<5xi32>) -> tensor<5x4xf32> {
  %0 = "tfl.pseudo_qconst"() <{qtype = tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>, value = dense<1> : tensor<2x4xi8>}> : () -> tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>
  %1 = "tfl.dequantize"(%0) : (tensor<2x4x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01}>>) -> tensor<2x4xf32>
  %2 = "tfl.embedding_lookup"(%arg0, %1) : (tensor<5xi32>, tensor<2x4xf32>) -> tensor<5x4xf32>
  return %2 : tensor<5x4xf32>
}

// CHECK-LABEL: @lookup_reads_half_table(
// CHECK:       tfl.gather{{.*}} -> tensor<5x4xf16>
// CHECK-NEXT:  tfl.cast{{.*}} -> tensor<5x4xf32>
func.func @lookup_reads_half_table(%arg0: tensor<5xi32>) -> tensor<5x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<2x4xf16>}> : () -> tensor<2x4xf16>
  %1 = "tfl.dequantize"(%0) : (tensor<2x4xf16>) -> tensor<2x4xf32>
  %2 = "tfl.embedding_lookup"(%arg0, %1) : (tensor<5xi32>, tensor<2x4xf32>) -> tensor<5x4xf32>
  return %2 : tensor<5x4xf32>
}
