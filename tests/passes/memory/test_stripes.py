import itertools

import numpy as np
import pytest

from support import striped_models as m
from support.graphs import quantized, to_tflite
from support.quantized_models import weights
from xtac.dialects import tfl
from xtac.dialects.constants import constant_elements
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts
from xtac.dialects.tfl.windows import Sweep
from xtac.passes.memory.stripes.reach import Borders, reach_of
from xtac.passes.memory.stripes.stage import Stage
from xtac.targets.partitioning import operators


@pytest.mark.parametrize("element", [m.F32, m.Q8], ids=["float32", "int8"])
@pytest.mark.parametrize("name", m.STAGES)
def test_stripes_keep_the_bits(name, element):
    body, axis, *shapes = m.STAGES[name]
    wanted = m.bits_on_litert(m.model(body, element, *shapes))
    for borders, heights in zip(Borders, ([1, 3], [2], [1]), strict=True):
        striped = m.stripe(m.model(body, element, *shapes), axis, borders, heights)
        assert m.bits_on_litert(striped) == wanted


@pytest.mark.parametrize("taps", [1, 2, 3, 4, 5, 7])
def test_a_window_that_pads_for_itself_reads_what_it_did(taps):
    for stride, length in itertools.product([1, 2, 3, 4], range(8, 13)):
        module = m.model(lambda b, x: m.pool(b, x, taps, stride), m.F32, (1, length, 5, 1))  # noqa: B023
        reach = reach_of(*operators(main_function(module)), 1)

        def window(rows, index, padding, taps=taps, stride=stride):
            start = index * stride - Sweep.of(padding, len(rows), taps, stride).before
            return rows[max(start, 0) : start + taps]

        for start, stop in itertools.combinations(range(-(-length // stride) + 1), 2):
            take = reach.take(range(start, stop), Borders.ALL)
            padding = "SAME" if take.is_same else "VALID"
            assert take.border is None
            assert len(take.made) == Sweep.of(padding, len(take.read), taps, stride).outputs
            for row in range(start, stop):
                got = window(take.read, take.made.index(row), padding)
                assert got == window(range(length), row, "SAME")


@pytest.mark.parametrize("name", ["residual", "channels", "tokens"])
def test_no_weight_is_stored_twice(name):
    def stored(module):
        results = (
            x for op in module.walk() for x in op.results if constant_elements(x) is not None
        )
        return sum(facts(x).byte_size for x in results if facts(x).kind == "float32")

    body, axis, *shapes = m.STAGES[name]
    module = m.model(body, m.F32, *shapes)
    assert stored(module) == stored(m.stripe(module, axis, Borders.ALL, [1]))


def test_no_concatenation_has_over_ten_operands():
    module = m.stripe(m.model(m.residual, m.Q8, (1, 23, 2, 4)), 1, Borders.ALL, [1])
    joins = [len(op.values) for op in module.walk() if isinstance(op, tfl.ConcatenationOp)]
    assert joins == [10, 10, 3, 3]
    assert to_tflite(module)


def test_zeros_are_not_multiplied_by_an_infinite_weight():
    def body(b, x):
        return b.op(
            tfl.Conv2DOp, x, b.constant(np.full((1, 3, 3, 4), np.inf), m.F32), padding="SAME"
        )

    module = m.stripe(m.model(body, m.F32, m.IMAGE), 1, Borders.ALL, [4])
    assert not any(isinstance(op, tfl.PadOp) for op in module.walk())


def _shared_filter(b, x):
    w = weights(b, 16, 1, 1, 4)
    b.op(tfl.Conv2DOp, x, w, padding="SAME")
    return b.op(tfl.Conv2DOp, x, w, padding="SAME")


@pytest.mark.parametrize(
    ("body", "element", "axis"),
    [
        (lambda b, x: b.op(tfl.Conv2DOp, x, weights(b, 4, 1, 1, 4), padding="SAME"), m.F32, 1),
        (lambda b, x: b.op(tfl.Conv2DOp, x, weights(b, 16, 1, 1, 2), padding="SAME"), m.Q8, 3),
        (_shared_filter, m.Q8, 3),
        (lambda b, x: b.op(tfl.MeanOp, x, b.ints([1]), keep_dims=True), m.F32, 1),
        (lambda b, x: b.op(tfl.SoftmaxOp, x), m.F32, 3),
        (lambda b, x: b.concatenation([x, x], -3), m.F32, 1),
        (lambda b, x: b.reshape(x, (1, 10, 13, 4)), m.F32, 1),
        (lambda b, x: b.op(tfl.ResizeBilinearOp, x, b.ints([39, 30])), m.F32, 1),
        (
            lambda b, x: b.op(tfl.ResizeBilinearOp, x, b.ints([26, 20]), align_corners=True),
            m.F32,
            1,
        ),
        (lambda b, x: b.op(tfl.ReluOp, x), quantized([0.1] * 13, axis=1), 1),
    ],
    ids=[
        "hybrid",
        "groups",
        "shared",
        "mean",
        "softmax",
        "join",
        "reshape",
        "thirds",
        "corners",
        "scales",
    ],
)
def test_an_op_is_not_cut_where_its_rows_depend_on_each_other(body, element, axis):
    assert reach_of(operators(main_function(m.model(body, element, m.IMAGE)))[-1], axis) is None


def test_a_stage_ends_at_a_tensor_that_is_needed_whole():
    def body(b, x):
        y = m.conv(b, x, 4)
        return b.op(tfl.MulOp, y, b.op(tfl.MeanOp, y, b.ints([1, 2]), keep_dims=True))

    ops = operators(main_function(m.model(body, m.F32, m.IMAGE)))
    assert Stage.of(ops, 1) is None
    assert Stage.of(ops[2:], 1)
