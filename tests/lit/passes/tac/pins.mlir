// DEFINE: %{dsp} = xtac compile %s -t %root/examples/targets/vector_dsp.toml --no-verify -o %t.mlir

// These ops are too small to be worth moving.
// RUN: %{dsp} | FileCheck %s --check-prefix=FREE
// FREE: ops on the DSP 0/4 0/4
// FREE: rewrites: none

// A pin moves an op whatever that costs, by a rewrite if need be.
// RUN: %{dsp} --pin 'pack$=dsp' && FileCheck %s --check-prefix=CURED < %t.mlir
// CURED: "tfl.concatenation"{{.*}}tac.device = "vector-dsp"

// RUN: %{dsp} --filter %S/Inputs/filters.textproto && FileCheck %s --check-prefix=FILE < %t.mlir
// FILE: tfl.mul{{.*}}tac.device = "CPU", tac.skip_target_annotation
// FILE: tfl.mul{{.*}}tac.device = "vector-dsp", tac.pinned = "vector-dsp"

// RUN: %{dsp} --pin 'floor=vector-dsp' --pin nothing=CPU 2>&1 | FileCheck %s --check-prefix=UNMET
// UNMET: warning: the pin 'nothing' selects no op
// UNMET: warning: the pin to vector-dsp is not kept: it has a kernel for the op

// RUN: not %{dsp} --pin 'first=TPU' 2>&1 | FileCheck %s --check-prefix=DEVICE
// DEVICE: error: a pin's device must be CPU or vector-dsp; it is 'TPU'

// RUN: xtac compile %s -t GPU --pin 'block/=cpu' --no-verify -o %t.mlir 2>&1 | FileCheck %s --check-prefix=RUNTIME
// RUNTIME: warning: the pin to CPU is not kept: litert-gpu's runtime places ops itself

// RUN: xtac-translate %s -device-specs=GPU,NNAPI -pin=@main=nnapi -pin=second=CPU -output-mlir \
// RUN:   | FileCheck %s --check-prefix=SHARED
// SHARED: tfl.mul{{.*}}tac.device = "NNAPI"
// SHARED: tfl.mul{{.*}}tac.skip_target_annotation
func.func @main(%x: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = tfl.mul %x, %x {fused_activation_function = "NONE"} : tensor<4xf32> loc("block/first")
  %1 = tfl.mul %0, %x {fused_activation_function = "NONE"} : tensor<4xf32> loc("block/second")
  %2 = "tfl.pack"(%0, %1) {axis = 0 : i32, values_count = 2 : i32} : (tensor<4xf32>, tensor<4xf32>) -> tensor<2x4xf32> loc("pack")
  %3 = "tfl.floor"(%2) : (tensor<2x4xf32>) -> tensor<2x4xf32> loc("floor")
  return %3 : tensor<2x4xf32>
}
