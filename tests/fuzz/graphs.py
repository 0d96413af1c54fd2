"""Compile random `tfl` graphs for every LiteRT target, and compare the results on LiteRT.

Usage: PYTHONPATH=tests python tests/fuzz/graphs.py 20000. docs/debugging.md describes it.
"""

import random
import sys
import warnings
from bisect import bisect_left
from functools import cache, partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from fuzz import campaign, conditioning
from fuzz.graph_maker import random_graph
from support.graphs import noise, to_tflite
from support.reference import ROOT
from support.rules import REGISTRY
from xtac.compiler import PassManager
from xtac.compiler.rollback import guilty_rewrite
from xtac.compiler.tac_pipeline import TacPipeline
from xtac.compiler.tflite.importer import import_tflite
from xtac.compiler.verification import tolerance
from xtac.compiler.verification.worker import invoke
from xtac.dialects import tfl
from xtac.dialects.construction import all_ops, clone_op
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of, main_function
from xtac.dialects.tensors import facts, numpy_dtype
from xtac.passes.rewrites import builtin_rules, tac_patterns
from xtac.passes.rewrites.editor import Editor
from xtac.passes.rewrites.rule import Declined, RuleIndex
from xtac.passes.rewrites.sharing import protect_shared_tensors
from xtac.passes.tac.attributes import applied_rewrites
from xtac.passes.verifier import verify

PLACED = str(ROOT / "examples" / "targets" / "vector_dsp.toml")
TARGETS = ("litert-gpu", "xnnpack", "ethos-u55", "ethos-u65", "ethos-u85", PLACED)
_EXACT_RULES = RuleIndex(
    rule
    for rule in builtin_rules()
    if not rule.inexact and rule.function.__module__ != tac_patterns.__name__
)
_MOST_FORCED = 12
_CLEANUP = PassManager.parse("cleanup", REGISTRY)


