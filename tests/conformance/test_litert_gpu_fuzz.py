"""A sample of the fuzzer's graphs, compiled, on LiteRT's GPU accelerator."""

from collections import Counter

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from fuzz import campaign, graphs
from support.gpu_judge import judge_all
from support.graphs import noise, to_tflite
from xtac.compiler import check

pytestmark = pytest.mark.conformance

FLOAT_ERROR = 1e-3


def meets_nan(path):
    """Say whether noise makes a NaN. Kernels disagree on whether MINIMUM and others keep one."""
    interpreter = Interpreter(str(path), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    for seed, detail in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(detail["index"], noise(detail["shape"], detail["dtype"], seed))
    interpreter.invoke()
    floats = (x for x in interpreter.get_tensor_details() if x["dtype"] == np.float32)
    return any(np.isnan(interpreter.get_tensor(x["index"])).any() for x in floats)


def faults(seeds, folder):
    """Only float graphs: the GPU computes a quantized one in floats, with no bound on the error."""

    def keep_if_whole(trial):
        graph = graphs.Graph(trial.seed, trial.attempt)
        module = graphs.compiled(graph, "litert-gpu")[0]
        if not graph.is_quantized and check(module, "litert-gpu").is_whole:
            (folder / f"{trial.seed}.tflite").write_bytes(to_tflite(module))

    assert list(campaign.findings(keep_if_whole, seeds, Counter())) == []
    models = sorted(folder.iterdir())
    assert len(models) > len(seeds) / 5
    return {
        model.stem: report
        for model, report in zip(models, judge_all(models), strict=True)
        if "error" in report
        or report["accepted"] < report["ops"]
        or (
            not meets_nan(model)
            if (error := report["error_vs_cpu"]) is None
            else error > FLOAT_ERROR
        )
    }


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 1000), marks=pytest.mark.slow)], ids=str
)
def test_what_is_predicted_whole_is_whole_and_right(seeds, tmp_path):
    assert faults(seeds, tmp_path) == {}
