"""Verifying a model whose custom ops LiteRT cannot run."""

import numpy as np
import pytest

from support.custom_cases import ROWS, custom_codes, flex, model, scan, weights
from support.graphs import evaluate_module, noise, to_tflite
from support.rules import assert_same
from xtac.compiler import compile, load, verify
from xtac.compiler.runtime.children import two_children
from xtac.compiler.verification.mixed_running import MixedModel
from xtac.dialects import tfl


def around(curve):
    def body(b, x):
        y = b.op(tfl.FullyConnectedOp, x, b.constant(weights(4, 4)), keep_num_dims=True)
        return b.op(tfl.AddOp, curve(b, y), x)

    return model(body, [ROWS])


def erf(b, x):
    return flex(b, "Erf", x)


def test_builtins_run_on_litert_between_the_custom_ops():
    module, x = around(erf), noise((2, *ROWS), np.float32)
    assert_same(evaluate_module(module, x), MixedModel(module).invoke(None, {"0": x}).values())


def test_a_failure_has_the_number_of_its_operator():
    def lookup(b, x):
        return b.op(tfl.GatherOp, erf(b, x), b.ints([0, 2]), axis=0)

    x = noise((2, *ROWS), np.float32)
    with pytest.raises(RuntimeError, match=r"out of bounds.*\nNode number 2$"):
        MixedModel(around(lookup)).invoke(None, {"0": x})


def test_results_are_held_to_the_kernels(tmp_path):
    models = {"erf": around(erf), "tanh": around(lambda b, x: b.op(tfl.TanhOp, x)), "scan": scan()}
    for name, module in models.items():
        (tmp_path / name).write_bytes(to_tflite(module))
    with two_children():
        assert verify(tmp_path / "erf", tmp_path / "tanh").status == "different"
        for name in ("erf", "scan"):
            done = compile(tmp_path / name, "generic-cpu", tmp_path / "out.tflite")
            assert (done.verification.status, done.diagnostics) == ("same", ())
            assert done.verification.detail.endswith("with custom ops on NumPy")
            assert not custom_codes(load(tmp_path / "out.tflite"))
