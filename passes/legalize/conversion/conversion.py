"""A conversion, and the walk that carries it out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops, ops_in, set_operand, set_type
from xtac.dialects.effects import is_dead, is_terminator
from xtac.dialects.open import op_name
from xtac.dialects.semantics import OpKey, Unknown, key_of
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Declined, Rule
from xtac.passes.legalize.conversion.builder import ConversionBuilder
from xtac.passes.legalize.conversion.patterns import Left, Pattern, is_one_of
from xtac.passes.legalize.conversion.types import Bridge, TypeConverter, unbridged

Legality: TypeAlias = OpKey | Callable[[Operation], object]
"""A dialect's or an op's name, the class of an op or a family, or a predicate on ops."""

_STRUCTURE = (ModuleOp, FuncOp, CallOp, ReturnOp)


@dataclass(frozen=True, eq=False)
class Conversion:
    """What is legal, and the patterns that get there. `name` is what messages call the result.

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
    types: TypeConverter = field(default_factory=TypeConverter)
    illegal: Sequence[Legality] = ()
    _by_op: dict[str, list[Pattern | Rule]] = field(default_factory=dict, init=False, repr=False)

    def patterns_for(self, op: Operation) -> Sequence[Pattern | Rule]:
        if (key := key_of(op)) not in self._by_op:
            self._by_op[key] = [p for p in self.patterns if any(is_one_of(op, k) for k in p.ops)]
        return self._by_op[key]

    def is_legal(self, op: Operation) -> bool:
        is_allowed = isinstance(op, _STRUCTURE) or _first_match(op, self.legal)
        return bool(is_allowed) and not _first_match(op, self.illegal)

    def dry_run(self, op: Operation) -> Left | None:
        """Return why `op` or a constant that it needs cannot be converted. Nothing is changed."""
        return None if self.is_legal(op) else _Run(self).dry_run(op)

    def apply(self, root: Operation) -> int:
        """Convert all that `root` holds, and the signatures. Return how many ops that was.

        Raises a `CompileError` with a note on each op that is left, and `root` is then half done.
        """
        run = _Run(self)
        run.convert_within(root)
        if not run.left:
            run.convert_signatures(root)
        run.materialize(root, must_be_legal=not run.left)
        self._fail_for(run.left[::-1])
        return run.converted

    def apply_partially(
        self, root: Operation, only: Collection[Operation] | None = None
    ) -> list[Left]:
        """Convert what can be, or `only` those ops. Return the ops that failed, in order.

        Signatures stay as they are. It is an error if an op that matches `illegal` is left.
        """
        spared = () if only is None else {op for op in all_ops(root) if op not in only}
        run = _Run(self, spared)
        run.convert_within(root)
        run.materialize(root, must_be_legal=False)
        self._fail_for([x for x in run.left[::-1] if _first_match(x.op, self.illegal)])
        return run.left[::-1]

    def _fail_for(self, left: Sequence[Left]) -> None:
        if left:
            count = f"{len(left)} op{'s' * (len(left) != 1)}"
            notes = tuple(x.diagnostic("note") for x in left)
            raise CompileError(f"{count} cannot be converted to {self.name}", left[0].op, notes)


def _first_match(op: Operation, tests: Sequence[Legality]) -> object:
    found = (is_one_of(op, t) if isinstance(t, str | type) else t(op) for t in tests)
    return next(filter(None, found), None)


def _between(previous: Operation | None, op: Operation) -> list[Operation]:
    """Return the ops after `previous` and before `op`, last first."""
    found, at = [], op.prev_op
    while at is not None and at is not previous:
        found.append(at)
        at = at.prev_op
    return found


def _erase_between(previous: Operation | None, op: Operation) -> None:
    for made in _between(previous, op):
        Rewriter.erase_op(made)


