"""What a model does with its inputs, as far as that limits the values to try."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints
from xtac.dialects.construction import all_ops
from xtac.dialects.symbols import callee_of, functions_of
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tfl.flex import flex_name, is_list

_SIZES: dict[type[Operation], list[int]] = {
    tfl.FillOp: [0],
    tfl.RangeOp: [0, 1, 2],
    tfl.OneHotOp: [1],
    tfl.ScatterNdOp: [2],
    tfl.SegmentSumOp: [1],
    tfl.UnsortedSegments: [2],
    tfl.TransposeConvOp: [0],
    tfl.Conv3DTransposeOp: [0],
    tfl.RandomUniformOp: [0],
    tfl.RandomStandardNormalOp: [0],
    tfl.SpaceToBatchNdOp: [1, 2],
    **{kind: [1] for kind in (tfl.TileOp, tfl.BroadcastToOp, tfl.Padding, tfl.DilateOp)},
    **{kind: [1] for kind in (tfl.Resize, tfl.RFFT2dOp, tfl.SparseToDenseOp, tfl.MultinomialOp)},
}
"""The operands whose values can make a result of any size."""
_SIZED = tuple(_SIZES)


class Roles:
    def __init__(self, module: ModuleOp) -> None:
        self._ops = all_ops(module)
        functions = functions_of(module)
        # Calls and regions pass values on under other names.
        self._passed_from: dict[Value, list[Value]] = defaultdict(list)
        self._passed_to: dict[Value, list[Value]] = defaultdict(list)
        for op in self._ops:
            callee = functions.get(callee_of(op) or "")
            regions = op.regions if isinstance(op, tfl.RegionOp) else ()
            for region in (callee.body,) if callee else regions:
                for block in region.blocks:
                    self._link(op, block)

    def _link(self, op: Operation, block: Block) -> None:
        pairs: list[tuple[Sequence[Value], Sequence[Value]]] = [(op.operands, block.args)]
        is_loop = isinstance(op, tfl.WhileOp)
        if not (is_loop and block.parent is op.regions[0]):
            pairs.append((_results(block), op.results))
            pairs += [(_results(block), b.args) for r in op.regions if is_loop for b in r.blocks]
        for sources, targets in pairs:
            for source, target in zip(sources, targets, strict=False):
                self._passed_from[target].append(source)
                self._passed_to[source].append(target)

    @cached_property
    def steering(self) -> set[Value]:
        """The values that decide sizes or when a loop ends. A hard one could take for ever."""
        pending: list[Value] = []
        for op in self._ops:
            if isinstance(op, tfl.WhileOp):
                pending += _results(op.regions[0].block)
            elif flex_name(op) and any(is_list(y) or not facts(y).is_static for y in op.results):
                pending += [x for x in op.operands if "int" in facts(x).kind]
            elif isinstance(op, _SIZED):
                places = next(places for kind, places in _SIZES.items() if isinstance(op, kind))
                pending += [op.operands[place] for place in places]
        found: set[Value] = set()
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                source = value.owner
                pending += self._passed_from.get(value, ())
                is_passed = value in self._passed_from and not isinstance(source, tfl.IfOp)
                if not (is_passed or isinstance(source, Block | tfl.ShapeQuery)):
                    pending += source.operands
        return found

    def rows(self, value: Value) -> int | None:
        """Return the length of the shortest table that the elements of `value` index."""
        lengths, seen, pending = list[int](), {value}, [value]
        while pending:
            x = pending.pop()
            following = list(self._passed_to.get(x, ()))
            for use in x.uses:
                op = use.operation
                if indexed := _indexed(op).get(x):
                    lengths += indexed
                elif isinstance(op, tfl.CastOp) or x in _copied(op):
                    following += op.results
            pending += [y for y in following if y not in seen]
            seen.update(following)
        return min((n for n in lengths if n > 0), default=None)


def _results(block: Block) -> Sequence[Value]:
    return block.last_op.operands if block.last_op else ()


def _copied(op: Operation) -> Iterator[Value]:
    for name in op.copies if isinstance(op, tfl.Movement) else ():
        operands = getattr(op, name)
        yield from operands if isinstance(operands, Sequence) else (operands,)


def _indexed(op: Operation) -> Mapping[Value, Sequence[int]]:
    """Return the operand that holds indices, with the lengths of the axes that they run along."""
    if isinstance(op, tfl.GatherOp):
        return {op.indices: (facts(op.params).shape or ())[op.axis :][:1]}
    if isinstance(op, tfl.GatherNdOp):
        return {op.indices: (facts(op.params).shape or ())[: (facts(op.indices).shape or (1,))[-1]]}
    if isinstance(op, tfl.EmbeddingLookupOp):
        return {op.lookup: (facts(op.value).shape or ())[:1]}
    return {op.indices: constant_ints(op.depth) or ()} if isinstance(op, tfl.OneHotOp) else {}
