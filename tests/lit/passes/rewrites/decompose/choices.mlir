// RUN: xtac-opt %s --tfl-apply-rewrites='rules=choices-are-repeated' | FileCheck %s

// CHECK-LABEL: @choices_are_repeated(
// CHECK:       %[[TILE:[0-9]+]] = "tfl.tile"(%arg1, {{%[0-9]+}}{{.*}} tensor<2x3xf32>
// CHECK:       %[[CAST:[0-9]+]] = "tfl.cast"(%arg0{{.*}} tensor<2x3xf32>
// CHECK:       dense<1.000000e+00>
// CHECK:       %[[MAXIMUM:[0-9]+]] = "tfl.maximum"(%[[CAST]], {{%[0-9]+}}{{.*}} tensor<2x3xf32>
// CHECK:       %[[MUL:[0-9]+]] = tfl.mul(%[[MAXIMUM]], {{%[0-9]+}}{{.*}} tensor<2x3xf32>
// CHECK:       %[[SELECT_V2:[0-9]+]] = "tfl.select_v2"(%arg0, %[[TILE]], %[[MUL]]{{.*}} tensor<2x3xf32>
// CHECK:       return %[[SELECT_V2]]
func.func @choices_are_repeated(%arg0: tensor<2x3xi1>, %arg1: tensor<2x1xf32>) -> tensor<2x3xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[1.000000e+00, 2.000000e+00, 3.000000e+00]> : tensor<3xf32>}> : () -> tensor<3xf32>
  %1 = "tfl.select_v2"(%arg0, %arg1, %0) : (tensor<2x3xi1>, tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}