class _Run:
    """A pattern's ops stand just before the op, and end in a bridge to the old types.

    Nothing else reads them until they are kept, so erasing them undoes the pattern.
    """

    def __init__(self, conversion: Conversion, spared: Collection[Operation] = ()) -> None:
        self._conversion, self._spared = conversion, spared
        self._copied: set[Block] = set()
        self._staying: set[Operation] = set()
        self.left: list[Left] = []
        self.converted = 0

    def convert_within(self, root: Operation) -> None:
        for region in root.regions[::-1]:
            for block in reversed(region.blocks):
                for op in ops_in(block)[::-1]:
                    self._convert(op)

    def _convert(self, op: Operation) -> None:
        if isinstance(op, Bridge) or is_terminator(op) or self._conversion.is_legal(op):
            if isinstance(op, Bridge) and is_dead(op):
                Rewriter.erase_op(op)
            elif is_terminator(op) and op.parent_op() in self._staying:
                self._staying.add(op)
            return self.convert_within(op)
        if is_dead(op):
            return Rewriter.erase_op(op)
        if is_tensor_source(op):
            if all(use.operation in self._staying for use in op.results[0].uses):
                return None
        elif op in self._spared:
            self._staying.add(op)
            return self.convert_within(op)
        previous = op.prev_op
        outcome = self._attempt(op, ())
        if isinstance(outcome, Left):
            self.left.append(outcome)
            self._staying.add(op)
            return self.convert_within(op)
        self.converted += 1
        made = _between(previous, op)
        self._replace(op, outcome)
        for new in made:
            self.convert_within(new)
        return None

    def dry_run(self, op: Operation) -> Left | None:
        previous = op.prev_op
        outcome = self._attempt(op, ())
        if isinstance(outcome, Left):
            return outcome
        try:
            read = (x.owner for new in _between(previous, op) for x in new.operands)
            for source in dict.fromkeys(read):
                is_constant = isinstance(source, Operation) and is_tensor_source(source)
                if is_constant and (left := self._conversion.dry_run(source)):  # type: ignore[arg-type]
                    return Left(op, (("", f"a constant of it is left: {left.reason}"),))
            return None
        finally:
            _erase_between(previous, op)

    def _attempt(self, op: Operation, active: tuple[Pattern | Rule, ...]) -> Bridge | Left:
        previous, objection = op.prev_op, _first_match(op, self._conversion.illegal)
        tried = [("", objection)] if isinstance(objection, str) else []
        for pattern in self._conversion.patterns_for(op):
            if pattern in active:
                tried.append((pattern.name, "it is not used on what it made"))
                continue
            try:
                outcome = self._build(pattern, op)
                if isinstance(outcome, Bridge):
                    made = _between(previous, outcome)
                    outcome = self._convert_made(made, (*active, pattern)) or outcome
            except BaseException:
                _erase_between(previous, op)
                raise
            if isinstance(outcome, Bridge):
                return outcome
            _erase_between(previous, op)
            tried.append((pattern.name, outcome.reason))
        return Left(op, tuple(tried))

    def _build(self, pattern: Pattern | Rule, op: Operation) -> Bridge | Declined:
        b = ConversionBuilder(op, self._conversion.types)
        try:
            outcome = pattern.function(op, b)
        except Unknown as unknown:
            return Declined(str(unknown))
        if isinstance(outcome, Declined):
            return outcome
        values = [outcome] if isinstance(outcome, SSAValue) else outcome
        if not isinstance(values, Sequence) or len(values) != len(op.results):
            wanted = f"a value for each of the {len(op.results)} results, or Declined"
            raise CompileError(f"the pattern {pattern.name} must return {wanted}", op)
        self._copied.update(b.copied)
        bridge = Bridge.create(operands=values, result_types=op.result_types)
        b.insert(bridge)
        return bridge

    def _convert_made(
        self, made: Sequence[Operation], active: tuple[Pattern | Rule, ...]
    ) -> Declined | None:
        for op in made:
            if is_dead(op):
                Rewriter.erase_op(op)
            elif isinstance(op, Bridge) or is_terminator(op) or self._conversion.is_legal(op):
                for block in (block for region in op.regions for block in region.blocks):
                    inner = () if block in self._copied else ops_in(block)[::-1]
                    if declined := self._convert_made(inner, active):
                        return declined
            elif isinstance(outcome := self._attempt(op, active), Left):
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

    def convert_signatures(self, root: Operation) -> None:
        for op in all_ops(root):
            try:
                if isinstance(op, FuncOp):
                    self._convert_function(op)
                elif isinstance(op, CallOp | ReturnOp):
                    b = ConversionBuilder(op, self._conversion.types)
                    op.operands = [b.converted(x) for x in op.operands]
                    self._retype(op.results, InsertPoint.after(op))
            except Unknown as unknown:
                if not isinstance(op, ReturnOp):  # Its function has said so.
                    self.left.append(Left(op, (("", str(unknown)),)))

    def _convert_function(self, function: FuncOp) -> None:
        old, types = function.function_type, self._conversion.types
        sides = ([types[type] for type in side] for side in (old.inputs, old.outputs))
        function.properties["function_type"] = FunctionType.from_lists(*sides)
        if entry := function.body.first_block:
            self._retype(entry.args, InsertPoint.at_start(entry))

    def _retype(self, values: Sequence[SSAValue], point: InsertPoint) -> None:
        for value in values:
            old, uses = value.type, list(value.uses)
            if (new := self._conversion.types[old]) != old:
                set_type(value, new)
                bridge = Bridge.create(operands=[value], result_types=[old])
                Rewriter.insert_op(bridge, point)
                for use in uses:
                    set_operand(use.operation, use.index, bridge.results[0])

    def materialize(self, root: Operation, must_be_legal: bool) -> None:
        """Remove each bridge: it leads back to a value of its type, or the converter makes one."""
        bridges = [op for op in all_ops(root) if isinstance(op, Bridge)]
        for bridge in bridges[::-1]:
            previous = bridge.prev_op
            for result in (result for result in bridge.results if result.first_use):
                value = unbridged(bridge.operands[result.index], result.type)
                if value.type != result.type:
                    value = self._crossed(bridge, value, result)
                for use in list(result.uses):
                    set_operand(use.operation, use.index, value)
            for new in _between(previous, bridge) if must_be_legal else ():
                if not self._conversion.is_legal(new):
                    types = " to ".join(map(str, (*new.operand_types, *new.result_types)))
                    self.left.append(Left(new, (("", f"nothing legal converts {types}"),)))
            Rewriter.erase_op(bridge)

    def _crossed(self, bridge: Bridge, value: SSAValue, wanted: SSAValue) -> SSAValue:
        types = self._conversion.types
        made = types.materialize(ConversionBuilder(bridge, types), value, wanted.type)
        if isinstance(made, Declined):
            message = f"nothing converts {value.type} to {wanted.type}: {made.reason}"
            raise CompileError(message, next(iter(wanted.uses)).operation)
        return made
