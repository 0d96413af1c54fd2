"""The ways that keep a large model in memory once give what the plain ways give."""

import gc
import os
import pickle

import numpy as np
import pytest

from support.graphs import build, tensor, to_tflite
from xtac.compiler.formats.tflite import records
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.compiler.formats.tflite.signatures import Signature, set_signatures
from xtac.compiler.modules import paused_garbage_collection
from xtac.compiler.runtime import children, extent_runner, spilling
from xtac.compiler.verification import extents, staged_extents
from xtac.compiler.verification.judge import Model
from xtac.compiler.verification.probes import PROBES
from xtac.compiler.verification.verifier import Verifier
from xtac.dialects import tfl


def layers(factor):
    def body(b, x, ids):
        table = b.constant(np.arange(32).reshape(8, 4) - 9, "float32")
        first = b.op(tfl.AddOp, x, b.op(tfl.GatherOp, table, ids))
        halves = b.ops(tfl.SplitOp, b.ints(1), b.op(tfl.ExpOp, first), num_splits=2)
        dense = b.op(tfl.FullyConnectedOp, b.concatenation(halves[::-1], 1), table)
        return dense, b.op(tfl.MulOp, b.op(tfl.AddOp, first, x), b.constant(factor))

    module = build(body, tensor(3, 4), tensor(3, of="int32"))
    ports = (("x", 0), ("ids", 1)), (("logits", 0), ("cache", 1))
    set_signatures(module, [Signature("decode", "main", *ports)])
    return module


def saved(module, path):
    path.write_bytes(to_tflite(module))
    return str(path)


def test_spilled_arrays_come_back_as_they_were_and_their_file_goes(monkeypatch):
    monkeypatch.setattr(spilling, "_MOST_BYTES_HELD", 100)
    arrays = {"b": np.arange(4096.0).reshape(2, -1).T, "": np.array(b"text"), "a": np.zeros((0, 2))}
    held = spilling.spilled(arrays)
    sent = pickle.dumps(held)
    assert len(sent) < 1000 and list(held) == list(arrays)
    for name, array in pickle.loads(sent).items():
        np.testing.assert_array_equal(array, arrays[name], strict=True)
    path = held._file.path
    del held
    assert not os.path.exists(path)


def test_models_that_run_one_after_the_other_show_the_same_difference(tmp_path, monkeypatch):
    first, second = (saved(layers(x), tmp_path / f"{x}.tflite") for x in (2.0, 2.01))
    verifier = Verifier(first, probes=PROBES[:1])
    with children.two_children() as pair:
        side_by_side = verifier.compare(second)
        monkeypatch.setattr(children, "_LARGE_MODEL", 0)
        monkeypatch.setattr(spilling, "_MOST_BYTES_HELD", 0)
        assert verifier.compare(second) == side_by_side
        assert all(child._process.returncode is not None for child in pair)
    assert side_by_side.status == "different" and "'cache' of 'decode'" in side_by_side.detail


@pytest.mark.parametrize("stage_bytes", [1, 100, 10_000])
def test_extents_in_stages_are_those_of_one_run(tmp_path, monkeypatch, stage_bytes):
    monkeypatch.setattr(staged_extents, "_STAGE_BYTES", stage_bytes)
    path = saved(layers(1e5), tmp_path / "model.tflite")
    inputs = {"x": np.linspace(-9, 80, 12, dtype="f").reshape(3, 4), "ids": np.int32([0, 7, 5])}
    staged, whole = (
        runner.invoke(runner.load(path, False), "decode", inputs)
        for runner in (staged_extents, extent_runner)
    )
    assert len(whole) == 10
    np.testing.assert_equal(staged, whole)


def test_a_model_that_does_not_run_in_stages_runs_whole(monkeypatch):
    model = Model("", layers(2.0))
    assert extents._runners_for(model) == [extent_runner.__name__]
    monkeypatch.setattr(extents, "_MOST_BYTES_AT_ONCE", 0)
    assert extents._runners_for(model) == [staged_extents.__name__, extent_runner.__name__]


def test_an_import_leaves_no_records_for_the_collector():
    def count():
        return sum(type(x) is records.Tensor for x in gc.get_objects())

    contents = to_tflite(layers(2.0))
    with paused_garbage_collection():
        before = count()
        import_tflite(contents)
        assert count() == before
