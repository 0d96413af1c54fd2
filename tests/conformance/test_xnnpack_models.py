"""`xtac compile -t xnnpack` on the shared models, judged by the real runtime."""

import pytest

from support.reference import BIN, SHARED, judge, shared_models, surprises, tool
from xtac import compiler

pytestmark = pytest.mark.conformance
XNNPACK = ("--stack", "xnnpack", "--xtac", BIN / "xtac")


@pytest.mark.parametrize("case", sorted(SHARED.glob("cases/xnn_*.tflite")), ids=lambda p: p.stem)
def test_each_kind_of_refusal_is_cured(case, tmp_path):
    result = compiler.compile(case, "xnnpack", tmp_path / "out.tflite")
    assert (result.verification.status, result.diagnostics) == ("same", ())
    real = judge("xnnpack", tmp_path / "out.tflite")
    assert (real["accepted"], real["partitions"]) == (real["ops"], 1)


@pytest.mark.slow
def test_predictions():
    done = tool("predictions", SHARED / "models", *XNNPACK, "--min-share", 0.95)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("inexact", [False, True], ids=["default", "inexact"])
@pytest.mark.parametrize("model", shared_models(), ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_nothing_is_rolled_back(model, inexact, tmp_path):
    result = compiler.compile(model, "xnnpack", tmp_path / "out.tflite", allow_inexact=inexact)
    assert surprises(result) == []
    assert result.verification.status != "different"
