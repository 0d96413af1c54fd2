// RUN: xtac-opt %s --autodiff-reverse=function=lite | FileCheck %s --check-prefix=REVERSE
// RUN: xtac-opt %s --autodiff-forward="function=lite wrt=arg0" | FileCheck %s --check-prefix=FORWARD

// REVERSE-LABEL: func.func @lite_grad
// REVERSE-SAME:  (%[[X:arg0]]: tensor<2x3xf32> {{.*}}, %[[W:arg1]]: tensor<3xf32> {{.*}}, %[[G:arg2]]: tensor<2x3xf32> {xtac.tensor = "cotangent/out0"})
// REVERSE:       %[[DX:.*]] = tfl.mul(%[[G]], %[[W]])
// REVERSE:       %[[EACH:.*]] = tfl.mul %[[G]], %[[X]]
// REVERSE:       %[[DW:.*]] = "tfl.sum"(%[[EACH]],
// REVERSE-NEXT:  return %[[DX]], %[[DW]]

// Nothing is left of the placeholders that forward mode is derived with.
// FORWARD-LABEL: func.func @lite_jvp
// FORWARD-NEXT:  %[[T:.*]] = tfl.mul(%arg2, %arg1)
// FORWARD-NEXT:  return %[[T]]
func.func @lite(%x: tensor<2x3xf32>, %w: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = "tfl.mul"(%x, %w) {fused_activation_function = "NONE"} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
