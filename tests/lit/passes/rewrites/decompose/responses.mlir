// RUN: xtac-opt %s --tfl-apply-rewrites='rules=local-response-is-pooling,l2-pool-is-average-pool' | FileCheck %s

// CHECK-LABEL: @local_response_is_pooling(
// CHECK:       %[[TRANSPOSE:[0-9]+]] = "tfl.transpose"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       %[[PAD:[0-9]+]] = "tfl.pad"(%[[TRANSPOSE]], {{%[0-9]+}}{{.*}} tensor<1x2x20x3xf32>
// CHECK:       %[[SQUARE:[0-9]+]] = "tfl.square"(%[[PAD]]{{.*}} tensor<1x2x20x3xf32>
// CHECK:       %[[AVERAGE_POOL_2D:[0-9]+]] = "tfl.average_pool_2d"(%[[SQUARE]]{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<4.99999966E-4>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[AVERAGE_POOL_2D]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<1.000000e+00>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add(%[[MUL]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<-5.000000e-01>
// CHECK:       %[[POW:[0-9]+]] = tfl.pow(%[[ADD]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       %[[TRANSPOSE2:[0-9]+]] = "tfl.transpose"(%[[POW]], {{%[0-9]+}}{{.*}} tensor<1x2x3x16xf32>
// CHECK:       %[[MUL2:[0-9]+]] = tfl.mul %arg0, %[[TRANSPOSE2]]{{.*}} tensor<1x2x3x16xf32>
// CHECK:       return %[[MUL2]]
func.func @local_response_is_pooling(%arg0: tensor<1x2x3x16xf32>) -> tensor<1x2x3x16xf32> {
  %0 = "tfl.local_response_normalization"(%arg0) <{alpha = 9.99999974E-5 : f32, beta = 5.000000e-01 : f32, bias = 1.000000e+00 : f32, radius = 2 : i32}> : (tensor<1x2x3x16xf32>) -> tensor<1x2x3x16xf32>
  return %0 : tensor<1x2x3x16xf32>
}

// CHECK-LABEL: @l2_pool_is_average_pool(
// CHECK:       %[[SQUARE:[0-9]+]] = "tfl.square"(%arg0{{.*}} tensor<1x5x4x3xf32>
// CHECK:       %[[AVERAGE_POOL_2D:[0-9]+]] = "tfl.average_pool_2d"(%[[SQUARE]]{{.*}} tensor<1x3x4x3xf32>
// CHECK:       %[[SQRT:[0-9]+]] = "tfl.sqrt"(%[[AVERAGE_POOL_2D]]{{.*}} tensor<1x3x4x3xf32>
// CHECK:       return %[[SQRT]]
func.func @l2_pool_is_average_pool(%arg0: tensor<1x5x4x3xf32>) -> tensor<1x3x4x3xf32> {
  %0 = "tfl.l2_pool_2d"(%arg0) <{filter_height = 3 : i32, filter_width = 2 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 2 : i32, stride_w = 1 : i32}> : (tensor<1x5x4x3xf32>) -> tensor<1x3x4x3xf32>
  return %0 : tensor<1x3x4x3xf32>
}
