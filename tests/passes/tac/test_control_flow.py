"""Which way a function with loops, branches or missing shapes is fitted, and what is predicted."""

import numpy as np
import pytest

from support.control_flow import (
    branch,
    counted,
    dense,
    set_by_slices,
    with_dynamic,
    without_shapes,
)
from support.graphs import build, noise, tensor, to_tflite
from support.oracle import Refused, Runner
from support.rules import REGISTRY, op_names
from xtac.compiler import load, verify
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.dialects import tfl
from xtac.dialects.symbols import functions_of, main_function
from xtac.dialects.tensors import facts
from xtac.passes.tac.attributes import TRIED, applied_rewrites, strings_of
from xtac.targets.partitioning import operators
from xtac.targets.placement import Placement

ROW, COUNT = tensor(1, 4), tensor(of="int32")
GPU = REGISTRY.targets["litert-gpu"]


def fitted(module, target="litert-gpu", **options):
    result, ctx = load(to_tflite(module)), REGISTRY.context()
    TacPipeline(target, **options).manager(REGISTRY).run(ctx, result)
    assert not ctx.diagnostics
    return result


def rules(module):
    return [step.rule for f in functions_of(module).values() for step in applied_rewrites(f)]


def on_gpu(module):
    return Placement(GPU, main_function(module))


def assert_same(module, result, *inputs):
    wanted, got = Runner(module)(inputs), Runner(result)(inputs)
    np.testing.assert_allclose(got[0], wanted[0], atol=1e-6)


def layers(turns, width=4, last=tfl.TanhOp):
    def whole(b, x):
        return counted(b, turns, [x], lambda i, y: [b.op(last, dense(b, y))])

    return build(whole, tensor(1, width))


def test_only_the_loop_that_gains_is_unrolled():
    def whole(b, x):
        (x,) = counted(b, 3, [x], lambda i, y: [b.op(tfl.TanhOp, dense(b, y))])
        return counted(
            b, 3, [x], lambda i, y: [b.cast(b.op(tfl.SignOp, b.cast(y, "float64")), "float32")]
        )

    result = fitted(build(whole, ROW))
    assert op_names(result)[-3:] == ["fully_connected", "tanh", "while"]
    assert on_gpu(result).left_on_host == 1
    tried = strings_of(operators(main_function(result))[-1].attributes[TRIED])
    assert "loop-is-its-turns: more ops would then stay on the CPU, or go wrong" in tried


@pytest.mark.parametrize(("turns", "is_unrolled"), [(250, True), (420, False)])
def test_the_file_grows_by_half_and_64_kb_at_most(turns, is_unrolled):
    module = layers(turns)
    result = fitted(module)
    assert ("while" not in op_names(result)) == is_unrolled
    assert len(to_tflite(result)) <= 1.5 * len(to_tflite(module)) + 64_000


def test_the_ops_that_cure_each_turn_count_towards_the_growth():
    result = fitted(layers(150, last=tfl.LogSoftmaxOp))
    assert "while" in op_names(result) and len(to_tflite(result)) < 10_000


def test_xnnpack_keeps_a_loop_whose_weights_it_would_pack_for_each_turn():
    kept = ["while" in op_names(fitted(layers(8, width), "xnnpack")) for width in (4, 64)]
    assert kept == [False, True]


def test_xnnpack_keeps_a_branch_that_saves_work():
    def whole(b, x, level):
        test = b.op(tfl.LessOp, level, b.constant(0.0))
        return branch(b, test, lambda: [dense(b, x)], lambda: [b.op(tfl.AbsOp, x)])

    module = build(whole, tensor(64, 128), tensor())
    assert "if" in op_names(fitted(module, "xnnpack"))
    assert not on_gpu(fitted(module)).left_on_host


def sequence():
    """It writes a row in each turn, as often as an input says, from a layer that none changes."""

    def whole(b, x, count):
        def turn(i, rows, state, x):
            state = b.op(tfl.TanhOp, b.op(tfl.AddOp, dense(b, state), dense(b, x, seed=1)))
            return [set_by_slices(b, rows, i, state), state, x]

        x = b.op(tfl.AbsOp, x)
        return counted(b, count, [b.constant(np.zeros((5, 4)), "float32"), x, x], turn)[0]

    return build(whole, ROW, COUNT)


def test_a_loop_that_stays_is_hoisted_from_and_comes_to_load():
    module = sequence()
    assert on_gpu(load(to_tflite(module))).obstacles
    result = fitted(module)
    assert {"invariants-leave-loop", "slices-around-row-are-update"} <= set(rules(result))
    placed = on_gpu(result)
    assert not placed.hazards and placed.left_on_host == 1
    assert "fully_connected" in op_names(result)
    for count in (0, 3, 5):
        assert_same(module, result, noise((1, 4), "f"), np.array(count, np.int32))


