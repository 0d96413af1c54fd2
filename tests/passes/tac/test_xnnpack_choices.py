"""Which rewrites XNNPACK's costs choose, and which they leave out."""

import numpy as np

from support.float_layers import conv, halved
from support.graphs import build, noise, tensor, to_tflite
from xtac import compiler
from xtac.dialects import tfl
from xtac.targets.xnnpack.target import xnnpack


def compiled(tmp_path, body, *types, **options):
    (tmp_path / "in.tflite").write_bytes(to_tflite(build(body, *types)))
    result = compiler.compile(tmp_path / "in.tflite", "xnnpack", tmp_path / "out.tflite", **options)
    assert (result.verification.status, result.diagnostics) == ("same", ())
    return result


def rules(result):
    return {step.rule for step in result.rewrites}


def test_a_rule_is_not_credited_with_the_gain_of_its_reader(tmp_path):
    def body(b, x):
        for taps, stride in (((7, 7, 32), 2), ((3, 2, 128), 1)):
            w, bias = (b.constant(noise(s, "float32")) for s in ((128, *taps), 128))
            x = b.op(tfl.Conv2DOp, x, w, bias, stride_h=stride, stride_w=stride, padding="SAME")
        return x

    image = tensor(1, 32, 32, 32)
    assert rules(compiled(tmp_path, body, image, input_ranges={"arg0": (0, 1)})) == {
        "winograd-rows"
    }
    assert not rules(compiled(tmp_path, body, image))


def attention(b, q, k, v, mask):
    scores = b.op(tfl.BatchMatMulOp, q, k, adj_y=True)
    scores = b.op(tfl.SelectV2Op, mask, scores, b.constant(-np.inf), element="float32")
    return b.op(tfl.BatchMatMulOp, b.op(tfl.SoftmaxOp, scores), v)


def compiled_attention(tmp_path, length):
    types = *[tensor(8, length, 16)] * 3, tensor(length, of="bool")
    ranges = {"arg0": (-9, 9), "arg1": (-9, 9)}
    return compiled(
        tmp_path, attention, *types, input_ranges=ranges, input_shapes={"arg3": [length]}
    )


def test_long_attention_runs_in_blocks_within_one_partition(tmp_path):
    result = compiled_attention(tmp_path, 640)
    assert rules(result) == {"mask-is-clamp", "attention-in-blocks"}
    assert (result.before.partitions, result.after.partitions) == (2, 1)


def test_short_attention_stays_in_one_piece(tmp_path):
    result = compiled_attention(tmp_path, 64)
    assert rules(result) == {"mask-is-clamp"}


def convolutions(depth, sides, layers):
    def body(b, x):
        for i in range(layers):
            x = conv(
                b, halved(b, x), depth, (3, 3), noise((depth, 3, 3, depth), "float32", i) / depth
            )
        return x

    return body, tensor(1, sides, sides, depth)


def test_speed_may_not_grow_the_file_by_over_a_half(tmp_path):
    result = compiled(tmp_path, *convolutions(128, 20, layers=3))
    sizes = [(tmp_path / name).stat().st_size for name in ("in.tflite", "out.tflite")]
    assert [step.rule for step in result.rewrites].count("winograd-tiles") == 1
    assert sizes[1] < 1.5 * sizes[0]


def test_only_measured_costs_allow_a_narrow_win(tmp_path):
    (profile := tmp_path / "profile.json").write_text(xnnpack.profile.to_json())
    model = convolutions(80, 16, layers=2)
    assert "winograd-tiles" not in rules(compiled(tmp_path, *model))
    assert "winograd-tiles" in rules(compiled(tmp_path, *model, profile=profile))
