"""Judging repeated ops the fast way gives what asking every rule gives."""

from support.gpu_cases import cases
from support.gpu_families import chain
from xtac.dialects.construction import clone_op
from xtac.dialects.symbols import main_function
from xtac.targets.litert_gpu import TARGET
from xtac.targets.litert_gpu.repeats import Repeats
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
