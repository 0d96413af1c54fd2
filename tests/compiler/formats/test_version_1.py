"""Files of version 1 open whole. A release wrote those in version_1/, so never write them again.

The profile is cut down to the kernels of the model. reproducer.test has a reproducer.
"""

import json
import shutil
from pathlib import Path

import numpy as np

from support.commands import xtac
from support.tf_files import accumulator
from xtac.compiler import check, compile, load, save
from xtac.targets.profiles import Profile

FILES = Path(__file__).with_name("version_1")
MODEL = FILES / "model.tflite"


def test_text_gives_the_model_that_it_was_made_from(tmp_path):
    save(load(FILES / "model.mlir"), tmp_path / "out.tflite")
    assert (tmp_path / "out.tflite").read_bytes() == MODEL.read_bytes()


def test_a_target_keeps_its_limits_and_costs():
    found = json.loads(xtac("check", MODEL, "-t", FILES / "target.toml", "--json").stdout)
    assert [op["op"] for op in found["refused"]] == ["MUL"]
    assert (found["cost_us"], found["cost_is_measured"]) == (1000 + 2 + 5 + 2 * 10 + 100, True)


def test_a_profile_keeps_every_rate():
    stored = (FILES / "profile.json").read_bytes()
    assert json.loads(Profile.from_json(stored).to_json()) == json.loads(stored)
    assert check(MODEL, "xnnpack", profile=FILES / "profile.json").cost_is_measured


def test_a_plan_runs(tmp_path):
    x = np.arange(-12, 12, dtype=np.float32).reshape(1, 2, 3, 2, 2)
    np.savez(given := tmp_path / "in.npz", arg0=x)
    done = xtac("run", FILES / "model.parts", "--inputs", given, "-o", tmp_path / "out.npz")
    assert done.returncode == 0, done.stderr
    expected = -np.maximum(x * [1.5, -2], 0).reshape(6, 4)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["out0"], expected)


def test_an_xla_folder_runs(tmp_path):
    """It is one step of examples/training_step.mlir, on two replicas."""
    rng = np.random.default_rng(0)
    x, y, w = (rng.normal(size=s).astype(np.float32) for s in [(2, 4, 3), (2, 4, 1), (3, 1)])
    np.savez(given := tmp_path / "in.npz", *x, *y, w, w)
    outputs = "-o", tmp_path / "out.npz", "--save-state", tmp_path / "state.npz"
    done = xtac("run", FILES / "step", "--inputs", given, *outputs)
    assert (done.returncode, done.stderr) == (0, "")
    found, error = np.load(tmp_path / "out.npz"), x @ w - y
    np.testing.assert_allclose([found["out0"], found["out1"]], error, atol=1e-5)
    gradient = (x.transpose(0, 2, 1) @ error).sum(0)
    np.testing.assert_allclose(found["final4"], w - 0.03 * gradient, atol=1e-5)
    np.testing.assert_array_equal(np.load(tmp_path / "state.npz")["arg4"], found["final4"])


def test_an_xla_folder_is_compiled_over(tmp_path):
    folder = shutil.copytree(FILES / "step", tmp_path / "step")
    (folder / "init.mlir").write_text("mine")
    compile(accumulator(tmp_path / "model"), "xla-cpu", folder)
    assert json.loads((folder / "manifest.json").read_text())["version"] == 2
    assert (folder / "init.mlir").read_text() == "mine"
