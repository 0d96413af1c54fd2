"""Whole numbers that a model computes in floats, as it may the flat index `y * width + x`."""

from __future__ import annotations

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.range_analysis import range_of

_MOST_STEPS = 32
_ROUNDINGS = (tfl.FloorOp, tfl.CeilOp, tfl.RoundOp)
_ARITHMETIC = (tfl.AddOp, tfl.SubOp, tfl.MulOp, tfl.MaximumOp, tfl.MinimumOp, tfl.ReluOp, tfl.SumOp)
_MOVES = (tfl.Reshaping, tfl.TransposeOp, tfl.SliceOp, tfl.StridedSliceOp, tfl.BroadcastToOp)


def integer_source(x: Value) -> Value | None:
    """Return the integers or booleans that `x` is a cast of."""
    op = x.owner
    if isinstance(op, tfl.CastOp) and not facts(op.input).quantization and not is_mutable(op.input):
        return op.input if "int" in facts(op.input).kind or facts(op.input).kind == "bool" else None
    return None


def _terms(x: Value) -> list[Value] | None:
    """Return the floats that `x` is computed from, by an op that keeps whole numbers whole."""
    op = x.owner
    if not isinstance(op, (*_ARITHMETIC, *_MOVES, tfl.ConcatenationOp, tfl.UnpackOp, tfl.Select)):
        return None
    # An activation could hide a product that overflows int32.
    harmless = ("NONE",) if isinstance(op, tfl.MulOp) else ("NONE", "RELU")
    if getattr(op, "fused_activation_function", "NONE") not in harmless:
        return None
    return [y for y in op.operands if facts(y).kind == "float32"] or None


def is_whole(x: Value) -> bool:
    """Say whether the floats of `x` are known to have no fractions."""
    pending, seen = [x], {x}
    while pending:
        x = pending.pop()
        if is_mutable(x) or len(seen) > _MOST_STEPS:
            return False
        if (stored := constant_array(x)) is not None:
            if (stored != np.floor(stored)).any():
                return False
        elif not isinstance(x.owner, _ROUNDINGS) and integer_source(x) is None:
            if (terms := _terms(x)) is None:
                return False
            pending += [y for y in terms if y not in seen]
            seen.update(terms)
    return True


def uncounted(x: Value, precision: Precision) -> set[Value]:
    """Return the computed tensors on the way to `x` that pass what `precision` counts exactly.

    Raises `Unknown` unless integer ops would give just what the ops that compute them do.
    """
    rounded = f"a value may be above {precision.counts_to}, where the device's floats stop counting"
    if facts(x).kind != "float32" or not is_whole(x):
        raise Unknown(rounded)
    found, pending = set[Value](), [x]
    while pending:
        x = pending.pop()
        largest = range_of(x).magnitude
        if largest >= Precision.FP32.counts_to:
            raise Unknown(rounded)
        if largest <= precision.counts_to or x in found or constant_array(x) is not None:
            continue
        found.add(x)
        if integer_source(x) is None:
            if (terms := _terms(x)) is None:
                raise Unknown(rounded)
            pending += terms
    return found
