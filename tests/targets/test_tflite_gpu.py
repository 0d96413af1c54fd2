"""Both sides of each rule of the tflite-gpu target, and what compiling for it makes."""

import numpy as np
import pytest
from xdsl.dialects.builtin import UnitAttr

from support import gpu_cases
from support.gpu_cases import (
    Q,
    c,
    dense,
    graph,
    one,
    one_hot,
    sparse_convolution,
    stated,
    twice,
    x,
)
from support.gpu_families import outputs
from support.gpu_values import pool
from support.graphs import quantized, ranged
from support.rules import REGISTRY, assert_same, op_names
from xtac.compiler import check
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import main_function
from xtac.dialects.tfl.versions import VERSION, computed_version, version_attribute
from xtac.targets.partitioning import operators
from xtac.targets.placement import Placement
from xtac.targets.tflite_gpu import TARGET

RULES = {rule.check.__name__: rule for rule in TARGET.rules}
IMAGE = (1, 4, 4, 8)
NARROW = quantized(0.02, bits=4)
BY_ROW = quantized([0.01, 0.02, 0.03, 0.04], axis=0)


def place(module):
    return Placement(TARGET, main_function(module))


def fit(module):
    TacPipeline(TARGET.name).manager(REGISTRY).run(REGISTRY.context(), module)
    return place(module)


def at_version(module, version):
    op = operators(main_function(module))[-1]
    op.attributes[VERSION] = version_attribute(version, computed_version(op))
    return module


def pair(make, broken, kept):
    return make(broken), make(kept)


def select(condition, first, second, kind=tfl.SelectV2Op):
    def body(b, scores, *choices):
        return b.op(kind, b.op(tfl.GreaterOp, scores, b.constant(0.0)), *choices)

    return graph(body, x(*condition), first, second)


def compared(*readers):
    def body(b, value):
        mask = b.op(tfl.GreaterOp, value, b.constant(0.0))
        return [b.op(tfl.TanhOp, read(b, mask)) for read in readers]

    return graph(body, x(*IMAGE))


def to_float(b, mask):
    return b.cast(mask, "float32")


def cast(given, made):
    return graph(lambda b, v: b.op(tfl.NegOp, b.cast(v, made)), x(1, 8, of=given))


def mean(axis, **options):
    return one(tfl.MeanOp, x(1, 4, 8), [axis], **options)


def padded(read, value=0.0):
    def body(b, image):
        amounts = b.ints([(0, 0), (1, 1), (1, 1), (0, 0)])
        return read(b, b.op(tfl.PadV2Op, image, amounts, b.constant(value)))

    return graph(body, x(*IMAGE))


def average(b, image):
    window = {"filter_height": 2, "filter_width": 2, "padding": "VALID"}
    return b.op(tfl.AveragePool2DOp, image, **window)


def maximum(b, image):
    return pool(b, image, padding="VALID")


def convolve(b, image):
    weights, bias = b.constant(np.ones((4, 3, 3, 8), np.float32)), b.constant([0.0] * 4)
    return b.op(tfl.Conv2DOp, image, weights, bias, padding="VALID")


def variable(b, *shape):
    state = b.constant(np.zeros(shape), "float32")
    state.owner.attributes[IS_VARIABLE] = UnitAttr()
    return state


def lstm(batch=1, activation="TANH"):
    def body(b, value, weights, bias):
        absent, states = b.none(), [variable(b, batch, 4) for _ in range(2)]
        operands = [value, *[weights] * 8, *[absent] * 3, *[bias] * 4, absent, absent, *states]
        return b.op(tfl.LSTMOp, *operands, fused_activation_function=activation, shape=(batch, 4))

    return graph(body, x(batch, 4), c(4, 4), c(4))


def basic_lstm(clip):
    shapes = [(1, 4), (1, 4), (1, 8), (1, 16)]
    options = {"fused_activation_function": "TANH", "cell_clip": clip, "shapes": shapes}
    return one(tfl.BasicLSTMOp, x(1, 4), x(1, 4), c(16, 8), c(16), x(1, 4), **options)


def sparse_addend(b, image, bias):
    layer = sparse_convolution(b, image, bias).owner
    return [layer.output, b.op(tfl.NegOp, layer.filter)]


def strided(mask):
    return one(tfl.StridedSliceOp, x(2, 4, 8), [0, 1, 0], [2, 3, 8], [1, 1, 1], end_mask=mask)


def dequantized(*shape):
    return graph(lambda b, v, w: b.op(tfl.MulOp, v, b.dequantize(w)), x(*shape), c(*shape, of=Q))


def counted(step):
    def body(b, marks):
        whole = b.op(tfl.MulOp, b.cast(marks, "float32"), b.constant(step))
        return b.cast(b.op(tfl.AddOp, whole, b.constant(1.0)), "int32")

    return stated(graph(body, x(1, 8, of="int32")), 0, 3)


