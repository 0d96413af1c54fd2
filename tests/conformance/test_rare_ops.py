"""Samplers and the builtins that it has no kernel for, compiled and run on the GPU accelerator."""

import pytest

from support.gpu_families import fit
from support.gpu_judge import judge_all
from support.graphs import to_tflite
from support.rare_ops import CASES, local_response, weights
from support.samplers import SAMPLERS, places

pytestmark = [pytest.mark.conformance, pytest.mark.slow]

ALLOWED_ERROR = {False: 1e-4, True: 0.02}
RANGED = "reduce-window-is-pool after a relu"
INFINITE = "interior-pad-is-pad 1"
"""The judge measures no error on a result that holds an infinity."""


@pytest.mark.parametrize("fp16", ALLOWED_ERROR)
def test_each_is_whole_and_right(fp16):
    with_inputs = {
        **{name: (make(80, 90), places(80, 90, margin=0)) for name, make in SAMPLERS.items()},
        "large responses": (local_response(), [weights(1, 2, 3, 16) * 3000]),
        RANGED: (CASES[RANGED][1](), [abs(weights(1, 6, 4, 4))]),
    }
    modules = {name: module for name, (module, _) in with_inputs.items()}
    modules |= {name: make() for name, (_, make) in CASES.items() if name != INFINITE}
    for module in modules.values():
        fit(module)
    inputs = [arrays for _, arrays in with_inputs.values()]
    reports = judge_all([*map(to_tflite, modules.values())], inputs=inputs, fp16=fp16)
    wrong = {
        name: report
        for name, report in zip(modules, reports, strict=True)
        if report.get("error_vs_cpu") is None
        or report["error_vs_cpu"] > ALLOWED_ERROR[fp16]
        or report["accepted"] != report["ops"]
    }
    assert wrong == {}
