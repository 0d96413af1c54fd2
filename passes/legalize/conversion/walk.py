"""Trying patterns on ops, and keeping or undoing what they build.

A pattern's ops stand just before the op, and end in a bridge to the old types. Nothing else reads
them until they are kept, so erasing them undoes the pattern.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeAlias

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops, ops_in, set_operand
from xtac.dialects.effects import is_dead, is_terminator
from xtac.dialects.open import op_name
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value
from xtac.passes.framework.blame import blame
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Declined, Rule
from xtac.passes.legalize.conversion.builder import ConversionBuilder
from xtac.passes.legalize.conversion.patterns import Left, Pattern
from xtac.passes.legalize.conversion.types import Bridge, TypeConverter, unbridged

_Chain: TypeAlias = tuple[Pattern | Rule, ...]
"""The patterns that made an op, and the ops that it came from."""

_replacements: ContextVar[dict[Value, Value] | None] = ContextVar("replacements", default=None)


@contextmanager
def recording_replacements() -> Iterator[dict[Value, Value]]:
    """Yield what gets each converted result, with the value that stands for it from then on."""
    found: dict[Value, Value] = {}
    token = _replacements.set(found)
    try:
        yield found
    finally:
        _replacements.reset(token)


class Goal(Protocol):
    """What a walk asks of a `Conversion`."""

    @property
    def types(self) -> TypeConverter: ...
    def is_legal(self, op: Operation) -> bool: ...
    def objection(self, op: Operation) -> object: ...
    def patterns_for(self, op: Operation) -> Sequence[Pattern | Rule]: ...


def _between(previous: Operation | None, op: Operation) -> list[Operation]:
    """Return the ops after `previous` and before `op`, last first."""
    found, at = [], op.prev_op
    while at is not None and at is not previous:
        found.append(at)
        at = at.prev_op
    return found


def _erase_between(previous: Operation | None, op: Operation) -> None:
    for made in _between(previous, op):
        Rewriter.erase_op(made, safe_erase=False)  # A region that was given up may still read it.


class Walk:
    def __init__(self, goal: Goal, barred: Mapping[Operation, str] = {}) -> None:
        self._goal, self._barred = goal, barred
        self._copied: set[Block] = set()
        self._staying: set[Operation | None] = set()
        self.left: list[Left] = []
        """From last to first."""
        self.converted = 0

    def _needs_no_pattern(self, op: Operation) -> bool:
        return isinstance(op, Bridge) or is_terminator(op) or self._goal.is_legal(op)

    def convert_within(self, root: Operation) -> None:
        for block in [block for region in root.regions for block in region.blocks][::-1]:
            for op in ops_in(block)[::-1]:
                for held in self._convert(op):
                    self.convert_within(held)

    def _convert(self, op: Operation) -> list[Operation]:
        """Return the ops that stand in its place."""
        if self._needs_no_pattern(op) and not (isinstance(op, Bridge) and is_dead(op)):
            if is_terminator(op) and op.parent_op() in self._staying:
                self._staying.add(op)
            return [op]
        if is_dead(op):
            Rewriter.erase_op(op)
            return []
        if is_tensor_source(op) and self._staying >= {x.operation for x in op.results[0].uses}:
            return []
        previous, why = op.prev_op, self._barred.get(op)
        outcome = Left(op, (("", why),)) if why else self._attempt(op, ())
        if isinstance(outcome, Left):
            self.left.append(outcome)
            self._staying.add(op)
            return [op]
        self.converted += 1
        if (record := _replacements.get()) is not None:
            for old, new in zip(op.results, outcome.operands, strict=True):
                record[old] = unbridged(new, None)
        made = _between(previous, op)
        self._replace(op, outcome)
        return [new for new in made if new.regions]

    def reads_of(self, op: Operation) -> set[Value] | Left:
        """Return the values that the replacement of `op` would read, and change nothing."""
        if self._needs_no_pattern(op):
            return {x for inner in all_ops(op) for x in inner.operands}
        previous = op.prev_op
        outcome = self._attempt(op, ())
        if isinstance(outcome, Left):
            return outcome
        made = (inner for new in _between(previous, op) for inner in all_ops(new))
        read = dict.fromkeys(x for new in made for x in new.operands)
        new = set(_between(previous, op))
        _erase_between(previous, op)
        for source in (x.op for x in read if isinstance(x, OpResult) and x.op not in new):
            is_outside = source.parent is not None and source.parent.is_ancestor(op)
            found = is_outside and is_tensor_source(source) and self.reads_of(source)
            if isinstance(found, Left):
                return Left(op, (("", f"a constant of it is left ({found.reason})"),))
        return set(read)

    def _attempt(self, op: Operation, chain: _Chain) -> Bridge | Left:
        previous, objection = op.prev_op, self._goal.objection(op)
        tried = [("", objection)] if isinstance(objection, str) else []
        for pattern in self._goal.patterns_for(op):
            if pattern in chain:
                tried.append((pattern.name, "it is not used on what it made"))
                continue
            try:
                outcome = self._build(pattern, op)
                if isinstance(outcome, Bridge):
                    made = _between(previous, outcome)
                    outcome = self._convert_made(made, (*chain, pattern)) or outcome
            except BaseException:
                _erase_between(previous, op)
                raise
            if isinstance(outcome, Bridge):
                return outcome
            _erase_between(previous, op)
            tried.append((pattern.name, outcome.reason))
        return Left(op, tuple(tried))

    def _build(self, pattern: Pattern | Rule, op: Operation) -> Bridge | Declined:
        b = ConversionBuilder(op, self._goal.types)
        try:
            outcome = pattern.function(op, b)
        except Unknown as unknown:
            return Declined(str(unknown))
        except CompileError:
            raise
        except Exception as error:
            cause = f"the pattern {pattern.name} raised {type(error).__name__}: {error}"
            if notes := blame(error):
                raise CompileError(cause, op, notes) from error
            return Declined(f"it failed: {error!r}")  # As on an op of a damaged model.
        if isinstance(outcome, Declined):
            return outcome
        values = [outcome] if isinstance(outcome, SSAValue) else outcome
        if (
            not isinstance(values, Sequence)
            or len(values) != len(op.results)
            or not all(isinstance(x, SSAValue) for x in values)
        ):
            cause = f"the pattern {pattern.name} must return a value for each result, or Declined"
            raise CompileError(cause, op, blame(None, pattern.function))
        self._copied.update(b.copied)
        bridge = Bridge.create(operands=values, result_types=op.result_types)
        b.insert(bridge)
        return bridge

    def _convert_made(self, made: Sequence[Operation], chain: _Chain) -> Declined | None:
        for op in made:
            if is_dead(op):
                Rewriter.erase_op(op)
            elif self._needs_no_pattern(op):
                for block in (block for region in op.regions for block in region.blocks):
                    inner = () if block in self._copied else ops_in(block)[::-1]
                    if declined := self._convert_made(inner, chain):
                        return declined
            elif isinstance(outcome := self._attempt(op, chain), Left):
                return Declined(f"its '{op_name(op)}' is left ({outcome.reason})")
            else:
                self._replace(op, outcome)
        return None

    def _replace(self, op: Operation, bridge: Bridge) -> None:
        """A constant also stays as it is, for those of its readers that do."""
        kept = self._staying if is_tensor_source(op) else ()
        for old, new in zip(op.results, bridge.results, strict=True):
            for use in [use for use in old.uses if use.operation not in kept]:
                set_operand(use.operation, use.index, new)
        if all(result.first_use is None for result in op.results):
            Rewriter.erase_op(op)


def materialize(root: Operation, types: TypeConverter) -> list[Operation]:
    """Remove each bridge. Return the ops that stand for those which were needed."""
    made: list[Operation] = []
    for bridge in [op for op in all_ops(root) if isinstance(op, Bridge)][::-1]:
        previous = bridge.prev_op
        for given, result in zip(bridge.operands, bridge.results, strict=True):
            value: Value | Declined = (source := unbridged(given, result.type))
            uses = list(result.uses)
            if uses and source.type != result.type:
                value = types.materialize(ConversionBuilder(bridge, types), source, result.type)
            if isinstance(value, Declined):
                message = f"nothing converts {source.type} to {result.type}: {value.reason}"
                raise CompileError(message, uses[0].operation)
            for use in uses:
                set_operand(use.operation, use.index, value)
        made += _between(previous, bridge)
        Rewriter.erase_op(bridge)
    return made
