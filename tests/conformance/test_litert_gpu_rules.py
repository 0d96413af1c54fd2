"""The litert-gpu target's rules against LiteRT's GPU accelerator."""

import pytest

from support.gpu_cases import cases, value_cases
from support.gpu_judge import judge_all
from support.gpu_quantized_cases import quantized_cases
from support.graphs import to_tflite
from support.reference import shared_models
from xtac.compiler.files.local import read_file
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.dialects.symbols import main_function
from xtac.targets.litert_gpu import TARGET
from xtac.targets.litert_gpu.target import STATIC_SIZES
from xtac.targets.placement import Placement
from xtac.targets.target import Answer

pytestmark = pytest.mark.conformance

CASES = cases() | quantized_cases()
RULES = {rule.check.__name__: rule for rule in TARGET.rules}
ONLY_IN_FLOAT16 = (
    "whole_floats_are_counted",
    "floor_does_not_vanish",
)
ALLOWED_ERROR = 0.02  # The CPU rounds the inputs of a layer with quantized weights.


@pytest.fixture(scope="module")
def reports():
    bad = {name: make()[1] for name, (make, _) in value_cases().items()}
    inputs = [arrays for name in CASES for arrays in (bad.get(name, []), [])]
    found = judge_all([to_tflite(m) for pair in CASES.values() for m in pair], inputs=inputs)
    pairs = dict(zip(CASES, zip(found[::2], found[1::2], strict=True), strict=True))
    return pairs | {n: judge_all([*map(to_tflite, CASES[n])], fp16=True) for n in ONLY_IN_FLOAT16}


def answer(report):
    if "error" in report:
        return Answer.FAILS_LATE
    error = report["error_vs_cpu"]
    if error is None or error > ALLOWED_ERROR:
        return Answer.MISCOMPUTES
    return Answer.TAKES if report["accepted"] == report["ops"] else Answer.REFUSES


def prediction(module):
    placement = Placement(TARGET, main_function(module))
    return len(placement.partition_of), TARGET.count_partitions(placement)


@pytest.mark.parametrize("name", RULES)
def test_the_stack_agrees_on_both_sides_of_a_rule(name, reports):
    broken, kept = reports[name]
    rule = RULES[name]
    assert answer(kept) is Answer.TAKES, kept
    if rule.text == STATIC_SIZES:
        assert "Failed to modify graph with delegate" in broken["error"]
        return
    assert answer(broken) is rule.otherwise, broken
    if "error" not in broken:
        assert prediction(CASES[name][0]) == (broken["accepted"], broken["partitions"])


@pytest.mark.slow
def test_predictions_on_published_models():
    paths = shared_models()
    wrong = [
        path.name
        for path, real in zip(paths, judge_all(paths, run=False), strict=True)
        if "error" not in real
        and prediction(import_tflite(read_file(path))) != (real["accepted"], real["partitions"])
    ]
    assert not wrong
