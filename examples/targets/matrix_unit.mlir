// RUN: xtac check %s --plugin %S/matrix_unit.py -t matrix-unit | filecheck %s --check-prefix=ALONE
// RUN: xtac-translate %s -plugin=%S/matrix_unit.py -device-specs=matrix-unit,%S/vector_dsp.toml \
// RUN:   -output-mlir | filecheck %s

// ALONE: ops on the unit 1/3
// ALONE: matrix-unit: the op is FULLY_CONNECTED; it is LOGISTIC

// Among three devices, each op goes where the whole model is cheapest.
// CHECK: "tfl.fully_connected"{{.*}}tac.device = "matrix-unit"
// CHECK: "tfl.logistic"{{.*}}tac.device = "vector-dsp"
// CHECK: tfl.mul{{.*}}tac.device = "vector-dsp"
func.func @main(%x: tensor<256x256xf32>, %w: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %none = "tfl.no_value"() {value} : () -> none
  %0 = "tfl.fully_connected"(%x, %w, %none) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<256x256xf32>, tensor<256x256xf32>, none) -> tensor<256x256xf32>
  %1 = "tfl.logistic"(%0) : (tensor<256x256xf32>) -> tensor<256x256xf32>
  %2 = tfl.mul %0, %1 {fused_activation_function = "NONE"} : tensor<256x256xf32>
  return %2 : tensor<256x256xf32>
}
