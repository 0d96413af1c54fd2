"""Rolling back where each run has a process of its own, as that of a large model has."""

import gc
import os
import tempfile

import pytest

from support.graphs import build, tensor, to_tflite
from xtac.compiler import compile, default_registry
from xtac.compiler.runtime import children, spilling
from xtac.dialects import tfl
from xtac.passes.rewrites import rewrite
from xtac.targets.costs import Costs
from xtac.targets.target import Resizing, Target

pytestmark = [pytest.mark.conformance, pytest.mark.slow]


@rewrite(tfl.Relu6Op)
def own_wrong(op, b):
    """Wrong above 6."""
    return b.op(tfl.ReluOp, op.input)


@rewrite(tfl.NegOp)
def own_right(op, b):
    return b.op(tfl.MulOp, op.input, b.constant(-1.0))


def with_planted_rules():
    target = Target("npu", "", costs=Costs(0.1, 0, 0), rewrites=["own-*"])
    target.resizing = Resizing.FIXED
    target.requires("the op is plain", tfl.Relu6Op, tfl.NegOp)(lambda op: "it is not")
    registry = default_registry()
    registry.add_target(target)
    registry.add_rewrite(own_wrong)
    registry.add_rewrite(own_right)
    return registry


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it lists the open files")
def test_a_wrong_rule_is_rolled_back_and_no_file_is_left(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(children, "_LARGE_MODEL", 0)
    monkeypatch.setattr(spilling, "_MOST_BYTES_HELD", 0)
    module = build(lambda b, x: b.op(tfl.Relu6Op, b.op(tfl.NegOp, x)), tensor(64))
    (source := tmp_path / "in.tflite").write_bytes(to_tflite(module))
    done = compile(source, "npu", tmp_path / "out.tflite", registry=with_planted_rules())
    assert [step.rule for step in done.rewrites] == ["own-right"]
    assert "rolled back the rewrite own-wrong" in done.diagnostics[0].message
    gc.collect()
    held = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    assert not [*scratch.iterdir(), *(path for path in held if path.startswith(str(scratch)))]
