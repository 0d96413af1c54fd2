"""What the range analysis knows, where it stops, and what it costs."""

import tracemalloc
from math import inf, sqrt

import numpy as np
import pytest
from xdsl.dialects.builtin import StringAttr, UnitAttr

from support.graphs import build, quantized, tensor
from support.hard_ops import IDIOMS, INTS, ROWS, STEPS, USES
from support.ranges import state
from xtac.compiler import default_registry
from xtac.dialects import intervals, tfl
from xtac.dialects.constants import IS_VARIABLE
from xtac.dialects.construction import set_operand
from xtac.dialects.ranges import ANY, Range
from xtac.dialects.semantics import range_rules
from xtac.dialects.tfl.range_analysis import range_of, remembering_ranges

INT32, LONGEST = Range(-(2**31), 2**31 - 1), 2**31 - 1
IMAGE, DYNAMIC = tensor(1, 2, 2, 2), tensor(-1, 4, of="int32")
FILTER = np.array([[1, -2], [3, 0.5]], "f")


def result(body, type=ROWS, bounds=None):
    module = build(body, type)
    state(module.body.block.first_op, [bounds])
    return module.body.block.first_op.body.block.last_op.operands[0]


def op(kind, *constants, **options):
    return lambda b, x: b.ops(kind, x, *map(b.constant, constants), **options)


def chain(*bodies):
    def body(b, x):
        for step in bodies:
            (x,) = step(b, x)
        return x

    return body


def idiom(name):
    return IDIOMS[name].body


def half_layer(b, x):
    return b.op(tfl.FullyConnectedOp, x, b.dequantize(b.constant(FILTER.astype("float16"))))


def byte_layer(b, x):
    weights = b.constant([[2, -4], [12, 2]], quantized([0.5, 0.25], axis=0))
    return b.op(tfl.FullyConnectedOp, x, b.dequantize(weights))


def wrapped_index(b, x):
    is_negative = b.op(tfl.LessOp, x, b.constant(0))
    return b.op(tfl.SelectOp, is_negative, b.op(tfl.AddOp, x, b.constant(100)), x)


