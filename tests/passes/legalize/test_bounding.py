"""A branch with a `tf.Where` goes to XLA, if the users of its results can ignore spare rows."""

import json

import numpy as np
import pytest

from support.tf_programs import compiled, const, jitted, op

I, F, B = "tensor<i32>", "tensor<f32>", "tensor<i1>"  # noqa: E741
ANY, PLACES, TRUTHS = "tensor<*xf32>", "tensor<*xi64>", "tensor<*xi1>"
V, GIVEN, SHAPE = "tensor<?xf32>", "tensor<LENGTHxf32>", "tensor<1xi32>"
ROWS, AT, X, AXIS = ("%rows", V), ("%at", PLACES), ("%arg1", GIVEN), ("%axis", I)

BRANCHES = f"""
func.func private @positive(%x: {V}) -> ({V}, {PLACES}) {{
  %zero = {const(0.0, F)}
  %axis = {const(0)}
  %mask = {op("Greater", ("%x", V), ("%zero", F), to=TRUTHS)}
  %found = {op("Where", ("%mask", TRUTHS), to=PLACES)}
  %at = {op("Squeeze", ("%found", PLACES), to=PLACES, notes="squeeze_dims = [-1]")}
  %rows = {op("GatherV2", ("%x", V), AT, AXIS, to=V)}
  return %rows, %at : {V}, {PLACES}
}}
func.func private @chosen(%x: {V}) -> ({V}, {PLACES}) {{
  %axis = {const(0)}
  %places = {const([3, 0], "tensor<2xi64>")}
  %at = {op("Identity", ("%places", "tensor<2xi64>"), to=PLACES)}
  %rows = {op("GatherV2", ("%x", V), AT, AXIS, to=V)}
  return %rows, %at : {V}, {PLACES}
}}
"""
SOME, ONE, NONE, ALL = np.float32(
    [[2, np.nan, -np.inf, 5], [-1, -2, 3, np.nan], [-1, 0, np.nan, -3], [1, 2, 3, 4]]
)
CALLS = [(False, SOME), (True, SOME), (True, ONE), (True, NONE), (True, ALL)]


def program(*lines, length="4"):
    """`lines` make `%y` from the positive elements or from two chosen ones, and their places."""
    notes = "then_branch = @positive, else_branch = @chosen, is_stateless = true"
    body = f"""
      %axis = {const(0)}
      %rows, %at = {op("If", ("%arg0", B), X, to=f"{V}, {PLACES}", notes=notes)}
      {" ".join(lines)}
      return %y : {ANY}"""
    return jitted([B, GIVEN], [ANY], body, BRANCHES).replace("LENGTH", length)


def assert_gives(runner, expected):
    for flag, x in CALLS:
        at = np.flatnonzero(x > 0) if flag else np.array([3, 0])
        (y,) = runner({"arg0": np.array(flag), "arg1": x}).values()
        np.testing.assert_array_equal(y, np.float32(expected(x[at], at, x)), strict=True)


def scattered(rows, at, x):
    x = x.copy()
    x[at] += rows
    return x


SUM = f"%y = {op('Sum', ROWS, AXIS, to=ANY)}"
SCATTER = (
    f"%last = {const(-1)}",
    f"%column = {op('ExpandDims', AT, ('%last', I), to=PLACES)}",
    f"%y = {op('TensorScatterAdd', X, ('%column', PLACES), ROWS, to=ANY)}",
)
# Fills as many rows as were found with the greatest of them.
SPREAD = (
    f"%shape = {op('Shape', AT, to=SHAPE)}",
    f"%top = {op('Max', ROWS, AXIS, to=F)}",
    f"%tops = {op('Fill', ('%shape', SHAPE), ('%top', F), to=V)}",
    f"%y = {op('Sub', ('%tops', V), ROWS, to=ANY)}",
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (program(SUM), lambda rows, at, x: rows.sum()),
        (program(*SCATTER, length="?"), scattered),
        (program(*SPREAD), lambda rows, at, x: rows.max(initial=-np.inf) - rows),
    ],
    ids=["sum", "scatter", "spread"],
)
def test_rows_that_do_not_count_change_nothing(text, expected, tmp_path):
    done, runner = compiled(text, tmp_path)
    assert done.after.is_whole, done.diagnostics
    assert_gives(runner, expected)
    assert runner.counts == {"compilations": 1, "xla launches": len(CALLS)}


def test_a_single_row_that_was_found_is_broadcast(tmp_path):
    done, runner = compiled(program(f"%y = {op('Mul', ROWS, X, to=ANY)}"), tmp_path)
    assert done.after.is_whole
    for x, y in ((ONE, ONE * 3), (ALL, ALL * ALL)):
        np.testing.assert_array_equal(runner({"arg0": np.array(True), "arg1": x})["out0"], y)
    (cluster,) = json.loads((tmp_path / "out/manifest.json").read_text())["clusters"]
    assert cluster["cut"] == [0]


@pytest.mark.parametrize(
    "lines",
    [
        [f"%y = {op('Cumsum', ROWS, AXIS, to=ANY)}"],
        [
            f"%shape = {op('Shape', AT, to=SHAPE)}",
            f"%y = {op('Reshape', X, ('%shape', SHAPE), to=ANY)}",
        ],
    ],
    ids=["rows", "length"],
)
def test_a_branch_stays_on_the_host_rather_than_its_user(lines, tmp_path):
    done, _ = compiled(program(*lines), tmp_path)
    (remark,) = (x.message for x in done.diagnostics if "stays on the host:" in x.message)
    assert remark.startswith("'tf.If' stays on the host: it holds a 'tf.Where'")
