// RUN: xtac-opt %s --tfl-legalize-custom-ops | FileCheck %s

// CHECK-LABEL: @a_list_is_a_tensor(
// CHECK:       %[[ZEROS:[0-9]+]] = "tfl.fill"({{.*}} tensor<3x4xf32>
// CHECK:       dense<[0, 1, 2]>
// CHECK:       %[[CHECKED:[0-9]+]] = "tfl.gather"(
// CHECK:       %[[START:[0-9]+]] = "tfl.concatenation"(%[[CHECKED]],
// CHECK:       %[[LIST:[0-9]+]] = "tfl.dynamic_update_slice"(%[[ZEROS]], {{%.*}}, %[[START]])
// CHECK:       %[[ALL:[0-9]+]] = "tfl.reshape"(%[[LIST]],
// CHECK-NEXT:  return %[[ALL]]
func.func @a_list_is_a_tensor(%arg0: tensor<4xf32>, %arg1: tensor<i32>) -> tensor<3x4xf32> {
  %0 = arith.constant dense<-1> : tensor<i32>
  %1 = arith.constant dense<3> : tensor<i32>
  %2 = "tfl.custom"(%0, %1) <{custom_code = "FlexTensorListReserve", custom_option = #tfl<const_bytes : "0x1154656E736F724C697374526573657276650013121154656E736F724C697374526573657276650227151464042801">}> : (tensor<i32>, tensor<i32>) -> tensor<!tf_type.variant>
  %3 = "tfl.custom"(%2, %arg1, %arg0) <{custom_code = "FlexTensorListSetItem", custom_option = #tfl<const_bytes : "0x1154656E736F724C6973745365744974656D0013121154656E736F724C6973745365744974656D0227151464042801">}> : (tensor<!tf_type.variant>, tensor<i32>, tensor<4xf32>) -> tensor<!tf_type.variant>
  %4 = "tfl.custom"(%3, %0) <{custom_code = "FlexTensorListStack", custom_option = #tfl<const_bytes : "0x0F54656E736F724C697374537461636B0011120F54656E736F724C697374537461636B0223131464042801">}> : (tensor<!tf_type.variant>, tensor<i32>) -> tensor<3x4xf32>
  return %4 : tensor<3x4xf32>
}
