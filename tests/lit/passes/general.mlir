// RUN: xtac-opt %s --canonicalize | FileCheck %s --check-prefix=CANON
// RUN: xtac-opt %s --cse | FileCheck %s --check-prefix=CSE
// RUN: xtac-opt %s --inline | FileCheck %s --check-prefix=INLINE
// RUN: xtac-opt %s --symbol-dce | FileCheck %s --check-prefix=DCE

// CANON-LABEL: @simplified
// CANON-NEXT:  %[[SUM:.*]] = "tfl.pseudo_const"() <{value = dense<[2.000000e+00, 4.000000e+00]>
// CANON-NEXT:  %[[OUT:.*]] = tfl.mul %arg0, %[[SUM]]
// CANON-NEXT:  return %[[OUT]], %arg1
func.func @simplified(%x: tensor<2xf32>, %n: i32) -> (tensor<2xf32>, i32) {
  %c = "tfl.pseudo_const"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %sum = tfl.add %c, %c {fused_activation_function = "NONE"} : tensor<2xf32>
  %dead = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %out = tfl.mul %x, %sum {fused_activation_function = "NONE"} : tensor<2xf32>
  %zero = arith.constant 0 : i32
  %same = arith.addi %n, %zero : i32
  return %out, %same : tensor<2xf32>, i32
}

// Nothing here may be merged or removed, though no result is used.
// CANON-LABEL:   @effects
// CANON-COUNT-2: "tfl.read_variable"
// CANON-COUNT-2: "tfl.custom"
// CANON-COUNT-2: "tf.Unknown"
// CANON-COUNT-2: tfl.is_variable
// CANON-COUNT-2: "tfl.abs"
// CSE-LABEL:     @effects
// CSE-COUNT-2:   "tfl.read_variable"
// CSE-COUNT-2:   "tfl.custom"
// CSE-COUNT-2:   "tf.Unknown"
// CSE-COUNT-2:   tfl.is_variable
// CSE-COUNT-2:   "tfl.abs"
func.func @effects(%h: tensor<!tf_type.resource>) {
  "tfl.call_once"() {session_init_function = "initialiser"} : () -> ()
  %0 = "tfl.read_variable"(%h) : (tensor<!tf_type.resource>) -> tensor<f32>
  %1 = "tfl.read_variable"(%h) : (tensor<!tf_type.resource>) -> tensor<f32>
  %2 = "tfl.custom"() {custom_code = "A", custom_option = #tfl<const_bytes : "0x">} : () -> tensor<f32>
  %3 = "tfl.custom"() {custom_code = "A", custom_option = #tfl<const_bytes : "0x">} : () -> tensor<f32>
  %4 = "tf.Unknown"() : () -> tensor<f32>
  %5 = "tf.Unknown"() : () -> tensor<f32>
  %6 = "tfl.pseudo_const"() {value = dense<0.0> : tensor<f32>, tfl.is_variable} : () -> tensor<f32>
  %7 = "tfl.pseudo_const"() {value = dense<0.0> : tensor<f32>, tfl.is_variable} : () -> tensor<f32>
  %8 = "tfl.abs"(%6) : (tensor<f32>) -> tensor<f32>
  %9 = "tfl.abs"(%6) : (tensor<f32>) -> tensor<f32>
  return
}

// Names do not keep two ops apart; the sign of a zero does.
// CSE-LABEL: @merged
// CSE:       return %0, %0, %1
func.func @merged() -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %0 = "tfl.pseudo_const"() {value = dense<0.0> : tensor<f32>, xtac.tensors = ["a"]} : () -> tensor<f32>
  %1 = "tfl.pseudo_const"() {value = dense<0.0> : tensor<f32>, xtac.tensors = ["b"]} : () -> tensor<f32>
  %2 = "tfl.pseudo_const"() {value = dense<-0.0> : tensor<f32>} : () -> tensor<f32>
  return %0, %1, %2 : tensor<f32>, tensor<f32>, tensor<f32>
}

// INLINE-LABEL: @caller
// INLINE-NEXT:  %0 = "tfl.neg"(%arg0)
// INLINE-NEXT:  %1 = "tfl.neg"(%0)
// INLINE-NEXT:  call @forever(%1)
// INLINE-NOT:   @outer
// INLINE-NOT:   @inner
// INLINE:       private @forever
// INLINE:       private @orphan
// DCE:          private @outer
// DCE:          private @inner
// DCE:          private @forever
// DCE-NOT:      @orphan
// DCE:          private @initialiser
func.func @caller(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @outer(%x) : (tensor<f32>) -> tensor<f32>
  %1 = call @forever(%0) : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
func.func private @outer(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @inner(%x) : (tensor<f32>) -> tensor<f32>
  %1 = call @inner(%0) : (tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
func.func private @inner(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tfl.neg"(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @forever(%x: tensor<f32>) -> tensor<f32> {
  %0 = call @forever(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @orphan() {
  call @orphan() : () -> ()
  return
}
func.func private @initialiser() {
  return
}