@pytest.mark.parametrize(
    ("body", "type", "bounds", "expected"),
    [
        (op(tfl.ReluOp), ROWS, None, Range(0, inf, True)),
        (op(tfl.AddOp, 1.0, fused_activation_function="RELU6"), ROWS, None, Range(0, 6, True)),
        (chain(op(tfl.MaximumOp, -2.0), op(tfl.MinimumOp, 3.0)), ROWS, None, Range(-2, 3, True)),
        (op(tfl.MaximumOp, 2.0), ROWS, (-inf, 5), Range(2, 5)),
        (op(tfl.SquareOp), ROWS, (-3, 2), Range(0, 9)),
        (op(tfl.AbsOp), ROWS, (-3, -2), Range(2, 3)),
        (op(tfl.GeluOp), ROWS, (-50, 50), Range(-0.171, 50)),
        (op(tfl.HardSwishOp), ROWS, (-50, 50), Range(-0.375, 50)),
        (op(tfl.EluOp), ROWS, None, Range(-1, inf, True)),
        (op(tfl.LogisticOp), ROWS, (-inf, inf), Range(0, 1)),
        (op(tfl.TanhOp), ROWS, None, Range(-1, 1, True)),
        (op(tfl.SoftmaxOp), ROWS, (-1e9, 1e9), Range(0, 1)),
        (op(tfl.LogSoftmaxOp), ROWS, (-5, 5), Range(-10 - np.log(19), 0)),
        (op(tfl.L2NormalizationOp), ROWS, (0, 1e30), Range(0, 1)),
        (op(tfl.ExpOp), ROWS, (-inf, 0), Range(0, 1)),
        (op(tfl.ExpOp), ROWS, (0, 89), Range(1, inf)),
        (op(tfl.LogOp), ROWS, (-1, 1), Range(-inf, 0, True)),
        (chain(op(tfl.NegOp), op(tfl.RsqrtOp)), ROWS, (-4, 0), Range(-inf, inf)),
        (op(tfl.MulOp, 0.0), ROWS, (0, inf), Range(0, 0, True)),
        (op(tfl.DivOp, 255.0), ROWS, (0, 255), Range(0, 1)),
        (idiom("squared"), ROWS, None, Range(0, inf, True)),
        (idiom("swish"), ROWS, (-50, 50), Range(-0.279, 50)),
        (idiom("hard_swish"), ROWS, (-50, 50), Range(-3, 50)),
        (idiom("below_maximum"), ROWS, (-4, 4), Range(-8, 0)),
        (idiom("softmax"), ROWS, (-1e9, 1e9), Range(0, 1)),
        (idiom("rms_norm"), ROWS, (-1e9, 1e9), Range(-sqrt(19), sqrt(19))),
        (idiom("layer_norm"), ROWS, (0, 255), Range(-sqrt(19), sqrt(19))),
        (op(tfl.PadOp, [[1, 1], [0, 0]]), ROWS, (2, 3), Range(0, 3)),
        (op(tfl.PadV2Op, [[1, 1], [0, 0]], 7.0), ROWS, (2, 3), Range(2, 7)),
        (op(tfl.AveragePool2DOp, filter_height=2, filter_width=2), IMAGE, (2, 3), Range(2, 3)),
        (op(tfl.ResizeBilinearOp, [5, 5]), IMAGE, (0, 3), Range(0, 3)),
        (op(tfl.SumOp, [1]), ROWS, (1, 2), Range(19, 38)),
        (op(tfl.MeanOp, [1]), ROWS, (1, 2), Range(1, 2)),
        (op(tfl.SumOp, [0]), tensor(-1, 4), (0, 2), Range(0, inf)),
        (op(tfl.SumOp, [1]), tensor(-1, 4), (0, 2), Range(0, 8)),
        (op(tfl.FullyConnectedOp, FILTER, [1.0, -1]), IMAGE, (0, 1), Range(-1, 2.5)),
        (
            op(tfl.Conv2DOp, FILTER.reshape(2, 1, 1, 2), padding="VALID"),
            IMAGE,
            (1, 2),
            Range(-3, 7),
        ),
        (half_layer, IMAGE, (0, 1), Range(-2, 3.5)),
        (byte_layer, IMAGE, (0, 1), Range(-2, 3.5)),
        (op(tfl.BatchMatMulOp, FILTER), IMAGE, (0, 1), Range(-2, 4)),
        (lambda b, x: b.op(tfl.BatchMatMulOp, x, x), IMAGE, (-1, 3), Range(-6, 18)),
        (op(tfl.RFFT2dOp, [2, 16], element="complex64"), ROWS, (-1, 1), Range(-32, 32)),
        (op(tfl.DequantizeOp, element="float32"), STEPS, None, Range(-9.31, 8.54)),
        (op(tfl.QuantizeOp, element=quantized(0.5)), ROWS, (-1.2, 1e3), Range(-1.5, 63.5)),
        (op(tfl.QuantizeOp, element=quantized(0.5)), ROWS, (0, inf), Range(-64, 63.5)),
        (op(tfl.AddOp, np.int8(1), fused_activation_function="RELU"), STEPS, None, Range(0, 8.54)),
    ],
)
def test_a_range_of_reals_is_tight(body, type, bounds, expected):
    found = range_of(result(body, type, bounds))
    assert found.nan == expected.nan
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), rel=1e-4, abs=0)


@pytest.mark.parametrize(
    ("body", "type", "bounds", "expected"),
    [
        (op(tfl.NegOp), tensor(of="int8"), (-0.5, 1e9), Range(-127, 0)),
        (
            op(tfl.MulOp, np.int64(2**40 + 1)),
            tensor(of="int64"),
            (0, 2**20 + 1),
            Range(0, (2**40 + 1) * (2**20 + 1)),
        ),
        (op(tfl.AddOp, 1), INTS, (0, LONGEST), INT32),
        (op(tfl.AbsOp), INTS, None, INT32),
        (op(tfl.FloorModOp, 7), INTS, None, Range(0, 6)),
        (op(tfl.FloorDivOp, 4), INTS, (-5, 9), Range(-2, 2)),
        (op(tfl.DivOp, -4), INTS, (-5, 9), Range(-2, 1)),
        (op(tfl.CastOp, element="int32"), ROWS, (-1.5, 2.9), Range(-1, 2)),
        (op(tfl.CastOp, element="int32"), ROWS, (0, 2**31), Range(0, LONGEST)),
        (chain(op(tfl.Relu6Op), op(tfl.CastOp, element="int64")), ROWS, None, Range(0, 6)),
        (idiom("masked_index"), ROWS, None, Range(-1, 695)),
        (op(tfl.CastOp, element="int32"), STEPS, None, Range(-128, 127)),
        (
            chain(op(tfl.LessOp, 0.0), op(tfl.CastOp, element="int32"), op(tfl.CumsumOp, 1)),
            ROWS,
            None,
            Range(0, 19),
        ),
        (op(tfl.GreaterEqualOp, 2.0), ROWS, (2, 3), Range(1, 1)),
        (wrapped_index, INTS, (0, 99), Range(0, 99)),
        (op(tfl.SumOp, [0]), DYNAMIC, (0, 1), INT32),
        (op(tfl.ReduceMaxOp, [0]), DYNAMIC, (0, 1), Range(INT32.low, 1)),
        (op(tfl.ArgMaxOp, 1, element="int64"), DYNAMIC, None, Range(0, 3)),
        (op(tfl.ArgMaxOp, 0, element="int64"), DYNAMIC, None, Range(0, LONGEST - 1)),
        (op(tfl.ShapeOp, element="int64"), ROWS, None, Range(3, 19)),
        (op(tfl.ShapeOp, element="int64"), DYNAMIC, None, Range(0, LONGEST)),
        (op(tfl.RangeOp, 10, 1), tensor(of="int32"), (2, 5), Range(2, 9)),
        (lambda b, x: b.op(tfl.GatherOp, b.ints([4, 9, 6]), x), INTS, None, Range(4, 9)),
        (lambda b, x: b.ops(tfl.TopKV2Op, x, b.ints(2))[1], INTS, None, Range(0, 18)),
    ],
)
def test_a_range_of_integers_is_exact(body, type, bounds, expected):
    found = range_of(result(body, type, bounds))
    assert found == expected and isinstance(found.low, int) and isinstance(found.high, int)


