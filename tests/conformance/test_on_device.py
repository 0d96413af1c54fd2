"""--verify-on-device, on software drivers: it finds planted faults, and none in real results."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support.commands import in_process
from support.gpu_judge import driver
from support.graphs import build, tensor, to_tflite
from support.reference import SHARED
from xtac import compiler
from xtac.compiler.driver.device.verification import device_of, verify_on_device
from xtac.compiler.report.subgraphs import place_subgraphs
from xtac.compiler.runtime.children import two_children
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.targets.litert_gpu import TARGET
from xtac.targets.litert_gpu.target import LiteRTGpu

pytestmark = pytest.mark.conformance

NAIVE = LiteRTGpu("naive", "It has no rules", stack=TARGET.stack, precision=Precision.FP16)
PLUGIN = """
from xtac.targets.litert_gpu import TARGET
def xtac_init_plugin(registry):
    naive = type(TARGET)("naive", "", stack=TARGET.stack, rewrites=[], precision="fp16")
    registry.add_target(naive)
"""


@pytest.fixture(scope="module")
def gpu():
    with pytest.MonkeyPatch.context() as patch, two_children():
        patch.setenv("VK_ICD_FILENAMES", driver(fp16=True))
        with device_of(TARGET, compiler.default_registry()) as found:
            yield found


def among_others(step, *shape):
    """The step is op 2."""

    def body(b, x):
        y = step(b, b.op(tfl.NegOp, b.op(tfl.AbsOp, x)))
        return b.op(tfl.NegOp, b.op(tfl.AbsOp, y))

    return build(body, tensor(*shape))


def backward_sums(b, x):
    return b.op(tfl.CumsumOp, x, b.constant(np.int32(3)), reverse=True)


def checked(gpu, module, target=NAIVE, **given):
    return verify_on_device(gpu, place_subgraphs(module, target), given)


@pytest.mark.parametrize(
    ("step", "op", "detail"),
    [
        (backward_sums, "CUMSUM", "output '0' is off by"),
        (
            lambda b, x: b.op(tfl.ZerosLikeOp, x),
            "ZEROS_LIKE",
            "takes 2 of 5 ops, not 5 (ZEROS_LIKE",
        ),
        (lambda b, x: b.op(tfl.BatchMatMulOp, x, x), "BATCH_MATMUL", "does not load"),
    ],
    ids=["wrong", "refused", "fails"],
)
def test_a_planted_prediction_is_caught_at_its_op(gpu, step, op, detail):
    module = among_others(step, 1, 1, 4, 4)
    found = checked(gpu, module)
    assert (found.status, found.precision) == ("different", "fp16")
    assert detail in found.detail
    assert (found.culprit.op, found.culprit.index, found.culprit.is_predicted) == (op, 2, False)


def test_a_fault_that_the_target_knows_is_called_predicted(gpu):
    assert checked(gpu, among_others(backward_sums, 1, 1, 4, 4), TARGET).culprit.is_predicted


def test_float16_overflows_on_the_given_inputs_and_a_harmless_infinity_is_not_blamed(gpu):
    def body(b, x):
        hidden = b.op(tfl.MaximumOp, b.op(tfl.AddOp, x, b.constant(-1e9, "float32")), x)
        return b.op(tfl.SqrtOp, b.op(tfl.SquareOp, hidden))

    module = build(body, tensor(1, 8))
    assert checked(gpu, module).status == "same"
    found = checked(gpu, module, arg0=np.float32([[1] * 8, [300] * 8]))
    assert "on your inputs (sample 2)" in found.detail
    assert found.culprit.op == "SQUARE"


def test_an_int16_port_is_passed_and_an_input_that_is_an_output_is_no_fault(gpu):
    def body(b, x, y, z):
        return b.op(tfl.AbsOp, x), z, b.op(tfl.ReverseV2Op, y, b.ints((1,)))

    module = build(body, tensor(1, 4), tensor(1, 4, of="int16"), tensor(1, 4))
    found = checked(gpu, module, TARGET)
    assert found.status == "same", found.detail


def test_the_gpu_is_not_blamed_for_what_its_api_does_on_the_cpu_too(gpu):
    twice = build(lambda b, x: [b.op(tfl.AbsOp, x)] * 2, tensor(1, 4))
    assert checked(gpu, twice, TARGET).status == "unverified"


def test_each_signature_is_run(gpu):
    kind = "tensor<1x1x1x4xf32>"
    functions = [
        f"""func.func @{name}(%x: {kind} {{tf_saved_model.index_path = ["x"]}})
            -> ({kind} {{tf_saved_model.index_path = ["y"]}})
            attributes {{tf_saved_model.exported_names = ["{name}"]}} {{
          %a = "tfl.pseudo_const"() {{value = dense<3> : tensor<i32>}} : () -> tensor<i32>
          %y = "tfl.cumsum"(%x, %a) {{exclusive = false, reverse = {reverse}}}
              : ({kind}, tensor<i32>) -> {kind}
          return %y : {kind}
        }}"""
        for name, reverse in (("main", "false"), ("back", "true"))
    ]
    text = f"module attributes {{tf_saved_model.semantics}} {{ {' '.join(functions)} }}"
    assert checked(gpu, compiler.load(text.encode())).culprit.subgraph == "signature 'back'"


def test_the_command_fails_and_still_writes_and_tells_of_a_driver_with_no_float16(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VK_ICD_FILENAMES", driver(fp16=False))
    Path("naive.py").write_text(PLUGIN)
    with zipfile.ZipFile("in.task", "w") as archive:
        for name, step in {"right": lambda b, x: x, "wrong": backward_sums}.items():
            archive.writestr(name, to_tflite(among_others(step, 1, 1, 4, 4)))
    flags = "--plugin", "naive.py", "--no-verify", "--verify-on-device", "--report", "r.json"
    status, text, errors = in_process("compile", "in.task", "-t", "naive", "-o", "o.task", *flags)
    assert (status, Path("o.task").exists()) == (1, True)
    assert "the first such op is CUMSUM" in text
    assert "in float32, NOT float16" in text
    assert "warning: float16 is unverified" in errors
    found = [
        x["device_verification"] for x in json.loads(Path("r.json").read_text())["models"].values()
    ]
    assert [(x["status"], x["precision"]) for x in found] == [
        ("same", "fp32"),
        ("different", "fp32"),
    ]


def contradictions(paths, precision, folder, monkeypatch):
    """Compile each model, and return those where the accelerator does what was not predicted."""
    monkeypatch.setenv("VK_ICD_FILENAMES", driver(fp16=precision == "fp16"))
    found = {}
    for path in paths:
        arrays = path.with_suffix(".npz")
        done = compiler.compile(
            path,
            "litert-gpu",
            folder / "out.tflite",
            precision=precision,
            inputs=arrays if arrays.exists() else None,
            verify_on_device=True,
        )
        ran = done.on_device
        assert ran.precision == precision
        is_foreseen = any(cause.answer != "refuses" for cause in done.after.causes)
        if (ran.status == "different" and not is_foreseen) or ran.takes_more:
            found[path.name] = ran
    return found


def test_the_accelerator_agrees_with_the_prediction_for_some_results(tmp_path, monkeypatch):
    paths = SHARED / "reported/gpu_tconv_computed_bias.tflite", SHARED / "refusals/gpu_lrn.tflite"
    assert not contradictions(paths, "fp32", tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "precision"),
    [
        ("refusals", "fp16"),
        ("refusals", "fp32"),
        ("reported", "fp32"),
        ("models/generated", "fp32"),
    ],
)
def test_the_accelerator_contradicts_no_prediction(folder, precision, tmp_path, monkeypatch):
    paths = sorted((SHARED / folder).glob("*.tflite"))
    assert paths
    assert not contradictions(paths, precision, tmp_path, monkeypatch)
