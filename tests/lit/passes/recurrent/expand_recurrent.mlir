// RUN: xtac-opt %s --tfl-expand-recurrent 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=WARNING < %t
// RUN: xtac-opt %s --tfl-expand-recurrent='room=1' | FileCheck %s --check-prefix=LOOP
// RUN: xtac-opt %s --tfl-expand-recurrent='target=xnnpack' | FileCheck %s --check-prefix=KEPT

// WARNING: reset_all_variables() does not reset

// CHECK-LABEL: @main
// CHECK-NEXT:  "tfl.call_once"() <{session_init_function = "first_state_0"}>
// CHECK-NEXT:  %[[HANDLE:[0-9]+]] = "tfl.var_handle"() {{.*}}shared_name = "hidden_state_0"
// CHECK-NEXT:  "tfl.read_variable"(%[[HANDLE]]) {{.*}} -> tensor<1x4xf32>
// CHECK:       %[[DRIVE:[0-9]+]] = "tfl.fully_connected"{{.*}} -> tensor<1x2x1x4xf32>
// CHECK:       "tfl.split"(%{{[0-9]+}}, %[[DRIVE]])
// CHECK-NEXT:  "tfl.fully_connected"(%{{[0-9]+}}, %[[SHARED:[0-9]+]],
// CHECK-NEXT:  tfl.add
// CHECK-NEXT:  %[[FIRST:[0-9]+]] = "tfl.tanh"
// CHECK-NEXT:  "tfl.fully_connected"(%[[FIRST]], %[[SHARED]],
// CHECK-NEXT:  tfl.add
// CHECK-NEXT:  %[[SECOND:[0-9]+]] = "tfl.tanh"
// CHECK-NEXT:  "tfl.concatenation"(%[[FIRST]], %[[SECOND]])
// CHECK:       %[[LAST:[0-9]+]] = "tfl.reshape"(%[[SECOND]],
// CHECK-NEXT:  "tfl.assign_variable"(%[[HANDLE]], %[[LAST]])
// CHECK:       func.func private @first_state_0()
// CHECK:       dense<0.000000e+00> : tensor<1x4xf32>
// CHECK-NEXT:  "tfl.assign_variable"

// LOOP: "tfl.while"
// LOOP: func.func private @recurrent_body_0
// LOOP: "tfl.dynamic_update_slice"

// KEPT: "tfl.unidirectional_sequence_rnn"
func.func @main(%x: tensor<1x2x3xf32>) -> tensor<1x2x4xf32> {
  %w = "tfl.pseudo_const"() <{value = dense<0.5> : tensor<4x3xf32>}> : () -> tensor<4x3xf32>
  %r = "tfl.pseudo_const"() <{value = dense<0.25> : tensor<4x4xf32>}> : () -> tensor<4x4xf32>
  %b = "tfl.pseudo_const"() <{value = dense<1.0> : tensor<4xf32>}> : () -> tensor<4xf32>
  %h = "tfl.pseudo_const"() <{value = dense<0.0> : tensor<1x4xf32>}> {tfl.is_variable} : () -> tensor<1x4xf32>
  %0 = "tfl.unidirectional_sequence_rnn"(%x, %w, %r, %b, %h) <{fused_activation_function = "TANH", time_major = false}> : (tensor<1x2x3xf32>, tensor<4x3xf32>, tensor<4x4xf32>, tensor<4xf32>, tensor<1x4xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}
