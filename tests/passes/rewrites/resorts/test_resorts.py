"""The rules of last resort keep the numbers, on LiteRT's kernels, and say why they decline."""

import math

import numpy as np
import pytest

from support.gpu_cases import c, graph, one, x
from support.graphs import quantized, run
from support.micro_cases import BY_ROW, OTHER, UNSIGNED, WIDE, Q, detector, form
from support.resort_cases import (
    CASES,
    CURES,
    FC,
    diagonal,
    ints,
    layer,
    lookup,
    there_and_back,
    top,
    widened,
)
from support.rules import REGISTRY, apply_rule, assert_preserves, op_names, rewritten
from xtac.compiler.verification.tolerance import FLOAT, INEXACT
from xtac.dialects import tfl
from xtac.dialects.constants import constant_array
from xtac.dialects.rewrite_limits import RewriteLimits
from xtac.dialects.tensors import element_kind, facts
from xtac.passes.framework.rule import Use

RULES = REGISTRY.rewrites


def test_every_rule_has_cases():
    resorts = {name for name, rule in RULES.items() if rule.use is Use.RESORT}
    assert resorts == CURES.keys() == DECLINES.keys() - {"changes-of-sign-cancel"}


@pytest.mark.parametrize("name", CASES)
def test_the_numbers_stay(name):
    rule, make = RULES[CASES[name][0]], CASES[name][1]
    assert_preserves(rule, make(), share=INEXACT if rule.inexact else FLOAT)


@pytest.mark.parametrize("between", [lambda b, q: q, lambda b, q: b.reshape(q, (16,))])
def test_changes_of_sign_cancel(between):
    assert_preserves(RULES["changes-of-sign-cancel"], module := there_and_back(between))
    assert "quantize" not in op_names(module)


def test_gelu_keeps_its_digits_where_it_is_tiny():
    values = np.linspace(-12, 6, 2000, dtype=np.float32)
    module = one(tfl.GeluOp, x(values.size))
    assert apply_rule(RULES["gelu-is-arithmetic"], module) is None
    wanted = [v * math.erfc(-v / math.sqrt(2)) / 2 for v in values.tolist()]
    np.testing.assert_allclose(run(module, [values])[0], wanted, rtol=1e-5)


@pytest.mark.parametrize("kind", [tfl.GeluOp, tfl.ExpOp, tfl.LogOp, tfl.TanhOp])
def test_a_table_has_litert_s_own_entries(kind):
    module, every = one(kind, x(256, of=Q), element=OTHER), [np.arange(-128, 128, dtype="b")]
    wanted = run(module, every)
    assert apply_rule(RULES["curve-is-lookup"], module) is None
    np.testing.assert_array_equal(run(module, every), wanted)


def test_only_a_channel_that_needs_nine_bits_is_rounded():
    stored = np.array([[150, 23, 255, 151], [150, 0, 255, 151]], np.uint8)

    def body(b, v):
        return b.op(FC, v, b.constant(stored, quantized(0.5, 150, signed=False)))

    module = graph(body, x(1, 4, of=UNSIGNED))
    assert apply_rule(RULES["unsigned-layer-is-nearly-signed"], module) is None
    (filter,) = (op.filter for op in module.walk() if isinstance(op, FC))
    real = tfl.dequantize(constant_array(filter), facts(filter).quantization)
    wanted = (stored - 150.0) / 2
    assert (real[0] == wanted[0]).all()
    assert 0 < np.abs(real[1] - wanted[1]).max() < 0.5


def test_no_piece_of_a_hybrid_layer_is_larger_than_the_cache():
    module, limits = layer(FC, x(1, 64), quantized(0.01), (50, 64)), RewriteLimits(cache_bytes=4096)
    wanted = run(module)
    assert apply_rule(RULES["hybrid-layer-is-float"], module, limits=limits) is None
    sizes = [facts(op.output).byte_size for op in module.walk() if type(op) is tfl.DequantizeOp]
    assert (sum(sizes), max(sizes) <= 4096) == (50 * 64 * 4, True)
    np.testing.assert_allclose(run(module)[0], wanted[0], atol=0.02 * np.abs(wanted[0]).max())


def requantized_twice(b, q):
    return b.quantize(b.quantize(q, OTHER), Q)


def self_indexed(b, i):
    return b.op(tfl.GatherOp, i, i)