def cases():
    """Where a case of litert-gpu does not serve."""
    tanh, image = one(tfl.TanhOp, x(4, 6)), x(*IMAGE)
    chosen, both = select(IMAGE, image, image), (x(1, 4, 4, 4), c(4))
    plain_gather = one(tfl.GatherOp, x(2, 4, 6), [3, 0], axis=1)
    doubling = [1, 8, 8, 4], c(4, 2, 2, 8), image
    halves = {"stride_h": 2, "stride_w": 2, "padding": "VALID"}
    return {
        "has_a_parser": (one(tfl.CeilOp, x(4, 6)), tanh),
        "custom_op_has_a_parser": gpu_cases.cases()["custom_op_is_known"],
        "kinds_are_allowed": (one(tfl.NegOp, x(4, of="int32")), one(tfl.NegOp, x(4))),
        "version_is_parsed": pair(
            lambda n: at_version(one(tfl.TransposeOp, x(4, 6), [1, 0]), n), 5, 4
        ),
        "axes_are_int32": pair(
            lambda k: graph(lambda b, v: b.op(tfl.SumOp, v, b.constant([1], k)), x(4, 8)),
            *("int64", "int32"),
        ),
        "choices_do_not_broadcast": (select(IMAGE, image, x(1, 1, 1, 8)), chosen),
        "comparison_leads_to_floats": (compared(to_float, to_float), compared(to_float)),
        "cast_is_known": (cast("uint8", "float32"), cast("int32", "float32")),
        "cast_of_bool_is_in_a_chain": (cast("bool", "float32"), compared(to_float)),
        "ranks_broadcast": pair(lambda s: one(tfl.AddOp, x(*s, 4, 8), c(1, 4, 8)), (2, 4), (1, 4)),
        "slices_an_image": pair(lambda n: one(tfl.SliceOp, x(*[4] * n), [1] * n, [2] * n), 2, 3),
        "choices_are_not_matrices": (select((4, 8), x(4, 8), x(4, 8)), chosen),
        "condition_broadcasts": pair(
            lambda s: select(s, x(2, 4, 8), x(2, 4, 8), tfl.SelectOp), (2,), (2, 4, 8)
        ),
        "sums_floats": pair(lambda k: one(tfl.CumsumOp, x(4, 8, of=k), 1), Q, "float32"),
        "marks_one_row": (one_hot(2, 3), one_hot(1, 3)),
        "weights_are_in_order": pair(
            lambda f: dense(x(4, 16), c(4, 16), weights_format=f), "SHUFFLED4x16INT8", "DEFAULT"
        ),
        "lstm_has_tanh": (lstm(activation="RELU"), lstm()),
        "basic_lstm_does_not_clip": (basic_lstm(3.0), basic_lstm(0.0)),
        "data_is_not_constant": (one(tfl.GatherOp, c(4, 6), x(2, of="int32")), plain_gather),
        "reads_each_once": (
            twice(tfl.BatchMatMulOp, x(2, 4, 4)),
            one(tfl.BatchMatMulOp, x(2, 4, 4), x(2, 4, 4)),
        ),
        "has_an_opencl_kernel": (one(tfl.FloorOp, x(4, 6)), tanh),
        "no_tensor_is_a_scalar": pair(
            lambda keep: one(tfl.SumOp, x(4, 8), [0, 1], keep_dims=keep), False, True
        ),
        "no_tensor_is_empty": pair(
            lambda n: one(tfl.ConcatenationOp, image, c(n, 4, 4, 8), axis=0), 0, 1
        ),
        "tensors_become_floats": pair(lambda k: one(tfl.ReshapeOp, x(8, of=k), [2, 4]), "int8", Q),
        "variables_belong_to_lstm": (
            graph(lambda b, v: b.op(tfl.AddOp, v, variable(b, 1, 4)), x(1, 4)),
            lstm(),
        ),
        "lstm_has_no_batch": (lstm(batch=2), lstm()),
        "weights_become_floats": pair(lambda k: dense(x(4, 8), c(4, 8, of=k)), NARROW, Q),
        "dequantized_constant_has_rank_4": (dequantized(1, 8), dequantized(1, 1, 1, 8)),
        "densifies_a_filter": (graph(sparse_addend, *both), graph(sparse_convolution, *both)),
        "constant_has_no_batch": pair(lambda n: one(tfl.MulOp, x(2, 2, 2, 4), c(n, 2, 2, 4)), 2, 1),
        "constant_choices_have_rank_4": pair(
            lambda v: select((1, 4, 8), *v), (c(1, 4, 8), x(1, 4, 8)), (x(1, 4, 8), c(1, 4, 8))
        ),
        "strided_slice_skips_the_batch": (strided(0), strided(1)),
        "condition_lines_up": pair(lambda s: select(s, x(2, 4, 8), x(2, 4, 8)), (4, 8), (1, 4, 8)),
        "gathers_without_batch": (
            at_version(one(tfl.GatherOp, x(2, 4, 6), [3, 0], axis=1, batch_dims=1), 1),
            plain_gather,
        ),
        "factors_have_one_batch": pair(
            lambda s: one(tfl.BatchMatMulOp, x(*s, 4, 8), x(*s, 8, 4)), (), (1,)
        ),
        "operands_line_up": pair(lambda s: one(tfl.MulOp, image, x(*s)), (8,), (1, 8)),
        "adds_to_a_whole_tensor": pair(
            lambda s: one(tfl.AddOp, *s), (x(1, 4, 4, 1), image), (image, x(1, 4, 4, 1))
        ),
        "rows_stay_in_place": pair(
            lambda keep: dense(x(1, 4, 8), c(4, 8), keep_num_dims=keep), False, True
        ),
        "mean_leaves_axes_in_place": (mean(2), mean(1)),
        "sums_where_it_should": pair(lambda axis: one(tfl.CumsumOp, x(4, 8), axis), 0, 1),
        "condition_fills_the_lanes": pair(
            lambda n: select((1, 4, 1), x(1, 4, n), x(1, 4, n)), 4, 5
        ),
        "upsampling_has_no_activation": pair(
            lambda f: at_version(
                one(tfl.TransposeConvOp, *doubling, fused_activation_function=f, **halves), 3
            ),
            "RELU",
            "NONE",
        ),
        "padding_survives_printing": pair(
            lambda value: padded(lambda b, v: b.op(tfl.TanhOp, v), value), 1e-7, 0.25
        ),
        "whole_floats_are_counted": (counted(4096.0), counted(16.0)),
        "merged_padding_is_neutral": (padded(convolve, 1.0), padded(convolve)),
    }


