// RUN: xtac-opt %s --split-input-file --verify-diagnostics --load-pass-plugin=%S/Inputs/talkative.py --talk | FileCheck %s
// RUN: not xtac-opt %S/Inputs/unmet.mlir --split-input-file --verify-diagnostics --load-pass-plugin=%S/Inputs/talkative.py --talk 2>&1 | FileCheck %s --check-prefix=UNMET

// CHECK: @remark
func.func private @remark() // expected-remark {{said of remark}}

// -----

// expected-warning@+2 {{said of}}

func.func private @warning()

// -----

func.func private @warning()
// expected-warning@-1 {{said of warning}}

// -----

// expected-error@below {{said of error}}
// expected-note@below {{a note}}
func.func private @error()

// -----

// CHECK: // -----
// CHECK: @remark
func.func private @remark()
// expected-remark-re@above {{said {{[a-z]+}} remark}}

// UNMET: unmet.mlir:1:1: error: unexpected warning: said of warning
// UNMET: unmet.mlir:3:4: error: expected error "never said" was not produced
// UNMET: unmet.mlir:6:4: error: 'remark' diagnostic emitted when expecting a 'warning'
// UNMET: unmet.mlir:10:1: error: unexpected note: a note
