// RUN: xtac-opt %s --tfl-apply-rewrites='rules=rotation-is-products' | FileCheck %s

// CHECK-LABEL: @rotation_is_products(
// CHECK-COUNT-7: tfl.fully_connected{{.*}}(tensor<1x3x64x2xf32>, tensor<2x2xf32>, none)
// CHECK:       tfl.mul{{.*}} -> tensor<3x128xf32>
// CHECK-NEXT:  return
func.func @rotation_is_products(%arg0: tensor<3x128xf32>) -> tensor<3x128xf32> {
  %0 = "tfl.custom"(%arg0) <{custom_code = "aeq.hadamard_rotation", custom_option = #tfl<const_bytes : "0x686164616D6172645F73697A650072616E646F6D5F62696E6172795F766563746F7200040101010104040404022D2000030001000200800014000528062501">}> : (tensor<3x128xf32>) -> tensor<3x128xf32>
  return %0 : tensor<3x128xf32>
}
