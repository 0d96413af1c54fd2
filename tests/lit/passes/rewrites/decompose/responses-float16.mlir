// RUN: xtac-opt %s --tfl-apply-rewrites='rules=local-response-is-pooling precision=fp16' | FileCheck %s

// CHECK-LABEL: @local_response_is_pooling(
// CHECK:       %[[TRANSPOSE:[0-9]+]] = "tfl.transpose"(%arg0, {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       %[[PAD:[0-9]+]] = "tfl.pad"(%[[TRANSPOSE]], {{%[0-9]+}}{{.*}} tensor<1x2x20x3xf32>
// CHECK:       %[[ABS:[0-9]+]] = "tfl.abs"(%[[PAD]]{{.*}} tensor<1x2x20x3xf32>
// CHECK:       dense<101.143471>
// CHECK:       %[[MINIMUM:[0-9]+]] = "tfl.minimum"(%[[ABS]], {{%[0-9]+}}{{.*}} tensor<1x2x20x3xf32>
// CHECK:       dense<1.26552904>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[MINIMUM]], {{%[0-9]+}}{{.*}} tensor<1x2x20x3xf32>
// CHECK:       %[[SQUARE:[0-9]+]] = "tfl.square"(%[[MUL]]{{.*}} tensor<1x2x20x3xf32>
// CHECK:       %[[AVERAGE_POOL_2D:[0-9]+]] = "tfl.average_pool_2d"(%[[SQUARE]]{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<0.320312738>
// CHECK:       %[[ADD:[0-9]+]] = tfl.add(%[[AVERAGE_POOL_2D]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<2.500000e-01>
// CHECK:       %[[POW:[0-9]+]] = tfl.pow(%[[ADD]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<1.32924938>
// CHECK:       %[[MUL2:[0-9]+]] = tfl.mul(%[[POW]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<0.00195407914>
// CHECK:       %[[MUL3:[0-9]+]] = tfl.mul(%[[ABS]], {{%[0-9]+}}{{.*}} tensor<1x2x20x3xf32>
// CHECK:       %[[SQUARE2:[0-9]+]] = "tfl.square"(%[[MUL3]]{{.*}} tensor<1x2x20x3xf32>
// CHECK:       %[[AVERAGE_POOL_2D2:[0-9]+]] = "tfl.average_pool_2d"(%[[SQUARE2]]{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<7.6368508E-7>
// CHECK:       %[[ADD2:[0-9]+]] = tfl.add(%[[AVERAGE_POOL_2D2]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<2.500000e-01>
// CHECK:       %[[POW2:[0-9]+]] = tfl.pow(%[[ADD2]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<33.8276176>
// CHECK:       %[[MUL4:[0-9]+]] = tfl.mul(%[[POW2]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<3.906250e-03>
// CHECK:       %[[LESS:[0-9]+]] = tfl.less(%[[ADD2]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xi1>
// CHECK:       %[[SELECT_V2:[0-9]+]] = "tfl.select_v2"(%[[LESS]], %[[MUL2]], %[[MUL4]]{{.*}} tensor<1x2x16x3xf32>
// CHECK:       dense<-1.000000e+00>
// CHECK:       %[[POW3:[0-9]+]] = tfl.pow(%[[SELECT_V2]], {{%[0-9]+}}{{.*}} tensor<1x2x16x3xf32>
// CHECK:       %[[TRANSPOSE2:[0-9]+]] = "tfl.transpose"(%[[POW3]], {{%[0-9]+}}{{.*}} tensor<1x2x3x16xf32>
// CHECK:       %[[MUL5:[0-9]+]] = tfl.mul %arg0, %[[TRANSPOSE2]]{{.*}} tensor<1x2x3x16xf32>
// CHECK:       %[[MUL6:[0-9]+]] = tfl.mul %[[MUL5]], %[[TRANSPOSE2]]{{.*}} tensor<1x2x3x16xf32>
// CHECK:       return %[[MUL6]]
func.func @local_response_is_pooling(%arg0: tensor<1x2x3x16xf32>) -> tensor<1x2x3x16xf32> {
  %0 = "tfl.local_response_normalization"(%arg0) <{alpha = 1.000000e+00 : f32, beta = 5.000000e-01 : f32, bias = 1.000000e+00 : f32, radius = 2 : i32}> : (tensor<1x2x3x16xf32>) -> tensor<1x2x3x16xf32>
  return %0 : tensor<1x2x3x16xf32>
}
