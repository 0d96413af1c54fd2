"""Compile random `tfl` graphs for every LiteRT target, and compare the results on LiteRT.

Usage: PYTHONPATH=tests python tests/fuzz/graphs.py 20000. docs/debugging.md describes it.
"""

import random
import sys
import warnings
from bisect import bisect_left
from collections import defaultdict
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from fuzz import calls, campaign
from fuzz.graph_maker import random_graph
from support import oracle
from support.graphs import to_tflite
from support.hard_values import hard_calls
from support.oracle import Original, Refused, Runner, Tolerance
from support.ranges import escapes, state
from support.reference import ROOT
from support.rules import REGISTRY, ordinary_inputs
from xtac.compiler import PassManager
from xtac.compiler.driver.needs import Needs
from xtac.compiler.driver.rollback import guilty_rewrite
from xtac.compiler.driver.tac_pipeline import TacPipeline
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.compiler.verification.half import device_ops, in_float16
from xtac.dialects import tfl
from xtac.dialects.construction import all_ops, clone_op
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of, main_function
from xtac.dialects.tensors import facts
from xtac.dialects.tfl.range_analysis import range_of, remembering_ranges
from xtac.passes.framework.rule import Declined, Kind, RuleIndex
from xtac.passes.framework.verifier import verify
from xtac.passes.rewrites import builtin_rules
from xtac.passes.rewrites.decompose import tac_patterns
from xtac.passes.rewrites.engine.editor import Editor
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors
from xtac.passes.tac.attributes import applied_rewrites
from xtac.targets.placement import Placement
from xtac.targets.target import Resizing

PLACED = str(ROOT / "examples" / "targets" / "vector_dsp.toml")
TARGETS = ("litert-gpu", "xnnpack", "ethos-u55", "ethos-u65", "ethos-u85", PLACED)
_RULES = RuleIndex(r for r in builtin_rules() if r.function.__module__ != tac_patterns.__name__)
_IDIOM_SEEDS, _IDIOM_PERIOD = 2, 11
_MOST_FORCED = 12
_MOST_ELEMENTS = 100_000
_CLEANUP = PassManager.parse("cleanup", REGISTRY)
_HALF = Tolerance(oracle.LOOSE, Precision.FP16)


class Graph:
    """A random model that gives finite outputs for noise on LiteRT. Raises `Unfit`."""

    def __init__(self, seed, attempt=0, is_idiom=False):
        try:
            self.model = to_tflite(random_graph(f"{seed} {attempt}", is_idiom))
        except Unknown:
            raise campaign.Unfit from None
        self.seed, self.module = seed, import_tflite(memoryview(self.model))
        self.noise = ordinary_inputs(self.module)
        outputs = Runner(self.model)(self.noise)
        if isinstance(outputs, Refused) or not all(np.isfinite(y).all() for y in outputs):
            raise campaign.Unfit
        values = (x for op in all_ops(self.module) for x in (*op.operands, *op.results))
        self.is_quantized = any(facts(x).quantization for x in values)
        self.is_recurrent = any(isinstance(op, tfl.Recurrent) for op in all_ops(self.module))


class Case(Graph):
    """A graph that may state the ranges of its inputs, with what it gives for hard calls."""

    def __init__(self, seed, attempt=0, is_idiom=False):
        super().__init__(seed, attempt, is_idiom)
        function, self._rng = main_function(self.module), np.random.default_rng([seed, attempt])
        self.ranges = calls.some_ranges(function.args, self._rng)
        state(function, self.ranges)
        self._right = defaultdict(set)

    @cached_property
    def original(self):
        arguments = main_function(self.module).args
        self.calls = hard_calls(arguments, self._rng, _MOST_ELEMENTS)
        self.resized = calls.resized_calls(arguments, self._rng)
        every = [*self.calls, *(call for some in self.resized.values() for call in some)]
        return Original(self.model, dict.fromkeys(every))

    def difference(self, module, rules=None, resizing=Resizing.FIXED, half=None):
        """Say how a result is wrong, or return "". `half(module)` gives its ops in float16."""
        model = to_tflite(module)
        if model == self.model:
            return ""
        share = oracle.FLOAT_AFTER_QUANTIZED if self.is_quantized else oracle.FLOAT
        if (
            rules
            and not self.is_recurrent
            and all(REGISTRY.rewrites[rule].kind is Kind.EXACT for rule in rules)
        ):
            share = 0
        original = self.original
        right = self._right[model, share]  # Several ways often give one result.
        asked = [call for call in (*self.calls, *self.resized[resizing]) if call not in right]
        if text := original.difference(Runner(model), Tolerance(share), asked):
            return text
        right.update(asked)
        if half and (ops := half(module)):
            text = original.difference(Runner(in_float16(module, ops)), _HALF, self.calls)
        return text and f"in float16, {text}"

    def escape(self):
        """Say which tensor holds a value outside the range that the analysis gives, or ""."""
        original = self.original
        state(main_function(original.module), self.ranges)
        with remembering_ranges():
            for call in self.calls:
                is_answered = not isinstance(original.wanted[call], Refused)
                for x, array in original.tensors(call).items() if is_answered else ():
                    if (found := escapes(x, array)) and not original.is_undefined(call):
                        name = getattr(x.owner, "name", "an input")
                        return f"on {call.name}, {name} gives {found[0]}, outside {range_of(x)}"
        return ""


@cache
def _manager(target, **options):
    return TacPipeline(target, **options).manager(REGISTRY)


