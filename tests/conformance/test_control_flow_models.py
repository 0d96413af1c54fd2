"""Models with loops, branches and missing shapes, before and after, on the GPU accelerator."""

import pytest

from support.control_flow import branch, without_shapes
from support.gpu_judge import judge_all
from support.graphs import build, tensor, to_tflite
from support.reference import SHARED
from xtac.compiler import check, compile, load
from xtac.compiler.report.json_report import check_report
from xtac.dialects import tfl

pytestmark = pytest.mark.conformance

NAMES = """refusals/gpu_while_lstm refusals/gpu_while_gru refusals/gpu_if reported/gpu_while_grows
    refusals/gpu_unranked_upsample reported/flex_tensor_list models/generated/lstm_while"""


def assert_predicted(path, real):
    coverage = check(path, "gpu")
    stops_loading = any(cause.stops_loading for cause in coverage.causes)
    report = check_report(coverage)
    predicted = stops_loading, report["accepted"], report["partitions"]
    assert predicted == ("error" in real, real.get("accepted", 0), real.get("partitions", 0)), path


def assert_cured(paths, folder, **options):
    results = [folder / f"{i}.tflite" for i in range(len(paths))]
    for path, result in zip(paths, results, strict=True):
        compile(path, "gpu", result, verify=False)
        assert result.stat().st_size <= 1.5 * path.stat().st_size + 64_000
    reports = judge_all([*paths, *results], **options)
    for path, real in zip([*paths, *results], reports, strict=True):
        assert_predicted(path, real)
    for real in reports[len(paths) :]:
        assert real["accepted"] == real["ops"]
        assert real["error_vs_cpu"] < (0.05 if options else 1e-4)


@pytest.mark.slow
def test_each_becomes_whole_and_is_predicted(tmp_path):
    paths = [SHARED / f"{name}.tflite" for name in NAMES.split()]
    assert_cured(paths, tmp_path)


def _chosen(b, x):
    """The other branch gives NaN and infinities."""
    level = b.op(tfl.MeanOp, x, b.ints([0, 1]))
    return branch(
        b,
        b.op(tfl.LessOp, level, b.constant(5.0)),
        lambda: [b.op(tfl.TanhOp, x)],
        lambda: [b.op(tfl.SqrtOp, b.op(tfl.DivOp, x, b.op(tfl.ReluOp, b.op(tfl.NegOp, x))))],
    )


@pytest.mark.parametrize("options", [{}, {"fp16": True}])
def test_the_other_branch_does_not_leak(tmp_path, options):
    (tmp_path / "in.tflite").write_bytes(to_tflite(build(_chosen, tensor(2, 7))))
    assert_cured([tmp_path / "in.tflite"], tmp_path, **options)


def test_branches_of_two_shapes_and_missing_ranks_are_predicted():
    def uneven(b, x):
        test = b.op(tfl.LessOp, b.op(tfl.SumOp, x, b.ints([0, 1])), b.constant(0.0))
        return branch(b, test, lambda: [b.concatenation([x, x], 0)], lambda: [b.op(tfl.AbsOp, x)])

    def deep(b, x):
        return b.op(tfl.AbsOp, b.reshape(b.op(tfl.TanhOp, b.reshape(x, (1, 2, 1, 2, 1))), (1, 4)))

    modules = build(uneven, tensor(1, 4)), without_shapes(build(deep, tensor(1, 4)))
    models = [*map(to_tflite, modules)]
    for model, real in zip(models, judge_all(models, run=False), strict=True):
        assert_predicted(load(model), real)
