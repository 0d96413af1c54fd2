import sys

import fsspec
import pytest

from support.graphs import build, tensor, to_tflite
from xtac.compiler import CompileError, compile, load, save
from xtac.dialects import tfl

MODULE = build(lambda b, x: b.op(tfl.ReluOp, x), tensor(4))


@pytest.mark.parametrize("scheme", ["memory", "file"])
@pytest.mark.parametrize("ending", [".mlir", ".tflite"])
def test_a_url_stands_for_a_file(scheme, ending, tmp_path):
    source, result = (f"{scheme}://{tmp_path}/{name}" for name in (f"in{ending}", "out.tflite"))
    save(MODULE, source)
    assert compile(source, "litert-gpu", result).verification.status == "same"
    assert to_tflite(load(result)) == to_tflite(load(to_tflite(MODULE)))


def test_a_failed_write_leaves_the_old_object():
    store = fsspec.filesystem("memory")
    store.pipe("/kept.tflite", b"old")
    with pytest.raises(CompileError):
        save(load(b"module {}"), "memory://kept.tflite")
    assert store.cat("/kept.tflite") == b"old"


def test_a_missing_object_or_extra_is_named(monkeypatch):
    with pytest.raises(CompileError, match=r"memory://none\.mlir: cannot read it: No such file"):
        load("memory://none.mlir")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(CompileError, match="extra 'remote'"):
        load("memory://none.mlir")
