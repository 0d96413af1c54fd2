"""Loops that keep lists go to XLA where their length has a bound, and the counts say which do."""

import numpy as np
import pytest

from support.commands import in_process
from support.tf_programs import compiled, const, jitted, op
from xtac.compiler import CompileError

V, ROWS = "tensor<?xf32>", "tensor<*xf32>"
I, F, B, LIST = (f"tensor<{kind}>" for kind in ("i32", "f32", "i1", "!tf_type.variant"))  # noqa: E741
STATE = f"{I}, {V}, {LIST}"
X = np.float32([0.5, 0.25, 1])


def loop(name, *operands):
    notes = f"cond = @{name}_test, body = @{name}_turn, is_stateless = true"
    return op("While", *zip(operands, (I, V, LIST), strict=True), to=STATE, notes=notes)


def function(name, results, *lines):
    body = "\n".join(lines)
    return (
        f"func.func private @{name}(%i: {I}, %x: {V}, %l: {LIST}) -> ({results}) {{\n{body}\n}}\n"
    )


def counted(name, limit):
    return f"%n = {const(limit)}", f"%go = {op(name, ('%i', I), ('%n', I), to=B)}"


SMALL = (
    f"%axis = {const(0)}",
    f"%sum = {op('Sum', ('%x', V), ('%axis', I), to=F)}",
    f"%most = {const(99.0, F)}",
    f"%small = {op('Less', ('%sum', F), ('%most', F), to=B)}",
)
WHILE_SMALL = (*SMALL, f"%go = {op('Identity', ('%small', B), to=B)}")
BOTH = (
    *SMALL,
    f"%n = {const(200)}",
    f"%early = {op('Less', ('%i', I), ('%n', I), to=B)}",
    f"%go = {op('LogicalAnd', ('%early', B), ('%small', B), to=B)}",
)


def there_and_back(test, first=0, step=1, capacity=-1, between="Identity", lengths="3"):
    """A loop doubles `x`, and pushes each value. Another pops them, as a gradient would."""
    body = f"""
      %any = {const(-1)}
      %first = {const(first)}
      %capacity = {const(capacity)}
      %empty = {op("EmptyTensorList", ("%any", I), ("%capacity", I), to=LIST)}
      %up:3 = {loop("up", "%first", "%arg0", "%empty")}
      %top = {op(between, ("%up#1", V), to=V, notes='message = "top"')}
      %count = {op("TensorListLength", ("%up#2", LIST), to=I)}
      %down:3 = {loop("down", "%count", "%top", "%up#2")}
      return %down#1, %up#0 : {V}, {I}"""
    rest = function("up_test", B, *test, f"return %go : {B}")
    rest += function("down_test", B, *counted("Greater", 0), f"return %go : {B}")
    rest += function(
        "up_turn",
        STATE,
        f"%step = {const(step)}",
        f"%j = {op('AddV2', ('%i', I), ('%step', I), to=I)}",
        f"%y = {op('AddV2', ('%x', V), ('%x', V), to=V)}",
        f"%m = {op('TensorListPushBack', ('%l', LIST), ('%x', V), to=LIST)}",
        f"return %j, %y, %m : {STATE}",
    )
    rest += function(
        "down_turn",
        STATE,
        f"%one = {const(1)}",
        f"%any = {const(-1)}",
        f"%j = {op('Sub', ('%i', I), ('%one', I), to=I)}",
        f"%m, %item = {op('TensorListPopBack', ('%l', LIST), ('%any', I), to=f'{LIST}, {V}')}",
        f"%y = {op('Sub', ('%item', V), ('%x', V), to=V)}",
        f"return %j, %y, %m : {STATE}",
    )
    return jitted([V], [V, I], body, rest).replace("?", lengths)


def after(turns):
    y = X * 2**turns
    for turn in reversed(range(turns)):
        y = X * 2**turn - y
    return y


@pytest.mark.parametrize(
    ("test", "options", "turns"),
    [
        (counted("Less", 5), {}, 5),
        (counted("Less", 5), {"lengths": "?"}, 5),
        (counted("LessEqual", 9), {"first": 3, "step": 2}, 4),
        (counted("Greater", -7), {"first": 2, "step": -3}, 3),
        (counted("NotEqual", 4), {}, 4),
        (counted("Greater", 0), {"first": 2**31 - 3}, 3),
        (BOTH, {}, 6),
        (WHILE_SMALL, {"capacity": 6}, 6),
    ],
)
def test_a_list_that_grows_within_a_bound_stays_in_xla(test, options, turns, tmp_path):
    done, program = compiled(there_and_back(test, **options), tmp_path)
    results = program({"arg0": X})
    np.testing.assert_array_equal(results["out0"], after(turns))
    last = options.get("first", 0) + turns * options.get("step", 1)
    assert results["out1"] == np.int64(last).astype(np.int32)
    assert done.after.is_whole
    assert (program.counts["xla launches"], program.counts["host launches"]) == (1, 0)


