"""Rules that do the work of several ops in one, or in none."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.construction import operands_of
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Value, facts
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.rule import Declined, Kind, Use, rewrite
from xtac.passes.rewrites.reasoning.infinities import is_never_infinite
from xtac.passes.rewrites.reasoning.shapes import before_widening, is_weights

_CLAMPS = {tfl.ReluOp: "RELU", tfl.Relu6Op: "RELU6", tfl.Relu1Op: "RELU_N1_TO_1"}
_TAKE_ACTIVATIONS = (
    tfl.Arithmetic,
    tfl.Conv2DOp,
    tfl.DepthwiseConv2DOp,
    tfl.FullyConnectedOp,
    tfl.Pool,
)

Polynomial: TypeAlias = dict[tuple[int, int], float]
"""The coefficient of each x**i * t**j, where t is the tanh in GELU."""

_GELU: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
_CURVE: Polynomial = {(1, 0): math.sqrt(2 / math.pi), (3, 0): 0.044715 * math.sqrt(2 / math.pi)}
_DEEPEST_GELU = 9
_LEAST_PRECISE = -2
"""Down to here, GELU's kernel is as precise as a formula with LOGISTIC is."""
_CURVES = (tfl.TanhOp, tfl.LogisticOp)
_POLYNOMIAL = (tfl.Arithmetic, tfl.PowOp, tfl.SquareOp)


def _real_constant(value: Value) -> Array | None:
    source = before_widening(value)
    array, quantization = constant_array(source), facts(source).quantization
    return tfl.dequantize(array, quantization) if array is not None and quantization else array


@rewrite(*_CLAMPS, use=Use.SPEED, kind=Kind.EXACT, any_shape=True)
def fuse_activation(op: tfl.Unary, b: Builder) -> Value | Declined:
    """relu(f(x)) = f(x, fused_activation_function=RELU), and so for the other clamps"""
    source = b.match(
        op.input, _TAKE_ACTIVATIONS, fused_activation_function="NONE", sole_reader=True
    )
    if len(source.results) != 1:
        return Declined("the operand's op has several results")
    found = facts(op.output)
    if found.element != facts(op.input).element:
        return Declined("the quantization changes")
    if found.kind not in ("float32", "int8", "uint8"):
        return Declined(f"not every kernel clamps {found.kind} values")
    fused = {"fused_activation_function": _CLAMPS[type(op)], "shapes": [found.shape]}
    return b.like(source, *source.operands, **fused)[0]


@rewrite(tfl.AddOp, tfl.SubOp, tfl.MulOp, use=Use.SPEED, kind=Kind.EXACT)
def drop_neutral_operand(op: tfl.Arithmetic, b: Builder) -> Value | Declined:
    """x + 0 = x - 0 = x * 1 = x"""
    if op.fused_activation_function != "NONE":
        return Declined("it has an activation")
    lhs, rhs = op.lhs, op.rhs
    for x, other in [(lhs, rhs)] if isinstance(op, tfl.SubOp) else [(lhs, rhs), (rhs, lhs)]:
        is_small = is_weights(other) and facts(other).size <= 4096
        if is_small and x.type == op.output.type and _fits_within(other, x):
            real = _real_constant(other)
            if real is not None and (real == isinstance(op, tfl.MulOp)).all():
                return _why_not_neutral(op, b, x, real) or x
    return Declined("neither operand is neutral, with the other of the result's type")


def _why_not_neutral(op: tfl.Arithmetic, b: Builder, x: Value, real: Array) -> Declined | None:
    if "float" not in facts(x).kind:
        return None
    if not is_never_infinite(b, x):
        return Declined("the operand can be infinite, which this op would clamp")
    adds_plus_zero = (np.signbit(real) == isinstance(op, tfl.SubOp)).any()
    if adds_plus_zero and not isinstance(op, tfl.MulOp) and b.range(x).low <= 0 <= b.range(x).high:
        return Declined("the operand can be -0, which this op would make 0")
    return None