def outputs(model, calls, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    """Return the outputs of every call, in one list, from LiteRT's own kernels."""
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    return [y for inputs in calls for y in invoke(interpreter, None, inputs).values()]


class Graph:
    """A random model that LiteRT runs, and what it gives. Raises `Unfit`."""

    def __init__(self, seed, attempt=0):
        try:
            self.model = to_tflite(random_graph(f"{seed} {attempt}"))
        except Unknown:
            raise campaign.Unfit from None
        self.module = import_tflite(memoryview(self.model))
        ports = [facts(x) for x in main_function(self.module).args]
        self.calls = [
            {
                i: noise(
                    [length if n < 0 else n for n in x.shape], numpy_dtype(x.kind), [length, i]
                )
                for i, x in enumerate(ports)
            }
            for length in (1, 3)
        ]
        try:
            self.wanted = outputs(self.model, self.calls)
        except (RuntimeError, ValueError):
            raise campaign.Unfit from None
        if not all(np.isfinite(y).all() for y in self.wanted):
            raise campaign.Unfit
        values = (x for op in all_ops(self.module) for x in (*op.operands, *op.results))
        self.is_quantized = any(facts(x).quantization for x in values)
        self._share = tolerance.FLOAT_AFTER_QUANTIZED if self.is_quantized else tolerance.FLOAT
        self._shaken = []
        self.was_excused = False

    def difference(self, model):
        """Say how the outputs of another model move too far, or return ""."""
        try:
            got = outputs(model, self.calls)
        except (RuntimeError, ValueError) as error:
            return f"it does not run: {str(error).splitlines()[0][:200]}"
        self.was_excused = False
        for i, (a, b) in enumerate(zip(self.wanted, got, strict=True)):
            if a.dtype != b.dtype:
                return f"an output is {b.dtype}, not {a.dtype}"
            if excess := tolerance.deviation(a, b, self._share).excess:
                b = conditioning.excused(a, b, [other[i] for other in self._shaken_outputs()])
                if tolerance.deviation(a, b, self._share).excess and not self._same_sums(model):
                    return f"output {i % (len(got) // len(self.calls))} {excess}"
                self.was_excused = True
        return ""

    def _same_sums(self, model):
        """The fast integer kernels of TRANSPOSE_CONV and CONV_2D round a near tie differently.

        The reference kernels, and an NPU, round both alike. There the bits must be the same.
        """
        if not self.is_quantized or tfl.TransposeConvOp not in map(type, all_ops(self.module)):
            return False
        both = (outputs(one, self.calls, OpResolverType.BUILTIN_REF) for one in (self.model, model))
        return all(map(np.array_equal, *both))

    def _shaken_outputs(self):
        for seed in range(len(self._shaken), conditioning.SHAKES):
            self._shaken.append(
                outputs(to_tflite(conditioning.shaken(self.model, seed)), self.calls)
            )
        return self._shaken


@cache
def _manager(target, allow_inexact):
    return TacPipeline(target, allow_inexact=allow_inexact).manager(REGISTRY)


def _ran(manager, graph):
    module, ctx = clone_op(graph.module), REGISTRY.context()
    manager.run(ctx, module, reload=partial(clone_op, graph.module))
    return module, ctx


def _steps(module):
    return [step for f in functions_of(module).values() for step in applied_rewrites(f)]


def compiled(graph, target, allow_inexact=False):
    """Return the result, the context, the rules used, and a function that names the guilty one."""
    module, ctx = _ran(_manager(target, allow_inexact), graph)

    def differs(pipeline):
        return bool(graph.difference(to_tflite(_ran(pipeline.manager(REGISTRY), graph)[0])))

    def blame():
        guilty = guilty_rewrite(TacPipeline(target), _steps(module), differs)
        return guilty.rule if guilty else "no rewrite"

    return module, ctx, [step.rule for step in _steps(module)], blame


def forced(graph, seed, most=_MOST_FORCED):
    """As `compiled`, with random rules wherever they hold, as a user's target may choose."""
    module, ctx, rng = clone_op(graph.module), REGISTRY.context(), random.Random(seed)
    editor, pending, used = Editor(ctx), all_ops(module), []
    while pending and len(used) < most:
        op = pending.pop(rng.randrange(len(pending)))
        rules = _EXACT_RULES[op] if op.parent else ()
        for rule in rng.sample(rules, len(rules)):
            if not isinstance(change := editor.apply(rule, op), Declined):
                used.append(rule.name)
                pending += [made for made in change.created if rng.random() < 0.3]
                break
    protect_shared_tensors(module)
    verify(module)

    def differs(count):
        return bool(graph.difference(to_tflite(forced(graph, seed, count + 1)[0])))

    return module, ctx, used, lambda: used[bisect_left(range(len(used) - 1), True, key=differs)]


WAYS = {
    **{Path(t).stem: lambda graph, seed, t=t: compiled(graph, t) for t in TARGETS},
    "random-rules": forced,
    "cleanup": lambda graph, seed: (*_ran(_CLEANUP, graph), [], lambda: "cleanup"),
    "inexact": lambda graph, seed: compiled(graph, TARGETS[seed // 2 % 5], allow_inexact=True),
}


def examine(ways, trial):
    graph = Graph(trial.seed, trial.attempt)
    trial.input = ".tflite", graph.model
    trial.counts["quantized graphs"] += graph.is_quantized
    seen = {graph.model}
    for name in ways:
        if name == Path(PLACED).stem and trial.seed % 8:  # It refuses most ops, which is slow.
            continue
        if name == "inexact" and (trial.seed % 2 or not graph.is_quantized):
            continue
        trial.enter(name)
        module, ctx, rules, blame = WAYS[name](graph, trial.seed)
        for diagnostic in ctx.diagnostics:
            trial.found("crash", str(diagnostic))
        trial.counts.update(f"rule {rule}" for rule in rules)
        if (model := to_tflite(module)) in seen:
            continue
        seen.add(model)
        if name == "inexact":  # Only verification holds these rules to their 5%; they must run.
            outputs(model, graph.calls)
            continue
        trial.counts["comparisons"] += 1
        if difference := graph.difference(model):
            trial.found("wrong", f"{blame()}: {difference}")
        else:
            trial.counts["ill-conditioned"] += graph.was_excused


def prepare():
    """Load what every child needs, once."""
    warnings.simplefilter("ignore")
    for target in TARGETS:
        REGISTRY.targets[target], _manager(target, False)


if __name__ == "__main__":
    prepare()
    sys.exit(campaign.main(examine, "graphs", list(WAYS)))
