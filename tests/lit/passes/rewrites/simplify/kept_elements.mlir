// RUN: xtac-opt %s --tfl-apply-rewrites='rules=fold-kept-elements' | FileCheck %s

// CHECK-LABEL: @fold_kept_elements(
// CHECK-NEXT:  dense<[0, 2, 3]> : tensor<3xi32>
// CHECK-NEXT:  tfl.add
func.func @fold_kept_elements(%arg0: tensor<3xi32>) -> tensor<3xi32> {
  %0 = "tfl.pseudo_const"() <{value = dense<[0.000000e+00, 8.000000e+00, 3.000000e+01]> : tensor<3xf32>}> : () -> tensor<3xf32>
  %1 = "tfl.log"(%0) : (tensor<3xf32>) -> tensor<3xf32>
  %2 = "tfl.cast"(%1) : (tensor<3xf32>) -> tensor<3xi32>
  %3 = "tfl.pseudo_const"() <{value = dense<[false, true, true]> : tensor<3xi1>}> : () -> tensor<3xi1>
  %4 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %5 = "tfl.select_v2"(%3, %2, %4) : (tensor<3xi1>, tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  %6 = tfl.add %arg0, %5 {fused_activation_function = "NONE"} : tensor<3xi32>
  return %6 : tensor<3xi32>
}
