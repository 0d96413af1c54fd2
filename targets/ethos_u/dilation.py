"""The dilated convolution that converters spell as SPACE_TO_BATCH_ND, convolve, and back."""

from __future__ import annotations

from typing import TypeGuard

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.tensors import Value
from xtac.targets.ethos_u.operands import shape_of


def _only_reader(value: Value) -> Operation | None:
    use = value.get_unique_use()
    return use.operation if use is not None and use.index == 0 else None


def _moves_unit_axes(op: object) -> TypeGuard[tfl.Reshaping]:
    if not isinstance(op, tfl.Reshaping):
        return False
    before, after = ([n for n in shape_of(x) if n != 1] for x in (op.input, op.output))
    return before == after


def _next(op: Operation) -> Operation | None:
    """Return the only reader of `op`, looking past one reshape that only moves unit axes."""
    reader = _only_reader(op.results[0])
    return _only_reader(reader.output) if _moves_unit_axes(reader) else reader


def _previous(op: tfl.Convolution | tfl.Rearrangement) -> object:
    source = op.input.owner
    return source.input.owner if _moves_unit_axes(source) else source


def enclosed_convolution(op: tfl.SpaceToBatchNdOp | tfl.BatchToSpaceNdOp) -> Operation | None:
    """Return the convolution into which Vela folds `op` and its partner, if there is one."""
    inner = _next(op) if isinstance(op, tfl.SpaceToBatchNdOp) else _previous(op)
    if not isinstance(inner, tfl.Conv2DOp | tfl.DepthwiseConv2DOp):
        return None
    first, last = _previous(inner), _next(inner)
    is_enclosed = (
        isinstance(first, tfl.SpaceToBatchNdOp)
        and isinstance(last, tfl.BatchToSpaceNdOp)
        and _next(first) is inner
    )
    return inner if is_enclosed and inner.fused_activation_function == "NONE" else None
