"""Rules follow the limits that a target states, and stay right for unusual ones."""

import pytest

from support.graphs import build, noise, quantized, tensor
from support.oracle import Runner
from support.rules import REGISTRY, assert_keeps_its_kind, on_hard_values
from xtac.dialects import tfl
from xtac.dialects.rewrite_limits import DEFAULT_LIMITS, RewriteLimits
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites import Declined
from xtac.passes.rewrites.engine.editor import Editor
from xtac.targets.partitioning import operators

I8 = quantized(0.05, 3)


def one(kind, shape, *parameters, of="float32", **options):
    def body(b, x):
        return b.op(kind, x, *map(b.ints, parameters), **options)

    return lambda: build(body, tensor(*shape, of=of))


def depthwise():
    def body(b, x):
        weights, bias = (b.constant(noise(shape, "float32")) for shape in ((1, 3, 3, 2), (2,)))
        return b.op(tfl.DepthwiseConv2DOp, x, weights, bias, padding="SAME")

    return build(body, tensor(1, 5, 5, 2))


def joined():
    return build(lambda b, *xs: b.concatenation(xs, 0), *[tensor(2)] * 4)


ARG_MAX = one(tfl.ArgMaxOp, (3, 12), 1, of=I8, element="int32")
ROOT = one(tfl.SqrtOp, (7, 50), of=quantized(0.05, -128))
RESIZE = one(tfl.ResizeNearestNeighborOp, (1, 2, 2, 3), [16, 16])
REVERSAL = one(tfl.TransposeOp, (2,) * 6, range(6)[::-1])


@pytest.mark.parametrize(
    ("name", "make", "limit"),
    [
        ("transpose-in-steps", REVERSAL, {"largest_rank": 5}),
        ("arg-max-of-padded-rows", ARG_MAX, {"lanes": 8}),
        ("transpose-with-split-axis", one(tfl.TransposeOp, (12, 3), [1, 0]), {"longest_axis": 5}),
        ("transpose-in-pieces", one(tfl.TransposeOp, (13, 3), [1, 0]), {"longest_axis": 5}),
        ("softmax-in-pieces", one(tfl.SoftmaxOp, (7, 3)), {"longest_axis": 2}),
        ("arg-max-in-two-steps", ARG_MAX, {"longest_arg_max": 2}),
        ("nearest-resize-in-steps", RESIZE, {"largest_resize_step": 3}),
        ("nearest-resize-in-steps", RESIZE, {"largest_resize_step": 1}),
        ("quantized-root-is-table", ROOT, {"working_bytes": 6000}),
        ("large-filter-is-sum-of-bands", depthwise, {"most_taps": 2}),
        ("concatenation-in-groups", joined, {"most_joined": 2}),
        ("tile-is-concatenation", one(tfl.TileOp, (2,), [7]), {"most_copies": 2}),
        ("pad-whole-rows", one(tfl.PadOp, (2, 20), [[1, 1], [0, 0]]), {"shortest_loop": 32}),
    ],
)
def test_a_rule_follows_a_limit(name, make, limit):
    def applied(limits):
        module = make()
        op = operators(main_function(module))[-1]
        return module, Editor(REGISTRY.context(), limits=limits).apply(rule, op)

    rule = REGISTRY.rewrites[name]
    module, outcome = applied(RewriteLimits(**limit))
    assert not isinstance(outcome, Declined), outcome
    assert str(module) != str(applied(DEFAULT_LIMITS)[0])
    assert_keeps_its_kind(rule, on_hard_values(make()), Runner(module))


@pytest.mark.parametrize("limit", [{"lanes": 0}, {"most_joined": 1}, {"cache_bytes": 1e6}])
def test_a_limit_that_no_rule_could_meet_is_an_error(limit):
    with pytest.raises(ValueError, match="must be a whole number of at least"):
        RewriteLimits(**limit)