@pytest.mark.parametrize("lengths", ["3", "?"])
def test_a_list_with_no_bound_is_counted_and_named_as_on_the_host(lengths, tmp_path):
    done, program = compiled(there_and_back(WHILE_SMALL, lengths=lengths), tmp_path)
    np.testing.assert_array_equal(program({"arg0": X})["out0"], after(6))
    assert (done.after.accepted, program.counts["xla launches"]) == (0, 0)
    text = in_process("check", tmp_path / "in.mlir", "-t", "xla-cpu")[1]
    assert f" 0/{done.after.ops}\n" in text and "stays on the host" in text
    assert "give its loop `maximum_iterations`" in text and "undecided" not in text


def test_a_check_between_two_loops_runs_on_the_host_and_they_do_not(tmp_path):
    text = there_and_back(counted("Less", 5), between="CheckNumerics")
    done, program = compiled(text.replace("_XlaMustCompile = true,", ""), tmp_path)
    np.testing.assert_array_equal(program({"arg0": X})["out0"], after(5))
    assert [x.op for cause in done.after.causes for x in cause.findings] == ["tf.CheckNumerics"]
    assert (program.counts["xla launches"], program.counts["host launches"]) == (2, 0)
    with pytest.raises(CompileError, match="top: the tensor holds NaN"):
        program({"arg0": X * np.inf})


def test_a_check_under_jit_compile_is_ignored_as_tensorflow_does(tmp_path):
    done, program = compiled(there_and_back(counted("Less", 5), between="CheckNumerics"), tmp_path)
    assert done.after.is_whole and "checks are ignored" in done.diagnostics[0].message
    assert np.isnan(program({"arg0": X * np.inf})["out0"]).all()


HANDLE = "tensor<!tf_type.resource>"
APPEND = jitted(
    [V, HANDLE],
    ["tensor<*xi32>"],
    f"""
      %axis = {const(0)}
      %old = {op("ReadVariableOp", ("%arg1", HANDLE), to=ROWS)}
      %new = {op("ConcatV2", ("%old", ROWS), ("%arg0", V), ("%axis", I), to=ROWS)}
      {op("AssignVariableOp", ("%arg1", HANDLE), ("%new", ROWS), to="")}
      %shape = {op("VariableShape", ("%arg1", HANDLE), to="tensor<*xi32>")}
      return %shape : tensor<*xi32>""",
).replace("?", "3")


def test_a_variable_of_unknown_shape_leaves_its_cluster_undecided(tmp_path):
    done, program = compiled(APPEND, tmp_path)
    assert not done.after.is_whole and not list(tmp_path.glob("out/cluster_*"))
    text = in_process("compile", tmp_path / "in.mlir", "-t", "xla-cpu", "-o", tmp_path / "out")[1]
    assert "ops undecided until it runs" in text and "tf.ConcatV2 may stay on the host" in text
    assert text.endswith("to find out, give --input-shape arg1=SHAPE\n")
    flags = ("-t", "xla-cpu", "--require-whole")
    assert in_process("check", tmp_path / "in.mlir", *flags)[0] == 1
    status, text, _ = in_process("check", tmp_path / "in.mlir", *flags, "--input-shape", "arg1=2")
    assert status == 0 and "undecided" not in text
    assert program({"arg0": X, "arg1": X})["out0"] == [6]
    assert (program.counts["xla launches"], program.counts["host launches"]) == (1, 0)


def test_the_shape_of_a_variable_exports_its_cluster_and_may_still_change(tmp_path):
    done, program = compiled(APPEND, tmp_path, input_shapes={"arg1": [2]})
    assert done.after.is_whole and "tensor<5xf32>" in (tmp_path / "out/cluster_0.mlir").read_text()
    assert program({"arg0": X, "arg1": X[:2]})["out0"] == [5]
    assert program.counts["compilations"] == 1
    assert program({"arg0": X})["out0"] == [8]
    assert (program.counts["xla launches"], program.counts["host launches"]) == (2, 0)


def test_a_call_whose_shapes_do_not_fit_keeps_no_other_from_xla(tmp_path):
    _, program = compiled(APPEND, tmp_path)
    with pytest.raises(CompileError, match="ConcatV2"):
        program({"arg0": X, "arg1": np.zeros((2, 2), np.float32)})
    assert program({"arg0": X, "arg1": X})["out0"] == [6]
    assert program.counts["xla launches"] == 1
