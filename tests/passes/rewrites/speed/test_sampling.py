import numpy as np
import pytest

from support.graphs import build, tensor
from support.rules import apply_rule, assert_preserves, op_names
from xtac.dialects import tfl
from xtac.dialects.tensors import facts
from xtac.passes.rewrites.speed.sampling import (
    channels_are_gathered_together,
    indices_take_the_shape,
)

SHAPE = (2, 3, 5)
"""Images, channels and points."""


def counting(b, axis, order=slice(None)):
    steps = np.indices(SHAPE, sparse=True)[axis]
    steps = b.ints(steps.ravel()[order].reshape(steps.shape))
    return b.op(tfl.BroadcastToOp, steps, b.ints(SHAPE))


def sampled(repeat=tfl.BroadcastToOp, places=(2, 1, 5), order=slice(None), blends=True):
    """Linear interpolation in rows of two, as PyTorch's converter spells grid sampling."""

    def body(b, x, grid):
        amounts = np.floor_divide(SHAPE, places) if repeat is tfl.TileOp else SHAPE
        grid = b.op(repeat, grid, b.ints(amounts))
        is_left, terms = b.op(tfl.LessOp, grid, b.constant(0.0)), []
        for first, weight in ((0, grid), (1, b.op(tfl.SubOp, b.constant(1.0), grid))):
            at = b.op(tfl.SelectV2Op, is_left, b.ints(first), b.ints(first + 2))
            columns = counting(b, 0), counting(b, 1, order), at
            indices = b.concatenation([b.reshape(y, (*SHAPE, 1)) for y in columns], 3)
            found = b.op(tfl.GatherNdOp, x, indices, element="float32")
            if not blends:
                return found
            terms.append(b.op(tfl.MulOp, found, weight))
        return b.op(tfl.AddOp, *terms)

    return build(body, tensor(2, 3, 4), tensor(*places))


@pytest.mark.parametrize("options", [{}, {"repeat": tfl.TileOp}, {"blends": False}])
def test_each_place_is_found_once(options):
    module = sampled(**options)
    assert_preserves(channels_are_gathered_together, module)
    lookups = [op for op in module.walk() if isinstance(op, tfl.GatherNdOp)]
    assert {facts(op.indices).shape for op in lookups} == {(2, 5, 2)}


DIFFER = "the places differ from channel to channel"


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (sampled(places=SHAPE), DIFFER),
        (sampled(order=slice(None, None, -1)), DIFFER),
        (
            build(lambda b, x: b.op(tfl.AddOp, x, x), tensor(3)),
            "it does not blend what a GATHER_ND finds",
        ),
    ],
)
def test_declines(module, reason):
    assert apply_rule(channels_are_gathered_together, module) == reason


def looked_up(shape):
    def body(b, table, indices):
        return b.reshape(b.op(tfl.GatherOp, table, b.reshape(indices, (6,))), shape)

    return build(body, tensor(5, 4), tensor(2, 3, of="int32"))


def test_rows_are_gathered_in_their_final_shape():
    module = looked_up((2, 3, 4))
    assert_preserves(indices_take_the_shape, module)
    assert op_names(module) == ["gather"]


def test_rows_that_are_reshaped_stay():
    assert apply_rule(indices_take_the_shape, looked_up((4, 6))) == "the reshape changes the rows"
