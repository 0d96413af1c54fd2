// RUN: xtac-opt %s --tfl-apply-rewrites='rules=mask-is-clamp,attention-in-blocks,softmax-divides-last' | FileCheck %s

// CHECK-LABEL: @mask_is_clamp(
// CHECK:       %[[HIGH:[0-9]+]] = "tfl.select_v2"(%arg0, {{%.*}}, {{%.*}}){{.*}} tensor<1x8xf32>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%arg1, %[[HIGH]]){{.*}} tensor<8x8xf32>
// CHECK:       %[[LOW:[0-9]+]] = "tfl.select_v2"(%arg0, {{%.*}}, {{%.*}}){{.*}} tensor<1x8xf32>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[MINIMUM]], %[[LOW]]){{.*}} tensor<8x8xf32>
// CHECK:       %[[SOFTMAX:[0-9]+]] = "tfl.softmax"(%[[MAXIMUM]]){{.*}}beta = 1.000000e+00{{.*}} tensor<8x8xf32>
// CHECK-NEXT:  return %[[SOFTMAX]]
func.func @mask_is_clamp(%arg0: tensor<1x8xi1>, %arg1: tensor<8x8xf32> {xtac.range = [-1.0, 1.0]}) -> tensor<8x8xf32> {
  %0 = arith.constant dense<-1.000000e+09> : tensor<f32>
  %1 = "tfl.select_v2"(%arg0, %arg1, %0) : (tensor<1x8xi1>, tensor<8x8xf32>, tensor<f32>) -> tensor<8x8xf32>
  %2 = "tfl.softmax"(%1) <{beta = 1.000000e+00 : f32}> : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}

// CHECK-LABEL: @attention_in_blocks(
// CHECK:       %[[SLICE:[0-9]+]] = "tfl.slice"(%arg0, {{%.*}}, {{%.*}}){{.*}} tensor<256x8xf32>
// CHECK:       %[[PRODUCT:[0-9]+]] = "tfl.batch_matmul"(%[[SLICE]], %arg1){{.*}} tensor<256x1024xf32>
// CHECK:       %[[SOFTMAX:[0-9]+]] = "tfl.softmax"(%[[PRODUCT]]){{.*}}beta = 1.000000e+00{{.*}} tensor<256x1024xf32>
// CHECK:       %[[PRODUCT2:[0-9]+]] = "tfl.batch_matmul"(%[[SOFTMAX]], %arg2){{.*}} tensor<256x16xf32>
// CHECK:       %[[SLICE2:[0-9]+]] = "tfl.slice"(%arg0, {{%.*}}, {{%.*}}){{.*}} tensor<256x8xf32>
// CHECK:       %[[PRODUCT3:[0-9]+]] = "tfl.batch_matmul"(%[[SLICE2]], %arg1){{.*}} tensor<256x1024xf32>
// CHECK:       %[[SOFTMAX2:[0-9]+]] = "tfl.softmax"(%[[PRODUCT3]]){{.*}}beta = 1.000000e+00{{.*}} tensor<256x1024xf32>
// CHECK:       %[[PRODUCT4:[0-9]+]] = "tfl.batch_matmul"(%[[SOFTMAX2]], %arg2){{.*}} tensor<256x16xf32>
// CHECK:       %[[SLICE3:[0-9]+]] = "tfl.slice"(%arg0, {{%.*}}, {{%.*}}){{.*}} tensor<256x8xf32>
// CHECK:       %[[PRODUCT5:[0-9]+]] = "tfl.batch_matmul"(%[[SLICE3]], %arg1){{.*}} tensor<256x1024xf32>
// CHECK:       %[[SOFTMAX3:[0-9]+]] = "tfl.softmax"(%[[PRODUCT5]]){{.*}}beta = 1.000000e+00{{.*}} tensor<256x1024xf32>
// CHECK:       %[[PRODUCT6:[0-9]+]] = "tfl.batch_matmul"(%[[SOFTMAX3]], %arg2){{.*}} tensor<256x16xf32>
// CHECK:       %[[SLICE4:[0-9]+]] = "tfl.slice"(%arg0, {{%.*}}, {{%.*}}){{.*}} tensor<256x8xf32>
// CHECK:       %[[PRODUCT7:[0-9]+]] = "tfl.batch_matmul"(%[[SLICE4]], %arg1){{.*}} tensor<256x1024xf32>
// CHECK:       %[[SOFTMAX4:[0-9]+]] = "tfl.softmax"(%[[PRODUCT7]]){{.*}}beta = 1.000000e+00{{.*}} tensor<256x1024xf32>
// CHECK:       %[[PRODUCT8:[0-9]+]] = "tfl.batch_matmul"(%[[SOFTMAX4]], %arg2){{.*}} tensor<256x16xf32>
// CHECK:       %[[JOIN:[0-9]+]] = "tfl.concatenation"(%[[PRODUCT2]], %[[PRODUCT4]], %[[PRODUCT6]], %[[PRODUCT8]]){{.*}} tensor<1024x16xf32>
// CHECK-NEXT:  return %[[JOIN]]
func.func @attention_in_blocks(%arg0: tensor<1024x8xf32>, %arg1: tensor<8x1024xf32>, %arg2: tensor<1024x16xf32>) -> tensor<1024x16xf32> {
  %0 = "tfl.batch_matmul"(%arg0, %arg1) <{adj_x = false, adj_y = false, asymmetric_quantize_inputs = false}> : (tensor<1024x8xf32>, tensor<8x1024xf32>) -> tensor<1024x1024xf32>
  %1 = "tfl.softmax"(%0) <{beta = 1.000000e+00 : f32}> : (tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  %2 = "tfl.batch_matmul"(%1, %arg2) <{adj_x = false, adj_y = false, asymmetric_quantize_inputs = false}> : (tensor<1024x1024xf32>, tensor<1024x16xf32>) -> tensor<1024x16xf32>
  return %2 : tensor<1024x16xf32>
}

// CHECK-LABEL: @softmax_divides_last(
// CHECK:       tfl.reduce_max{{.*}} tensor<2x512x1xf32>
// CHECK:       tfl.sub{{.*}} tensor<2x512x3xf32>
// CHECK:       tfl.exp{{.*}} tensor<2x512x3xf32>
// CHECK:       tfl.sum{{.*}} tensor<2x512x1xf32>
// CHECK:       tfl.batch_matmul{{.*}} tensor<2x512x2xf32>
// CHECK:       tfl.div{{.*}} tensor<2x512x2xf32>
// CHECK-NEXT:  return
func.func @softmax_divides_last(%arg0: tensor<2x1x512x3xf32>, %arg1: tensor<2x3x2xf32> {xtac.range = [-1.0, 1.0]}) -> tensor<2x512x2xf32> {
  %0 = "tfl.softmax"(%arg0) <{beta = 1.000000e+00 : f32}> : (tensor<2x1x512x3xf32>) -> tensor<2x1x512x3xf32>
  %1 = "tfl.pseudo_const"() <{value = dense<[2, 512, 3]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %2 = "tfl.reshape"(%0, %1) : (tensor<2x1x512x3xf32>, tensor<3xi32>) -> tensor<2x512x3xf32>
  %3 = "tfl.batch_matmul"(%2, %arg1) <{adj_x = false, adj_y = false, asymmetric_quantize_inputs = false}> : (tensor<2x512x3xf32>, tensor<2x3x2xf32>) -> tensor<2x512x2xf32>
  return %3 : tensor<2x512x2xf32>
}
