"""Folding position buckets, without giving a value to what LiteRT leaves open."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.graphs import build, run, tensor
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.passes.rewrites.simplify.kept_elements import fold_kept_elements


def buckets(length=40, exact=8, longest=128, kept_from=None, curve=tfl.LogOp):
    """T5's: short distances have a bucket each, and long ones share by their logarithm."""

    def body(b, x):
        distances = b.op(tfl.AbsOp, b.ints(np.subtract.outer(range(length), range(3))))
        ratios = b.op(tfl.MulOp, b.cast(distances, "float32"), b.constant(1 / exact))
        places = b.op(tfl.DivOp, b.op(curve, ratios), b.constant(float(np.log(longest / exact))))
        far = b.cast(b.op(tfl.MulOp, places, b.constant(float(exact))), "int32")
        far = b.op(tfl.MinimumOp, b.op(tfl.AddOp, far, b.ints(exact)), b.ints(2 * exact - 1))
        is_near = b.op(tfl.LessOp, distances, b.ints(exact if kept_from is None else kept_from))
        chosen = b.op(tfl.SelectOp, is_near, distances, far)
        return b.op(tfl.AddOp, x, b.op(tfl.ReshapeOp, chosen, b.ints([length, 3])))

    return build(body, tensor(length, 3, of="int32"))


def chosen(condition, numbers, then=lambda b, y: y):
    """select(condition, cast(then(log(numbers))), 0)"""

    def body(b, x):
        far = b.cast(then(b, b.op(tfl.LogOp, b.constant(numbers))), "int32")
        return b.op(tfl.AddOp, x, b.op(tfl.SelectV2Op, b.constant(condition), far, b.ints(0)))

    shape = np.broadcast_shapes(np.shape(condition), np.shape(numbers))
    return build(body, tensor(*shape, of="int32"))


@settings(seeded, max_examples=12)
@given(st.integers(2, 300), st.sampled_from([4, 8, 16]), st.sampled_from([64, 128, 256]))
def test_buckets_fold_to_what_litert_computes(length, exact, longest):
    module = buckets(length, exact, longest)
    (wanted,) = run(module)
    assert apply_rule(fold_kept_elements, module) is None
    assert op_names(module) == ["reshape", "add"]
    np.testing.assert_array_equal(run(module)[0], wanted)


def test_a_condition_may_broadcast():
    module = chosen([[False, True, True], [False, False, True]], [0.0, 30.0, 1e30])
    assert_preserves(fold_kept_elements, module)


def on_the_step(b, y):
    """log(3) lies a sixth of a last place from a float, and is divided by that float."""
    return b.op(tfl.DivOp, y, b.constant(np.float32(np.log(3))))


UNDEFINED = "LiteRT has no one answer for a value that does not fit int32"


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (buckets(kept_from=0), UNDEFINED),
        (chosen([[False, True], [True, True]], [0.0, 2.0]), UNDEFINED),
        (chosen([True], [3.0], on_the_step), "the last bit of a LOG could decide an element"),
        (buckets(curve=tfl.TanhOp), "the last bit of TANH depends on the kernel"),
        (
            chosen(np.ones((30, 1), bool), np.full(30, 9, np.float32)),
            "the result is larger than the constants that it follows from",
        ),
        (build(lambda b, x: b.cast(x, "int32"), tensor(4)), "an operand is not constant"),
        (
            build(lambda b, x: b.op(tfl.AddOp, x, b.cast(b.ints([1]), "float32")), tensor(4)),
            "it can be folded op by op",
        ),
    ],
)
def test_why_it_declines(module, reason):
    assert apply_rule(fold_kept_elements, module) == reason
