"""What Keras emits gives TensorFlow's numbers: saved, compiled, and run three times in a row."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.reference import tool
from xtac.compiler import Program, compile

pytestmark = [pytest.mark.conformance, pytest.mark.slow]

# The cases that leave ops on the host, for the reasons in docs/keras.md.
PARTLY_ON_HOST = re.compile(
    r"hidden_state|both_ways|factorisations|greedy|ragged|rare_functions|sparse|texts|categories"
    r"|host_.*|Random(Crop|ElasticTransform|Perspective)"
)
# Relative, and against the largest element. XLA may skip a rounding that TensorFlow's kernels make.
TOLERANCES = {"bfloat16": (2e-2, 2e-2), "float16|mixed": (2e-2, 2e-3), "": (2e-4, 2e-5)}


def assert_close(found, wanted, relative, overall):
    """An element that has cancelled is judged by the others."""
    assert (found.shape, found.dtype.kind) == (wanted.shape, wanted.dtype.kind)
    if wanted.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, wanted)
        return
    scale = np.clip(float(abs(wanted[np.isfinite(wanted)]).max(initial=0)), 1, 255)
    np.testing.assert_allclose(found, wanted, relative, overall * scale, strict=True)


def counts_of_right_run(source, saved):
    arrays, program = dict(np.load(f"{saved}.npz")), Program(source)
    inputs = {key[3:]: arrays.pop(key) for key in list(arrays) if key.startswith("in/")}
    for _ in range(3):
        results = program(inputs)
    assert {f"out/{key}" for key in results} == arrays.keys()
    tolerances = next(x for names, x in TOLERANCES.items() if re.search(names, saved.name))
    for key, found in results.items():
        assert_close(found, arrays[f"out/{key}"], *tolerances)
    return program.counts


@pytest.mark.parametrize(
    "cases", ["layers", "training", "models", "functions", "random", "recurrent"]
)
def test_what_keras_emits(cases, tmp_path, subtests):
    script = Path(__file__).parents[1] / "support" / "keras_saving.py"
    command = [tool("python", "tensorflow").stdout.strip(), script, tmp_path, f"keras_{cases}"]
    plain = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    traced = subprocess.run(command, capture_output=True, text=True, env=plain)
    assert (traced.returncode, traced.stdout) == (0, ""), traced.stdout or traced.stderr
    models = sorted(path.with_suffix("") for path in tmp_path.glob("*.npz"))
    assert len(models) > 10
    for saved in models:
        with subtests.test(f"{saved.name} on NumPy"):
            counts_of_right_run(saved, saved)
        with subtests.test(f"{saved.name} on XLA"):
            done = compile(saved, "xla-cpu", tmp_path / "compiled")
            counts = counts_of_right_run(tmp_path / "compiled", saved)
            if not PARTLY_ON_HOST.fullmatch(saved.name):
                assert done.after.is_whole, done.diagnostics
                assert counts["xla launches"] and not counts["host launches"]
