// RUN: xtac-opt %s --tfl-apply-rewrites='rules=bucket-is-count-of-boundaries,fake-quant-is-rounding' | FileCheck %s

// CHECK-LABEL: @bucket_is_count_of_boundaries(
// CHECK:       dense<2>
// CHECK:       dense<0.000000e+00>
// CHECK:       %[[LESS:[0-9]+]] = tfl.less(%arg0, {{%[0-9]+}}{{.*}} tensor<3xi1>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%[[LESS]]{{.*}} tensor<3xi32>
// CHECK:       %[[SUB:[0-9]+]] = tfl.sub({{%[0-9]+}}, %[[CAST]]{{.*}} tensor<3xi32>
// CHECK:       dense<4.000000e+00>
// CHECK:       %[[LESS2:[0-9]+]] = tfl.less(%arg0, {{%[0-9]+}}{{.*}} tensor<3xi1>
// CHECK:       %[[CAST2:[0-9]+]] = "tfl.cast"(%[[LESS2]]{{.*}} tensor<3xi32>
// CHECK:       %[[SUB2:[0-9]+]] = tfl.sub %[[SUB]], %[[CAST2]]{{.*}} tensor<3xi32>
// CHECK:       return %[[SUB2]]
func.func @bucket_is_count_of_boundaries(%arg0: tensor<3xf32>) -> tensor<3xi32> {
  %0 = "tfl.bucketize"(%arg0) <{boundaries = [0.000000e+00 : f32, 4.000000e+00 : f32]}> : (tensor<3xf32>) -> tensor<3xi32>
  return %0 : tensor<3xi32>
}

// CHECK-LABEL: @fake_quant_is_rounding(
// CHECK:       dense<-1.000000e+00>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%arg0, {{%[0-9]+}}{{.*}} tensor<3xf32>
// CHECK:       dense<6.500000e+00>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[MAXIMUM]], {{%[0-9]+}}{{.*}} tensor<3xf32>
// CHECK:       dense<-1.000000e+00>
// CHECK:       %[[SUB:[0-9]+]] = tfl.sub(%[[MINIMUM]], {{%[0-9]+}}{{.*}} tensor<3xf32>
// CHECK:       dense<2.000000e+00>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[SUB]], {{%[0-9]+}}{{.*}} tensor<3xf32>
// CHECK:       dense<5.000000e-01>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add(%[[MUL]], {{%[0-9]+}}{{.*}} tensor<3xf32>
// CHECK:       %[[FLOOR:[0-9]+]] = "tfl.floor"(%[[ADD]]{{.*}} tensor<3xf32>
// CHECK:       dense<5.000000e-01>
// CHECK:       %[[MUL2:[0-9]+]] = tfl.mul(%[[FLOOR]], {{%[0-9]+}}{{.*}} tensor<3xf32>
// CHECK:       dense<-1.000000e+00>
// CHECK:       %[[ADD2:[0-9]+]] = tfl.add(%[[MUL2]], {{%[0-9]+}}{{.*}} tensor<3xf32>
// CHECK:       return %[[ADD2]]
func.func @fake_quant_is_rounding(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "tfl.fake_quant"(%arg0) <{max = 6.500000e+00 : f32, min = -1.000000e+00 : f32, narrow_range = false, num_bits = 4 : i32}> : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
