"""Show that graphs.py finds bugs: break one rule at a time, and see it caught and named.

Usage: PYTHONPATH=tests python tests/fuzz/planted.py
"""

import inspect
import sys
from collections import Counter
from contextlib import closing, contextmanager

from fuzz import campaign, graphs
from support.rules import REGISTRY
from xtac.dialects.construction import all_ops

_MOST_SEEDS = 1500
BUGS = [
    # What is wrong, the rule, a piece of its source, and what takes the place of that.
    ("a wrong axis", "cumsum-is-plain-cumsum", "x, b.ints(axis))", "x, b.ints(0))"),
    ("a dropped activation", "fuse-activation", "_CLAMPS[type(op)]", '"NONE"'),
    ("a wrong zero point", "island-is-table", "scale_and_zero(op.output)[1]", "1"),
    ("a reversed order", "pack-is-concat-of-reshapes", "in op.values]", "in op.values[::-1]]"),
    ("an index off by one", "reverse-is-gather", "[::-1])", "[::-1].clip(1))"),
]


@contextmanager
def planted(rule, old, new):
    function = REGISTRY.rewrites[rule].function
    source, sound, names = inspect.getsource(function), function.__code__, {}
    assert source.count(old) == 1, f"{rule} no longer has '{old}'"
    exec(source.replace(old, new), function.__globals__, names)
    function.__code__ = names[function.__name__].function.__code__
    try:
        yield
    finally:
        function.__code__ = sound


def first_catch(rule):
    def examine(trial):
        ops = all_ops(graphs.Graph(trial.seed, trial.attempt).module)
        if any(isinstance(op, REGISTRY.rewrites[rule].ops) for op in ops):
            graphs.examine(["random-rules"], trial)

    with closing(campaign.findings(examine, range(_MOST_SEEDS), Counter())) as found:
        return next((f for f in found if f[1] == "wrong" and f" {rule}: " in f[2]), None)


def main():
    graphs.prepare()
    missed = 0
    for what, rule, old, new in BUGS:
        with planted(rule, old, new):
            caught = first_catch(rule)
        missed += caught is None
        print(f"{what}: " + (f"caught at seed {caught[0]}: {caught[2]}" if caught else "MISSED"))
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
