// RUN: xtac-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{'tfl.softmax' op requires attribute 'beta'}}
  %0 = "tfl.softmax"(%x) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{attribute 'fused_activation_function' must be one of NONE, RELU,}}
  %0 = tfl.add %x, %x {fused_activation_function = "GELU"} : tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{'tfl.abs' op requires 1 operand; it has 2}}
  %0 = "tfl.abs"(%x, %x) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: none) {
  // expected-error@+1 {{requires the operand 'input'; it is absent}}
  %0 = "tfl.abs"(%x) : (none) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{unknown op 'tfl.conv2d'; did you mean 'tfl.conv_2d'?}}
  %0 = "tfl.conv2d"(%x) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{requires a value that fits tensor<3xf32>}}
  %0 = "tfl.pseudo_const"() {value = dense<1.0> : tensor<2xf32>} : () -> tensor<3xf32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{operand #0 does not dominate this use}}
  %0 = "tfl.abs"(%0) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{use of undeclared SSA value name '%y'}}
  %0 = "tfl.abs"(%y) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{the block has no terminator}}
  %0 = "tfl.abs"(%x) : (tensor<f32>) -> tensor<f32>
}

// -----

// expected-error@+1 {{expected a storage type such as i8 or u8}}
func.func private @f(tensor<!quant.uniform<f8:f32, 1.0>>)
