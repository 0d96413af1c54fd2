"""A lowering: how the ops of one kind, on one kind of number, become TOSA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.ir import Operation

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, all_tensors, facts
from xtac.passes.legalize.tosa.emitter import Emitter, Tensor

Function: TypeAlias = Callable[[Any, Emitter], Tensor | Sequence[Tensor]]
"""Returns the results as they are held, or raises `Unknown`."""


@dataclass(frozen=True)
class Lowering:
    ops: tuple[type[Operation], ...]
    when: Callable[[Operation], bool]
    function: Function


def lowers(
    *ops: type[Operation], when: Callable[[Operation], bool] = lambda op: True
) -> Callable[[Function], Lowering]:
    return lambda function: Lowering(ops, when, function)


def plain(op: Operation) -> bool:
    """No tensor is quantized, or complex."""
    return not any(f.quantization or "complex" in f.kind for f in map(facts, all_tensors(op)))


def in_float(op: Operation) -> bool:
    return plain(op) and facts(op.results[0]).kind == "float32"


def quantized(op: Operation) -> bool:
    return facts(op.results[0]).quantization is not None


def in_bits(*widths: int) -> Callable[[Operation], bool]:
    """The first operand is quantized to one of these."""
    return lambda op: bool((q := facts(op.operands[0]).quantization) and q.storage.bits in widths)


def require_alike(*values: Value) -> None:
    """An op that copies stored values needs them to mean the same."""
    if len({(found.kind, found.quantization) for found in map(facts, values)}) > 1:
        raise Unknown("its tensors differ in type or in scale")
