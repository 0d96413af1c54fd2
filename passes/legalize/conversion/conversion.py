"""A conversion: what is legal, and the patterns that get there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation

from xtac.dialects.effects import is_pure, is_terminator
from xtac.dialects.semantics import OpKey, key_of
from xtac.dialects.tensors import Value
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Rule
from xtac.passes.legalize.conversion.patterns import Left, Pattern, is_one_of
from xtac.passes.legalize.conversion.signatures import convert_signatures
from xtac.passes.legalize.conversion.types import SAME_TYPES, TypeConverter
from xtac.passes.legalize.conversion.walk import Walk, materialize

Legality: TypeAlias = OpKey | Callable[[Operation], object]
"""A dialect's or an op's name, the class of an op or a family, or a predicate on ops."""

_STRUCTURE = (ModuleOp, FuncOp, CallOp, ReturnOp)
_MOST_ABSORBED = 4
"""The ops in a row that one pattern is looked at for."""


@dataclass(frozen=True, eq=False)
class Conversion:
    """`name` is what messages call the result.

    An op is legal if it matches something in `legal` and nothing in `illegal`. A predicate in
    `illegal` may return its reason. Modules, functions and calls are legal, and a terminator goes
    with the op that holds it.

    An op's patterns are tried in order, and the first whose ops are all legal, or can be converted
    in turn, is kept. Rewrites serve as patterns too. None is used again on what it made itself.
    Ops are taken from last to first, so one whose readers have absorbed it needs no pattern.
    """

    name: str
    legal: Sequence[Legality]
    patterns: Sequence[Pattern | Rule]
    types: TypeConverter = SAME_TYPES
    illegal: Sequence[Legality] = ()
    _by_op: dict[str, list[Pattern | Rule]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        for key, given in (("legal", self.legal), ("illegal", self.illegal)):
            if isinstance(given, str) or not all(isinstance(x, str) or callable(x) for x in given):
                raise TypeError(f"{key} must list names, classes or predicates; it is {given!r}")
        for odd in (x for x in self.patterns if not isinstance(x, Pattern | Rule)):
            raise TypeError(f"a pattern needs @pattern or @rewrite; one is {odd!r}")

    def patterns_for(self, op: Operation) -> Sequence[Pattern | Rule]:
        if (key := key_of(op)) not in self._by_op:
            self._by_op[key] = [p for p in self.patterns if any(is_one_of(op, k) for k in p.ops)]
        return self._by_op[key]

    def is_legal(self, op: Operation) -> bool:
        is_allowed = isinstance(op, _STRUCTURE) or _first_match(op, self.legal)
        return bool(is_allowed) and not self.objection(op)

    def objection(self, op: Operation) -> object:
        """Return what the first thing in `illegal` that matches `op` gave."""
        return _first_match(op, self.illegal)

    def dry_run(self, op: Operation) -> Left | None:
        """Return why `op` or a constant that it needs cannot be converted. Nothing is changed."""
        found = Walk(self).reads_of(op)
        return found if isinstance(found, Left) else None

    def absorbs(self, op: Operation) -> bool:
        """Say whether the patterns of the ops that read `op` leave it unused."""
        reads_of = cache(Walk(self).reads_of)

        def is_unread(op: Operation, unread: frozenset[Value], depth: int) -> bool:
            unread = unread.union(op.results)
            readers = dict.fromkeys(use.operation for y in op.results for use in y.uses)
            return bool(depth and readers and is_pure(op)) and all(
                not is_terminator(reader)
                and (skips(reader, unread) or is_unread(reader, unread, depth - 1))
                for reader in readers
            )

        def skips(reader: Operation, unread: frozenset[Value]) -> bool:
            found = reads_of(reader)
            return not isinstance(found, Left) and unread.isdisjoint(found)

        return is_unread(op, frozenset(), _MOST_ABSORBED)

    def apply(self, root: Operation, barred: Mapping[Operation, str] = {}) -> int:
        """Convert all that `root` holds, and the signatures. Return how many ops that was.

        `barred` has ops on which no pattern may be tried, and why. Raises a `CompileError` with a
        note on each op that is left, and `root` is then half done.
        """
        walk = Walk(self, barred)
        walk.convert_within(root)
        left = walk.left[::-1] or convert_signatures(root, self.types)
        made = materialize(root, self.types)
        for op in () if left else (op for op in made if not self.is_legal(op)):
            types = " to ".join(map(str, (*op.operand_types, *op.result_types)))
            left.append(Left(op, (("", f"nothing legal converts {types}"),)))
        self._fail_for(left)
        return walk.converted

    def apply_partially(self, root: Operation, barred: Mapping[Operation, str] = {}) -> list[Left]:
        """Convert what can be, and return the ops that are left, in order.

        Signatures stay as they are. It is an error if an op that matches `illegal` is left.
        """
        walk = Walk(self, barred)
        walk.convert_within(root)
        materialize(root, self.types)
        self._fail_for([x for x in walk.left[::-1] if self.objection(x.op)])
        return walk.left[::-1]

    def _fail_for(self, left: Sequence[Left]) -> None:
        if left:
            count = f"{len(left)} op{'s' * (len(left) != 1)}"
            notes = tuple(note for x in left for note in x.notes())
            raise CompileError(f"{count} cannot be converted to {self.name}", left[0].op, notes)


def _first_match(op: Operation, tests: Sequence[Legality]) -> object:
    found = (is_one_of(op, t) if isinstance(t, str | type) else t(op) for t in tests)
    return next(filter(None, found), None)
