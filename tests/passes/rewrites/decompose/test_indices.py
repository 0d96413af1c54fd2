"""The rules that compute indices in int32, on places far outside an image and in float16."""

import numpy as np
import pytest

from support.gpu_cases import graph, one, stated, x
from support.gpu_families import fit
from support.graphs import run
from support.oracle import Refused, Runner
from support.rules import apply_rule, assert_preserves, op_names
from support.samplers import SAMPLERS, by, clamp, columns, floor, inside, places
from xtac.compiler.verification.half import in_float16
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.decompose import indices as rules

FP16, FP32 = Precision.FP16, Precision.FP32
FAR = np.array([-1e18, -(2.0**32), -4097, -2049, -1.5, -0.0, 0.5, 2047, 2**31, 2**32, 1e18], "f")
LARGE = 80, 90
"""Its flat indices pass 2048."""


def fitted(name, *size):
    module = SAMPLERS[name](*size)
    placement = fit(module)
    assert (placement.left_on_host, placement.hazards) == (0, [])
    return module


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_becomes_whole_and_picks_the_same_pixels(name):
    before, module = Runner(SAMPLERS[name](*LARGE)), fitted(name, *LARGE)
    image, y, across = inputs = places(*LARGE, margin=0 if name == "unchecked" else 9)
    for wanted, got in zip(before(inputs), run(in_float16(module), inputs), strict=True):
        assert got == pytest.approx(wanted, abs=0.02)
    after = Runner(module)
    for far in FAR:
        for at in ([np.full_like(y, far), across], [y, np.full_like(y, far)]):
            wanted, got = before([image, *at]), after([image, *at])
            assert isinstance(wanted, Refused) == isinstance(got, Refused)
            assert isinstance(wanted, Refused) or np.array_equal(wanted, got)


def test_flat_indices_in_floats_are_wrong_in_float16_as_they_stand():
    module, inputs = SAMPLERS["flat_in_floats_to_int32"](*LARGE), places(*LARGE, margin=-9)
    assert abs(run(in_float16(module), inputs)[0] - run(module, inputs)[0]).max() > 0.5


def test_readers_of_one_cast_share_its_clamp():
    assert op_names(fitted("selected")).count("minimum") == 2


def test_pytorch_indices_need_no_check():
    assert not {"select", "floor_div", "sum"} & {*op_names(fitted("as_pytorch"))}


def of_floats(body, *others):
    return graph(body, x(len(FAR)), *others)


def steps(b, v):
    moved = b.reshape(b.op(tfl.NegOp, by(b, tfl.SubOp, floor(b, v), 3)), (-1, 1))
    return b.concatenation([moved, by(b, tfl.MaximumOp, moved, 5)], 1)


def choice(b, v, factor=100_000):
    i = floor(b, v)
    outside = b.op(tfl.LogicalOrOp, by(b, tfl.LessOp, i, -4), by(b, tfl.GreaterOp, i, 9))
    return b.op(tfl.SelectV2Op, outside, b.constant(7, "int64"), by(b, tfl.MulOp, i, factor))


def product(b, v):
    return b.op(tfl.MulOp, i := floor(b, v), b.cast(inside(b, i, 9), "int64"))


def wrapped(b, v):
    i = clamp(b, floor(b, v, "int32"), 9)
    return b.op(tfl.SelectV2Op, b.op(tfl.LessOp, i, b.ints([[0], [0]])), by(b, tfl.AddOp, i, 9), i)


def scaled(kind):
    def body(b, v):
        whole = b.op(tfl.ReluOp, by(b, tfl.MinimumOp, b.op(tfl.RoundOp, v), 99))
        return b.cast(by(b, tfl.SubOp, by(b, tfl.MulOp, whole, 1001), 7), kind)

    return body


def paired(b, v, image):
    i = b.reshape(b.slice(b.op(tfl.TileOp, v, b.ints([2])), [0], [15]), (1, 3, 5))
    return columns(b, image, b.ints(np.full((1, 3, 5), 2)), clamp(b, floor(b, i, "int32"), 3))


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize(
    ("rule", "body"),
    [
        (rules.clamp_moves_before_cast, lambda b, v: clamp(b, b.cast(v, "int64"), 35)),
        (rules.clamp_moves_before_cast, lambda b, v: clamp(b, steps(b, v), 2000)),
        (rules.comparison_of_clamped_cast, lambda b, v: by(b, tfl.LessOp, floor(b, v), 2048)),
        (rules.comparison_of_clamped_cast, lambda b, v: by(b, tfl.EqualOp, steps(b, v), 3)),
        (rules.masked_int64_is_int32, choice),
        (rules.masked_int64_is_int32, product),
        (rules.narrowed_cast_is_cast, lambda b, v: b.cast(floor(b, clamp(b, v, 99)), "int32")),
        (rules.float_of_cast_is_truncation, lambda b, v: b.cast(b.cast(v, "int64"), "float32")),
        (
            rules.float_of_cast_is_truncation,
            lambda b, v: b.cast(by(b, tfl.SubOp, floor(b, v), 1), "float32"),
        ),
        (rules.settled_choice_is_operand, wrapped),
    ],
)
def test_a_rule_keeps_the_numbers(rule, body, precision):
    assert_preserves(rule, of_floats(body), [FAR], share=0, precision=precision)


