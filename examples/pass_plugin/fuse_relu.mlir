// RUN: xtac-opt %s --load-pass-plugin=%S/fuse_relu.py --fuse-relu | filecheck %s

// CHECK-LABEL: @fused
// CHECK-NEXT:  %[[SUM:.*]] = tfl.add %arg0, %arg1 {fused_activation_function = "RELU"}
// CHECK-NEXT:  return %[[SUM]]
func.func @fused(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tfl.add %a, %b {fused_activation_function = "NONE"} : tensor<4xf32>
  %1 = "tfl.relu"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @sum_is_needed_too
// CHECK:       "tfl.relu"
func.func @sum_is_needed_too(%a: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = tfl.add %a, %a {fused_activation_function = "NONE"} : tensor<4xf32>
  %1 = "tfl.relu"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
