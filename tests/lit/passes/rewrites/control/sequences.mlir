// RUN: xtac-opt %s --tfl-apply-rewrites='rules=slices-around-row-are-update,layer-of-zeros-is-its-bias' | FileCheck %s

// CHECK-LABEL: @sets_a_row(
// CHECK:       %[[CORNERS:[0-9]+]] = "tfl.pseudo_const"() <{value = dense<{{\[}}[0, 0], [1, 0], [2, 0]]>
// CHECK:       %[[CORNER:[0-9]+]] = "tfl.gather"(%[[CORNERS]], %arg2)
// CHECK:       %[[START:[0-9]+]] = "tfl.reshape"(%[[CORNER]],
// CHECK-NEXT:  "tfl.dynamic_update_slice"(%arg0, %arg1, %[[START]])
func.func @sets_a_row(%x: tensor<3x4xf32>, %row: tensor<1x4xf32>, %i: tensor<1xi32>) -> tensor<3x4xf32> {
  %origin = "tfl.pseudo_const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
  %rest = "tfl.pseudo_const"() <{value = dense<-1> : tensor<2xi32>}> : () -> tensor<2xi32>
  %all = "tfl.pseudo_const"() <{value = dense<-1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %zero = "tfl.pseudo_const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %one = "tfl.pseudo_const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %next = tfl.add %i, %one {fused_activation_function = "NONE"} : tensor<1xi32>
  %size = "tfl.concatenation"(%i, %all) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %begin = "tfl.concatenation"(%next, %zero) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %before = "tfl.slice"(%x, %origin, %size) : (tensor<3x4xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x4xf32>
  %after = "tfl.slice"(%x, %begin, %rest) : (tensor<3x4xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<?x4xf32>
  %0 = "tfl.concatenation"(%before, %row, %after) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (tensor<?x4xf32>, tensor<1x4xf32>, tensor<?x4xf32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// CHECK-LABEL: @first_turn(
// CHECK-NEXT:  %[[BIAS:[0-9]+]] = "tfl.pseudo_const"() <{value = dense<{{\[}}[0.000000e+00, 2.000000e+00]]>
// CHECK-NEXT:  tfl.add %arg0, %[[BIAS]]
func.func @first_turn(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %state = "tfl.pseudo_const"() <{value = dense<0.0> : tensor<1x2xf32>}> : () -> tensor<1x2xf32>
  %weights = "tfl.pseudo_const"() <{value = dense<3.0> : tensor<2x2xf32>}> : () -> tensor<2x2xf32>
  %bias = "tfl.pseudo_const"() <{value = dense<[-1.0, 2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %0 = "tfl.fully_connected"(%state, %weights, %bias) <{fused_activation_function = "RELU", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<1x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %1 = tfl.add %x, %0 {fused_activation_function = "NONE"} : tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}
