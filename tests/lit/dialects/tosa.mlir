// RUN: xtac-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_int, pro_fp], extensions = [int16, variable]>
// CHECK: "tosa.variable"() <{initial_value = dense<0.000000e+00> : tensor<2xf32>, sym_name = "v", type = f32, var_shape = dense<2> : tensor<1xindex>}>
// CHECK: "tosa.maximum"(%arg0, %0) <{nan_mode = #tosa.nan_mode<IGNORE>}>
// CHECK: max_val = 0x7F800000 : f32
// CHECK: "tosa.cond_if"
// CHECK: "tosa.while_loop"
// CHECK: dense<> : tensor<0xindex>}> : () -> !tosa.shape<0>
// CHECK: <{mode = #tosa.resize_mode<NEAREST_NEIGHBOR>}> : (tensor<1x2x2x1xi8>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>)
// CHECK: dense<[-140737488355328, 5]> : tensor<2xi48>
// CHECK: dense<[-7, 5]> : tensor<2xi4>
// CHECK: dense<[-1, 5]> : tensor<2xi48>
// CHECK: dense<"0xCEFFFFFFFFFFCFFFFFFFFFFF{{.*}}310000000000320000000000"> : tensor<101xi48>
// CHECK: "tosa.add_shape"
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k", profiles = [pro_int, pro_fp], extensions = [int16, variable]>} {
"tosa.variable"() <{initial_value = dense<0.0> : tensor<2xf32>, sym_name = "v", type = f32, var_shape = dense<2> : tensor<1xindex>}> : () -> ()
func.func @main(%x: tensor<2xf32>, %c: tensor<i1>, %q: tensor<1x2x2x1xi8>) -> (tensor<2xf32>, tensor<1x4x4x1xi8>, tensor<2xi48>, tensor<2xi4>) {
  %r = "tosa.variable_read"() <{name = "v"}> : () -> tensor<2xf32>
  %m = "tosa.maximum"(%x, %r) <{nan_mode = #tosa.nan_mode<IGNORE>}> : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %k = "tosa.clamp"(%m) <{max_val = 0x7F800000 : f32, min_val = 0.0 : f32, nan_mode = #tosa.nan_mode<PROPAGATE>}> : (tensor<2xf32>) -> tensor<2xf32>
  "tosa.variable_write"(%k) <{name = "v"}> : (tensor<2xf32>) -> ()
  %i = "tosa.cond_if"(%c, %k) ({
  ^bb0(%a: tensor<2xf32>):
    "tosa.yield"(%a) : (tensor<2xf32>) -> ()
  }, {
  ^bb0(%a: tensor<2xf32>):
    %e = "tosa.exp"(%a) : (tensor<2xf32>) -> tensor<2xf32>
    "tosa.yield"(%e) : (tensor<2xf32>) -> ()
  }) : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32>
  %w:2 = "tosa.while_loop"(%i, %c) ({
  ^bb0(%a: tensor<2xf32>, %b: tensor<i1>):
    "tosa.yield"(%b) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: tensor<2xf32>, %b: tensor<i1>):
    %n = "tosa.logical_not"(%b) : (tensor<i1>) -> tensor<i1>
    "tosa.yield"(%a, %n) : (tensor<2xf32>, tensor<i1>) -> ()
  }) : (tensor<2xf32>, tensor<i1>) -> (tensor<2xf32>, tensor<i1>)
  %s = "tosa.const_shape"() <{values = dense<[2, 1, 2, 1]> : tensor<4xindex>}> : () -> !tosa.shape<4>
  %o = "tosa.const_shape"() <{values = dense<0> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %b = "tosa.const_shape"() <{values = dense<1> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %none = "tosa.const_shape"() <{values = dense<> : tensor<0xindex>}> : () -> !tosa.shape<0>
  %z = "tosa.resize"(%q, %s, %o, %b) <{mode = #tosa.resize_mode<NEAREST_NEIGHBOR>}> : (tensor<1x2x2x1xi8>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x4x4x1xi8>
  %big = "tosa.const"() <{values = dense<[-140737488355328, 5]> : tensor<2xi48>}> : () -> tensor<2xi48>
  %nib = "tosa.const"() <{values = dense<[-7, 5]> : tensor<2xi4>}> : () -> tensor<2xi4>
  %hex = "tosa.const"() <{values = dense<"0xFFFFFFFFFFFF050000000000"> : tensor<2xi48>}> : () -> tensor<2xi48>
  %long = "tosa.const"() <{values = dense<"0xCEFFFFFFFFFFCFFFFFFFFFFFD0FFFFFFFFFFD1FFFFFFFFFFD2FFFFFFFFFFD3FFFFFFFFFFD4FFFFFFFFFFD5FFFFFFFFFFD6FFFFFFFFFFD7FFFFFFFFFFD8FFFFFFFFFFD9FFFFFFFFFFDAFFFFFFFFFFDBFFFFFFFFFFDCFFFFFFFFFFDDFFFFFFFFFFDEFFFFFFFFFFDFFFFFFFFFFFE0FFFFFFFFFFE1FFFFFFFFFFE2FFFFFFFFFFE3FFFFFFFFFFE4FFFFFFFFFFE5FFFFFFFFFFE6FFFFFFFFFFE7FFFFFFFFFFE8FFFFFFFFFFE9FFFFFFFFFFEAFFFFFFFFFFEBFFFFFFFFFFECFFFFFFFFFFEDFFFFFFFFFFEEFFFFFFFFFFEFFFFFFFFFFFF0FFFFFFFFFFF1FFFFFFFFFFF2FFFFFFFFFFF3FFFFFFFFFFF4FFFFFFFFFFF5FFFFFFFFFFF6FFFFFFFFFFF7FFFFFFFFFFF8FFFFFFFFFFF9FFFFFFFFFFFAFFFFFFFFFFFBFFFFFFFFFFFCFFFFFFFFFFFDFFFFFFFFFFFEFFFFFFFFFFFFFFFFFFFFFF0000000000000100000000000200000000000300000000000400000000000500000000000600000000000700000000000800000000000900000000000A00000000000B00000000000C00000000000D00000000000E00000000000F00000000001000000000001100000000001200000000001300000000001400000000001500000000001600000000001700000000001800000000001900000000001A00000000001B00000000001C00000000001D00000000001E00000000001F00000000002000000000002100000000002200000000002300000000002400000000002500000000002600000000002700000000002800000000002900000000002A00000000002B00000000002C00000000002D00000000002E00000000002F0000000000300000000000310000000000320000000000"> : tensor<101xi48>}> : () -> tensor<101xi48>
  %later = "tosa.add_shape"(%o, %b) : (!tosa.shape<2>, !tosa.shape<2>) -> !tosa.shape<2>
  return %w#0, %z, %big, %nib : tensor<2xf32>, tensor<1x4x4x1xi8>, tensor<2xi48>, tensor<2xi4>
}
}

// -----

// xDSL's custom syntax is read too.
// CHECK: tosa.add %arg0, %arg0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
func.func @custom(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = tosa.add %x, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @other_syntax(%x: tensor<2xi8>) {
  // expected-error @+1 {{'tosa.table' needs the generic form}}
  %0 = tosa.table %x, %x : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>
  return
}

// -----

// expected-error @+1 {{the literal has 7 bytes, which do not fit tensor<2xi48>}}
%0 = "tosa.const"() <{values = dense<"0x00000000000000"> : tensor<2xi48>}> : () -> tensor<2xi48>
