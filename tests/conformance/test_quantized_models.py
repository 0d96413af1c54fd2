"""What ai-edge-quantizer writes, once compiled, on LiteRT's GPU accelerator."""

import pytest

from support.gpu_judge import judge_all
from support.quantized_models import compiled_for_the_gpu

pytestmark = [pytest.mark.conformance, pytest.mark.slow]
ALLOWED_ERROR = 0.02  # The CPU rounds the inputs of a layer with quantized weights.


def test_each_model_is_whole_and_right(tmp_path):
    results = compiled_for_the_gpu(tmp_path)
    for name, report in zip(results, judge_all([p for p, _ in results.values()]), strict=True):
        assert "error" not in report, (name, report)
        assert report["accepted"] == report["ops"], name
        assert report["error_vs_cpu"] < ALLOWED_ERROR, name
