"""Tensors that share bytes, joined into blocks in which each has a fixed place."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from xtac.dialects.constants import is_mutable
from xtac.dialects.tensors import Value
from xtac.targets.memory.model import Buffer
from xtac.targets.memory.sharing import Kind, shares
from xtac.targets.memory.subgraphs import Subgraph, stored_shape


class Blocks:
    """`pieces` has a copy of each buffer, with its offset within its block.

    A piece lives for as long as its bytes matter, which for views is not as the runtime counts:
    a view holds its bytes from the start, and so a tensor ends before the slices that read it.
    """

    def __init__(
        self,
        buffers: Sequence[Buffer],
        graph: Subgraph,
        running: Sequence[tuple[int, int]],
        kinds: Collection[Kind],
    ) -> None:
        """`running` has the steps of each operator of `graph`, the main subgraph."""
        self.pieces = [replace(buffer, offset=0, may_overlap=True) for buffer in buffers]
        self._block = [[index] for index in range(len(buffers))]
        self._inside: dict[int, list[int]] = {}
        """The buffers that each is a run of, with the same contents."""
        self._overwritten: set[tuple[int, int]] = set()
        if kinds:
            self._share(graph, running, kinds)

    @property
    def members(self) -> list[list[int]]:
        return [block for index, block in enumerate(self._block) if block[0] == index]

    def _share(
        self, graph: Subgraph, running: Sequence[tuple[int, int]], kinds: Collection[Kind]
    ) -> None:
        pieces = self.pieces
        index_of: Mapping[Value | None, int] = {x.value: i for i, x in enumerate(pieces)}
        kept = {index_of.get(graph.tensors[tensor]) for tensor in graph.outputs}
        links, last_use = [], dict[int | None, int]()
        for operator, (_, end) in zip(graph.operators, running, strict=True):
            op, viewed = operator.op, None
            for kind, position, offset in shares(op):
                values = op.operands[position], op.results[0]
                if kind in kinds and all(x in index_of and not is_mutable(x) for x in values):
                    operand, result = index_of[values[0]], index_of[values[1]]
                    links.append((kind, operand, result, offset, end))
                    viewed = position if kind is Kind.VIEW else None
            for position, tensor in enumerate(operator.inputs):
                if position != viewed:
                    last_use[index_of.get(graph.tensors[tensor])] = end
            if operator.runs:  # A loop or a branch writes all of its results until its last step.
                last_use |= {index_of.get(graph.tensors[x]): end for x in operator.outputs}
        for kind, operand, result, offset, _ in links:
            if kind is Kind.VIEW:
                whole, view = pieces[operand], pieces[result]
                view.first = whole.first + 1
                if operand not in kept:
                    whole.last = last_use.get(operand, whole.first)
                self._nest(result, operand)
                self._join(operand, result, offset)
        for kind, operand, result, offset, step in links:
            if kind is Kind.PART:
                self._nest(operand, result)
                if not self._try_to_join(result, operand, offset, step):
                    self._unnest(operand, result)
            elif kind is Kind.OVERWRITE and operand not in kept:
                self._overwritten.add((operand, result))
                if not self._try_to_join(operand, result, 0, step):
                    self._overwritten.remove((operand, result))

    def _is_whole(self, part: int, whole: int) -> bool:
        a, b = self.pieces[part].value, self.pieces[whole].value
        return len({math.prod(stored_shape(x)) for x in (a, b) if x is not None}) == 1

    def _nest(self, part: int, whole: int) -> None:
        self._inside.setdefault(part, []).append(whole)
        if self._is_whole(part, whole):
            self._inside.setdefault(whole, []).append(part)

    def _unnest(self, part: int, whole: int) -> None:
        self._inside[part].pop()
        if self._is_whole(part, whole):
            self._inside[whole].pop()

    def _wholes(self, index: int) -> set[int]:
        found, pending = {index}, [index]
        while pending:
            new = set(self._inside.get(pending.pop(), ())) - found
            found |= new
            pending += new
        return found

    def _try_to_join(self, base: int, other: int, offset: int, step: int) -> bool:
        """Put `other` at `offset` from `base`, unless some bytes would then hold two things."""
        pieces, ours, theirs = self.pieces, self._block[base], self._block[other]
        if ours is theirs:
            return False
        shift = pieces[base].offset + offset - pieces[other].offset
        for j in theirs:
            y = pieces[j]
            start = y.offset + shift
            for i in ours:
                x = pieces[i]
                if x.first > y.last or y.first > x.last:
                    continue
                if x.offset >= start + y.size or start >= x.offset + x.size:
                    continue
                is_overwritten = (i, j) in self._overwritten and x.offset == start
                if is_overwritten and x.last == step:
                    continue
                if self._wholes(i).isdisjoint(self._wholes(j)):
                    return False
        self._join(base, other, offset)
        return True

    def _join(self, base: int, other: int, offset: int) -> None:
        pieces, ours, theirs = self.pieces, self._block[base], self._block[other]
        shift = pieces[base].offset + offset - pieces[other].offset
        if len(theirs) > len(ours):
            ours, theirs, shift = theirs, ours, -shift
        for index in theirs:
            pieces[index].offset += shift
            self._block[index] = ours
        ours += theirs
