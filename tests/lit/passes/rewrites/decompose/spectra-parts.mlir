// RUN: xtac-opt %s --tfl-apply-rewrites='rules=spectrum-part-is-matrix-product' | FileCheck %s
// RUN: xtac-opt %s --tfl-apply-rewrites='rules=spectrum-part-is-nearly-matrix-product' | FileCheck %s

// CHECK-LABEL: @spectrum_part_is_matrix_product(
// CHECK:       %[[ROWS:[0-9]+]] = "tfl.reshape"(%arg0, {{%.*}}){{.*}} tensor<3x8xf32>
// CHECK:       dense<[0, 7, 6, 5, 4, 3, 2, 1]>
// CHECK:       %[[MIRRORED:[0-9]+]] = "tfl.gather"(%[[ROWS]],
// CHECK:       %[[ODD:[0-9]+]] = tfl.sub %[[ROWS]], %[[MIRRORED]]
// CHECK:       "tfl.fully_connected"(%[[ODD]], {{.*}} tensor<3x5xf32>
// CHECK-NOT:   fully_connected
func.func @spectrum_part_is_matrix_product(%arg0: tensor<3x1x8xf32>) -> tensor<3x1x5xf32> {
  %0 = arith.constant dense<[1, 8]> : tensor<2xi32>
  %1 = "tfl.rfft2d"(%arg0, %0) : (tensor<3x1x8xf32>, tensor<2xi32>) -> tensor<3x1x5xcomplex<f32>>
  %2 = "tfl.imag"(%1) : (tensor<3x1x5xcomplex<f32>>) -> tensor<3x1x5xf32>
  return %2 : tensor<3x1x5xf32>
}
