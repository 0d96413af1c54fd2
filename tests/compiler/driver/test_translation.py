"""xtac-translate keeps to the tolerances of `xtac compile`."""

from dataclasses import replace

import numpy as np
import pytest

from support.graphs import build, quantized, run, tensor, to_tflite
from support.rules import op_names
from xtac.compiler import CompileError, default_registry, load
from xtac.compiler.driver.translate_pipeline import TranslatePipeline
from xtac.compiler.driver.translation import translate
from xtac.compiler.formats.mlir.printer import to_mlir
from xtac.dialects import tfl

GPU = TranslatePipeline(("GPU",))
INEXACT = replace(GPU, allow_inexact=True)


def eight_bits(scale):
    """With a small scale the sum saturates, which a float view does not."""

    def body(b, x):
        sum = b.op(tfl.AddOp, x, x, element=quantized(scale))
        return b.op(tfl.TanhOp, sum, element=quantized(1 / 128))

    return build(body, tensor(4, 16, of=quantized(0.02)))


def translated(folder, module, pipeline, output="out.tflite", registry=None, **options):
    (folder / "in.mlir").write_text(to_mlir(module))
    paths = (str(folder / name) for name in ("in.mlir", output))
    said = translate(registry or default_registry(), *paths, pipeline, **options)
    return load(folder / output), "\n".join(map(str, said))


def test_float_views_need_to_be_allowed(tmp_path):
    result, said = translated(tmp_path, eight_bits(0.04), GPU, verify=False)
    assert op_names(result) == ["add", "tanh"] and not said
    result, said = translated(tmp_path, eight_bits(0.04), INEXACT)
    assert "dequantize" in op_names(result) and not said


def test_float_views_that_move_the_outputs_too_far_are_rolled_back(tmp_path):
    module = eight_bits(0.004)
    result, said = translated(tmp_path, module, INEXACT)
    assert "rolled back the float views" in said
    np.testing.assert_array_equal(run(result), run(module))


def test_the_models_own_rounding_stays(tmp_path):
    def body(b, x):
        stored = b.op(tfl.QuantizeOp, b.op(tfl.TanhOp, x), element=quantized(0.5))
        return b.op(tfl.TanhOp, b.op(tfl.DequantizeOp, stored, element="float32"))

    module = build(body, tensor(4, 16))
    assert op_names(translated(tmp_path, module, GPU, verify=False)[0]) == op_names(module)


def test_only_a_wrong_pattern_is_rolled_back(tmp_path):
    def body(b, x):
        return b.op(tfl.PackOp, b.op(tfl.SquaredDifferenceOp, x, x), x, axis=0, values_count=2)

    registry, name = default_registry(), "tac-squared-difference-is-product"
    wrong = replace(registry.rewrites[name], function=lambda op, b: b.op(tfl.TanhOp, op.lhs))
    registry.rewrites = {**registry.rewrites, name: wrong}
    module, nnapi = build(body, tensor(4, 16)), TranslatePipeline(("NNAPI",))
    result, said = translated(tmp_path, module, nnapi, registry=registry)
    assert said.count("rolled back") == 1 and f"the rewrite {name} everywhere" in said
    assert {"squared_difference", "concatenation"} <= set(op_names(result))


def test_what_cannot_be_verified_keeps_only_exact_rewrites(tmp_path):
    text = to_mlir(eight_bits(0.04)).replace('"tfl.tanh"', '"tf.Tanh"')
    result, said = translated(tmp_path, load(text.encode()), INEXACT, "out.mlir")
    assert "unverified, and has only exact rewrites" in said
    assert "dequantize" not in op_names(result)


def test_the_outputs_are_what_their_names_say_and_replace_no_input(tmp_path):
    module = eight_bits(0.04)
    translated(tmp_path, module, GPU, "out.mlir", verify=False)
    assert (tmp_path / "out.mlir").read_text().startswith("module")
    (tmp_path / "m.rtmeta").write_bytes(model := to_tflite(module))
    for output, options, message in (
        ("m.tflite", {"as_mlir": True}, "-output-mlir writes text"),
        ("m.onnx", {}, "cannot be written as .onnx"),
        ("m.tflite", {"with_metadata": True}, "would replace the input"),
        ("n.rtmeta", {"with_metadata": True}, "would be written here too"),
    ):
        paths = (str(tmp_path / name) for name in ("m.rtmeta", output))
        with pytest.raises(CompileError, match=message):
            translate(default_registry(), *paths, GPU, **options)
    assert (tmp_path / "m.rtmeta").read_bytes() == model
