// RUN: xtac-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{'tf.AddV2' op requires 2 operands; it has 1}}
  %0 = "tf.AddV2"(%x) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{requires a resource as operand #0; it has tensor<f32>}}
  %0 = "tf.ReadVariableOp"(%x) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<i1>) {
  // expected-error@+1 {{attribute 'then_branch' must be a function; it is "f"}}
  "tf.If"(%x) {then_branch = "f", else_branch = @f} : (tensor<i1>) -> ()
  return
}

// -----

func.func @f(%x: tensor<i1>) {
  // expected-error@+1 {{requires that its body has 1 results; it has 0}}
  %0 = "tf.WhileRegion"(%x) ({ ^bb0(%a: tensor<i1>): "tf.Yield"(%a) : (tensor<i1>) -> () },
                             { ^bb0(%a: tensor<i1>): "tf.Yield"() : () -> () }) : (tensor<i1>) -> tensor<i1>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{'tf_device.launch' op requires attribute 'device'}}
  "tf_device.launch"() ({ tf_device.return }) : () -> ()
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{has the type tensor<i32> for result #0, but 'tf_device.return' gives tensor<f32>}}
  %0 = "tf_device.cluster"() ({ tf_device.return %x : tensor<f32> }) : () -> tensor<i32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error@+1 {{expected a value for each of 3 replicas; there are 2}}
  tf_device.replicate([%x, %x] as %y: tensor<f32>) {n = 3 : i32} {}
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{requires 'core' to list a device for each of 2 replicas}}
  tf_device.replicate {n = 2 : i32, devices = {core = ["a"]}} {}
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{may hold only the nodes of a graph; it has 'tf.NoOp'}}
  tf_executor.graph { "tf.NoOp"() : () -> () }
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{'tf_executor.island' op must be in a 'tf_executor.graph'}}
  %done = tf_executor.island {}
  return
}