def _fits_within(value: Value, x: Value) -> bool:
    """Say whether `value` cannot make `x` broadcast, whatever its dynamic lengths turn out as."""
    part, whole = facts(value).shape, facts(x).shape
    if part is None or whole is None or len(part) > len(whole):
        return False
    return all(n in (1, m) for n, m in zip(reversed(part), reversed(whole), strict=False))


@rewrite(
    tfl.MulOp,
    tfl.AddOp,
    tfl.DivOp,
    use=Use.SPEED,
    kind=Kind.CONDITIONAL,
    any_shape=True,
    needs=_CURVES,
)
def fuse_gelu(op: tfl.Arithmetic, b: Builder) -> Value | Declined:
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) = gelu(x), however it is grouped"""
    curves = (v.owner for v in _sources(op.output, 4))
    curve = next((c for c in curves if isinstance(c, _CURVES)), None)
    if curve is None or facts(op.output).kind != "float32":
        return Declined("it is not float32 arithmetic on a tanh")
    for x in dict.fromkeys(_sources(curve.input, 4)):
        try:
            if x.type == op.output.type and _is_close(_expand(op.output, x, _DEEPEST_GELU), _GELU):
                if isinstance(curve, tfl.LogisticOp) and b.range(x).low < _LEAST_PRECISE:
                    return Declined(f"x can be below {_LEAST_PRECISE}, where 1 + tanh cancels")
                return b.op(tfl.GeluOp, x, approximate=True)
        except Unknown:
            continue
    return Declined("the arithmetic is not that of GELU")


def _sources(value: Value, depth: int) -> Iterator[Value]:
    """Yield `value`, and what arithmetic computes it from."""
    yield value
    if depth and isinstance(op := value.owner, _POLYNOMIAL):
        for operand in operands_of(op):
            yield from _sources(operand, depth - 1)


def _is_close(found: Polynomial, wanted: Polynomial) -> bool:
    terms = found.keys() | wanted.keys()
    return all(math.isclose(found.get(t, 0), wanted.get(t, 0), rel_tol=1e-6) for t in terms)


def _sum(p: Polynomial, q: Polynomial, sign: int) -> Polynomial:
    return {term: p.get(term, 0) + sign * q.get(term, 0) for term in p.keys() | q.keys()}


def _product(p: Polynomial, q: Polynomial) -> Polynomial:
    result: Polynomial = defaultdict(float)
    for (i, j), a in p.items():
        for (k, m), c in q.items():
            if i + k > 3 or j + m > 1:
                raise Unknown("the degree is too high")
            result[i + k, j + m] += a * c
    return result


def _expand(value: Value, x: Value, depth: int) -> Polynomial:
    """Return `value` as a polynomial in `x` and GELU's tanh. Raises `Unknown`."""
    if value is x and not is_mutable(x):
        return {(1, 0): 1}
    op = value.owner
    if facts(value).size == 1 and (constant := _real_constant(value)) is not None:
        return {(0, 0): float(constant.item())}
    is_plain = getattr(op, "fused_activation_function", "NONE") == "NONE"
    if not (depth and is_plain and isinstance(op, tfl.Unary | tfl.Binary)):
        raise Unknown("it is not arithmetic")
    p, q = (*(_expand(operand, x, depth - 1) for operand in op.operands), {})[:2]
    number = q[0, 0] if list(q) == [(0, 0)] else None
    match op:
        case tfl.AddOp() | tfl.SubOp():
            return _sum(p, q, 1 if isinstance(op, tfl.AddOp) else -1)
        case tfl.MulOp() | tfl.SquareOp():
            return _product(p, q or p)
        case tfl.DivOp() if number:
            return _product(p, {(0, 0): 1 / number})
        case tfl.PowOp() if number in (2, 3):
            return _product(p, p if number == 2 else _product(p, p))
        case tfl.TanhOp() if _is_close(p, _CURVE):
            return {(0, 1): 1}
        case tfl.LogisticOp() if _is_close(p, _product(_CURVE, {(0, 0): 2})):
            return {(0, 0): 0.5, (0, 1): 0.5}
    raise Unknown("it is not part of GELU")
