"""The xnnpack target's reasons, partitioning and costs."""

import numpy as np
import pytest

from support.graphs import build, quantized, tensor
from support.xnnpack_cases import cases
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.targets.placement import Placement
from xtac.targets.target import Answer
from xtac.targets.xnnpack import TARGET

CASES = cases()


def place(body, *types):
    return Placement(TARGET, main_function(build(body, *types)))


def names(placement):
    return [[tfl.builtin_name(op) for op in group] for group in placement.partitions]


def weights(b, *shape, of="float32"):
    return b.constant(np.ones(shape), of)


def depthwise(b, x, size, **options):
    operands = weights(b, 1, size, size, 32), weights(b, 32)
    return b.op(tfl.DepthwiseConv2DOp, x, *operands, padding="SAME", **options)


@pytest.mark.parametrize(
    ("case", "answer", "reason"),
    [
        ("Add f32", Answer.TAKES, "; "),
        ("Sign f32", Answer.REFUSES, "it has a kernel for the op; the op is SIGN"),
        ("Softmax i8", Answer.REFUSES, "tensors are float32 or float16; type is int8"),
        ("join 6", Answer.REFUSES, "it joins 2 to 5 tensors; it joins 6"),
        ("stride 2", Answer.REFUSES, "strides are 1; strides are [1, 2]"),
        (
            "tfl.fully_connected (1, 2, 1, 2, 1, 2, 4) {}",
            Answer.FAILS_LATE,
            "tensors have at most 6 dimensions; rank is 7 (1x2x1x2x1x2x4)",
        ),
        (
            "slice 2:0",
            Answer.MISCOMPUTES,
            "no end is 0; that of axis 0 is, which it reads as the whole length",
        ),
    ],
)
def test_reasons(case, answer, reason):
    *_, verdict = Placement(TARGET, main_function(CASES[case]())).verdicts.values()
    assert (verdict.answer, verdict.reason) == (answer, reason)


def test_every_region_is_delegated():
    def body(b, x):
        return b.op(tfl.AbsOp, b.op(tfl.SignOp, b.op(tfl.NegOp, x)))

    assert names(place(body, tensor(4))) == [["NEG"], ["ABS"]]


@pytest.mark.parametrize(
    ("reader", "taken"), [(tfl.MulOp, [["DEQUANTIZE", "MUL"]]), (tfl.PowOp, [])]
)
def test_expanded_weights_go_with_their_reader(reader, taken):
    def body(b, x):
        return b.op(reader, x, b.dequantize(weights(b, 4, of="float16")))

    assert names(place(body, tensor(4))) == taken


@pytest.mark.parametrize(("of", "taken"), [("f32", 3), ("i32", 0)])
def test_a_handle_goes_with_its_variable(of, taken):
    assert len(Placement(TARGET, main_function(CASES[f"variable {of}"]())).partition_of) == taken


def test_every_case_has_a_cost_on_both_sides():
    for name, make in CASES.items():
        for op in Placement(TARGET, main_function(make())).verdicts:
            assert 0 <= TARGET.op_cost(op) < 1e4, name
            assert 0 <= TARGET.host_cost(op) < 1e4, name


def test_costs_are_estimates_until_calibrated():
    assert not TARGET.costs.measured


def test_a_depthwise_filter_of_over_25_taps_is_far_slower():
    small, large = (
        place(lambda b, x, n=n: depthwise(b, x, n), tensor(1, 20, 20, 32)) for n in (5, 6)
    )
    assert large.cost > 4 * small.cost


def test_what_a_convolution_absorbs_is_free():
    def padded(b, x):
        border = [[0, 0], [1, 1], [1, 1], [0, 0]]
        return b.op(tfl.ReluOp, depthwise(b, b.pad(x, border), 3))

    plain = place(lambda b, x: depthwise(b, x, 3), tensor(1, 22, 22, 32))
    assert place(padded, tensor(1, 20, 20, 32)).cost == pytest.approx(plain.cost)


def test_a_short_inner_loop_is_dear():
    def cost(axes):
        return place(lambda b, x: b.op(tfl.MeanOp, x, b.ints(axes)), tensor(900, 8, 4)).cost

    assert cost([0, 2]) > 3 * cost([0])


def test_a_refused_8_bit_op_costs_more_than_its_float_twin():
    def cost(of):
        types = tensor(200, 100, of=of), tensor(200, 1, of=of)
        return place(lambda b, x, y: b.op(tfl.SquaredDifferenceOp, x, y), *types).cost

    assert cost(quantized()) > 10 * cost("float32")


def test_a_write_that_touches_only_the_boundary_is_taken_but_not_visible():
    def body(b, x):
        handle = b.op(tfl.VarHandleOp, element="resource", shape=(), shared_name="v")
        old = b.op(tfl.ReadVariableOp, handle, element="float32", shape=(4,))
        y = b.op(tfl.NegOp, b.op(tfl.SignOp, b.op(tfl.AddOp, x, old)))
        b.ops(tfl.AssignVariableOp, handle, b.op(tfl.AbsOp, y), shapes=[])
        return y

    placement = place(body, tensor(4))
    assert names(placement)[1] == ["NEG", "ABS", "ASSIGN_VARIABLE"]
    assert (len(placement.partition_of), TARGET.count_visible(placement.partitions)) == (6, 4)


def test_the_activation_of_arithmetic_is_a_pass_of_its_own():
    def fused(b, x):
        return b.op(tfl.AddOp, x, x, fused_activation_function="RELU")

    apart = place(lambda b, x: b.op(tfl.ReluOp, b.op(tfl.AddOp, x, x)), tensor(9000))
    assert place(fused, tensor(9000)).cost == pytest.approx(apart.cost)


def test_activations_that_fit_no_cache_cost_more():
    small, large = (place(lambda b, x: b.op(tfl.ExpOp, x), tensor(n << 18)) for n in (1, 32))
    assert large.cost > 1.5 * 32 * small.cost


def test_a_run_of_elementwise_ops_between_bytes_costs_one_lookup():
    def cost(*kinds, is_shared=False):
        def body(b, q):
            y = x = b.dequantize(q)
            for kind in kinds:
                y = b.op(kind, y)
            return [b.quantize(y, quantized()), *[x] * is_shared]

        return place(body, tensor(9000, of=quantized())).cost

    lookup = place(lambda b, q: b.op(tfl.TanhOp, q), tensor(9000, of=quantized())).cost
    assert cost(tfl.GeluOp, tfl.ExpOp) == pytest.approx(lookup)
    assert cost(tfl.GeluOp, is_shared=True) > 2 * lookup
    assert cost(*[tfl.GeluOp] * 9) > 9 * lookup
    assert cost(tfl.GeluOp, tfl.SignOp) > 2 * lookup
