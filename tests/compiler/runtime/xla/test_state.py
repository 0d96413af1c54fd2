"""Folders that hold values, and runs that are saved and resumed."""

import json

import numpy as np
import pytest

from support.commands import in_process
from support.tf_files import (
    I32,
    TOTAL,
    F,
    X,
    accumulator,
    const,
    node,
    placeholder,
    variable,
    write_saved_model,
)
from xtac.compiler import CompileError, Program, compile
from xtac.compiler.driver.running import run


@pytest.fixture
def folder(tmp_path):
    compile(accumulator(tmp_path / "model"), "xla-cpu", tmp_path / "step")
    return tmp_path / "step"


def test_steps_carry_the_state_and_a_run_resumes(folder, tmp_path):
    np.savez(given := tmp_path / "in.npz", x=X)
    state, out = tmp_path / "state.npz", tmp_path / "out.npz"
    flags = folder, "--inputs", given, "-o", out, "--save-state", state, "--steps"
    assert in_process("run", *flags, 3)[:2] == (0, "sum: 2 of float32\n")
    assert np.load(state)["total"].tolist() == [13, 14]
    in_process("run", *flags, 2, "--state", state, "--signature", "serving_default")
    assert np.load(out)["sum"].tolist() == np.load(state)["total"].tolist() == [15, 10]
    assert run(folder, {"x": X})["sum"].tolist() == [11, 18]


def test_a_state_passes_between_signatures_and_loses_nothing(folder, tmp_path):
    run(folder, {"x": X}, state={"factor": np.float32(5)}, save_state=tmp_path / "state.npz")
    found = run(tmp_path / "model", {}, signature="scale", state=tmp_path / "state.npz")
    assert found["y"].tolist() == [55, 90]


def test_a_folder_has_one_signature(folder):
    with pytest.raises(CompileError, match="not compiled for the signature 'scale'"):
        Program(folder, signature="scale")


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"total": X, "w": X}, "the state has 'w', which is no variable of this program"),
        ({"total": np.zeros(3)}, "the state does not fit: 'total' must have the shape 2; it has 3"),
        ({"total": np.zeros((4, 2))}, "'total' must have the shape 2; it has 4x2"),
        ({"total": ["a", "b"]}, "'total' must be of float32"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(tmp_path, state, message):
    program = Program(accumulator(tmp_path / "model"))
    with pytest.raises(CompileError, match=message):
        program.restore(state)
    np.testing.assert_array_equal(program.variables()["total"], TOTAL)


def test_random_streams_and_tables_are_part_of_the_state(tmp_path):
    nodes = [
        const("key", np.int32([1])),
        const("zero", np.float32(0)),
        node("noise", "RandomUniform", "key", dtype=F, seed=1, seed2=2),
        node("table", "MutableHashTableV2", key_dtype=I32, value_dtype=F),
        node("old", "LookupTableFindV2", "table", "key", "zero", Tout=F),
        node("new", "AddV2", "old", "noise", T=F),
        node("insert", "LookupTableInsertV2", "table", "key", "new"),
        node("y", "Identity", "new", "^insert", T=F),
    ]
    model = write_saved_model(tmp_path / "model", nodes, {"f": ({}, {"y": "y"})})
    first = run(model, {}, steps=2, save_state=tmp_path / "state.npz")["y"]
    assert first < run(model, {}, state=tmp_path / "state.npz")["y"] == run(model, {}, steps=3)["y"]


def test_signatures_that_share_a_state_keep_their_own_random_streams(tmp_path):
    nodes = [const("shape", np.int32([1]))]
    nodes += [node(key, "RandomUniform", "shape", dtype=F, seed=1, seed2=2) for key in "ab"]
    model = write_saved_model(tmp_path / "model", nodes, {key: ({}, {"y": key}) for key in "ab"})
    run(model, {}, signature="a", save_state=(state := tmp_path / "state.npz"))
    for key, steps in (("b", 1), ("a", 2), ("b", 2)):
        found = run(model, {}, signature=key, state=state, save_state=state)
        assert found == run(model, {}, signature=key, steps=steps)


def test_a_program_with_no_variables_resumes(tmp_path):
    nodes = [placeholder("x"), node("y", "Neg", "x", T=F)]
    model = write_saved_model(tmp_path / "model", nodes, {"f": ({"x": "x"}, {"y": "y"})})
    run(model, {"x": X}, save_state=tmp_path / "state.npz")
    assert run(model, {"x": X}, state=tmp_path / "state.npz")["y"].tolist() == [-1, 2]


@pytest.mark.parametrize("shapes", [None, {"x": [2]}])
def test_a_variable_is_exported_with_its_saved_shape_and_may_outgrow_it(tmp_path, shapes):
    nodes = [
        placeholder("x"),
        variable("w", None),
        const("axis", np.int32(0)),
        node("old", "ReadVariableOp", "w", dtype=F),
        node("new", "ConcatV2", "old", "x", "axis", T=F),
        node("assign", "AssignVariableOp", "w", "new", dtype=F),
        node("size", "Size", "new", "^assign", T=F),
    ]
    signature = {"f": ({"x": "x"}, {"size": "size"})}
    model = write_saved_model(tmp_path / "model", nodes, signature, {"w": TOTAL})
    compile(model, "xla-cpu", out := tmp_path / "out", input_shapes=shapes)
    (cluster,) = json.loads((out / "manifest.json").read_text())["clusters"]
    assert [x["shape"] for x in cluster["parameters"]] == [[2], [2]]
    assert run(out, {"x": X}, steps=2, save_state=tmp_path / "state.npz")["size"] == 6
    assert run(out, {"x": X}, state=tmp_path / "state.npz")["size"] == 8


def test_damaged_values_are_noticed(folder):
    (folder / "values.bin").write_bytes(X.tobytes())
    with pytest.raises(CompileError, match=r"values.bin: .*'total' is not as it was written"):
        Program(folder)


def test_compiling_again_keeps_the_users_files(folder, tmp_path):
    run(folder, {"x": X}, save_state=folder / "state.npz")
    (folder / "init.mlir").write_text("mine")
    compile(tmp_path / "model", "xla-cpu", folder, signature="scale")
    assert run(folder, {}, state=folder / "state.npz")["y"].tolist() == [33, 54]
    assert (folder / "init.mlir").read_text() == "mine"


def test_no_output_replaces_a_part_of_the_model(folder, tmp_path):
    (asset := tmp_path / "model/assets/words.json").write_text("mine")
    with pytest.raises(CompileError, match="this output would replace the input"):
        in_process("compile", tmp_path / "model", "-t", "xla-cpu", "-o", folder, "--report", asset)
    assert asset.read_text() == "mine"
    with pytest.raises(CompileError, match="this folder is a SavedModel, which the output would"):
        compile(tmp_path / "model", "xla-cpu", tmp_path / "model")


@pytest.mark.parametrize(
    "flags",
    [
        "step -o out.npz --save-state step/values.bin",
        "model -o out.npz --save-state model/variables/variables.index",
        "step -o state.npz --state state.npz",
    ],
)
def test_a_run_replaces_neither_its_program_nor_its_state(folder, flags, monkeypatch):
    monkeypatch.chdir(folder.parent)
    np.savez("in.npz", x=X), np.savez("state.npz", total=X)
    with pytest.raises(CompileError, match="this output would replace the input"):
        in_process("run", *flags.split(), "--inputs", "in.npz")
