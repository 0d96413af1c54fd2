"""No last bit changes for speed before a layer that rounds its input to 8 bits."""

import numpy as np
import pytest

from support.graphs import build, tensor, to_tflite
from support.half_models import Ops
from support.quantized_models import floats, weights
from xtac.compiler import compile
from xtac.dialects import tfl


def scaled_layer(f, x):
    return f.mul(f.fully_connected(x, floats(f.b, 16, 16)), 0.7)


def spelled_gelu(f, x):
    inner = f.mul(f.add(x, f.mul(f.pow(x, 3.0), 0.044715)), (2 / np.pi) ** 0.5)
    return f.mul(f.mul(x, 0.5), f.add(f.tanh(inner), 1.0))


def normalised_layer(f, x):
    factor = f.rsqrt(f.add(f.b.op(tfl.MeanOp, f.square(x), f.b.ints([1]), keep_dims=True), 1e-5))
    scale = f.b.constant(np.linspace(0.5, 2, 16), "float32")
    return f.fully_connected(f.mul(x, f.mul(factor, scale)), floats(f.b, 16, 16))


def rules_used(first, last, folder, **options):
    def body(b, x):
        y = first(f := Ops(b), x)
        return f.fully_connected(f.tanh(y), last(b, 8, 16))

    source, result = folder / "in.tflite", folder / "out.tflite"
    source.write_bytes(to_tflite(build(body, tensor(4096, 16))))
    done = compile(source, "xnnpack", result, verify=False, **options)
    return {rewrite.rule for rewrite in done.rewrites}


@pytest.mark.parametrize(
    ("first", "rule"),
    [
        (scaled_layer, "constant-folds-into-layer"),
        (spelled_gelu, "fuse-gelu"),
        (normalised_layer, "scale-folds-into-readers"),
    ],
)
def test_only_such_a_layer_keeps_a_rule_away(first, rule, tmp_path):
    assert rule in rules_used(first, floats, tmp_path)
    assert rule not in rules_used(first, weights, tmp_path)
    assert rule in rules_used(first, weights, tmp_path, allow_inexact=True)
