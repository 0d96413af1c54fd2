"""Running a result on TFLite Micro's wheel."""

from importlib.metadata import PackageNotFoundError
from types import SimpleNamespace

import pytest

from support.commands import in_process
from support.gpu_cases import one, x
from support.graphs import to_tflite
from support.micro_cases import BY_ROW, form, widened
from xtac.compiler import check
from xtac.compiler.driver.device import micro
from xtac.compiler.runtime.children import two_children
from xtac.dialects import tfl
from xtac.targets.memory.arena import ARENA

pytest.importorskip("tflite_micro")


@pytest.fixture(scope="module", autouse=True)
def children():
    with two_children():
        yield


def verified(module, original=None):
    return micro.verify_on_micro(module, check(module, "micro"), original, {})


def test_compile_runs_the_result_in_its_arena(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(to_tflite(one(tfl.SignOp, x(64))))
    status, said, _ = in_process("compile", model, "-t", "micro", "-o", tmp_path / "o.tflite")
    assert status == 0
    assert "verified on TFLite Micro" in said and "against LiteRT; largest error 0" in said


def test_a_model_that_ran_is_held_to_what_it_gave():
    assert verified(form(tfl.AbsOp), form(tfl.AbsOp)).status == "same"
    assert verified(form(tfl.AbsOp), form(tfl.NegOp)).detail.startswith("output 0 is off by")


def test_wrong_results_show():
    assert verified(widened(BY_ROW)).status == "different"


def test_an_arena_that_is_too_small_shows(monkeypatch):
    module = one(tfl.AbsOp, x(4096))
    short = SimpleNamespace(total=ARENA.measure(module).total - 64)
    monkeypatch.setattr(micro, "ARENA", SimpleNamespace(measure=lambda module: short))
    found = verified(module)
    assert found.status == "different"
    assert found.detail.startswith(f"it fails in an arena of {short.total} bytes")


def test_nothing_runs_without_the_wheel_or_a_kernel(monkeypatch):
    def missing(name):
        raise PackageNotFoundError(name)

    assert verified(one(tfl.Atan2Op, x(4), x(4))) is None
    monkeypatch.setattr(micro, "version", missing)
    assert verified(form(tfl.AbsOp)) is None
