"""The files that TensorFlow writes give TensorFlow's results."""

import inspect
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.commands import xtac
from support.reference import SHARED, tool
from support.tf_programs import assert_same, outcome
from xtac.compiler import CompileError, Program, check, compile, load
from xtac.compiler.formats.tensorflow.messages import attribute_value
from xtac.compiler.formats.tensorflow.results import described_results, known_results
from xtac.compiler.formats.tensorflow.schema import TENSORFLOW
from xtac.dialects.tf.kernels import definitions
from xtac.dialects.tf.kernels.evaluator import handlers

pytestmark = pytest.mark.conformance

MODELS = sorted(path.with_suffix("") for path in (SHARED / "saved-models").glob("*.npz"))
GRAPHS = sorted((SHARED / "tf-programs").glob("*.pb"))
# These put strings or a generator's state on the host.
PARTLY_ON_HOST = ("seeded_noise", "shards_and_slices", "variables_of_each_type")


def assert_recorded(found, recorded, rtol=1e-4, atol=1e-5):
    expected = {key[4:]: x for key, x in recorded.items() if key.startswith("out/")}
    assert found.keys() == expected.keys()
    for key, wanted in expected.items():
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(found[key], wanted, rtol, atol, err_msg=key, strict=True)
        else:
            np.testing.assert_array_equal(found[key], wanted, err_msg=key, strict=True)


