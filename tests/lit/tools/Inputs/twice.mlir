func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.abs"(%x) {device = "NPU"} : (tensor<2xf32>) -> tensor<2xf32>
  %1 = "tfl.abs"(%x) {device = "NPU"} : (tensor<2xf32>) -> tensor<2xf32>
  %2 = tfl.add %0, %1 {fused_activation_function = "NONE"} : tensor<2xf32>
  return %2 : tensor<2xf32>
}
func.func private @unused() {
  return
}
