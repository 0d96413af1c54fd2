"""An IF as one of its branches, or as a SELECT between both."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.control_flow import as_file, branch, counted, dense
from support.graphs import build, tensor
from support.ranges import state
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import main_function
from xtac.dialects.tf_type import ResourceType
from xtac.passes.rewrites.control.branches import choice_is_select, fixed_choice_is_its_branch

SIDES = {
    "same": lambda b, x, i: x,
    "layer": lambda b, x, i: b.op(tfl.ReluOp, dense(b, x)),
    "not a number": lambda b, x, i: b.op(tfl.LogOp, x),
    "gated": lambda b, x, i: b.op(tfl.MulOp, x, b.op(tfl.LogisticOp, x)),
    "loop": lambda b, x, i: counted(b, 2, [x], lambda _, y: [b.op(tfl.TanhOp, y)])[0],
}


def choice(then, otherwise=SIDES["same"], truth=None, batch=2):
    def whole(b, x, level, i):
        test = b.op(tfl.LessOp, level, b.constant(0.0)) if truth is None else b.constant(truth)
        return branch(b, test, lambda: [then(b, x, i)], lambda: [otherwise(b, x, i)])

    return as_file(build(whole, tensor(batch, 4), tensor(), tensor(4, of="int32")))


sides = st.sampled_from(list(SIDES.values()))


@settings(seeded, max_examples=15)
@given(sides, sides, st.sampled_from([1, 2, -1]), st.sampled_from(Precision))
def test_a_select_gives_the_bits_of_the_branch_that_ran(then, otherwise, batch, precision):
    assert_preserves(choice_is_select, choice(then, otherwise, batch=batch), precision=precision)


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize(("truth", "ops"), [(True, ["gather"]), (False, ["log"])])
def test_a_constant_condition_leaves_one_branch_even_if_it_can_raise(truth, ops, precision):
    module = choice(_lookup, SIDES["not a number"], truth)
    assert_preserves(fixed_choice_is_its_branch, module, precision=precision)
    assert op_names(module) == ops


def test_a_computed_condition_leaves_both():
    reason = apply_rule(fixed_choice_is_its_branch, choice(SIDES["layer"]))
    assert reason == "the condition is computed at run time"


def _lookup(b, x, i):
    return b.op(tfl.GatherOp, x, i, axis=1)


def _quotient(b, x, i):
    return b.op(tfl.AddOp, x, b.cast(b.op(tfl.FloorDivOp, b.ints([7]), i), "float32"))


def _write(b, x, i):
    handle = b.op(tfl.VarHandleOp, element=ResourceType(), shape=(), shared_name="last")
    b.ops(tfl.AssignVariableOp, handle, x, shapes=[])
    return x


def _open_loop(b, x, i):
    turns = b.op(tfl.ReduceMaxOp, i, b.ints([0]))
    return counted(b, turns, [x], lambda _, y: [b.op(tfl.TanhOp, y)])[0]


def _window(b, x, i):
    return b.op(tfl.SliceOp, b.pad(x, [(0, 2), (0, 2)]), b.slice(i, [0], [2]), b.ints([2, 4]))


def _longer(b, x, i):
    return b.concatenation([x, x], 0)


RAISES = "in it could raise where it did not run before: "


@pytest.mark.parametrize(
    ("then", "batch", "reason"),
    [
        (_lookup, 2, f"a GATHER {RAISES}an index can be out of range"),
        (_quotient, 2, f"a FLOOR_DIV {RAISES}the divisor can be 0"),
        (_window, 2, f"a SLICE {RAISES}an axis or a size is computed at run time"),
        (_write, 2, "a VAR_HANDLE in it may have side effects"),
        (_open_loop, 2, "the number of turns is only known at run time"),
        (_longer, -1, "the branches may give tensors of different shapes or types"),
    ],
)
def test_why_both_branches_cannot_run(then, batch, reason):
    assert apply_rule(choice_is_select, choice(then, batch=batch)) == reason


@pytest.mark.parametrize("then", [_lookup, _quotient])
def test_a_range_can_show_that_a_branch_is_safe(then):
    module = choice(then)
    state(main_function(module), [None, None, (1, 3)])
    inputs = [np.ones((2, 4), np.float32), np.float32(-1), np.array([1, 2, 3, 1], np.int32)]
    assert_preserves(choice_is_select, module, inputs)
