"""Judging repeated ops the fast way gives what asking every rule gives."""

from support.gpu_cases import cases
from support.gpu_families import chain
from support.graphs import build, tensor
from xtac.dialects import tfl
from xtac.dialects.construction import clone_op
from xtac.dialects.symbols import main_function
from xtac.targets.litert_gpu import TARGET
from xtac.targets.litert_gpu.repeats import TAKEN_NEARBY, Repeats
from xtac.targets.partitioning import operators


def test_both_ways_agree_on_both_sides_of_every_rule():
    repeats, asked, listed = Repeats(), [], []

    def counting(op, rules):
        asked.extend(rules)
        return TARGET._first_breach(op, rules)

    modules = [m for pair in cases().values() for m in pair] + [
        chain(seed, 3) for seed in range(10)
    ]
    for module in [*modules, *map(clone_op, modules)]:
        for op in operators(main_function(module)):
            listed.extend(rules := TARGET._rules_for(op))
            assert repeats.judge(op, rules, counting) == TARGET._first_breach(op, rules)
    assert len(asked) < 0.9 * len(listed)


def test_only_a_verdict_that_no_far_op_can_change_is_marked_so():
    def twice(b, x):  # A sum over 3 channels is wrong if a division far before it leaves NaN.
        sums = [b.op(tfl.SumOp, x, b.ints((3,)), keep_dims=True) for _ in range(2)]
        return [*sums, b.op(tfl.AddOp, x, x), b.op(tfl.AddOp, x, x)]

    ops = operators(main_function(build(twice, tensor(1, 2, 2, 3))))
    _, summed, _, added = map(TARGET.verdict, ops)
    assert not summed.wants_a_cure and summed is not TAKEN_NEARBY
    assert added is TAKEN_NEARBY
