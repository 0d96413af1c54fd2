"""Models with Flex ops, compiled, against what TensorFlow gave for them."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from support.custom_cases import custom_codes
from support.gpu_judge import judge_all
from support.reference import SHARED, tool
from xtac.compiler import check, compile, load
from xtac.compiler.runtime.children import two_children
from xtac.compiler.verification.mixed_running import MixedModel
from xtac.compiler.verification.tolerance import FLOAT, deviation

pytestmark = pytest.mark.conformance

REPORTED = sorted((SHARED / "reported").glob("flex_*.tflite"))


def assert_gives_the_stored_results(call, model):
    arrays = dict(np.load(model.with_suffix(".npz")))
    inputs = {key: arrays.pop(key) for key in list(arrays) if key.startswith("arg")}
    got = {key.replace("output_", "out"): y for key, y in call(**inputs).items()}
    assert got.keys() == arrays.keys()
    for key, wanted in arrays.items():
        assert not deviation(wanted, got[key], FLOAT).excess, key


def on_litert(path):
    return Interpreter(str(path)).get_signature_runner()


def test_the_reported_models_are_there():
    assert len(REPORTED) == 6


@pytest.mark.parametrize("model", REPORTED, ids=lambda path: path.stem)
def test_a_reported_model_runs_on_the_plain_interpreter(model, tmp_path):
    compile(model, "xnnpack", tmp_path / "out.tflite", verify=False)
    assert_gives_the_stored_results(on_litert(tmp_path / "out.tflite"), model)


@pytest.mark.slow
def test_the_reported_models_are_whole_and_right_on_the_gpu(tmp_path):
    results = [tmp_path / model.name for model in REPORTED]
    with two_children():
        for model, result in zip(REPORTED, results, strict=True):
            done = compile(model, "litert-gpu", result)
            assert (done.verification.status, done.after.is_whole) == ("same", True), model.name
            assert_gives_the_stored_results(on_litert(result), model)
    for model, report in zip(REPORTED, judge_all(REPORTED, run=False), strict=True):
        assert "error" in report and not check(model, "litert-gpu").accepted
    for fp16, most in ((False, FLOAT), (True, 0.05)):
        for result, report in zip(results, judge_all(results, fp16=fp16), strict=True):
            assert report["accepted"] == report["ops"] == check(result, "litert-gpu").accepted
            assert report["error_vs_cpu"] <= most, result.name


@pytest.mark.slow
def test_freshly_converted_models(tmp_path, subtests):
    script = Path(__file__).parents[1] / "support" / "tf_flex_cases.py"
    command = [tool("python", "tensorflow").stdout.strip(), script, tmp_path]
    converted = subprocess.run(command, capture_output=True, text=True)
    assert converted.returncode == 0, converted.stderr
    with two_children():
        for model in sorted(tmp_path.glob("*.tflite")):
            with subtests.test(model.stem):
                assert custom_codes(load(model))
                kernels = MixedModel(load(model))
                assert_gives_the_stored_results(
                    lambda kernels=kernels, **inputs: kernels.invoke("serving_default", inputs),
                    model,
                )
                done = compile(model, "xnnpack", result := tmp_path / f"{model.stem}.out")
                assert (done.verification.status, done.diagnostics) == ("same", ())
                assert_gives_the_stored_results(on_litert(result), model)