def test_the_shared_files_are_there():
    assert len(MODELS) >= 4 and len(GRAPHS) >= 12


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.name)
def test_a_shared_model_is_whole(model):
    assert check(model, "xla-cpu").is_whole


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.name)
def test_three_steps_of_a_shared_model(model, tmp_path):
    step, out, state = tmp_path / "step", tmp_path / "out.npz", tmp_path / "state.npz"
    assert xtac("compile", model, "-t", "xla-cpu", "-o", step).returncode == 0
    done = xtac("run", step, "--inputs", f"{model}.npz", "-o", out, "--steps", 3)
    assert (done.returncode, done.stderr) == (0, "")
    assert_recorded(dict(np.load(out)), recorded := dict(np.load(f"{model}.npz")), 1e-3, 1e-4)

    first, resumed = Program(step), Program(step)
    first(recorded), first(recorded), first.save(state), resumed.restore(state)
    assert_recorded(resumed(recorded), {f"out/{k}": x for k, x in np.load(out).items()}, 0, 0)
    assert (first.counts["xla launches"], first.counts["host launches"]) == (2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("graph", GRAPHS, ids=lambda path: path.stem)
def test_a_shared_graph_gives_the_results_of_its_text(graph, tmp_path):
    expected = dict(np.load(graph.with_suffix(".npz")))
    assert_same(outcome(graph, expected)[0], expected)
    compile(graph, "xla-cpu", tmp_path / "out")
    results, counts = outcome(tmp_path / "out", expected)
    assert_same(results, expected)
    assert counts["xla launches"] and not counts["host launches"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    script = Path(__file__).parents[1] / "support" / "tf_saved_cases.py"
    command = [tool("python", "tensorflow").stdout.strip(), script, folder]
    plain = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    done = subprocess.run(command, capture_output=True, text=True, env=plain)
    assert (done.returncode, done.stdout) == (0, ""), done.stdout or done.stderr
    return folder


@pytest.mark.slow
def test_freshly_saved_models(saved, tmp_path, subtests):
    """Each is resumed after two calls on the host, and makes the third in XLA too."""
    sources = [*saved.glob("*/"), *saved.glob("*.pb"), *saved.glob("*.pbtxt")]
    assert len(sources) > 30
    for source in sorted(sources):
        with subtests.test(source.name):
            recorded = dict(np.load(source.with_suffix(".npz")))
            outputs = [key[4:] for key in recorded if key.startswith("out/") and source.is_file()]
            done = compile(source, "xla-cpu", tmp_path / "out", output_nodes=outputs)
            assert done.after.is_whole or "host" in source.name or source.name in PARTLY_ON_HOST
            host, xla = Program(load(source, output_nodes=outputs)), Program(tmp_path / "out")
            host(recorded), host(recorded), host.save(tmp_path / "state.npz")
            xla.restore(tmp_path / "state.npz")
            assert_recorded(host(recorded), recorded)
            assert_recorded(xla(recorded), recorded)
            assert not xla.counts["host launches"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_keras_file_says_to_export(saved, name):
    with pytest.raises(CompileError, match=r"a Keras model.*\.export\(FOLDER\)"):
        check(saved / name, "xla-cpu")


def described(saved, names):
    ops = TENSORFLOW.parse("OpList", (saved / "ops.bin").read_bytes()).op
    return [op for op in ops if f"tf.{op.name}" in names]


def defaults_of(op):
    stated = (x for x in op.attr if x.HasField("default_value"))
    return {x.name: attribute_value(x.default_value) for x in stated}


@pytest.mark.slow
def test_a_graph_may_leave_out_the_attributes_that_have_defaults(saved):
    # The kernels spell the first two for any rank, and the last two are a table's own.
    wrong, others = {}, ("data_format", "dilations", "shared_name", "value_shape")
    for op in described(saved, definitions):
        parameters = inspect.signature(definitions[f"tf.{op.name}"].function).parameters
        for name, wanted in defaults_of(op).items():
            if name in parameters and name not in others and not isinstance(wanted, str):
                found = parameters[name].default
                found = found.encode() if isinstance(found, str) else found
                if (list(found) if isinstance(found, tuple) else found) != pytest.approx(wanted):
                    wrong[op.name, name] = found, wanted
    assert not wrong


@pytest.mark.slow
def test_a_graph_needs_no_description_of_the_ops_that_xtac_runs(saved):
    """The types of the results are TensorFlow's, with and without the attributes' defaults."""
    kinds, wrong = ("int8", "int16", "uint8", "uint16", "uint32", "float16", "float64"), {}
    for op in described(saved, {*definitions, *handlers}):
        types = [x.name for x in op.attr if x.type in ("type", "list(type)")]
        given = {x.name: 3 for x in op.attr if x.type == "int"} | dict(
            zip(types, kinds, strict=False)
        )
        defaults = defaults_of(op)
        required = {key: x for key, x in given.items() if key not in defaults}
        for stated in (given, required):
            wanted = [(x.name, x.kinds(defaults | stated)) for x in described_results(op)]
            try:
                found = [(x.name, x.kinds(stated)) for x in known_results(op.name, stated)]
            except (TypeError, ValueError):
                found = None
            if found and len(wanted) == len(found) == 1:  # Any name finds an only result.
                found = [(wanted[0][0], found[0][1])]
            if found != wanted:
                wrong[op.name] = found, wanted
    assert not wrong


@pytest.mark.slow
@pytest.mark.parametrize("name", ["control_flow", "frames", "host_tables", "shards_and_slices"])
def test_changed_bytes_give_a_message_or_a_program(saved, name, tmp_path):
    """A change to a checkpoint is always noticed, unless nothing reads that byte."""
    model, random = shutil.copytree(saved / name, tmp_path / name), np.random.default_rng(0)
    recorded, files = dict(np.load(saved / f"{name}.npz")), sorted(model.glob("variables/*"))
    values = Program(model).variables()
    for path in [model / "saved_model.pb"] * 60 + files:
        data = np.fromfile(path, np.uint8)
        changed = data.copy()
        changed[random.integers(data.size)] ^= 1 << random.integers(8)
        changed.tofile(path)
        try:
            compile(model, "xla-cpu", tmp_path / "out")
            if path in files:
                np.testing.assert_equal(Program(model).variables(), values)
                Program(model)(recorded)
        except CompileError as error:
            assert "internal error" not in str(error)
        data.tofile(path)
