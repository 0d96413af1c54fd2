"""Unrolling a loop, and hoisting from one that stays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.control_flow import (
    as_file,
    branch,
    counted,
    dense,
    loop,
    set_by_slices,
    set_by_update,
    with_dynamic,
)
from support.graphs import build, tensor
from support.oracle import Refused, Runner
from support.ranges import state
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts
from xtac.dialects.tf_type import ResourceType
from xtac.dialects.tfl.turns import turns_of
from xtac.passes.rewrites.control.loops import (
    invariants_leave_loop,
    loop_is_its_turns,
)
from xtac.targets.partitioning import operators

few = settings(seeded, max_examples=12)
ROW, COUNT = tensor(1, 4), tensor(of="int32")


def scan(turns, write=set_by_slices, axis=0, backward=False, length=4):
    """A recurrent layer that returns its sequence."""

    def whole(b, x):
        row = tfl.with_length(facts(x).shape, axis, 1)

        def turn(i, rows, state, source):
            at = b.op(tfl.SubOp, b.ints(length - 1), i) if backward else i
            taken = b.reshape(b.op(tfl.GatherOp, source, at, axis=axis), row)
            state = b.op(tfl.TanhOp, b.op(tfl.AddOp, taken, state))
            return [write(b, rows, at, state, axis), state, source]

        return counted(b, turns, [x, b.constant(np.ones(row), "float32"), x], turn)[:2]

    return as_file(build(whole, tensor(*tfl.with_length((2, 2, 3), axis, length))))


def repeating(turns, turn, *types):
    """`turn(b, i, x, *others)` gives the next x. The turns are the last input if they are None."""

    def whole(b, x, *others):
        count = others[-1] if turns is None else turns
        return counted(b, count, [x, *others], lambda i, y, *z: [turn(b, i, y, *z), *z])[0]

    return as_file(build(whole, ROW, *types, *[COUNT] * (turns is None)))


def layer(b, i, x, *_):
    return b.op(tfl.TanhOp, dense(b, x))


@few
@given(
    st.integers(0, 4),
    st.sampled_from([set_by_slices, set_by_update]),
    st.integers(0, 2),
    st.booleans(),
    st.sampled_from(Precision),
)
def test_an_unrolled_scan_gives_the_same_bits(turns, write, axis, backward, precision):
    assert_preserves(loop_is_its_turns, scan(turns, write, axis, backward), precision=precision)


@pytest.mark.parametrize("write", [set_by_slices, set_by_update])
@pytest.mark.parametrize("backward", [False, True])
def test_the_counter_folds_and_the_rows_are_joined_once(write, backward):
    module = scan(4, write, backward=backward)
    assert apply_rule(loop_is_its_turns, module) is None
    assert op_names(module) == [
        "reshape",
        *["slice", "reshape", "add", "tanh"] * 4,
        "concatenation",
    ]


def test_the_turns_share_their_weights_and_what_does_not_change():
    module = repeating(5, lambda b, i, x, y: b.op(tfl.AddOp, dense(b, x), dense(b, y, seed=1)), ROW)
    assert_preserves(loop_is_its_turns, module)
    layers = [op for op in operators(main_function(module)) if isinstance(op, tfl.FullyConnectedOp)]
    assert (len(layers), len({op.filter for op in layers})) == (6, 2)


def test_each_turn_has_its_own_shapes_and_a_length_may_end_the_loop():
    def whole(b, x):
        def is_short(rows):
            length = b.slice(b.op(tfl.ShapeOp, rows, element="int32"), [0], [1])
            return b.op(tfl.LessOp, length, b.ints([7]))

        def doubled(rows):
            return [b.concatenation([rows, b.op(tfl.TanhOp, rows)], 0)]

        return loop(b, [x], is_short, doubled, [with_dynamic(x)])

    module = as_file(build(whole, ROW))
    assert_preserves(loop_is_its_turns, module)
    assert main_function(module).function_type.outputs.data == (tensor(8, 4),)


def test_an_inner_loop_and_a_branch_may_depend_on_the_counter():
    def turn(b, i, x):
        (y,) = counted(b, i, [x], lambda j, y: [layer(b, j, y)])
        is_first = b.op(tfl.EqualOp, i, b.ints(0))
        return branch(b, is_first, lambda: [b.op(tfl.NegOp, y)], lambda: [y])[0]

    module = repeating(3, turn)
    assert_preserves(loop_is_its_turns, module)
    assert op_names(module) == ["neg", *["fully_connected", "tanh"] * 3]


def test_a_counter_and_one_tensor_twice_can_be_outputs():
    def whole(b, x):
        def turn(i, *_):
            return [b.op(tfl.AddOp, i, b.ints(2)), y := b.op(tfl.AbsOp, x), y]

        return loop(b, [b.ints(0), x, x], lambda i, *_: b.op(tfl.LessOp, i, b.ints(3)), turn)

    assert_preserves(loop_is_its_turns, as_file(build(whole, ROW)))


def test_writes_to_a_variable_stay_in_order():
    def handle(b):
        return b.op(tfl.VarHandleOp, element=ResourceType(), shape=(), shared_name="sum")

    def whole(b, x):
        def turn(i, y):
            (old,) = b.insert(tfl.ReadVariableOp.create(operands=[handle(b)], result_types=[ROW]))
            b.ops(tfl.AssignVariableOp, handle(b), b.op(tfl.AddOp, old, y), shapes=[])
            return [old]

        b.ops(tfl.AssignVariableOp, handle(b), b.op(tfl.TanhOp, x), shapes=[])
        return counted(b, 3, [x], turn)

    module = as_file(build(whole, ROW))
    assert_preserves(loop_is_its_turns, module)
    assert op_names(module).count("assign_variable") == 4


def _random(b, i, x):
    noise = b.op(tfl.RandomUniformOp, b.ints([1, 4]), element="float32", shape=(1, 4), seed=1)
    return b.op(tfl.AddOp, x, noise)


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (lambda: repeating(None, layer), "the number of turns is only known at run time"),
        (lambda: repeating(1 << 30, layer), "it has more than 1024 turns"),
        (lambda: repeating(1000, layer), "the file would grow by more than half"),
        (lambda: repeating(2, _random), "a RANDOM_UNIFORM in it may have side effects"),
    ],
)
def test_why_a_loop_is_not_unrolled(module, reason):
    assert apply_rule(loop_is_its_turns, module()) == reason


def test_copies_of_the_weights_are_bounded_where_the_device_makes_them():
    reasons = [
        apply_rule(
            loop_is_its_turns, repeating(n, layer), limits=RewriteLimits(most_copied_weights=128)
        )
        for n in (3, 4)
    ]
    assert reasons == [None, "the device would hold over 128 bytes of copies of its weights"]


def test_the_turns_are_counted_without_unrolling():
    modules = (repeating(n, layer) for n in (0, 7, None))
    assert [turns_of(operators(main_function(m))[-1]) for m in modules] == [0, 7, None]


def _with_invariant(b, i, x, y, *_):
    return b.op(tfl.MaximumOp, dense(b, x), b.op(tfl.TanhOp, dense(b, y, seed=1)))


def _bounded(module):
    function = main_function(module)
    state(function, [(0, 3) if x.type == COUNT else None for x in function.args])
    return module


@pytest.mark.parametrize("precision", Precision)
def test_what_no_turn_changes_is_computed_once(precision):
    module = _bounded(repeating(None, _with_invariant, ROW))
    assert_preserves(invariants_leave_loop, module, precision=precision)
    assert op_names(module) == ["fully_connected", "tanh", "while"]
    assert "could raise" in apply_rule(invariants_leave_loop, module)


def test_a_lookup_that_could_raise_stays_in_a_loop_that_may_not_run():
    def turn(b, i, x, y, index, _):
        picked = b.op(tfl.GatherOp, b.op(tfl.AbsOp, y), index, axis=1)
        return b.op(tfl.AddOp, x, picked)

    module = repeating(None, turn, ROW, tensor(4, of="int32"))
    assert apply_rule(invariants_leave_loop, module) is None
    assert op_names(module) == ["abs", "while"]
    x, bad = np.ones((1, 4), np.float32), np.full(4, 9, np.int32)
    never, once = (Runner(module)([x, x, bad, np.array(n, np.int32)]) for n in (0, 1))
    assert np.array_equal(never[0], x) and isinstance(once, Refused)


def test_nothing_leaves_a_loop_in_which_all_changes():
    reason = apply_rule(invariants_leave_loop, repeating(None, layer))
    assert reason == "all that it computes changes from turn to turn, or could raise"


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_tensor_that_moves_to_another_place_is_as_the_runtime_copies_it(order):
    def turn(b, *xs):
        old = xs[order[0]]
        return [[b.op(tfl.TanhOp, old), old][i] for i in order]

    module = build(lambda b, *xs: counted(b, 3, xs, lambda _, *ys: turn(b, *ys)), ROW, ROW)
    if order[0]:
        assert_preserves(loop_is_its_turns, module)
    else:
        assert apply_rule(loop_is_its_turns, module).endswith("which LiteRT overwrites first")