CASES = {**gpu_cases.cases(), **cases()}


@pytest.mark.parametrize("name", RULES)
def test_a_rule_is_the_reason_on_one_side_only(name):
    broken, kept = map(place, CASES[name])
    rule = RULES[name]
    assert (rule.text, rule.otherwise) in {(v.rule, v.answer) for v in broken.verdicts.values()}
    assert {verdict.rule for verdict in kept.verdicts.values()} == {""}


def test_padding_may_merge_into_a_maximum_that_it_cannot_win():
    assert not place(ranged(padded(maximum), 0, 1)).hazards
    assert place(ranged(padded(maximum), -1, 1)).hazards


def test_a_vanishing_floor_matters_only_in_float16():
    module = CASES["floor_does_not_vanish"][0]
    assert TARGET.precision is Precision.FP16
    assert not check(module, "tflite-gpu").is_whole
    assert check(module, "tflite-gpu", precision="fp32").is_whole


def test_it_says_that_its_rules_come_from_the_source():
    assert "source and not from a run" in TARGET.description
    assert "source" in TARGET.stack


CURED = """ranks_broadcast slices_an_image choices_are_not_matrices reads_each_once
    dequantized_constant_has_rank_4 constant_has_no_batch constant_choices_have_rank_4
    strided_slice_skips_the_batch condition_lines_up factors_have_one_batch operands_line_up
    adds_to_a_whole_tensor rows_stay_in_place mean_leaves_axes_in_place sums_where_it_should
    condition_fills_the_lanes merged_padding_is_neutral has_no_adjoint version_is_parsed
    constant_factor_is_a_matrix joined_constants_have_rank_4 batch_is_not_padded"""


@pytest.mark.parametrize("name", CURED.split())
def test_what_breaks_a_rule_is_cured(name):
    module = CASES[name][0].clone()
    before, placement = outputs(module), fit(module)
    assert_same(before, outputs(module))
    assert (placement.hazards, placement.left_on_host) == ([], 0), op_names(module)


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("data_is_not_constant", "gather"),
        ("has_an_opencl_kernel", "floor_div"),
        ("no_tensor_is_a_scalar", "squeeze"),
        ("weights_become_floats", "fully_connected"),
    ],
)
def test_what_would_fail_and_has_no_cure_stays_on_the_cpu(name, left):
    module = CASES[name][0].clone()
    before, placement = outputs(module), fit(module)
    assert_same(before, outputs(module))
    assert not placement.hazards
    on_host = [op.name for op in placement.verdicts if op not in placement.partition_of]
    assert on_host == [f"tfl.{left}"]


def test_weights_with_a_scale_for_each_row_reach_the_gpu():
    module = dense(x(1, 3, 8), c(4, 8, of=BY_ROW), c(4), keep_num_dims=True)
    assert place(module).left_on_host
    assert not fit(module).left_on_host
    assert op_names(module)[-3:] == ["fully_connected", "mul", "add"]


def test_a_choice_among_quantized_constants_is_folded():
    def body(b, value, *choices):
        chosen = b.op(tfl.SelectV2Op, b.constant([[True, False] * 4]), *choices)
        return b.op(tfl.AddOp, value, chosen)

    module = graph(body, x(1, 8, of=Q), c(1, 8, of=Q), c(1, of=Q))
    before = outputs(module)
    fit(module)
    assert_same(before, outputs(module))
    assert op_names(module)[-1:] == ["add"]
    assert "select_v2" not in op_names(module)


def test_padding_is_kept_apart_from_an_average():
    module = padded(average)
    assert place(module).hazards
    placement = fit(module)
    assert (placement.hazards, placement.left_on_host) == ([], 0)