def test_whole_floats_are_computed_as_integers():
    assert_preserves(
        rules.whole_floats_are_integers, of_floats(scaled("int32")), [FAR], 0, -1, FP16
    )
    module = of_floats(lambda b, v: b.cast(scaled("int64")(b, v), "int32"))
    assert_preserves(rules.narrowed_cast_is_cast, module, [FAR], 0, -1, FP16)


def test_columns_are_not_joined():
    module = of_floats(paired, x(3, 4, 2))
    assert_preserves(rules.gather_nd_of_columns, module)
    assert "concatenation" not in op_names(module)


def batched(batch):
    def body(b, image, pairs):
        zeros = b.op(tfl.TileOp, b.ints([[0]]), b.ints([5, 1]))
        return b.op(tfl.GatherNdOp, image, b.concatenation([zeros, pairs], 1))

    return graph(body, x(batch, 3, 4, 2), x(5, 2, of="int32"))


def test_a_batch_of_one_drops_its_column():
    assert_preserves(rules.batch_of_one_needs_no_index, module := batched(1))
    assert op_names(module) == ["reshape", "gather_nd"]


def lookup(length):
    return of_floats(lambda b, v, t: b.op(tfl.GatherOp, t, b.cast(v, "int64")), x(length))


def test_a_bad_index_stays_bad():
    table = np.arange(5, dtype="f")
    assert_preserves(rules.lookup_at_clamped_cast, lookup(5), [FAR.clip(0, 4), table], 0, -1, FP16)


def hidden_product(b, v):
    whole = by(b, tfl.MaximumOp, by(b, tfl.MinimumOp, b.op(tfl.FloorOp, v), 1), -2000)
    product = b.op(tfl.MulOp, whole, b.constant(4e6), fused_activation_function="RELU")
    return b.cast(product, "int32")


def longs(kind, *shape):
    return one(kind, x(*shape, of="int64"), x(*shape, of="int64"))


ROUNDED = "a value may be above 2048, where the device's floats stop counting"
WIDE = "a value may not fit 32 bits"


@pytest.mark.parametrize(
    ("rule", "module", "reason"),
    [
        (rules.clamp_moves_before_cast, one(tfl.MaximumOp, x(2), x(2)), "no tensor is int64"),
        (rules.clamp_moves_before_cast, longs(tfl.MaximumOp, 2), WIDE),
        (
            rules.clamp_moves_before_cast,
            of_floats(lambda b, v: clamp(b, floor(b, v), 2049)),
            ROUNDED,
        ),
        (
            rules.clamp_moves_before_cast,
            of_floats(lambda b, v: clamp(b, b.op(tfl.SubOp, floor(b, v), b.cast(v, "int64")), 9)),
            WIDE,
        ),
        (rules.comparison_of_clamped_cast, longs(tfl.LessOp, 2), WIDE),
        (rules.masked_int64_is_int32, longs(tfl.MulOp, 2), "no mask compares numbers"),
        (rules.whole_floats_are_integers, of_floats(hidden_product), ROUNDED),
        (rules.masked_int64_is_int32, of_floats(lambda b, v: choice(b, v, 2**28)), WIDE),
        (rules.lookup_at_clamped_cast, lookup(2050), ROUNDED),
        (rules.lookup_at_clamped_cast, lookup(-1), "the table has no static length"),
        (rules.whole_floats_are_integers, of_floats(lambda b, v: floor(b, v, "int32")), ROUNDED),
        (
            rules.whole_floats_are_integers,
            stated(of_floats(lambda b, v: b.cast(by(b, tfl.MulOp, v, 999), "int32")), 0, 9),
            ROUNDED,
        ),
        (
            rules.narrowed_cast_is_cast,
            of_floats(lambda b, v: b.cast(floor(b, v), "int32")),
            ROUNDED,
        ),
        (
            rules.float_of_cast_is_truncation,
            of_floats(lambda b, v: b.cast(by(b, tfl.AddOp, floor(b, v), 4097), "float32")),
            "what is added is not a small constant",
        ),
        (rules.settled_choice_is_operand, of_floats(choice), "the condition can go either way"),
        (
            rules.batch_of_one_needs_no_index,
            batched(2),
            "the indices are not a column of zeros for a batch of 1, and the rest",
        ),
        (rules.gather_nd_of_columns, batched(1), "the indices are not joined from single columns"),
        (rules.gather_nd_of_columns, SAMPLERS["unchecked"](), "an index may be out of range"),
    ],
)
def test_why_a_rule_declines(rule, module, reason):
    assert apply_rule(rule, module, precision=FP16) == reason
