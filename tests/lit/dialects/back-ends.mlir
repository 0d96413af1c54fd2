// RUN: xtac-opt %s --split-input-file --verify-diagnostics --mlir-print-op-generic | xtac-opt --split-input-file | FileCheck %s

// CHECK: quant.scast %arg1 : tensor<2x!quant.uniform<i8:f32, 5.000000e-01>> to tensor<2xi8>
// CHECK: quant.dcast %arg1 : tensor<2x!quant.uniform<i8:f32, 5.000000e-01>> to tensor<2xf32>
// CHECK: quant.qcast %1 : tensor<2xf32> to tensor<2x!quant.uniform<i8:f32, 5.000000e-01>>
// CHECK: arith.constant dense<[1.000000e+00, 0xFF800000]>
// CHECK: linalg.fill ins(
// CHECK: linalg.matmul ins(%arg2, %arg2 : tensor<4x4xf32>, tensor<4x4xf32>)
// CHECK: linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1, d0)>]
// CHECK: permutation = [1, 0]
// CHECK: tensor.expand_shape
// CHECK: scf.for
// CHECK: scf.if
// CHECK: scf.while
// CHECK: tensor.extract_slice
func.func @f(%a: tensor<2xf32>, %q: tensor<2x!quant.uniform<i8:f32, 0.5>>, %m: tensor<4x4xf32>, %n: index) -> tensor<2xf32> {
  %1 = quant.scast %q : tensor<2x!quant.uniform<i8:f32, 0.5>> to tensor<2xi8>
  %2 = quant.dcast %q : tensor<2x!quant.uniform<i8:f32, 0.5>> to tensor<2xf32>
  %3 = "quant.qcast"(%2) : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  %z = arith.constant 0.000000e+00 : f32
  %cst = arith.constant dense<[1.0, 0xFF800000]> : tensor<2xf32>
  %e = tensor.empty() : tensor<4x4xf32>
  %f = linalg.fill ins(%z : f32) outs(%e : tensor<4x4xf32>) -> tensor<4x4xf32>
  %p = linalg.matmul ins(%m, %m : tensor<4x4xf32>, tensor<4x4xf32>) outs(%f : tensor<4x4xf32>) -> tensor<4x4xf32>
  %g = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1, d0)>], iterator_types = ["parallel", "parallel"]} ins(%p : tensor<4x4xf32>) outs(%e : tensor<4x4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %s = arith.maximumf %in, %z : f32
    %cmp = arith.cmpf olt, %s, %z : f32
    linalg.yield %s : f32
  } -> tensor<4x4xf32>
  %t = linalg.transpose ins(%g : tensor<4x4xf32>) outs(%e : tensor<4x4xf32>) permutation = [1, 0]
  %fl = tensor.collapse_shape %t [[0, 1]] : tensor<4x4xf32> into tensor<16xf32>
  %ex = tensor.expand_shape %fl [[0, 1]] output_shape [2, 8] : tensor<16xf32> into tensor<2x8xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %a) -> (tensor<2xf32>) {
    %v = tensor.extract %fl[%i] : tensor<16xf32>
    %b = arith.cmpi eq, %i, %c0 : index
    %w = scf.if %b -> (f32) {
      scf.yield %v : f32
    } else {
      scf.yield %z : f32
    }
    %u = tensor.insert %w into %acc[%c0] : tensor<2xf32>
    scf.yield %u : tensor<2xf32>
  }
  %wh = scf.while (%k = %c0) : (index) -> index {
    %lt = arith.cmpi slt, %k, %n : index
    scf.condition(%lt) %k : index
  } do {
  ^bb0(%k: index):
    %k1 = arith.addi %k, %c1 : index
    scf.yield %k1 : index
  }
  %sl = tensor.extract_slice %fl[0] [2] [1] : tensor<16xf32> to tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

func.func @widths(%q: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @+1 {{'quant.scast' op cannot cast}}
  %0 = quant.scast %q : tensor<2x!quant.uniform<i8:f32, 0.5>> to tensor<2xi16>
  return
}

// -----

func.func @shapes(%q: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @+1 {{requires its operand and its result to have one shape}}
  %0 = quant.dcast %q : tensor<2x!quant.uniform<i8:f32, 0.5>> to tensor<3xf32>
  return
}
