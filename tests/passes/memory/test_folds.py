import itertools

import numpy as np
import pytest

from support import striped_models as m
from support.quantized_models import floats, weights
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import dims
from xtac.passes.framework.context import PassContext
from xtac.passes.memory.folds import ARENA_FOLDS, fold
from xtac.targets.partitioning import operators


def folded(module):
    """Return the ops that are left, having checked the outputs."""
    wanted = m.bits_on_litert(module)
    fold(PassContext(), main_function(module), ARENA_FOLDS)
    module.verify()
    assert m.bits_on_litert(module) == wanted
    return operators(main_function(module))


def padded(layer, taps, stride, before, after, element=m.Q8, shape=(1, 8, 9, 4)):
    def body(b, x):
        x = m.bordered(b, x, before, after)
        return layer(b, x, *[4] * (layer is m.conv), taps, stride, "VALID")

    return m.model(body, element, shape)


@pytest.mark.parametrize("element", [m.F32, m.Q8])
def test_a_pad_by_the_amounts_of_same_goes(element):
    (op,) = folded(padded(m.conv, 3, 1, 1, 1, element))
    assert (op.padding, dims(op.filter)) == ("SAME", (4, 3, 3, 4))


@pytest.mark.parametrize("layer", [m.conv, m.depthwise])
def test_a_filter_gets_a_tap_of_zeros_only_on_the_axis_that_needs_it(layer):
    (op,) = folded(padded(layer, 3, 2, 1, 1))
    assert (op.padding, dims(op.filter)[1:3]) == ("SAME", (4, 3))


def test_any_border_keeps_the_bits():
    cases = itertools.product([2, 3, 5], [1, 2, 3], [0, 1, 2], [1, 2])
    counts = {len(folded(padded(m.depthwise, *case))) for case in cases}
    assert counts == {1, 2}


def test_floats_get_no_tap_of_zeros_which_an_infinity_would_make_nan():
    assert len(folded(padded(m.conv, 3, 2, 1, 1, m.F32))) == 2


def test_a_pad_stays_before_an_infinite_weight():
    def body(b, x):
        infinite = b.constant(np.full((1, 3, 3, 4), np.inf), m.F32)
        return b.op(tfl.Conv2DOp, m.bordered(b, x), infinite, padding="VALID")

    assert not fold(PassContext(), main_function(m.model(body, m.F32, (1, 8, 8, 4))), ARENA_FOLDS)


@pytest.mark.parametrize(("depth", "kind"), [(1, tfl.ReshapeOp), (2, tfl.TransposeOp)])
def test_a_transpose_of_one_channel_is_a_reshape(depth, kind):
    def body(b, x):
        return b.op(tfl.TransposeOp, x, b.ints([0, 2, 3, 1]))

    assert [type(op) for op in folded(m.model(body, m.Q8, (1, depth, 5, 6)))] == [kind]


@pytest.mark.parametrize("element", [m.F32, m.Q8])
def test_a_product_gets_operands_that_its_kernel_need_not_transpose(element):
    def body(b, x, y):
        stored = floats(b, 2, 6, 3) if element == m.F32 else weights(b, 2, 6, 3, axis=None)
        return b.op(tfl.BatchMatMulOp, b.op(tfl.BatchMatMulOp, x, y, adj_x=True), stored)

    ops = folded(m.model(body, element, (2, 4, 5), (2, 4, 6)))
    assert [type(op) for op in ops] == [tfl.TransposeOp] * 2 + [tfl.BatchMatMulOp] * 2
    assert [(op.adj_x, op.adj_y) for op in ops[2:]] == [(False, True)] * 2
