"""Dialect conversion: what it keeps, what it undoes, and what it says of the rest."""

import pytest
from xdsl.ir import Operation, OpTraits
from xdsl.traits import IsTerminator, Pure

from support.graphs import build, quantized, tensor
from xtac.compiler import CompileError, load
from xtac.compiler.formats.mlir.printer import to_mlir
from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts, tensor_type
from xtac.passes.framework.verifier import verify
from xtac.passes.legalize.conversion import (
    STORAGE_TYPES,
    Conversion,
    Declined,
    LoweringTarget,
    TypeConverter,
    pattern,
)
from xtac.passes.rewrites import rewrite
from xtac.targets.target import Answer

F, Q = tensor(4), tensor(4, of=quantized())


def op_class(name, trait=Pure):
    return type(name, (Operation,), {"name": name, "traits": OpTraits(lambda: (trait(),))})


Abs, Add, Const, Loop = map(op_class, ["n.abs", "n.add", "n.const", "n.loop"])
Yield = op_class("n.yield", IsTerminator)


def plain(kind, new):
    def directly(op, b):
        return b.create(new, *map(b.converted, op.operands), type=b.type_of(op.results[0]))

    return pattern(kind)(directly)


@pattern(tfl.Constant)
def constant(op, b):
    return b.create(Const, type=b.type_of(op.output), value=constant_array(op.output))


ABS, ADD = plain(tfl.AbsOp, Abs), plain("tfl.add", Add)


def to_n(*patterns, types=STORAGE_TYPES, illegal=()):
    return Conversion("N", ["n"], patterns, types, illegal)


def chain(*kinds, type=F):
    def body(b, x):
        for kind in kinds:
            x = b.op(kind, x)
        return x

    return build(body, type)


def ops(module):
    return [*main_function(module).body.ops][:-1]


def names(module):
    verify(module)
    return [op.name for op in main_function(module).body.walk()][:-1]


def test_a_full_conversion_converts_signatures_and_keeps_locations():
    q = "tensor<4x!quant.uniform<i8:f32, 0.5>>"
    module = load(
        f"""func.func @main(%x: {q}) -> {q} {{
          %0 = "tfl.abs"(%x) : ({q}) -> {q}
          %1 = call @f(%0) : ({q}) -> {q}
          return %1 : {q}
        }}
        func.func private @f(%x: {q}) -> {q} {{
          return %x : {q}
        }}""".encode()
    )
    assert to_n(ABS).apply(module) == 1
    assert names(module) == ["n.abs", "func.call"]
    assert "quant" not in to_mlir(module)
    assert ops(module)[0].location.line.data == 2


def test_each_op_that_is_left_has_a_note_with_the_reason_of_each_pattern():
    @pattern(tfl.NegOp)
    def first(op, b):
        return Declined("it is Monday")

    @pattern(tfl.NegOp)
    def second(op, b):
        return b.match(op.input, tfl.AddOp)

    with pytest.raises(CompileError, match="2 ops cannot be converted to N") as raised:
        to_n(ABS, first, second).apply(chain(tfl.ExpOp, tfl.AbsOp, tfl.NegOp))
    assert [note.message for note in raised.value.diagnostic.notes] == [
        "'tfl.exp' is left: there is no pattern for EXP",
        "'tfl.neg' is left: first: it is Monday; second: an operand does not come from ADD",
    ]


@rewrite(tfl.NegOp)
def by_way_of_exp(op, b):
    return b.op(tfl.AbsOp, b.op(tfl.ExpOp, op.input))


@rewrite(tfl.NegOp)
def by_way_of_add(op, b):
    b.op(tfl.ExpOp, op.input)  # Nothing reads it.
    return b.op(tfl.AddOp, op.input, b.constant([1.0]))


def test_a_chain_that_ends_nowhere_is_undone_and_the_next_is_tried():
    module, stuck = chain(tfl.NegOp), to_n(by_way_of_exp, ABS)
    before = to_mlir(module)
    assert stuck.dry_run(ops(module)[0]).reason == (
        "by-way-of-exp: its 'tfl.exp' is left (there is no pattern for EXP)"
    )
    conversion = to_n(by_way_of_exp, by_way_of_add, ABS, ADD, constant)
    assert conversion.dry_run(ops(module)[0]) is None
    assert to_mlir(module) == before and main_function(module).args[0].has_one_use()
    conversion.apply(module)
    assert names(module) == ["n.const", "n.add"]


def test_patterns_that_undo_each_other_end():
    there = pattern(tfl.NegOp)(lambda op, b: b.op(tfl.ExpOp, op.input))
    back = pattern(tfl.ExpOp)(lambda op, b: b.op(tfl.NegOp, op.input))
    (left,) = to_n(there, back).apply_partially(chain(tfl.NegOp))
    assert "it is not used on what it made" in left.reason


def test_a_partial_conversion_casts_between_the_two_sides_and_nowhere_else():
    module = chain(tfl.AbsOp, tfl.AbsOp, tfl.NegOp, type=Q)
    (left,) = to_n(ABS).apply_partially(module)
    assert left.op is ops(module)[-1]
    assert names(module) == ["quant.scast", "n.abs", "n.abs", "quant.scast", "tfl.neg"]


def test_a_constant_stays_for_the_ops_that_stay():
    def body(b, x):
        c = b.constant([1.0])
        return b.op(tfl.MulOp, b.op(tfl.AddOp, x, c), c)

    module = build(body, F)
    to_n(ADD, constant).apply_partially(module)
    assert names(module) == ["n.const", "tfl.pseudo_const", "n.add", "tfl.mul"]
    module = build(body, F)
    assert "a constant of it is left" in to_n(ADD).dry_run(ops(module)[1]).reason


