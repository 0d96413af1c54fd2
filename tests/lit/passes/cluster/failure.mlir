// When the lowering is demanded, a failure is an error. When it is not, the program stays.
// RUN: not xtac-opt %s --tf-clustering --tfrt-lower-cluster-to-runtime-ops-tpu --statistics-json=%t.json 2>&1 | FileCheck %s --check-prefix=FATAL
// RUN: FileCheck %s --check-prefix=COUNTED < %t.json
// RUN: xtac-opt %s --pass-pipeline='fallback(tf-clustering,tfrt-lower-cluster-to-runtime-ops-tpu)' --statistics-json=%t.json 2>&1 | FileCheck %s --check-prefix=KEPT
// RUN: FileCheck %s --check-prefixes=FELL,COUNTED < %t.json

// FATAL: failure.mlir:{{[0-9]+}}:10: error: {{.*}}no TPU_SYSTEM devices found
// KEPT: warning: 'tf-tpu-rewrite' failed and was rolled back: {{.*}}no TPU_SYSTEM devices found
// KEPT: @main
// KEPT-NEXT: "tf.TPUReplicateMetadata"
// KEPT-NEXT: "tf.Neg"(%arg0) {_tpu_replicate = "step"}
// FELL: "fallback/failures": 1
// COUNTED: "tf-tpu-rewrite/failures": 1
module attributes {tf.versions = {producer = 1 : i32}} {
  func.func @main(%x: tensor<f32>) -> tensor<f32> {
    "tf.TPUReplicateMetadata"() {_tpu_replicate = "step", num_replicas = 1} : () -> ()
    %0 = "tf.Neg"(%x) {_tpu_replicate = "step"} : (tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}