DECLINES = {
    "halves-are-floats": [(lambda: widened(Q, 4), "not a float16 constant")],
    "sparse-weights-are-dense": [(diagonal, "would spread an infinity")],
    "sparse-weights-are-nearly-dense": [(lambda: form(FC), "not sparse")],
    "narrow-weights-are-bytes": [(lambda: form(FC, Q), "under 8 bits")],
    "factor-is-widened": [(lambda: form(tfl.BatchMatMulOp, Q), "int16 by int8")],
    "scales-are-product": [(lambda: widened(Q, 4), "one scale, in whole bytes")],
    "rows-are-scaled-after-lookup": [
        (lambda: lookup("float32", 4, 8), "a signed constant"),
        (lambda: lookup(Q, 4, 8), "does not look up such a table"),
    ],
    "hybrid-layer-is-float": [
        (lambda: form(FC), "with quantized weights"),
        (lambda: one(FC, x(2, 8), x(4, 8, of=BY_ROW)), "not a constant"),
        (lambda: layer(FC, x(2, 8), UNSIGNED, (4, 8)), "not symmetric"),
    ],
    "detections-are-of-floats": [(lambda: detector("float32"), "of quantized tensors")],
    "unsigned-op-is-signed": [
        (lambda: form(tfl.SliceOp, "uint8"), "not quantized to uint8"),
        (lambda: one(tfl.QuantizeOp, x(4, of=UNSIGNED), element=Q), "only changes the sign"),
        (CURES["parts-are-requantized"]["uint8"], "the quantization changes"),
    ],
    "unsigned-op-is-nearly-signed": [
        (lambda: form(tfl.MaximumOp, UNSIGNED), "is exact"),
        (lambda: form(tfl.CastOp, UNSIGNED), "the stored numbers"),
    ],
    "parts-are-requantized": [(lambda: form(tfl.ConcatenationOp, Q), "that scale already")],
    "unsigned-layer-is-nearly-signed": [
        (lambda: form(FC, Q), "not quantized to uint8"),
        (lambda: one(FC, x(2, 4, of=UNSIGNED), x(4, 4, of=UNSIGNED)), "are computed"),
        (
            lambda: one(
                FC, x(1, 16, of=UNSIGNED), c(4, 16, of=UNSIGNED), weights_format="SHUFFLED4x16INT8"
            ),
            "shuffled",
        ),
    ],
    "changes-of-sign-cancel": [(lambda: graph(requantized_twice, x(4, of=Q)), "more than change")],
    "gelu-is-arithmetic": [(lambda: one(tfl.GeluOp, x(4, of=Q)), "not float32")],
    "curve-is-lookup": [(lambda: one(tfl.GeluOp, x(4, of=WIDE)), "not quantized to int8")],
    "clamp-is-maximum-and-minimum": [(lambda: form(tfl.Relu6Op, UNSIGNED), "not float32")],
    "sign-is-comparisons": [(lambda: one(tfl.SignOp, x(4, of="float64")), "not float32")],
    "power-is-exponential": [(lambda: one(tfl.PowOp, x(4), x(4)), "may be negative or zero")],
    "top-k-is-repeated-arg-max": [
        (lambda: one(tfl.TopKV2Op, x(64), 33, element=["float32", "int32"]), "k is 33"),
        (lambda: top(2, "int32"), "float32 or int8"),
    ],
    "negative-is-difference": [(lambda: form(tfl.NegOp, "int64"), "not int32")],
    "floor-division-is-division": [(lambda: form(tfl.FloorDivOp), "not int32")],
    "choice-is-arithmetic": [(lambda: form(tfl.SelectV2Op), "not int32")],
    "any-is-not-all-not": [],
    "product-is-multiplications": [(lambda: one(tfl.ReduceProdOp, x(17), [0]), "longer than 16")],
    "one-hot-is-comparison": [
        (lambda: one(tfl.OneHotOp, x(2, of="int64"), 4, c(), c(), axis=-1), "not int32")
    ],
    "axes-count-from-the-front": [(lambda: form(tfl.TransposeOp), "no axis is negative")],
    "integers-are-carried-as-floats": [
        (lambda: form(tfl.TransposeOp, "int32"), "where floats stop counting"),
        (lambda: form(tfl.PadOp, Q), "more than pick"),
        (lambda: form(tfl.SumOp, "int8"), "can wrap"),
        (lambda: one(tfl.LessOp, x(4, of=WIDE), x(4, of=quantized(1, 0, 16))), "changes"),
    ],
    "integers-are-carried-in-halves": [
        (lambda: form(tfl.TransposeOp, "int64"), "not int32"),
        (lambda: graph(self_indexed, ints(4)), "both the data and what says where"),
    ],
    "reals-are-carried-as-floats": [
        (lambda: form(tfl.AddOp), "not quantized"),
        (lambda: layer(FC, x(2, 8), quantized(0.01), (4, 8)), "in floats already"),
    ],
    "cast-of-bytes-is-dequantize": [(lambda: form(tfl.CastOp), "not uint8")],
    "cast-to-bytes-is-quantize": [(lambda: form(tfl.CastOp), "does not make uint8")],
}


@pytest.mark.parametrize("name", [name for name, cases in DECLINES.items() if cases])
def test_why_a_rule_declines(name):
    for make, reason in DECLINES[name]:
        assert reason in apply_rule(RULES[name], make())


@pytest.mark.parametrize(
    ("given", "made"),
    [
        (quantized(0.025595629587769508, -40), quantized(0.084580153226852417, -4)),
        (quantized(0.01, 3), quantized(0.04, 0)),
        (quantized(1e-4, bits=16), quantized(4e-4, bits=16)),
        (quantized(1.3e-4, bits=16), quantized(3.1e-5, bits=16)),
        (quantized(0.9, 5), quantized(1 / 256, -128)),
    ],
)
def test_a_clamp_to_another_scale_keeps_every_step(given, made):
    kind = tfl.Relu1Op if element_kind(given) == "int8" else tfl.Relu6Op
    module = one(kind, x(1024, of=given), element=made)
    stored = np.arange(-512, 512).astype(element_kind(given))
    rule = REGISTRY.rewrites["clamp-is-maximum-and-minimum"]
    assert np.array_equal(*rewritten(rule, module, [stored]))