def test_what_is_illegal_overrides_what_is_legal_and_may_not_be_left():
    def too_long(op):
        return op.name == "n.abs" and facts(op.results[0]).size > 2 and "it has over 2 elements"

    conversion = to_n(ABS, illegal=[too_long, tfl.NegOp])
    assert conversion.apply(chain(tfl.AbsOp, type=tensor(2))) == 1
    (left,) = conversion.apply_partially(chain(tfl.AbsOp))
    assert left.reason == "directly: its 'n.abs' is left (it has over 2 elements)"
    with pytest.raises(CompileError, match="1 op cannot be converted"):
        conversion.apply_partially(chain(tfl.NegOp))


def test_an_op_may_be_legal_by_a_predicate():
    module = build(lambda b, *xs: [b.op(tfl.AbsOp, x) for x in xs], F, tensor(2))
    legal = ["n", lambda op: op.results and facts(op.results[0]).size == 2]
    Conversion("N", legal, [ABS]).apply(module)
    assert names(module) == ["n.abs", "tfl.abs"]


def halved(type):
    return tensor_type("float16", type.get_shape()) if len(type.shape) == 1 else Declined("rank")


def test_a_type_converter_declines_and_materializes():
    def cast(b, value, type):
        return b.cast(value, type.element_type)

    conversion, module = to_n(ABS, types=TypeConverter(halved, cast)), chain(tfl.AbsOp)
    conversion.apply_partially(module)
    assert names(module) == ["tfl.cast", "n.abs", "tfl.cast"]
    assert conversion.dry_run(ops(chain(tfl.AbsOp, type=tensor(2, 2)))[0]).reason.endswith("rank")
    with pytest.raises(CompileError) as raised:
        conversion.apply(chain(type=tensor(2, 2)))
    assert "in its signature, rank" in raised.value.diagnostic.notes[0].message


def test_a_full_conversion_leaves_no_cast():
    wide = pattern(tfl.AbsOp)(lambda op, b: b.create(Abs, b.converted(op.input), type=tensor(8)))
    with pytest.raises(CompileError) as raised:
        to_n(wide).apply(chain(tfl.AbsOp))
    note = raised.value.diagnostic.notes[0].message
    assert "nothing legal converts tensor<8xf32> to tensor<4xf32>" in note


BRANCH = """
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @main(%c: tensor<i1>, %x: !q) -> !q {
  %k = "tfl.pseudo_qconst"() {qtype = !q, value = dense<1> : tensor<4xi8>} : () -> !q
  %0 = "tfl.if"(%c) ({
    %1 = "tfl.add"(%x, %k) {fused_activation_function = "NONE"} : (!q, !q) -> !q
    "tfl.yield"(%1) : (!q) -> ()
  }, {
    "tfl.yield"(%x) : (!q) -> ()
  }) : (tensor<i1>) -> !q
  return %0 : !q
}"""


@pytest.mark.parametrize("isolated", [False, True])
def test_regions(isolated):
    @pattern(tfl.IfOp)
    def branch(op, b):
        captured = b.captured_by(op) if isolated else None
        operands = [*map(b.converted, (op.cond, *(captured or ())))]
        regions = [b.region(region, Yield, captured) for region in op.regions]
        types = [*map(b.type_of, op.results)]
        return b.insert(Loop.create(operands=operands, result_types=types, regions=regions))

    module = load(BRANCH.encode())
    before = to_mlir(module)
    assert to_n(branch, constant).dry_run(ops(module)[1]) is None
    assert to_mlir(module) == before
    to_n(branch, ADD, constant).apply(module)
    start = ["n.loop", "n.const"] if isolated else ["n.const", "n.loop"]
    assert names(module) == [*start, "n.add", "n.yield", "n.yield"]
    assert len(ops(module)[-1].regions[1].block.args) == isolated
    assert "quant" not in to_mlir(module)


def test_the_ops_in_an_op_that_stays_are_converted():
    module = load(BRANCH.encode())
    to_n(ADD, constant).apply_partially(module)
    assert {"tfl.if", "tfl.yield", "n.add"} <= {*names(module)}


def test_a_pattern_that_returns_something_else_is_named():
    @pattern(tfl.AbsOp)
    def forgetful(op, b):
        b.create(Abs, op.input, type=F)

    with pytest.raises(CompileError, match="the pattern forgetful must return a value"):
        to_n(forgetful).apply(chain(tfl.AbsOp))


@pattern(tfl.AbsOp)
def abs_of_neg(op, b):
    return b.create(Abs, b.converted(b.match(op.input, tfl.NegOp).input), type=F)


def test_a_target_takes_an_op_that_all_its_readers_absorb():
    target = LoweringTarget("n", "", to_n(abs_of_neg))
    module = chain(tfl.NegOp, tfl.AbsOp)
    assert [target.verdict(op).answer for op in ops(module)] == [Answer.TAKES] * 2
    target.lowering.apply(module)
    assert names(module) == ["n.abs"]
    shared = build(lambda b, x: [y := b.op(tfl.NegOp, x), b.op(tfl.AbsOp, y)], F)
    reason = target.verdict(ops(shared)[0]).reason
    assert reason == "the op lowers to N; there is no pattern for NEG"


def test_no_rewrite_is_tried_on_floats_for_a_target_that_has_none():
    def integers(type):
        return Declined("it is a float") if type.element_type == F.element_type else type

    (op,) = ops(chain(tfl.NegOp))
    target = LoweringTarget("n", "", to_n(types=TypeConverter(integers)), partial=True)
    assert target.why_incurable(op) == "N has no float32 tensors"
    assert LoweringTarget("n", "", to_n(types=TypeConverter(halved))).why_incurable(op) is None
