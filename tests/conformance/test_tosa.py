"""Whole models compiled to TOSA, on Arm's reference model and on Vela."""

import subprocess

import pytest

from support.graphs import build, tensor, to_tflite
from support.tosa_tools import SHARED, arm_tools, environment  # noqa: F401
from xtac import compiler
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import dims
from xtac.passes.legalize.tosa.lowerings import elementwise

pytestmark = [pytest.mark.conformance, pytest.mark.slow]


def compiled(name, output, target="tosa"):
    model = SHARED / "models" / "public" / f"{name}.tflite"
    shapes = {f"arg{x.index}": dims(x) for x in main_function(compiler.load(model)).args}
    record = compiler.compile(model, target=target, output=output, input_shapes=shapes)
    assert record.verification.status == "same", record.verification.detail
    assert "lowered to TOSA" in record.verification.detail
    return record


@pytest.mark.parametrize("name", ["kws_ref_model", "vww_96_int8", "pretrainedResnet_quant"])
def test_vela_takes_every_op_of_an_int8_model(name, tmp_path):
    compiled(f"tiny/{name}", tmp_path / "model.tosa", "tosa:pro_int+doubleround+8k")
    vela = environment("judge") / "bin" / "vela"
    command = [vela, "model.tosa", "--accelerator-config=ethos-u85-256"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "CPU operators = 0 " in done.stdout


def test_every_signature_is_verified_and_a_flatbuffer_says_what_it_leaves_out(tmp_path):
    record = compiled("ai-edge-quantizer/two_signatures_a8w8", tmp_path / "model.tosa")
    assert any("only the main signature" in x.message for x in record.diagnostics)


def test_signatures_that_share_a_variable_are_one_module_and_no_flatbuffer(tmp_path):
    compiled("../generated/variables_two_signatures", tmp_path / "model.mlir")
    assert (tmp_path / "model.mlir").read_text().count("builtin.module") == 1
    with pytest.raises(compiler.CompileError, match="signatures that share a variable"):
        compiled("../generated/variables_two_signatures", tmp_path / "model.tosa")


def test_the_reference_model_catches_a_wrong_lowering(tmp_path, monkeypatch):
    monkeypatch.setitem(elementwise._CURVES, tfl.SinOp, "cos")
    model = tmp_path / "model.tflite"
    model.write_bytes(to_tflite(build(lambda b, x: b.op(tfl.SinOp, x), tensor(8))))
    with pytest.raises(compiler.CompileError, match="lowered to TOSA, the model is wrong"):
        compiler.compile(model, target="tosa", output=tmp_path / "model.mlir")
    assert not (tmp_path / "model.mlir").exists()
