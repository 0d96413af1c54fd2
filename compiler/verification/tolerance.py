"""How far a tensor may move."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xtac.dialects.construction import all_ops
from xtac.dialects.tensors import Array, describe_shape, facts

FLOAT = 1e-4
FLOAT_AFTER_QUANTIZED = 1e-2
INEXACT = 5e-2


@dataclass(frozen=True)
class Deviation:
    error: float
    """A share of the largest magnitude, for floats, or of the type's range, for integers."""
    excess: str = ""
    """If the tensor moved too far, how far."""
    amount: float = np.inf
    """The largest change, or how many elements changed where none may."""


def is_quantized(module: ModuleOp) -> bool:
    return any(facts(x).quantization for op in all_ops(module) for x in (*op.operands, *op.results))


def share_for(module: ModuleOp, inexact: bool) -> float:
    """Return how far the float outputs of a model may move."""
    return INEXACT if inexact else FLOAT_AFTER_QUANTIZED if is_quantized(module) else FLOAT


def is_discrete(array: Array) -> bool:
    """Say whether no element may move at all: these are indices, counts, choices or text."""
    kind = array.dtype.kind
    return kind not in "fc" and not (kind in "iu" and array.itemsize <= 2)


def deviation(wanted: Array, got: Array, share: float) -> Deviation:
    """Floats may move by `share`, and 8- or 16-bit integers by a step, or by it if inexact."""
    if wanted.shape != got.shape:
        shapes = f"{describe_shape(got.shape)}, not {describe_shape(wanted.shape)}"
        return Deviation(np.inf, f"has the shape {shapes}")
    kind = wanted.dtype.kind
    if np.array_equal(wanted, got):
        return Deviation(0.0, "", 0)
    if is_discrete(wanted):
        changed = int(np.count_nonzero(wanted != got))
        text = f"differs in {changed} of {wanted.size} elements"
        return Deviation(1.0, text, changed)
    a, b = (x.astype(np.complex128 if kind == "c" else np.float64) for x in (wanted, got))
    finite = np.isfinite(a)
    if (
        not np.array_equal(a[~finite], b[~finite], equal_nan=True)
        or not np.isfinite(b[finite]).all()
    ):
        return Deviation(np.inf, "has infinities or NaNs in other places")
    error = float(np.abs(a[finite] - b[finite]).max(initial=0))
    scale = float(np.abs(a[finite]).max(initial=0)) if kind in "fc" else 256.0**wanted.itemsize
    allowed = share * scale if kind in "fc" or share == INEXACT else 1
    excess = f"is off by {error:.3g}, where {allowed:.3g} is allowed" if error > allowed else ""
    return Deviation(error / scale if scale else float(error > 0), excess, error)


def half_deviation(wanted: Array, got: Array, *, exact: bool = False) -> Deviation:
    """In float16 all may move by 5%. Of discrete elements, 5% may move further, or at all."""
    if not is_discrete(wanted) or wanted.shape != got.shape or wanted.dtype.kind == "S":
        return deviation(wanted, got, INEXACT)
    a, b = wanted.astype(np.float64), got.astype(np.float64)
    allowed = 0 if exact else INEXACT * np.abs(a).max(initial=0)
    changed = int(np.count_nonzero(np.abs(a - b) > allowed))
    text = f"differs in {changed} of {wanted.size} elements" * bool(changed > INEXACT * a.size)
    return Deviation(changed / max(a.size, 1), text, changed)
