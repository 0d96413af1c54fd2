"""TensorFlow programs give TensorFlow's results, on the host and through XLA."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.reference import SHARED, tool
from support.tasks import kill_one, two_tasks
from support.tf_programs import assert_same, outcome
from xtac.compiler import compile

pytestmark = [pytest.mark.conformance, pytest.mark.slow]

PROGRAMS = SHARED / "tf-programs"
NAMES = sorted(path.stem for path in PROGRAMS.glob("*.npz"))
FORMS = [".mlir", ".executor.mlir"]
LAUNCHES = {
    "jit_attention_host_ops": 2,
    "tpu_outside_compilation_x2": 2,
    "tpu_soft_placement": 2,
    "tpu_training_loop": 3,
}
# For the reasons in docs/xla.md.
PARTLY_ON_HOST = ("host", "variable_ops")


def compare(stem, form, folder):
    """Check both ways of running a program, and return the compilation and XLA's counts."""
    expected = dict(np.load(f"{stem}.npz"))
    assert_same(outcome(f"{stem}{form}", expected)[0], expected)
    done = compile(f"{stem}{form}", "xla-cpu", folder / "exported")
    results, counts = outcome(folder / "exported", expected)
    assert_same(results, expected)
    assert not counts["host launches"], "a cluster fell back to the host"
    return done, counts


def test_the_shared_programs_are_there():
    assert len(NAMES) >= 12


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_a_shared_program_runs_its_clusters_in_xla(name, form, tmp_path):
    done, counts = compare(PROGRAMS / name, form, tmp_path)
    assert counts["xla launches"] == LAUNCHES.get(name, 1)
    assert (
        counts["compilations"]
        == len(list((tmp_path / "exported").glob("cluster_*")))
        == done.after.partitions
    )


def test_all_reduce_as_two_processes(tmp_path):
    stem = PROGRAMS / "tpu_all_reduce_x2"
    compile(f"{stem}.mlir", "xla-cpu", tmp_path / "exported")
    job = (tmp_path / "exported", f"{stem}.npz", tmp_path)
    with two_tasks(*job) as tasks:
        for i, task in enumerate(tasks):
            assert task.wait(200) == 0, task.stderr.read()
            assert_same(dict(np.load(tmp_path / f"{i}.npz")), dict(np.load(f"{stem}.npz")))
    status, messages = kill_one(*job, victim=1)
    assert status == 1 and "task 0 stops, because task 1 died" in messages


@pytest.mark.parametrize(
    "cases", ["tf_op_cases", "tf_data_cases", "tf_step_cases", "tf_loop_cases"]
)
def test_freshly_traced_programs(cases, tmp_path, subtests):
    script = Path(__file__).parents[1] / "support" / "tf_tracing.py"
    command = [tool("python", "tensorflow").stdout.strip(), script, tmp_path, cases]
    plain = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    traced = subprocess.run(command, capture_output=True, text=True, env=plain)
    assert (traced.returncode, traced.stdout) == (0, ""), traced.stdout or traced.stderr
    for path in sorted(tmp_path.glob("*.npz")):
        for form in FORMS:
            with subtests.test(f"{path.stem}{form}"):
                is_partial = any(word in path.stem for word in PARTLY_ON_HOST)
                done, _ = compare(path.with_suffix(""), form, tmp_path)
                left = {one.message.split("'")[1] for one in done.diagnostics if "'" in one.message}
                is_sparse = left and all(name.startswith("tf.ResourceSparseApply") for name in left)
                assert done.after.is_whole or is_partial or is_sparse, done.diagnostics
