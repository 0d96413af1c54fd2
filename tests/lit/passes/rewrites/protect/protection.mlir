// RUN: xtac-opt %s --tfl-apply-rewrites='precision=fp16 rules=squares-are-scaled,scale-goes-to-the-data,divided-sum-is-mean,mask-product-stays-finite,mask-stays-finite,masked-logits-stay-finite,divisor-stays-positive,logarithm-keeps-its-floor,softplus-stays-finite' | FileCheck %s
// RUN: xtac-opt %s --tfl-apply-rewrites='precision=fp16 rules=squares-are-divided' | FileCheck %s --check-prefix=DIVIDED

// DIVIDED:      "tfl.reduce_max"
// DIVIDED:      %[[SCALE:[0-9]+]] = tfl.div
// DIVIDED-NEXT: tfl.mul(%arg0, %[[SCALE]])

// CHECK-LABEL: @rms_norm(
// CHECK:       "tfl.abs"(%arg0)
// CHECK:       "tfl.reduce_max"
// CHECK:       %[[SCALE:[0-9]+]] = tfl.pow
// CHECK-NEXT:  %[[X:[0-9]+]] = tfl.mul(%arg0, %[[SCALE]])
// CHECK-NEXT:  %[[SQUARES:[0-9]+]] = "tfl.square"(%[[X]])
// CHECK-NEXT:  "tfl.mean"(%[[SQUARES]],
// CHECK:       dense<268.435455>
// CHECK:       %[[ROOT:[0-9]+]] = "tfl.rsqrt"
// CHECK-NEXT:  tfl.mul(%[[X]], %[[ROOT]])
// CHECK-NEXT:  return
func.func @rms_norm(%x: tensor<4x32xf32>) -> tensor<4x32xf32> {
  %axis = arith.constant dense<1> : tensor<1xi32>
  %epsilon = arith.constant dense<1.0e-6> : tensor<f32>
  %0 = "tfl.square"(%x) : (tensor<4x32xf32>) -> tensor<4x32xf32>
  %1 = "tfl.mean"(%0, %axis) {keep_dims = true} : (tensor<4x32xf32>, tensor<1xi32>) -> tensor<4x1xf32>
  %2 = "tfl.add"(%1, %epsilon) {fused_activation_function = "NONE"} : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %3 = "tfl.rsqrt"(%2) : (tensor<4x1xf32>) -> tensor<4x1xf32>
  %4 = "tfl.mul"(%x, %3) {fused_activation_function = "NONE"} : (tensor<4x32xf32>, tensor<4x1xf32>) -> tensor<4x32xf32>
  return %4 : tensor<4x32xf32>
}

// CHECK-LABEL: @divided_sum(
// CHECK:       "tfl.mean"(%arg0,
// CHECK-NEXT:  dense<2.000000e+00>
// CHECK-NEXT:  tfl.mul
func.func @divided_sum(%x: tensor<4x512xf32>) -> tensor<4xf32> {
  %axis = arith.constant dense<1> : tensor<1xi32>
  %count = arith.constant dense<256.0> : tensor<f32>
  %0 = "tfl.sum"(%x, %axis) {keep_dims = false} : (tensor<4x512xf32>, tensor<1xi32>) -> tensor<4xf32>
  %1 = "tfl.div"(%0, %count) {fused_activation_function = "NONE"} : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @mask_product(
// CHECK:       dense<-4.912800e+04>
// CHECK-NEXT:  "tfl.sign"(%arg0)
// CHECK-NEXT:  %[[PRODUCT:[0-9]+]] = tfl.mul(%arg0,
// CHECK:       %[[FINITE:[0-9]+]] = tfl.less
// CHECK:       "tfl.select_v2"(%[[FINITE]], %[[PRODUCT]],
func.func @mask_product(%mask: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %low = arith.constant dense<-1.0e9> : tensor<f32>
  %0 = "tfl.mul"(%mask, %low) {fused_activation_function = "NONE"} : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %1 = "tfl.softmax"(%0) {beta = 1.0 : f32} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// CHECK-LABEL: @masked_fill(
// CHECK:       %[[MASKED:[0-9]+]] = "tfl.select_v2"(%arg0, %arg1,
// CHECK:       %[[INFINITE:[0-9]+]] = "tfl.equal"
// CHECK-NEXT:  dense<-4.912800e+04>
// CHECK-NEXT:  "tfl.select_v2"(%[[INFINITE]], %{{[0-9]+}}, %[[MASKED]])
func.func @masked_fill(%keep: tensor<4x8xi1>, %x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %low = arith.constant dense<-1.0e9> : tensor<f32>
  %0 = "tfl.select_v2"(%keep, %x, %low) : (tensor<4x8xi1>, tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %1 = "tfl.softmax"(%0) {beta = 1.0 : f32} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// CHECK-LABEL: @mask_input(
// CHECK:       %[[SUM:[0-9]+]] = tfl.add %arg0, %arg1
// CHECK:       %[[INFINITE:[0-9]+]] = "tfl.equal"(%[[SUM]],
// CHECK-NEXT:  dense<-4.912800e+04>
// CHECK-NEXT:  "tfl.select_v2"(%[[INFINITE]], %{{[0-9]+}}, %[[SUM]])
func.func @mask_input(%x: tensor<4x8xf32>, %mask: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = tfl.add %x, %mask {fused_activation_function = "NONE"} : tensor<4x8xf32>
  %1 = "tfl.softmax"(%0) {beta = 1.0 : f32} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// CHECK-LABEL: @floors(
// CHECK:       %[[Y:[0-9]+]] = "tfl.maximum"
// CHECK:       %[[POSITIVE:[0-9]+]] = "tfl.select_v2"(%{{.*}}, %[[Y]])
// CHECK-NEXT:  tfl.div %arg0, %[[POSITIVE]]
// CHECK:       dense<-20.7232666>
// CHECK:       "tfl.log"
// CHECK-NEXT:  "tfl.select_v2"
func.func @floors(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %floor = arith.constant dense<1.0e-9> : tensor<f32>
  %0 = "tfl.maximum"(%x, %floor) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = "tfl.div"(%x, %0) {fused_activation_function = "NONE"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = "tfl.log"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1, %2 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @softplus(
// CHECK:       %[[SUM:[0-9]+]] = tfl.add
// CHECK:       %[[INFINITE:[0-9]+]] = "tfl.equal"(%[[SUM]],
// CHECK-NEXT:  %[[LOG:[0-9]+]] = "tfl.log"(%[[SUM]])
// CHECK-NEXT:  "tfl.select_v2"(%[[INFINITE]], %arg0, %[[LOG]])
func.func @softplus(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = arith.constant dense<1.0> : tensor<f32>
  %0 = "tfl.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tfl.add"(%0, %one) {fused_activation_function = "NONE"} : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %2 = "tfl.log"(%1) : (tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}
