"""Every shared model survives the IR, xtac's text and LiteRT's text."""

import json
import runpy
import subprocess
from functools import cache

import pytest

from support.commands import xtac_opt
from support.reference import ROOT, SHARED, shared_models, tool
from xtac.compiler import load, save, verify

pytestmark = pytest.mark.conformance
_LARGE = 500_000
each_model = pytest.mark.parametrize(
    "model",
    [
        pytest.param(path, id=path.name, marks=[pytest.mark.slow] * (path.stat().st_size > _LARGE))
        for path in shared_models()
    ],
)


@cache
def same_model_tool():
    return runpy.run_path(str(SHARED / "tools" / "same_model.py"))


def difference(first, second):
    return same_model_tool()["difference"](first, second)


def test_the_models_are_there():
    assert len(shared_models()) > 250


@each_model
def test_through_the_ir_and_through_text(model, tmp_path):
    binary, text = tmp_path / "out.tflite", tmp_path / "out.mlir"
    module = load(model)
    save(module, binary)
    assert difference(model, binary) is None
    save(module, text)
    save(load(text), tmp_path / "from_text.tflite")
    assert difference(model, tmp_path / "from_text.tflite") is None


@pytest.mark.slow
@each_model
def test_through_the_opt_tool(model, tmp_path):
    done = xtac_opt(model, "-o", tmp_path / "out.tflite")
    assert (done.returncode, done.stderr) == (0, "")
    assert difference(model, tmp_path / "out.tflite") is None


@cache
def converter():
    return tool("python", "converter").stdout.strip()


@pytest.mark.slow
@each_model
def test_text_passes_both_ways_with_litert(model, tmp_path):
    plain, located, ours = (tmp_path / f"{name}.mlir" for name in ("plain", "located", "ours"))
    theirs, ours_parsed = tmp_path / "theirs.tflite", tmp_path / "ours_parsed.mlir"
    save(load(model), ours)
    jobs = [(model, plain, 0), (model, located, 1), (plain, theirs, 0), (ours, ours_parsed, 0)]
    batch = [converter(), ROOT / "tests" / "support" / "litert_text_batch.py"]
    subprocess.run(batch, input=json.dumps(jobs, default=str), text=True, check=True)
    if not theirs.exists():
        pytest.skip("LiteRT cannot read back its own text")
    assert ours_parsed.exists()
    written = {}
    for text in (plain, located):
        save(load(text), result := text.with_suffix(".tflite"))
        written[result.read_bytes()] = result
    if b"DISPATCH_OP" in model.read_bytes():
        return  # LiteRT's text leaves the NPU's program out.
    for result in written.values():
        found = verify(model, result)
        # Where LiteRT's text has lost something, its own export is the reference.
        if found.status == "different" and verify(model, theirs).status == "different":
            found = verify(theirs, result)
        # Text without locations has no names, so inner tensors may get those of others.
        is_misnamed = result.stem == "plain" and found.detail.startswith("tensor '")
        assert found.status != "different" or is_misnamed, found.detail