def _ran(manager, graph):
    module, ctx = clone_op(graph.module), REGISTRY.context()
    manager.run(ctx, module, reload=partial(clone_op, graph.module))
    return module, ctx


def _steps(module):
    return [step for f in functions_of(module).values() for step in applied_rewrites(f)]


def _loses_a_floor(module, device):
    """Say whether xtac reports that a LOG is wrong in float16."""
    if not any(isinstance(op, tfl.LogOp) for op in all_ops(module)):
        return False
    return any(isinstance(op, tfl.LogOp) for op in Placement(device, main_function(module)).hazards)


def compiled(graph, target, **options):
    """Return the result, the context, the rules used, and a function that says what is wrong."""
    options |= {"needs": Needs(recurrent_layers=True)} if graph.is_recurrent else {}
    module, ctx = _ran(_manager(target, **options), graph)
    pipeline = TacPipeline(target, **options)
    device = pipeline.device(REGISTRY)
    half = partial(device_ops, target=device) if device.precision is Precision.FP16 else None

    if half and _loses_a_floor(graph.module, device) and _loses_a_floor(module, device):
        half = None

    def difference(result):
        return graph.difference(result, [s.rule for s in _steps(result)], device.resizing, half)

    def differs(shorter):
        return bool(difference(_ran(shorter.manager(REGISTRY), graph)[0]))

    def fault():
        if pipeline.allow_inexact:  # Only verification holds these rules to their 5%.
            outcome = Runner(module)(graph.noise)
            return f"it does not run: {outcome}" if isinstance(outcome, Refused) else ""
        if text := difference(module):
            guilty = guilty_rewrite(pipeline, _steps(module), differs)
            return f"{guilty.rule if guilty else 'no rewrite'}: {text}"
        return ""

    return module, ctx, [step.rule for step in _steps(module)], fault


def forced(graph, precision=Precision.FP32, most=_MOST_FORCED):
    """As `compiled`, with random rules wherever they hold, as a user's target may choose."""
    module, ctx, rng = clone_op(graph.module), REGISTRY.context(), random.Random(graph.seed)
    editor, pending, used = Editor(ctx, precision), all_ops(module), []
    while pending and len(used) < most:
        op = pending.pop(rng.randrange(len(pending)))
        offered = [rule for rule in _RULES[op] if op.parent and not rule.inexact]
        for rule in rng.sample(offered, len(offered)):
            if not isinstance(change := editor.apply(rule, op), Declined):
                used.append(rule.name)
                pending += [made for made in change.created if rng.random() < 0.3]
                break
    protect_shared_tensors(module)
    verify(module)
    half = (lambda result: set(all_ops(result))) if precision is Precision.FP16 else None

    def differs(count):
        result, _, first, _ = forced(graph, precision, count + 1)
        return bool(graph.difference(result, first, half=half))

    def fault():
        text = used and graph.difference(module, used, half=half)
        return text and f"{used[bisect_left(range(len(used) - 1), True, key=differs)]}: {text}"

    return module, ctx, used, fault


def _cleaned(graph):
    module, ctx = _ran(_CLEANUP, graph)
    return module, ctx, [], partial(graph.difference, module)


# What each way does, then a period, and the remainder of the seeds that take it unless it is asked
# for by name. Compiling takes most of the time, and the three Ethos-Us refuse much the same.
WAYS = {
    "random-rules": (forced, 1, 0),
    "random-rules-fp16": (partial(forced, precision=Precision.FP16), 4, 2),
    "litert-gpu": (partial(compiled, target="litert-gpu"), 2, 0),
    "litert-gpu-fp32": (partial(compiled, target="litert-gpu", precision="fp32"), 8, 1),
    "xnnpack": (partial(compiled, target="xnnpack"), 2, 1),
    **{name: (partial(compiled, target=name), 7, i) for i, name in enumerate(TARGETS[2:5])},
    Path(PLACED).stem: (partial(compiled, target=PLACED), 32, 0),
    "inexact": (lambda graph: compiled(graph, TARGETS[graph.seed % 5], allow_inexact=True), 8, 4),
    "cleanup": (_cleaned, 2, 1),
    "ranges": (lambda graph: (graph.module, REGISTRY.context(), [], graph.escape), 4, 3),
}


def examine(ways, trial):
    case = Case(trial.seed, trial.attempt, is_idiom=trial.seed % _IDIOM_PERIOD < _IDIOM_SEEDS)
    excused = case.original.excused  # If a call kills the original, the seed makes another graph.
    trial.input = ".tflite", case.model
    trial.counts["quantized graphs"] += case.is_quantized
    stated = f" (input ranges {case.ranges})" * any(case.ranges)
    for name in ways:
        way, period, remainder = WAYS[name]
        if len(ways) == len(WAYS) and trial.seed % period != remainder:
            continue
        if name == "inexact" and not case.is_quantized:
            continue
        trial.enter(name)
        _, ctx, rules, fault = way(case)
        for diagnostic in ctx.diagnostics:
            if not (case.is_recurrent and "reset_all_variables" in diagnostic.message):
                trial.found("crash", str(diagnostic))
        trial.counts.update(f"rule {rule}" for rule in rules)
        trial.counts["comparisons"] += bool(rules)
        excused.clear()
        if text := fault():
            trial.found("wrong", text + stated)
        else:
            trial.counts.update(excused)


def prepare():
    """Load what every child needs, once."""
    warnings.simplefilter("ignore")
    for target in TARGETS:
        REGISTRY.targets[target], _manager(target)


if __name__ == "__main__":
    prepare()
    sys.exit(campaign.main(examine, "graphs", list(WAYS)))