def test_a_maximum_that_broadcasts_across_its_rows_bounds_nothing():
    def body(b, x):
        return b.op(tfl.SubOp, x, b.op(tfl.ReduceMaxOp, x, b.ints([1])))

    assert range_of(result(body, tensor(3, 3), (0, 1))) == Range(-1, 1)


def test_a_variable_tensor_holds_more_than_its_first_value():
    zeros = result(lambda b, x: b.constant([0.0]))
    assert range_of(zeros) == Range(0, 0)
    zeros.owner.attributes[IS_VARIABLE] = UnitAttr()
    assert range_of(zeros) == ANY


@pytest.mark.parametrize("use", USES[::3], ids=lambda use: use.name)
def test_a_damaged_op_has_a_range(use):
    """Each operand in turn is of another type, is absent, or is the op's own result."""
    others = []

    def body(b, *inputs):
        arrays = np.zeros((0, 2), "f"), 9, [[[True]]], np.array([b"a"], object)
        others.extend([b.none(), *map(b.constant, arrays)])
        return use.body(b, *inputs)

    module = build(body, *use.types)
    state(module.body.block.first_op, [(0, 1)] * len(use.types))
    value = module.body.block.first_op.body.block.last_op.operands[0]
    for index, operand in enumerate(list(value.owner.operands)):
        for other in (*others, value, operand):
            set_operand(value.owner, index, other)
            assert range_of(value).low <= range_of(value).high


def test_a_long_chain_is_walked_once_and_without_recursion(monkeypatch):
    def body(b, x):
        one = b.constant(1)
        for _ in range(3000):
            x = b.op(tfl.AddOp, x, one)
        return x

    last, add, sums = result(body, INTS, (0, 1)), intervals.add, []
    monkeypatch.setattr(intervals, "add", lambda x, y: sums.append(x) or add(x, y))
    with remembering_ranges():
        ranges = [range_of(x) for made in reversed(last.owner.parent.ops) for x in made.results]
    assert ranges[0] == Range(3000, 3001) and len(sums) == 3000


@pytest.mark.parametrize(("bounds", "most_bytes"), [(None, 1 << 16), ((0, 1), 1 << 22)])
def test_weights_are_not_copied_and_are_read_only_for_a_bounded_input(bounds, most_bytes):
    value = result(op(tfl.FullyConnectedOp, np.ones((2048, 2048), "f")), tensor(1, 2048), bounds)
    tracemalloc.start()
    found = range_of(value)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < most_bytes and found.high == pytest.approx(2048 if bounds else inf, rel=1e-3)


def test_a_plugin_gives_a_custom_op_a_range(monkeypatch):
    def body(b, x):
        custom = {
            "custom_code": StringAttr("Halve"),
            "custom_option": tfl.attributes.ConstBytesAttr(b""),
        }
        return b.insert(tfl.CustomOp.create(operands=[x], result_types=[x.type], properties=custom))

    value = result(body, ROWS, (0, 8))
    assert range_of(value) == ANY
    monkeypatch.setattr(range_rules, "_entries", dict(range_rules._entries))
    default_registry().add_range_rule(
        "tfl.custom:Halve", lambda op, x: Range(x.low / 2, x.high / 2, x.nan)
    )
    assert range_of(value) == Range(0, 4)
