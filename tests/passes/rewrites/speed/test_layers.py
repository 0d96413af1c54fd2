import numpy as np
import pytest

from support.float_layers import conv, dense, halved
from support.graphs import build, noise, ranged, tensor, to_tflite
from support.oracle import Refused, Runner
from support.rules import apply_rule, assert_preserves, op_names
from xtac.compiler import compile
from xtac.dialects import tfl
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.speed.layers import (
    average_comes_first,
    layers_in_a_row_are_one,
    narrow_layers_are_one,
)

RELU = {"fused_activation_function": "RELU"}


def model(body, batch=2):
    return build(lambda b, x: body(b, halved(b, x)), tensor(batch, 5, 6, 4))


def bounded(body):
    return ranged(model(body), -1e30, 1e30)


@pytest.mark.parametrize(
    "body",
    [
        lambda b, x: dense(b, dense(b, x, 9), 3, **RELU),
        lambda b, x: dense(b, dense(b, x, 9), 3, keep_num_dims=False),
        lambda b, x: dense(b, dense(b, x, 9, keep_num_dims=False), 3),
        lambda b, x: conv(b, conv(b, x, 9, (3, 2), stride_h=2), 3, **RELU),
        lambda b, x: conv(b, conv(b, x, 9), 3, (3, 3), padding="VALID", dilation_w_factor=2),
        lambda b, x: conv(b, conv(b, x, 9, bias=0), 3, (3, 3)),
    ],
)
def test_two_layers_in_a_row_become_one(body):
    module = bounded(body)
    assert_preserves(layers_in_a_row_are_one, module)
    assert len(op_names(module)) == 2


def test_large_layers_are_not_multiplied():
    module = bounded(lambda b, x: dense(b, dense(b, x, 1 << 20), 1))
    assert "too many to multiply" in apply_rule(layers_in_a_row_are_one, module)


BOTH_WIDE = "both read several pixels, or the second pads the first's bias"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda b, x: dense(b, dense(b, x, 2), 8), "the one layer would have more weights"),
        (lambda b, x: conv(b, conv(b, x, 9, (3, 3)), 3, (3, 3)), BOTH_WIDE),
        (lambda b, x: conv(b, conv(b, x, 9), 3, (3, 3)), BOTH_WIDE),
        (
            lambda b, x: dense(b, dense(b, x, 9, **RELU), 3),
            "the fused_activation_function of the FULLY_CONNECTED is RELU, not NONE",
        ),
    ],
)
def test_layers_in_a_row_stay(body, reason):
    assert apply_rule(layers_in_a_row_are_one, model(body)) == reason


@pytest.mark.parametrize("most", [np.inf, 1e38])
def test_layers_in_a_row_stay_on_what_can_overflow(most):
    module = ranged(model(lambda b, x: dense(b, dense(b, x, 9), 3)), -most, most)
    assert "would treat an infinity otherwise" in apply_rule(layers_in_a_row_are_one, module)


def test_layers_in_a_row_stay_in_float16():
    module = model(lambda b, x: dense(b, dense(b, x, 9), 3))
    reason = apply_rule(layers_in_a_row_are_one, module, precision=Precision.FP16)
    assert reason == "the products of two weights could vanish in fp16"


def test_layers_in_a_row_stay_if_their_weights_are_tiny():
    first, second = np.full((9, 4), 1e-24), np.full((3, 9), 1e-24)
    module = model(lambda b, x: dense(b, dense(b, x, 9, first), 3, second))
    reason = apply_rule(layers_in_a_row_are_one, module)
    assert reason == "the products of two weights could vanish in fp32"


def test_joined_convolutions_refuse_more_channels_which_would_make_groups(tmp_path):
    source, result = tmp_path / "in.tflite", tmp_path / "out.tflite"
    source.write_bytes(to_tflite(model(lambda b, x: conv(b, conv(b, b.op(tfl.TanhOp, x), 512), 2))))
    done = compile(source, "xnnpack", result, verify=False)
    assert layers_in_a_row_are_one.name in {step.rule for step in done.rewrites}
    wider = [noise((2, 5, 6, 8), "float32")]
    assert not isinstance(Runner(source.read_bytes())(wider), Refused)
    assert isinstance(Runner(result.read_bytes())(wider), Refused)


@pytest.mark.parametrize(
    ("body", "layers"),
    [
        (lambda b, x: [dense(b, x, 4), dense(b, x, 16), dense(b, x, 1), dense(b, x, 19)], 2),
        (lambda b, x: [conv(b, x, n, (3, 3), **RELU) for n in (4, 2)] + [conv(b, x, 3)], 2),
    ],
)
def test_narrow_layers_become_one(body, layers):
    module = model(body, batch=-1)
    assert_preserves(narrow_layers_are_one, module, index=0)
    assert sum(name in ("conv_2d", "fully_connected") for name in op_names(module)) == layers


NO_TWIN = "no later layer on the same operand would share a tile"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda b, x: dense(b, x, 4), "it fills its tiles, or nothing else reads its operand"),
        (lambda b, x: [dense(b, x, 12), dense(b, x, 12)], NO_TWIN),
        (lambda b, x: [dense(b, x, 4), dense(b, x, 4, **RELU)], NO_TWIN),
    ],
)
def test_narrow_layers_stay(body, reason):
    assert apply_rule(narrow_layers_are_one, model(body), index=0) == reason


def test_four_narrow_layers_are_joined_at_most_and_only_once():
    module = model(lambda b, x: [dense(b, x, 1) for _ in range(5)])
    assert apply_rule(narrow_layers_are_one, module, index=0) is None
    assert op_names(module).count("slice") == 4
    assert "only slices read it" in apply_rule(narrow_layers_are_one, module, index=0)


def pool(b, x, width=2, **options):
    window = {"filter_height": 3, "filter_width": width, "stride_h": 2, "stride_w": 2}
    return b.op(tfl.AveragePool2DOp, x, padding="SAME", **window, **options)


def test_the_average_comes_first():
    module = model(lambda b, x: pool(b, conv(b, x, 3), **RELU), batch=-1)
    assert_preserves(average_comes_first, module)
    assert op_names(module)[1:] == ["average_pool_2d", "conv_2d"]


@pytest.mark.parametrize(
    ("window", "width", "reason"),
    [
        ((3, 3), 2, "it does not follow a 1x1 convolution in float32"),
        ((1, 1), 4, "the layer could cancel an offset, but not the error of so long a sum"),
    ],
)
def test_the_average_stays(window, width, reason):
    module = model(lambda b, x: pool(b, conv(b, x, 3, window), width))
    assert apply_rule(average_comes_first, module) == reason
