"""Show that graphs.py finds bugs: break one rule at a time, and see it caught and named.

Usage: PYTHONPATH=tests python tests/fuzz/planted.py [RULE...]
"""

import inspect
import sys
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass

from fuzz import campaign, graphs
from support.rules import REGISTRY
from xtac.dialects.construction import all_ops
from xtac.passes.framework.rule import Declined
from xtac.passes.rewrites.engine.editor import Editor

_MOST_SEEDS = 3000


@dataclass(frozen=True)
class Bug:
    what: str
    rule: str
    old: str
    """A piece of the rule's source."""
    new: str
    way: str = "random-rules"
    helper: str = ""
    """The function that has the piece, if it is not the rule's own."""

    @contextmanager
    def planted(self):
        rule, names = REGISTRY.rewrites[self.rule], {}
        function = rule.function.__globals__[self.helper] if self.helper else rule.function
        source, code, fields = inspect.getsource(function), function.__code__, vars(rule).copy()
        assert source.count(self.old) == 1, f"{self.rule} no longer has '{self.old}'"
        exec(source.replace(self.old, self.new), function.__globals__, names)
        broken = names[function.__name__]
        function.__code__ = (broken if self.helper else broken.function).__code__
        if not self.helper:  # What the decorator says may be the bug.
            vars(rule).update(vars(broken), function=function)
        try:
            yield
        finally:
            function.__code__ = code
            vars(rule).update(fields)


# fmt: off
BUGS = [
    # Slips, which noise shows.
    Bug("a wrong axis", "cumsum-is-plain-cumsum", "x, b.ints(axis))", "x, b.ints(0))"),
    Bug("a dropped activation", "fuse-activation", "_CLAMPS[type(op)]", '"NONE"'),
    Bug("a wrong zero point", "island-is-table", "scale_and_zero(op.output)[1]", "1",
        helper="_table"),
    Bug("a reversed order", "pack-is-concat-of-reshapes", "in op.values]", "in op.values[::-1]]"),
    Bug("an index off by one", "reverse-is-gather", "[::-1])", "[::-1].clip(1))"),
    # Rules without their conditions, which are right on noise in float32.
    Bug("a spectrum before a logarithm", "spectrum-is-matrix-product",
        "magnifier(op.output)", "None", "xnnpack", "_require_harmless"),
    Bug("cancelling sums before a clamp", "winograd-rows",
        'op.fused_activation_function != "NONE"', "False"),
    Bug("a variance without its correction", "centred-mean-is-zero",
        "inexact=True", "kind=Kind.ROUNDING", "xnnpack"),
    Bug("a clamp moved behind a QUANTIZE that wraps", "move-after-quantize",
        "not b.range(x).is_within(-limit, limit)", "False", "ethos-u55", "_moved_after"),
    Bug("squares that overflow float16", "l2-normalization-is-arithmetic",
        "b.precision is Precision.FP32", "True", "random-rules-fp16"),
    Bug("integers counted in float16", "small-integers-in-float",
        "b.precision.counts_to", "2**24", "random-rules-fp16"),
    Bug("a bad index that reads another row", "gather-nd-is-gather",
        "_if_below(b, given, [[[shape[:depth]]]], terms, -rows)", "terms"),
    Bug("a static batch taken for granted", "strided-slice-is-slice-and-reshape",
        "kind=Kind.EXACT", "kind=Kind.EXACT, any_shape=True", "litert-gpu"),
]
# fmt: on


def _applies(rule, module):
    editor = Editor(REGISTRY.context())
    ops = (op for op in all_ops(module) if isinstance(op, rule.ops))
    applies = any(not isinstance(editor.apply(rule, op), Declined) for op in ops)
    editor.undo(0)
    return applies


def first_catches(bugs):
    """Yield each bug as it is caught, with the finding. Making a graph serves them all."""
    left = list(bugs)

    def examine(trial):
        case = graphs.Case(trial.seed, trial.attempt)
        ops = all_ops(case.module)
        for bug in list(left):
            rule, way = REGISTRY.rewrites[bug.rule], graphs.WAYS[bug.way][0]
            if not any(isinstance(op, rule.ops) for op in ops):
                continue
            with bug.planted():
                if not _applies(rule, case.module):
                    continue
                _, _, rules, fault = way(case)
                text = fault() if bug.rule in rules else ""
            if text.startswith(f"{bug.rule}: ") and not way(case)[3]():  # The sound rule passes.
                left.remove(bug)
                trial.enter(bug.what)
                trial.found("wrong", text)

    with closing(campaign.findings(examine, range(_MOST_SEEDS), Counter())) as found:
        for seed, kind, text in found:
            assert kind == "wrong", f"seed {seed}: {text}"
            bug = next(bug for bug in left if text.startswith(f"{bug.what}: "))
            left.remove(bug)
            yield seed, text
            if not left:
                return


def main(rules):
    graphs.prepare()
    bugs = [bug for bug in BUGS if bug.rule in rules or not rules]
    missed = {bug.what for bug in bugs}
    for seed, text in first_catches(bugs):
        print(f"caught at seed {seed}: {text}", flush=True)
        missed.remove(text.partition(": ")[0])
    for what in sorted(missed):
        print(f"MISSED: {what}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
