// RUN: xtac-opt %s --tfl-apply-rewrites='rules=shape-is-inferred' | FileCheck %s

// CHECK-LABEL: @main(
// CHECK-SAME:  -> tensor<?x8xf32>
// CHECK-NEXT:  "tfl.tanh"{{.*}} -> tensor<?x4xf32>
// CHECK-NEXT:  "tfl.concatenation"{{.*}} -> tensor<?x8xf32>
func.func @main(%x: tensor<?x4xf32>) -> tensor<*xf32> {
  %0 = "tfl.tanh"(%x) : (tensor<?x4xf32>) -> tensor<*xf32>
  %1 = "tfl.concatenation"(%0, %x) <{axis = 1 : i32, fused_activation_function = "NONE"}> : (tensor<*xf32>, tensor<?x4xf32>) -> tensor<*xf32>
  return %1 : tensor<*xf32>
}
