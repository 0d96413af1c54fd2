"""What needs no GPU of --verify-on-device. The conformance tests have the rest."""

import os
import runpy
import sys

import numpy as np
import pytest

from support.graphs import noise, run, to_tflite
from support.reference import ROOT
from xtac import compiler
from xtac.compiler.driver.device.cuts import Cuts
from xtac.dialects.symbols import main_function
from xtac.passes.framework.diagnostics import CompileError
from xtac.targets.partitioning import operators

make_module = runpy.run_path(ROOT / "examples" / "make_model.py")["make_module"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        pytest.param(
            "gpu",
            "no GPU here .*mesa-lavapipe.*VK_ICD_FILENAMES",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Vulkan can be hidden"),
        ),
        ("tflite-gpu", "which is litert-gpu; the target is tflite-gpu"),
        ("xla-cpu", "--verify-on-device is for LiteRT models"),
    ],
)
def test_with_no_accelerator_nothing_is_written(target, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VK_DRIVER_FILES", raising=False)
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
    compiler.save(make_module(), "in.tflite")
    with pytest.raises(CompileError, match=message):
        compiler.compile("in.tflite", target, "out", verify=False, verify_on_device=True)
    assert os.listdir() == ["in.tflite"]


def test_the_two_sides_of_each_cut_compute_the_whole():
    def results(piece, known):
        arrays = run(to_tflite(piece.module), [known[x] for x in piece.inputs])
        return dict(zip(piece.outputs, arrays, strict=True))

    module = make_module()
    function, image = main_function(module), noise((1, 16, 16, 3), np.float32)
    [wanted], ops = run(to_tflite(module), [image]), operators(function)
    cuts = Cuts(function, ops[3:9])
    assert cuts.steps == ops[3:9]
    known = {function.args[0]: image}
    known |= results(cuts.giving(cuts.head(6).inputs), known)
    for count in range(1, 7):
        head, tail = cuts.head(count), cuts.tail(count)
        sizes = [len(operators(main_function(piece.module))) for piece in (head, tail)]
        assert sizes == [count, len(ops) - count]
        [got] = results(tail, known | results(head, known)).values()
        np.testing.assert_array_equal(got, wanted)
