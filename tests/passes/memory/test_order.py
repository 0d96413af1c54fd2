"""The order of ops with the least peak."""

import random

import numpy as np
import pytest

from support.arena_judge import in_arena
from support.graphs import build, tensor, to_tflite
from support.schema_models import OPS, REGISTRY, Draft
from support.tangles import tangle
from xtac.compiler import load
from xtac.compiler.formats.tflite.exporter import exported_operators
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.memory.order import order_ops
from xtac.passes.memory.schedules import Schedule, Step, Tensor
from xtac.targets.memory.arena import ARENA
from xtac.targets.memory.model import PLANNED
from xtac.targets.partitioning import operators


def random_steps(seed, count):
    rng = random.Random(seed)
    sources = [rng.sample(range(n), min(n, rng.choice([0, 1, 1, 2]))) for n in range(count)]
    readers = [sum(1 << m for m in range(count) if n in sources[m]) for n in range(count)]
    tensors = [Tensor(rng.randint(1, 99), bits or 1 << count) for bits in readers]
    return [
        Step(
            sum(1 << n for n in read),
            made.size,
            rng.choice([0, 0, 30]),
            [tensors[n] for n in read],
            [tensors[n] for n in read if tensors[n].size >= made.size and rng.random() < 0.3],
        )
        for read, made in zip(sources, tensors, strict=True)
    ]


def every_order(steps, done=()):
    if len(done) == len(steps):
        yield done
    for n, step in enumerate(steps):
        if n not in done and not step.after & ~sum(1 << m for m in done):
            yield from every_order(steps, (*done, n))


@pytest.mark.parametrize("seed", range(40))
def test_no_order_of_a_narrow_graph_is_better(seed):
    steps = random_steps(seed, 7)
    schedule, orders = Schedule(steps, 0), list(every_order(steps))
    assert tuple(best := schedule.best()) in orders
    assert schedule.peak(best) == min(map(schedule.peak, orders))


def spread(b, x):
    return b.op(tfl.BroadcastToOp, x, b.ints([100, 16]))


def summed(b, x):
    return b.op(tfl.SumOp, x, b.ints([0]))


def test_a_wide_graph_goes_branch_by_branch():
    def body(b, x):
        wide = [spread(b, b.op(tfl.AddOp, x, b.constant(n, "float32"))) for n in range(60)]
        return b.op(tfl.AddNOp, *(summed(b, y) for y in wide))

    module = build(body, tensor(16))
    before = in_arena(to_tflite(module), calls=1)
    assert order_ops(module)
    module.verify()
    after = in_arena(to_tflite(module), calls=1)
    assert after.outputs == before.outputs
    assert before.planned > 60 * 6400 and after.planned < 6400 + 62 * 64


@pytest.mark.parametrize("seed", range(8))
def test_it_is_never_worse_and_changes_nothing_for_no_gain(seed):
    module = tangle(seed, ops=10)
    given, total = to_tflite(module), ARENA.measure(module).total
    if order_ops(module):
        assert ARENA.measure(module).total < total
        assert in_arena(to_tflite(module), calls=1).outputs == in_arena(given, calls=1).outputs
    else:
        assert to_tflite(module) == given


def test_a_variable_is_read_before_it_is_written_though_later_would_be_smaller():
    def body(b, x):
        handle = b.op(tfl.VarHandleOp, shared_name="v", element="resource", shape=())
        early = spread(b, b.op(tfl.NegOp, x))
        old = b.op(tfl.ReadVariableOp, handle, element="float32", shape=(100, 16))
        b.ops(tfl.AssignVariableOp, handle, spread(b, x), shapes=[])
        return summed(b, early), old

    module = build(body, tensor(16))
    before = in_arena(to_tflite(module), calls=3)
    assert order_ops(module)
    after = in_arena(to_tflite(module), calls=3)
    assert after.outputs == before.outputs and after.planned < before.planned


@pytest.mark.parametrize(("edges", "moves"), [([], True), ([2, 4], False)])
def test_control_dependencies_stay_true(edges, moves):
    """The edge is from the second broadcast to the first sum."""
    draft = Draft()
    x = draft.input((16,))
    shape, axis = (draft.tensor([len(v)], np.int32(v), type=2) for v in ([100, 16], [0]))
    wide = [draft.op(OPS.BROADCAST_TO, [x, shape], [draft.tensor((100, 16))]) for _ in "ab"]
    draft.graph.outputs = [draft.op(OPS.SUM, [y, axis], [draft.tensor((16,))]) for y in wide]
    draft.metadata("model_control_dependencies", [1, 1, len(edges) // 2, *edges])
    module = load(draft.bytes(), REGISTRY)
    assert order_ops(module) == moves
    assert exported_operators(module) == [operators(main_function(module))]
    assert (ARENA.measure(module).parts[PLANNED] < 2 * 6400) == moves


def test_a_target_without_a_memory_model_is_an_error():
    manager = PassManager.parse("tfl-order-ops{target=xnnpack}", REGISTRY)
    with pytest.raises(CompileError, match="xnnpack has no model of its memory"):
        manager.run(REGISTRY.context(), tangle(0, ops=2))
