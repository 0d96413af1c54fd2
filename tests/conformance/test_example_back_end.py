"""The example back end, on a real keyword spotter."""

import json

import pytest

from support.reference import ROOT, SHARED
from xtac.compiler import CompileError, compile, default_registry, load_plugin

pytestmark = pytest.mark.conformance

EXAMPLE = ROOT / "examples" / "back_end" / "tiny_npu.py"
MODEL = SHARED / "models" / "public" / "tiny" / "kws_ref_model.tflite"


def compiled(plugin, output):
    registry = default_registry()
    load_plugin(registry, str(plugin))
    return compile(MODEL, "tiny-npu", output, registry=registry)


def test_it_compiles_and_verifies(tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) < 200
    done = compiled(EXAMPLE, tmp_path / "kws.npu")
    assert done.after.is_whole and done.verification.status == "same"
    assert "lowered to npu" in done.verification.detail
    ops = [command["op"] for command in json.loads((tmp_path / "kws.npu").read_text())["commands"]]
    assert (ops.count("npu.conv"), ops[-1]) == (10, "npu.softmax")


def test_padding_on_the_wrong_side_is_caught(tmp_path):
    right = "numerics.explicit_padding(op)"
    plugin = tmp_path / "wrong_npu.py"
    plugin.write_text(EXAMPLE.read_text().replace(right, f"[ends[::-1] for ends in {right}]"))
    with pytest.raises(CompileError, match=r"the model is wrong: .* CONV_2D 'functional_1/activ"):
        compiled(plugin, tmp_path / "kws.npu")
    assert not (tmp_path / "kws.npu").exists()
