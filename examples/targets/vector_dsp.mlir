// RUN: xtac check %s -t %S/vector_dsp.toml | filecheck %s --check-prefix=BEFORE
// RUN: xtac compile %s -t %S/vector_dsp.toml -o %t.mlir | filecheck %s --check-prefix=AFTER
// RUN: filecheck %s < %t.mlir

// BEFORE: ops on the DSP 2/4
// BEFORE: PACK stays on the CPU
// BEFORE: vector-dsp: it has a kernel for the op; it has none for PACK

// AFTER: rewrites: pack-is-concat-of-reshapes x1
// AFTER: verified on LiteRT

// The PACK is rewritten, so the large tensors stay on the DSP. The small ADD could run there too,
// but moving its tensors would cost more than the op.
// CHECK: "tfl.concatenation"{{.*}}tac.device = "vector-dsp"
// CHECK: tfl.add{{.*}}tac.device = "CPU"
func.func @main(%x: tensor<256x256xf32>, %y: tensor<4xf32>) -> (tensor<2x256x256xf32>, tensor<4xf32>) {
  %0 = tfl.mul %x, %x {fused_activation_function = "NONE"} : tensor<256x256xf32>
  %1 = "tfl.pack"(%0, %x) {axis = 0 : i32, values_count = 2 : i32} : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<2x256x256xf32>
  %2 = tfl.mul %1, %1 {fused_activation_function = "NONE"} : tensor<2x256x256xf32>
  %3 = tfl.add %y, %y {fused_activation_function = "NONE"} : tensor<4xf32>
  return %2, %3 : tensor<2x256x256xf32>, tensor<4xf32>
}
