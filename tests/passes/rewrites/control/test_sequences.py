"""A row that is written between slices, and a layer on a state of zeros."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.control_flow import (
    set_by_slices,
)
from support.graphs import build, quantized, tensor, to_tflite
from support.oracle import Refused, Runner
from support.ranges import state
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts
from xtac.passes.rewrites.control.sequences import (
    layer_of_zeros_is_its_bias,
    slices_around_row_are_update,
)

few = settings(seeded, max_examples=12)
COUNT = tensor(of="int32")


def updating(shape, axis, rows=1, write=set_by_slices):
    def whole(b, x, row, i):
        return write(b, x, i, row, axis)

    return build(whole, tensor(*shape), tensor(*tfl.with_length(shape, axis, rows)), COUNT)


@few
@given(
    st.lists(st.integers(4, 5), min_size=2, max_size=3),
    st.integers(0, 1),
    st.sampled_from(Precision),
)
def test_a_row_between_slices_is_an_update(shape, axis, precision):
    module = updating(tuple(shape), axis)
    state(main_function(module), [None, None, (0, 3)])
    assert_preserves(slices_around_row_are_update, module, precision=precision)


@pytest.mark.parametrize("at", [-2, 3, 100])
def test_a_row_outside_the_tensor_still_raises(at):
    module = updating((3, 2), 0)
    assert apply_rule(slices_around_row_are_update, module) is None
    inputs = [np.ones((3, 2), np.float32), np.ones((1, 2), np.float32), np.array(at, np.int32)]
    assert isinstance(Runner(to_tflite(module))(inputs), Refused)


def test_why_slices_are_no_update():
    def skipping(b, x, i, row, axis):
        made = set_by_slices(b, x, i, row, axis)
        (step,) = (use.operation for use in i.uses if isinstance(use.operation, tfl.AddOp))
        step.operands = [i, i]
        return made

    modules = updating((3, 2), 0, rows=2), updating((3, 2), 0, write=skipping)
    assert [apply_rule(slices_around_row_are_update, m) for m in modules] == [
        "it does not put one row between two slices of a tensor",
        "the slices are not all that lies before and after a computed row",
    ]


def on_state(kind, weights="float32", activation="NONE", held=0.0, weight=None):
    """A layer on a constant state, added to an input."""
    rng, inner = np.random.default_rng(0), (3, 3) * (kind is tfl.Conv2DOp)
    element = quantized(0.05, 3) if weights == "static" else "float32"

    def whole(b, x):
        stored = (
            rng.integers(-127, 128, (4, *inner, 4)) if weight is None else np.full((4, 4), weight)
        )
        filters = b.constant(stored, "float32" if weights == "float32" else quantized(0.01))
        bias = b.constant(rng.uniform(-2, 2, 4), "float32")
        bias = b.constant(np.zeros(4), quantized(0.0005, bits=32)) if weights == "static" else bias
        zeros = b.real_constant(np.full(facts(x).shape, held), x)
        options = {"fused_activation_function": activation} | ({"padding": "SAME"} if inner else {})
        return b.op(tfl.AddOp, x, b.op(kind, zeros, filters, bias, **options))

    return build(whole, tensor(2, *inner, 4, of=element))


@few
@given(
    st.sampled_from([tfl.FullyConnectedOp, tfl.Conv2DOp]),
    st.sampled_from(["float32", "hybrid", "static"]),
    st.sampled_from(["NONE", "RELU", "RELU_N1_TO_1"]),
    st.sampled_from(Precision),
)
def test_a_layer_of_zeros_is_its_bias(kind, weights, activation, precision):
    module = on_state(kind, weights, activation)
    assert_preserves(layer_of_zeros_is_its_bias, module, precision=precision)
    assert op_names(module) == ["add"]


def test_why_a_layer_is_not_its_bias():
    modules = (
        on_state(tfl.FullyConnectedOp, held=0.5),
        on_state(tfl.FullyConnectedOp, weight=np.inf),
    )
    assert [apply_rule(layer_of_zeros_is_its_bias, m) for m in modules] == [
        "its input is not a constant of zeros",
        "its weights are shuffled, or may not be finite",
    ]
