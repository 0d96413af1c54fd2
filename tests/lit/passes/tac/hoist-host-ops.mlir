// RUN: xtac-opt %s --split-input-file --tfl-hoist-host-ops | FileCheck %s

// XNNPACK refuses SIGN.
module attributes {tac.target = "xnnpack"} {
  // CHECK-LABEL: @cut_in_two(
  // CHECK-NEXT:  "tfl.sign"(%arg1)
  // CHECK-NEXT:  "tfl.abs"(%arg0)
  func.func @cut_in_two(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> attributes {tac.interface_name = "a", tac.rewrites = []} {
    %0 = "tfl.abs"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %1 = "tfl.sign"(%arg1) : (tensor<4xf32>) -> tensor<4xf32>
    %2 = "tfl.maximum"(%0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    return %2 : tensor<4xf32>
  }

  // CHECK-LABEL: @one_partition_already(
  // CHECK-NEXT:  "tfl.abs"(%arg0)
  func.func @one_partition_already(%arg0: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) attributes {tac.interface_name = "b", tac.rewrites = []} {
    %0 = "tfl.abs"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %1 = "tfl.sign"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    return %0, %1 : tensor<4xf32>, tensor<4xf32>
  }

  // CHECK-LABEL: @not_rewritten(
  // CHECK-NEXT:  "tfl.abs"(%arg0)
  func.func @not_rewritten(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> attributes {tac.interface_name = "c"} {
    %0 = "tfl.abs"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %1 = "tfl.sign"(%arg1) : (tensor<4xf32>) -> tensor<4xf32>
    %2 = "tfl.maximum"(%0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    return %2 : tensor<4xf32>
  }
}

// -----

// The GPU takes one partition, and refuses ZEROS_LIKE.
module attributes {tac.target = "litert-gpu"} {
  // CHECK-LABEL: @half_stranded(
  // CHECK-NEXT:  "tfl.zeros_like"(%arg1) {tac.device = "CPU"
  // CHECK-NEXT:  "tfl.abs"(%arg0) {tac.device = "litert-gpu"}
  // CHECK-NEXT:  "tfl.maximum"({{.*}}) {tac.device = "litert-gpu"}
  func.func @half_stranded(%arg0: tensor<4xf32>, %arg1: tensor<4xf32>) -> tensor<4xf32> attributes {tac.interface_name = "a", tac.rewrites = []} {
    %0 = "tfl.abs"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
    %1 = "tfl.zeros_like"(%arg1) : (tensor<4xf32>) -> tensor<4xf32>
    %2 = "tfl.maximum"(%0, %1) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    return %2 : tensor<4xf32>
  }
}
