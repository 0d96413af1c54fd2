// RUN: xtac-opt %s --tfl-apply-rewrites='rules=product-with-rows-is-fully-connected,adjoint-is-transpose,constant-factor-drops-its-batch,constant-batch-is-products' --split-input-file | FileCheck %s

// CHECK-LABEL: @rows
// CHECK:       %[[W:[a-z0-9_]+]] = arith.constant {{.*}} : tensor<4x8xf32>
// CHECK:       "tfl.fully_connected"(%arg0, %[[W]], {{.*}}keep_num_dims = true
func.func @rows(%x: tensor<2x3x8xf32>) -> tensor<2x3x4xf32> {
  %w = arith.constant dense<0.5> : tensor<4x8xf32>
  %0 = "tfl.batch_matmul"(%x, %w) {adj_x = false, adj_y = true} : (tensor<2x3x8xf32>, tensor<4x8xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// -----

// The transpose that the product would make joins the one before it.
// CHECK-LABEL: @scores
// CHECK:       %[[PERM:[a-z0-9_]+]] = {{.*}}dense<[0, 2, 3, 1]>
// CHECK:       %[[KEYS:[a-z0-9_]+]] = "tfl.transpose"(%arg1, %[[PERM]])
// CHECK:       "tfl.batch_matmul"(%arg0, %[[KEYS]]) {{.*}}adj_y = false
func.func @scores(%q: tensor<1x2x?x8xf32>, %k: tensor<1x?x2x8xf32>) -> tensor<1x2x?x?xf32> {
  %perm = arith.constant dense<[0, 2, 1, 3]> : tensor<4xi32>
  %0 = "tfl.transpose"(%k, %perm) : (tensor<1x?x2x8xf32>, tensor<4xi32>) -> tensor<1x2x?x8xf32>
  %1 = "tfl.batch_matmul"(%q, %0) {adj_x = false, adj_y = true} : (tensor<1x2x?x8xf32>, tensor<1x2x?x8xf32>) -> tensor<1x2x?x?xf32>
  return %1 : tensor<1x2x?x?xf32>
}

// -----

// CHECK-LABEL: @unit_batch
// CHECK:       "tfl.batch_matmul"(%arg0, {{.*}} : (tensor<2x3x8xf32>, tensor<8x4xf32>) -> tensor<2x3x4xf32>
func.func @unit_batch(%x: tensor<2x3x8xf32>) -> tensor<2x3x4xf32> {
  %w = arith.constant dense<0.5> : tensor<1x8x4xf32>
  %0 = "tfl.batch_matmul"(%x, %w) {adj_x = false, adj_y = false} : (tensor<2x3x8xf32>, tensor<1x8x4xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// -----

// CHECK-LABEL:   @batch
// CHECK-COUNT-2: "tfl.batch_matmul"{{.*}} : (tensor<1x3x8xf32>, tensor<8x4xf32>) -> tensor<1x3x4xf32>
// CHECK:         "tfl.concatenation"{{.*}}axis = 0
func.func @batch(%x: tensor<2x3x8xf32>) -> tensor<2x3x4xf32> {
  %w = arith.constant dense<0.5> : tensor<2x8x4xf32>
  %0 = "tfl.batch_matmul"(%x, %w) {adj_x = false, adj_y = false} : (tensor<2x3x8xf32>, tensor<2x8x4xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}
