// RUN: xtac-opt %s --load-dialect-plugin=%S/signal_dialect.py --split-input-file --verify-diagnostics | filecheck %s --check-prefix=KEPT
// RUN: xtac-opt %s --load-dialect-plugin=%S/signal_dialect.py --split-input-file --verify-diagnostics --lower-signal | filecheck %s

// KEPT:  signal.gain %arg0 by 2.000000e+01 : f32
// CHECK: %[[TEN:.*]] = "tfl.pseudo_const"() <{value = dense<1.000000e+01> : tensor<f32>}>
// CHECK: tfl.mul(%arg0, %[[TEN]])
func.func @louder(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = signal.gain %x by 20.0 : f32 : tensor<8xf32> -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

func.func @mismatched(%x: tensor<8xf32>) {
  // expected-error@+1 {{requires its operand and its result to have one type}}
  %0 = signal.gain %x by 20.0 : f32 : tensor<8xf32> -> tensor<4xf32>
  return
}
