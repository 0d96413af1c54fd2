"""Testing one rewrite: what it makes, that the numbers stay the same, and why it declines."""

import zlib

import numpy as np
from hypothesis import HealthCheck, settings

from support.graphs import noise, to_tflite
from support.hard_values import hard_calls, hard_value, shapes_of
from support.oracle import LOOSE, Call, Original, Refused, Runner, Tolerance
from xtac.compiler import default_registry
from xtac.compiler.verification.half import in_float16
from xtac.compiler.verification.tolerance import FLOAT, deviation
from xtac.dialects import tfl
from xtac.dialects.construction import clone_op
from xtac.dialects.precision import Precision
from xtac.dialects.rewrite_limits import DEFAULT_LIMITS
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts, numpy_dtype
from xtac.dialects.tfl.range_analysis import stated_range
from xtac.passes.framework.rule import Declined, Kind
from xtac.passes.framework.verifier import verify
from xtac.passes.rewrites.engine.editor import Editor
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
_MOST_ELEMENTS = 20_000
"""In the inputs of all the hard calls of one model."""


def apply_rule(rule, module, index=-1, precision=Precision.FP32, limits=DEFAULT_LIMITS):
    """Apply `rule` to the last op that it is for. Returns the reason if it declines, else None."""
    ctx = REGISTRY.context()
    ops = [op for op in operators(main_function(module)) if isinstance(op, rule.ops)]
    classes = {type(op) for op in operators(main_function(module))}
    outcome = Editor(ctx, precision, limits).apply(rule, ops[index])
    assert isinstance(outcome, Declined) or rule.may_match_among(classes), "its `needs` are wrong"
    assert not ctx.diagnostics, ctx.diagnostics[0]
    verify(module)
    return outcome.reason if isinstance(outcome, Declined) else None


def assert_same(wanted, got, share=FLOAT):
    for a, b in zip(wanted, got, strict=True):
        assert a.dtype == b.dtype
        assert not deviation(a, b, share).excess


def ordinary_inputs(module):
    """Noise, inside the ranges that the module states."""
    arguments = main_function(module).args
    return [
        hard_value(x, shape, "noise", np.random.default_rng(i))
        if stated_range(x)
        else noise(shape, numpy_dtype(facts(x).kind), i)
        for i, (x, shape) in enumerate(zip(arguments, shapes_of(arguments, 1), strict=True))
    ]


def on_hard_values(module, inputs=None):
    """Return the `Original` of a module as it is now, for hard values and for these inputs."""
    model, given = to_tflite(module), [] if inputs is None else [Call("the given inputs", inputs)]
    rng = np.random.default_rng(zlib.crc32(model))
    return Original(model, [*given, *hard_calls(main_function(module).args, rng, _MOST_ELEMENTS)])


def assert_keeps_its_kind(rule, original, result, share=FLOAT):
    """An exact rule gives the same bits. Any other but an inexact one stays within `share`."""
    if rule.inexact:
        return
    tolerance = Tolerance(0 if rule.kind is Kind.EXACT else share)
    difference = original.difference(result, tolerance)
    assert not difference, f"{rule.name} ({rule.kind.value}): {difference}"


def _assert_right_in_float16(rule, original, result):
    difference = original.difference(Runner(in_float16(result)), Tolerance(LOOSE, Precision.FP16))
    assert not difference, f"{rule.name} in float16: {difference}"


def _computes_floats(module):
    ops = (op for op in operators(main_function(module)) if not isinstance(op, tfl.Movement))
    return any(facts(x).kind == "float32" for op in ops for x in op.results)


def rewritten(rule, module, inputs=None, share=FLOAT, index=-1, precision=Precision.FP32):
    """Apply `rule`, and hold it to its kind on hard values. Return the outputs before and after.

    Those are for `inputs`, or for noise. Some models are also offered to the rule for float16.
    """
    inputs = ordinary_inputs(module) if inputs is None else [*map(np.asarray, inputs)]
    original = on_hard_values(module, inputs)
    is_offered = precision is Precision.FP32 and zlib.crc32(original.model) % 4 == 0
    twin = clone_op(module) if is_offered and not rule.inexact else None
    assert apply_rule(rule, module, index, precision) is None
    result = Runner(module)
    assert_keeps_its_kind(rule, original, result, share)
    if precision is Precision.FP16:
        _assert_right_in_float16(rule, original, module)
    if twin and apply_rule(rule, twin, index, Precision.FP16) is None and _computes_floats(twin):
        _assert_right_in_float16(rule, original, twin)
    before, after = next(iter(original.wanted.values())), result(inputs)
    assert not isinstance(before, Refused), before
    assert not isinstance(after, Refused), after
    return before, after


def assert_preserves(rule, module, inputs=None, share=FLOAT, index=-1, precision=Precision.FP32):
    """`rule` applies, and LiteRT's kernels give the same outputs afterwards."""
    assert_same(*rewritten(rule, module, inputs, share, index, precision), share)


def op_names(module):
    return [op.name.removeprefix("tfl.") for op in operators(main_function(module))]
