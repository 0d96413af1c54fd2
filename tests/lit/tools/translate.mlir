// RUN: rm -rf %t && mkdir %t
// RUN: xtac-translate -input-mlir -device-specs=GPU -export-runtime-metadata %s -o %t/out.tflite
// RUN: ls %t | FileCheck %s --check-prefix=FILES
// RUN: xtac verify %s %t/out.tflite
// FILES: out.rtmeta
// FILES: out.tflite

// The loop stays on the CPU, and the work in its body moves.
// RUN: xtac-translate -device-specs=GPU -output-mlir < %s | FileCheck %s
// CHECK-NOT: call
// CHECK: "tfl.while"
// CHECK: "tfl.tanh"{{.*}}tac.device = "GPU"
// CHECK-NOT: func.func

// RUN: xtac-translate %s --device-specs GPU -output-mlir -inline-subgraphs=false | FileCheck %s --check-prefix=VIEWS
// VIEWS: func.func private @func_{{.}}_GPU_FLOAT{{.*}}tac.cost

// RUN: not xtac-translate %s -device-specs=GPU,DSP 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: unknown target 'DSP'
// RUN: not xtac-translate %s -device-specs=xnnpack,litert-gpu 2>&1 | FileCheck %s --check-prefix=RUNTIME
// RUNTIME: error: xnnpack cannot share a model with another device: its runtime partitions for itself
// RUN: not xtac-translate %s -device-specs=GPU,%root/examples/targets/vector_dsp.toml 2>&1 | FileCheck %s --check-prefix=UNITS
// UNITS: error: GPU and vector-dsp cannot share a model: the costs of one are nominal
// RUN: not xtac-translate %s -device-specs=GPU -export-runtime-metadata 2>&1 | FileCheck %s --check-prefix=USAGE
// USAGE: it needs -o FILE
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %0 = "tfl.squared_difference"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = tfl.sub %x, %0 {fused_activation_function = "NONE"} : tensor<2x3xf32>
  %2:2 = "tfl.while"(%zero, %1) ({
  ^bb0(%i: tensor<i32>, %y: tensor<2x3xf32>):
    %three = arith.constant dense<3> : tensor<i32>
    %more = "tfl.less"(%i, %three) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tfl.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %y: tensor<2x3xf32>):
    %one = arith.constant dense<1> : tensor<i32>
    %next = tfl.add %i, %one {fused_activation_function = "NONE"} : tensor<i32>
    %z = "tfl.tanh"(%y) : (tensor<2x3xf32>) -> tensor<2x3xf32>
    "tfl.yield"(%next, %z) : (tensor<i32>, tensor<2x3xf32>) -> ()
  }) : (tensor<i32>, tensor<2x3xf32>) -> (tensor<i32>, tensor<2x3xf32>)
  return %2#1 : tensor<2x3xf32>
}
