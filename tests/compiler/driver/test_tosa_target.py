"""The target `tosa` without Arm's tools. tests/conformance runs what it writes."""

import numpy as np
import pytest

from support import tosa_cases
from support.control_flow import counted, set_by_slices
from support.graphs import build, quantized, tensor, to_tflite
from support.recurrent import layer
from xtac import compiler
from xtac.compiler import CompileError
from xtac.compiler.formats.mlir.printer import to_mlir
from xtac.dialects import tfl
from xtac.passes.legalize.tosa.environment import Environment
from xtac.passes.legalize.tosa.to_tosa import conversion_for


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name, path=None: None)

    def run(module, target="tosa", output="out.mlir", verify=False, **options):
        (tmp_path / "in.tflite").write_bytes(to_tflite(module))
        paths = tmp_path / "in.tflite", tmp_path / output
        run.record = compiler.compile(
            paths[0], target=target, output=paths[1], verify=verify, **options
        )
        return paths[1].read_text()

    return run


def one(kind, *types, **options):
    return build(lambda b, *xs: b.op(kind, *xs, **options), *types)


def reasons(module, features="none"):
    with pytest.raises(CompileError) as raised:
        conversion_for(Environment.named(features.split("+"))).apply(module)
    return " ".join(x.message for x in (raised.value.diagnostic, *raised.value.diagnostic.notes))


def test_rewrites_bring_an_op_to_those_that_lower(compiled):
    module = one(tfl.LogSoftmaxOp, tensor(2, 5))
    text = compiled(module)
    assert "tosa.log" in text and "tfl." not in text
    assert [step.rule for step in compiled.record.rewrites] == ["log-softmax-is-arithmetic"]
    assert "no pattern for LOG_SOFTMAX" in reasons(module)


def test_a_float_lstm_is_expanded(compiled):
    assert "tosa.variable_write" in compiled(layer(tfl.UnidirectionalSequenceLSTMOp))


def test_a_loop_stays_if_the_extension_allows_it_and_is_unrolled_otherwise(compiled):
    def body(b, x):
        return counted(b, 3, [x], lambda i, y: [b.op(tfl.TanhOp, y)])

    assert "tosa.while_loop" in compiled(build(body, tensor(4)))
    assert compiled(build(body, tensor(4)), "tosa:pro_fp").count("tosa.tanh") == 3


def test_a_loop_that_fills_an_array_by_slices_of_dynamic_length(compiled):
    def body(b, x, row):
        return counted(b, 3, [x], lambda i, y: [set_by_slices(b, y, i, row)])

    assert "?" not in compiled(build(body, tensor(3, 4), tensor(1, 4)))


def test_the_level_limits_the_rank(compiled):
    def body(b, x):
        y = b.op(tfl.TransposeOp, b.reshape(x, [2] * 7), b.ints([0, 1, 2, 3, 6, 4, 5]))
        return b.reshape(y, [128])

    assert "tensor<2x2x2x2x2x2x2xf32>" in compiled(build(body, tensor(128)))
    assert "tensor<2x2x2x2x2x2x2xf32>" not in compiled(build(body, tensor(128)), "tosa:8k")
    assert "a rank is at most 6 at level 8k; it is 7" in reasons(build(body, tensor(128)), "8k")


def test_without_doubleround_it_rounds_twice_in_steps(compiled):
    assert "DOUBLE_ROUND" in compiled(tosa_cases.model("conv-q8", 0))
    assert "DOUBLE_ROUND" not in compiled(tosa_cases.model("conv-q8", 0), "tosa:pro_int")


def test_without_the_tools_the_summary_says_what_is_not_verified(compiled):
    compiled(one(tfl.LogSoftmaxOp, tensor(2, 5)), verify=True)
    assert "tosa-opt is not installed" in compiled.record.verification.detail


def test_without_the_tools_no_flatbuffer_appears(compiled, tmp_path):
    with pytest.raises(CompileError, match=r"cannot write a \.tosa file.*\[tosa\]"):
        compiled(one(tfl.TanhOp, tensor(4)), output="out.tosa")
    assert [path.name for path in tmp_path.iterdir()] == ["in.tflite"]


def test_a_flatbuffer_needs_the_target(compiled):
    with pytest.raises(CompileError, match="compile with -t tosa"):
        compiled(one(tfl.TanhOp, tensor(4)), "xnnpack", "out.tosa")


def test_an_int64_input_needs_a_range(compiled):
    module = one(tfl.CastOp, tensor(4, of="int64"), element="float32")
    assert "--input-range" in reasons(module)
    assert "(%arg0: tensor<4xi32>" in compiled(module, input_ranges={"arg0": (0, 99)})


def test_an_output_that_is_an_input_or_repeated_is_a_tensor_of_its_own():
    module = build(lambda b, x: [x, *[b.op(tfl.TanhOp, x)] * 2], tensor(4))
    conversion_for(Environment()).apply(module)
    assert to_mlir(module).count("tosa.identity") == 2


def _per_column(b, x):
    weights = b.constant(np.ones((2, 2)), quantized([0.1, 0.2], axis=1))
    return b.op(tfl.BatchMatMulOp, x, weights)


@pytest.mark.parametrize(
    ("make", "features", "reason"),
    [
        (lambda: one(tfl.TanhOp, tensor(-1, 4)), "none", "as in --input-shape arg0=1,4"),
        (lambda: one(tfl.TanhOp, tensor(4)), "pro_int", "tanh of float32 needs pro_fp"),
        (lambda: tosa_cases.model("conv-q16", 0), "pro_int", "needs int16"),
        (lambda: tosa_cases.model("spectrum-float32", 0), "pro_fp", "needs fft"),
        (lambda: tosa_cases.model("variables-float32", 0), "pro_fp", "a variable needs variable"),
        (lambda: one(tfl.NegOp, tensor(4, of="float64")), "none", "no tensors of float64"),
        (lambda: one(tfl.NegOp, tensor(0)), "none", "no empty tensors"),
        (lambda: one(tfl.PowOp, tensor(4), tensor(4)), "none", "the base may be negative"),
        (lambda: one(tfl.FloorModOp, tensor(4), tensor(4)), "none", "no exact remainder"),
        (lambda: one(tfl.SoftmaxOp, tensor(4, of=quantized())), "none", "does not go from 0 to 1"),
        (
            lambda: one(tfl.SinOp, tensor(4, of=quantized())),
            "none",
            "no lowering for quantized int8",
        ),
        (lambda: build(_per_column, tensor(2, 2, of=quantized())), "none", "several scales"),
        (
            lambda: build(lambda b, x: b.op(tfl.GatherOp, x, b.ints([4])), tensor(4)),
            "none",
            "out of range",
        ),
    ],
)
def test_what_cannot_be_right_is_refused_with_the_reason(make, features, reason):
    assert reason in reasons(make(), features)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("pro_it", "no profile, extension or level 'pro_it'"),
        ("8k+none", "one level"),
        ("pro_fp+int16", "needs the profile pro_int"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(CompileError, match=message):
        compiler.default_registry().targets[f"tosa:{options}"]