def test_verification_compares_a_body_less_what_was_hoisted(tmp_path):
    """No call of the whole model shows a wrong body, if the loop runs only on other inputs."""

    def whole(b, x, count):
        def turn(i, y, x):
            return [b.op(tfl.LogSoftmaxOp, b.op(tfl.AddOp, y, dense(b, x))), x]

        late = b.op(tfl.MinimumOp, b.op(tfl.SubOp, count, b.ints(1 << 20)), b.ints(2))
        return counted(b, late, [x := b.op(tfl.AbsOp, x), x], turn)[0]

    module = build(whole, ROW, COUNT)
    (tmp_path / "in.tflite").write_bytes(to_tflite(module))
    result = fitted(module)
    assert "invariants-leave-loop" in rules(result)
    statuses = []
    for _ in range(2):
        (tmp_path / "out.tflite").write_bytes(to_tflite(result))
        statuses.append(verify(tmp_path / "in.tflite", tmp_path / "out.tflite").status)
        sums = (op for op in result.walk() if isinstance(op, tfl.AddOp) and op.output.type == ROW)
        next(sums).fused_activation_function = "RELU"
    assert statuses == ["same", "different"]


def test_each_prefix_of_the_rewrites_is_right_so_that_they_can_be_bisected():
    module, inputs = sequence(), (noise((1, 4), "f"), np.array(2, np.int32))
    steps = [s for f in functions_of(fitted(module)).values() for s in applied_rewrites(f)]
    for count, step in enumerate(steps, 1):
        function = step.site.partition(".")[0]
        own = sum(s.site.startswith(f"{function}.") for s in steps[:count])
        result = fitted(module, stop_after=f"{function}.{own}")
        assert rules(result) == [s.rule for s in steps[:count]]
        assert_same(module, result, *inputs)


def test_a_skipped_rule_leaves_the_loop():
    assert "while" in op_names(fitted(layers(2), skip=("loop-is-its-turns@0.0",)))


@pytest.mark.parametrize(("joins", "actual"), [(False, None), (True, "a turn makes 1x4 into 2x4")])
def test_a_loop_stops_the_model_from_loading_only_if_its_tensors_grow(joins, actual):
    def whole(b, x):
        def turn(i, y):
            return [b.concatenation([y, y], 0) if joins else b.op(tfl.TanhOp, y)]

        return counted(b, 2, [x], turn, [with_dynamic(x)])

    placed = on_gpu(load(to_tflite(build(whole, tensor(-1, 4)))))
    assert [placed.verdicts[op].actual for op in placed.obstacles] == [actual] * joins


def upsampling(b, x):
    size = b.op(tfl.MulOp, b.slice(b.op(tfl.ShapeOp, x, element="int32"), [1], [2]), b.ints(2))
    shape = (facts(x).shape[0], -1, -1, 4)
    y = b.op(tfl.ResizeNearestNeighborOp, x, b.op(tfl.AbsOp, size), shape=shape)
    return b.op(tfl.TanhOp, y)


@pytest.mark.parametrize("target", ["litert-gpu", "xnnpack"])
def test_missing_shapes_are_inferred_and_a_resize_is_right_or_raises(target):
    module = without_shapes(build(upsampling, tensor(1, 3, 5, 4)))
    result = fitted(module, target)
    assert not on_gpu(result).left_on_host or target == "xnnpack"
    for shape in ((1, 3, 5, 4), (2, 3, 5, 4), (1, 5, 3, 4), (1, 6, 5, 4)):
        x = noise(shape, "f")
        must_run = shape[1:] == (3, 5, 4) and (shape[0] == 1 or target == "xnnpack")
        if must_run or not isinstance(Runner(result)([x]), Refused):
            assert_same(module, result, x)


@pytest.mark.parametrize("target", ["litert-gpu", "xnnpack"])
def test_a_model_that_gains_nothing_from_its_shapes_stays_without(target):
    def body(b, x):
        return b.op(tfl.MeanOp, b.op(tfl.TanhOp, x), b.ints([1, 2]), keep_dims=True)

    module = without_shapes(build(body, tensor(1, 3, 3, 4)))
    assert not on_gpu(module).left_on_host
    assert to_tflite(fitted(module, target)) == to_tflite(load(to_tflite(module)))


def test_the_prediction_sees_the_ranks_that_the_runtime_will():
    def body(b, x):
        return b.reshape(b.op(tfl.TanhOp, b.reshape(x, (1, 2, 1, 2, 1))), (4,))

    assert on_gpu(without_shapes(build(body, ROW))).left_on_host == 3
