"""The graphs here have the nodes that TensorFlow 1's Python makes."""

import numpy as np
import pytest

from support.tf_files import BOOL, I32, F, X, const, node, placeholder, write_saved_model
from xtac.compiler import CompileError, Program

W = np.float32([10, 20])
REFERENCE = [node("w", "VariableV2", dtype=F, shape=(2,)), node("w/read", "Identity", "w", T=F)]


@pytest.fixture
def program(tmp_path):
    def make(nodes, *outputs):
        inputs = [placeholder("x"), placeholder("p", (), BOOL), placeholder("n", (), I32)]
        signature = {name: name for name in "xpn"}, {name: name for name in outputs}
        folder = tmp_path / "model"
        loaded = Program(
            write_saved_model(folder, [*inputs, *REFERENCE, *nodes], {"f": signature}, {"w": W})
        )
        return lambda p=True, n=0: [y.tolist() for y in loaded({"x": X, "p": p, "n": n}).values()]

    return make


def test_a_reference_is_read_where_it_is_used(program):
    nodes = [
        node("before", "Neg", "w/read", T=F),
        node("add", "AssignAdd", "w", "x", "^before", T=F),
        node("then", "Neg", "w/read", "^add", T=F),
    ]
    call = program(nodes, "add", "before", "then")
    assert call() == [[11, 18], [-10, -20], [-11, -18]]
    assert call()[0] == [12, 16]


def test_an_optimizer_reads_a_rate_that_is_a_variable(program):
    nodes = [node("step", "ApplyGradientDescent", "w", "w/read", "x", T=F)]
    assert program(nodes, "step")() == [[0, 60]]


BRANCH = [
    node("pivot", "Switch", "p", "p", T=BOOL),
    node("false", "Identity", "pivot", T=BOOL),
    node("copy", "Identity", "p", T=BOOL),
    node("held", "RefSwitch", "w", "copy", T=F),
    node("given", "Switch", "x", "copy", T=F),
    node("add", "AssignAdd", "held:1", "given:1", T=F),
    node("negated", "Neg", "add", T=F),
    const("zeros", np.float32([0, 0]), "^false"),
    node("a", "Merge", "zeros", "add", T=F),
    node("waits", "NoOp", "^given"),
    node("b", "Merge", "negated", "given", "^waits", T=F),
]
LATER = [
    node("again", "Switch", "b", "copy", T=F),
    node("product", "Mul", "again:1", "negated", T=F),
    node("c", "Merge", "again", "product", T=F),
]


def test_only_the_chosen_side_runs_and_only_once(program):
    call = program(BRANCH, "a", "b")
    assert call(False) == [[0, 0], [1, -2]]
    assert call(True) == [[11, 18], [-11, -18]]
    assert call(True) == [[12, 16], [-12, -16]]


@pytest.mark.parametrize(
    ("nodes", "output", "message"),
    [
        (BRANCH, "negated", "negated: only one side of a branch computes this"),
        ([*BRANCH, *LATER], "c", "a branch uses what is inside an earlier one"),
        (BRANCH, "a:1", "uses the index that a Merge gives"),
        ([node("y", "Merge", "x", "x", T=F)], "y", "y: this Merge does not end a two-way"),
        ([node("y", "Exit", "x", T=F)], "y", "'y' is part of a loop, and has no Switch"),
        ([node("y", "Assign", "x", "w", T=F)], "y", "build the graph with resource variables"),
    ],
)
def test_what_has_no_functional_form_is_refused(program, nodes, output, message):
    with pytest.raises(CompileError, match=message):
        program(nodes, output)


def entered(frame, name, source, dtype):
    return node(f"{frame}/{name}", "Enter", source, T=dtype, frame_name=frame, is_constant=True)


def carried(frame, name, first, after, dtype):
    at = f"{frame}/{name}"
    yield node(f"{at}/enter", "Enter", first, T=dtype, frame_name=frame)
    yield node(f"{at}/merge", "Merge", f"{at}/enter", f"{at}/next", T=dtype)
    yield node(f"{at}/switch", "Switch", f"{at}/merge", f"{frame}/test", T=dtype)
    yield node(at, "Identity", f"{at}/switch:1", T=dtype)
    yield node(f"{at}/next", "NextIteration", after, T=dtype)
    yield node(f"{at}/exit", "Exit", f"{at}/switch", T=dtype)


def counted(frame, count, *controls):
    yield const(f"{frame}/zero", np.int32(0), *controls)
    yield from carried(frame, "i", f"{frame}/zero", f"{frame}/more", I32)
    yield entered(frame, "n", count, I32)
    yield node(f"{frame}/less", "Less", f"{frame}/i/merge", f"{frame}/n", T=I32)
    yield node(f"{frame}/test", "LoopCond", f"{frame}/less")
    yield const(f"{frame}/one", np.int32(1), f"^{frame}/i")
    yield node(f"{frame}/more", "AddV2", f"{frame}/i", f"{frame}/one", T=I32)


def test_nested_loops(program):
    nodes = [
        *counted("outer", "n"),
        *carried("outer", "y", "w/read", "inner/y/exit", F),
        entered("outer", "x", "x", F),
        *counted("inner", "outer/i", "^outer/i"),
        *carried("inner", "y", "outer/y", "sum", F),
        entered("inner", "x", "outer/x", F),
        node("sum", "AddV2", "inner/y", "inner/x", T=F),
    ]
    call = program(nodes, "outer/y/exit")
    assert (call(n=0), call(n=4)) == ([[10, 20]], [[16, 8]])


def test_a_loop_writes_a_variable_and_fills_an_array(program):
    nodes = [
        node("array", "TensorArrayV3", "n", dtype=F),
        *counted("loop", "n"),
        entered("loop", "w", "w", F),
        entered("loop", "x", "x", F),
        entered("loop", "array", "array", F),
        node("add", "AssignAdd", "loop/w", "loop/x", "^loop/i", T=F),
        node("write", "TensorArrayWriteV3", "loop/array", "loop/i", "add", "loop/flow", T=F),
        *carried("loop", "flow", "array:1", "write", F),
        const("places", np.int32([2, 0])),
        node("rows", "TensorArrayGatherV3", "array", "places", "loop/flow/exit", dtype=F),
    ]
    assert program(nodes, "rows")(n=3) == [[[13, 14], [11, 18]]]
