"""Computing each value once."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.traits import IsolatedFromAbove

from xtac.dialects.constants import NO_DATA
from xtac.dialects.construction import all_ops, operands_of
from xtac.dialects.elements import ELEMENTS
from xtac.dialects.notes import RESULT_NOTES
from xtac.dialects.stablehlo.effects import is_closed, lacks_data, only_computes
from xtac.dialects.tensors import Value
from xtac.passes.cleanup.canonicalize import remove_dead_ops
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors

_SAMPLED_BYTES = 256


@dataclass(frozen=True)
class CSE(Pass):
    """Merge pure ops that have the same operands and attributes, and remove unused ones."""

    name = "cse"
    nestable: ClassVar[bool] = True

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        ctx.count("merged", merged := _merge(module.body.block, ChainMap()))
        ctx.count("dead-ops", remove_dead_ops(module))
        if merged:
            protect_shared_tensors(module)


def _merge(block: Block, seen: ChainMap[object, list[Operation]]) -> int:
    merged = 0
    for op in block.ops:
        for inner in (inner for region in op.regions for inner in region.blocks):
            isolated = op.has_trait(IsolatedFromAbove) or is_closed(op)
            merged += _merge(inner, ChainMap() if isolated else seen.new_child())
        if NO_DATA in op.attributes or lacks_data(op) or not only_computes(op):
            continue
        held = _meaning(op)
        digests = frozenset((name, _digest(value)) for name, value in held.items())
        key = (type(op), tuple(operands_of(op)), tuple(op.result_types), digests)
        alike = (other for other in seen.get(key, ()) if _meaning(other) == held)
        twin = next((other for other in alike if _body(other) == _body(op)), None)
        if twin is None:
            seen[key] = [*seen.get(key, ()), op]
            continue
        for result, replacement in zip(op.results, twin.results, strict=True):
            result.replace_all_uses_with(replacement)
        block.erase_op(op)
        merged += 1
    return merged


def _meaning(op: Operation) -> dict[str, Attribute]:
    return {k: v for k, v in (op.properties | op.attributes).items() if k != RESULT_NOTES}


def _body(op: Operation) -> list[object]:
    """Return what ops share if their regions do the same. xDSL's test ignores result types."""
    numbers: dict[Value, int] = {}
    described: list[object] = []
    for inner in all_ops(op) if op.regions else ():
        blocks = [block for region in inner.regions for block in region.blocks]
        operands = [numbers.get(value, value) for value in operands_of(inner)]
        layout = [(block.arg_types, len(block.ops)) for block in blocks]
        kind = inner if lacks_data(inner) else type(inner)
        described.append((kind, operands, inner.result_types, _meaning(inner), layout))
        for value in (*inner.results, *(value for block in blocks for value in block.args)):
            numbers[value] = len(numbers)
    return described


def _digest(attribute: Attribute) -> Hashable:
    """Hashing weights would read them all, so a sample of their bytes stands in."""
    if not isinstance(attribute, ELEMENTS):
        return attribute
    data = attribute.data.data
    return attribute.type, bytes(data[:_SAMPLED_BYTES]), bytes(data[-_SAMPLED_BYTES:])
