"""SELECT_V2 with choices of other shapes than its result."""

import numpy as np
import pytest

from support.gpu_cases import Q, c, graph, one, x
from support.gpu_families import fit
from support.graphs import quantized, to_tflite
from support.rules import apply_rule, assert_preserves
from xtac.dialects import tfl
from xtac.passes.rewrites.decompose.choices import choices_are_repeated


def select(condition, *choices):
    return one(tfl.SelectV2Op, x(*condition, of="bool"), *choices)


def with_constant(values):
    def body(b, condition, v):
        return b.op(tfl.SelectV2Op, condition, b.constant(np.array(values, "f")), v)

    return graph(body, x(1, 3, 2, 1, of="bool"), x(1, 3, 1, 1))


MODELS = {
    "a column and a number": lambda: select((1, 6, 6, 4), x(1, 6, 6, 1), c()),
    "a row and a column": lambda: select((2, 3, 4), x(4), x(2, 3, 1)),
    "a narrow condition": lambda: select((3, 1), x(1, 4), c(1, 1)),
    "integers": lambda: select((1, 4, 5), x(1, 1, 5, of="int32"), c(4, 1, of="int32")),
    "quantized": lambda: select((1, 2, 3, 4), x(1, 1, 3, 1, of=Q), c(4, of=Q)),
    "signed zeros": lambda: with_constant([-0.0, 0.0, 3e38, 1e-42]),
    "infinities": lambda: with_constant([-np.inf, np.inf, np.nan, 1]),
}


@pytest.mark.parametrize("name", MODELS)
def test_repeated_choices_are_the_same(name):
    assert_preserves(choices_are_repeated, MODELS[name]())
    placement = fit(MODELS[name]())
    assert (placement.left_on_host, placement.hazards) == (0, [])


def test_a_constant_is_not_repeated_in_the_file():
    module = select((1, 64, 64, 32), x(1, 64, 64, 32), c(32))
    assert fit(module).left_on_host == 0
    assert len(to_tflite(module)) < 4000


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (select((2, 1), x(2, 3), c()), "no choice is broadcast"),
        (select((3,), c(1, 1), c()), "the result takes its shape from a choice of one number"),
        (select((-1, 3), x(-1, 1), c()), "the shape is not static"),
        (select((2, 3), x(3, of=Q), x(3, of=quantized(0.5))), "the quantization changes"),
    ],
)
def test_why_it_declines(module, reason):
    assert apply_rule(choices_are_repeated, module) == reason
