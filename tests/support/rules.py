"""Testing one rewrite: what it makes, that the numbers stay the same, and why it declines."""

from hypothesis import HealthCheck, settings

from support.graphs import run
from xtac.compiler import default_registry
from xtac.compiler.verification.tolerance import FLOAT, deviation
from xtac.dialects.symbols import main_function
from xtac.passes.rewrites.editor import Editor
from xtac.passes.rewrites.rule import Declined
from xtac.passes.verifier import verify
from xtac.targets.partitioning import operators

seeded = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
"""Decorate a hypothesis test with this."""

REGISTRY = default_registry()


def apply_rule(rule, module, index=-1):
    """Apply `rule` to the last op that it is for. Returns the reason if it declines, else None."""
    ctx = REGISTRY.context()
    ops = [op for op in operators(main_function(module)) if isinstance(op, rule.ops)]
    outcome = Editor(ctx).apply(rule, ops[index])
    assert not ctx.diagnostics, ctx.diagnostics[0]
    verify(module)
    return outcome.reason if isinstance(outcome, Declined) else None


def assert_same(wanted, got, share=FLOAT):
    for a, b in zip(wanted, got, strict=True):
        assert a.dtype == b.dtype
        assert not deviation(a, b, share).excess


def assert_preserves(rule, module, inputs=None, share=FLOAT, index=-1):
    """`rule` applies, and LiteRT's kernels give the same outputs afterwards."""
    before = run(module, inputs)
    assert apply_rule(rule, module, index) is None
    assert_same(before, run(module, inputs), share)


def op_names(module):
    return [op.name.removeprefix("tfl.") for op in operators(main_function(module))]
