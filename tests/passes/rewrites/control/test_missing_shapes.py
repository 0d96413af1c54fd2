"""Shapes that a file leaves out."""

import pytest

from support.control_flow import dense, without_shapes
from support.graphs import build, tensor
from support.rules import apply_rule, assert_preserves
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites.control.shapes import shape_is_inferred

BODIES = {
    (5,): lambda b, x: dense(b, x, 5),
    (): lambda b, x: b.op(tfl.SumOp, x, b.ints([1])),
    (3,): lambda b, x: b.op(tfl.SliceOp, x, b.ints([0, 1]), b.ints([-1, 3])),
}


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("batch", [2, -1])
@pytest.mark.parametrize("rest", BODIES)
def test_a_result_gets_the_shape_that_its_operands_give(rest, batch, precision):
    module = without_shapes(build(BODIES[rest], tensor(batch, 4)))
    assert_preserves(shape_is_inferred, module, precision=precision)
    assert main_function(module).function_type.outputs.data == (tensor(batch, *rest),)


def test_it_declines_a_shape_that_is_stated_or_that_values_decide():
    def tiled(b, x, times):
        return b.op(tfl.TileOp, x, times, shape=(-1,))

    modules = build(dense, tensor(2, 4)), build(tiled, tensor(4), tensor(1, of="int32"))
    for module in (modules[0], without_shapes(modules[1])):
        reason = apply_rule(shape_is_inferred, module)
        assert reason == "no more is known of its shape than the file says"
