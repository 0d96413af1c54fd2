"""Recurrent layers and changed interfaces, on LiteRT's GPU accelerator."""

import pytest

from support.gpu_judge import judge_all
from support.graphs import to_tflite
from support.recurrent import layer
from support.reference import SHARED
from xtac import compiler
from xtac.dialects import tfl

pytestmark = pytest.mark.conformance

LSTM = tfl.UnidirectionalSequenceLSTMOp
HALF_ERROR = 1e-2


def compiled(folder, models, **options):
    """Return what xtac predicts of each result, with what the accelerator does in float16."""
    results = [folder / f"{number}.tflite" for number in range(len(models))]
    predicted = []
    for model, result in zip(models, results, strict=True):
        if not hasattr(model, "read_bytes"):
            result.with_suffix(".in").write_bytes(to_tflite(model))
            model = result.with_suffix(".in")
        predicted.append(compiler.compile(model, "gpu", result, verify=False, **options).after)
    return zip(predicted, judge_all(results, fp16=True), strict=True)


def assert_whole(pairs):
    for predicted, report in pairs:
        assert predicted.is_whole
        assert report.get("accepted") == predicted.ops, report
        assert report["error_vs_cpu"] < HALF_ERROR


def test_recurrent_layers_load_by_default(tmp_path):
    models = [SHARED / "reported/gpu_fused_lstm.tflite", layer(LSTM, batch=1, steps=-1)]
    for predicted, report in compiled(tmp_path, models):
        assert report.get("accepted") == next(iter(predicted.subgraphs.values())).accepted, report
        assert report["error_vs_cpu"] < HALF_ERROR


@pytest.mark.slow
def test_recurrent_layers_are_whole_with_their_state_exposed(tmp_path):
    models = [
        SHARED / "reported/gpu_fused_lstm.tflite",
        layer(LSTM, ["cifg", "peephole", "projection"], cell_clip=0.5, time_major=True),
        layer(tfl.LSTMOp, ["norm"]),
        *(layer(LSTM, weights=kind) for kind in ("float16", "dequantized", "int8")),
        layer(tfl.BidirectionalSequenceLSTMOp, aux="weighted", merge_outputs=True, batch=1),
        layer(tfl.BidirectionalSequenceRNNOp),
        layer(tfl.SVDFOp, weights="int8"),
    ]
    assert_whole(compiled(tmp_path, models, allow_interface_change=True))


@pytest.mark.slow
def test_deeplab_is_whole_with_an_int32_output(tmp_path):
    model = SHARED / "models/public/test_data/deeplabv3_mnv2_dm05_pascal_quant.tflite"
    assert_whole(compiled(tmp_path, [model], allow_interface_change=True))
