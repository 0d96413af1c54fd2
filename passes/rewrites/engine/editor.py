"""Applying one rule to one op, in a way that can be undone."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import FunctionType, UnrealizedConversionCastOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable, is_tensor_source
from xtac.dialects.construction import insert_before, operands_of, set_operand, set_type
from xtac.dialects.effects import is_dead
from xtac.dialects.limits import MOST_EXPANSION
from xtac.dialects.notes import notes, set_notes, without_shapes
from xtac.dialects.precision import Precision
from xtac.dialects.rewrite_limits import DEFAULT_LIMITS, RewriteLimits
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import is_public
from xtac.dialects.tensors import (
    DYNAMIC,
    Value,
    facts,
    shapes_agree,
    tensor_type,
    total_bytes,
    type_facts,
)
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.blame import blame
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import Diagnostic, Place
from xtac.passes.framework.rule import Declined, Replacements, Rule, Use
from xtac.passes.rewrites.engine.damage import damage, surplus
from xtac.passes.rewrites.reasoning.shapes import before_widening


@dataclass
class Change:
    """What applying a rule did."""

    created: list[Operation] = field(default_factory=list)
    erased: list[Operation] = field(default_factory=list)
    readers: list[Operation] = field(default_factory=list)
    """The ops that were there before, and have a new operand."""
    sources: list[Operation] = field(default_factory=list)
    """The ops that were there before, and whose results have other readers."""
    read: list[Value] = field(default_factory=list)
    """The operands of the erased ops, and the values that replace their results."""
    suits_any_shape: bool = False

    @property
    def is_folding(self) -> bool:
        return bool(self.created) and all(map(is_tensor_source, self.created))


class Editor:
    """Keeps a journal of its edits: `undo(mark)` restores the IR as it was at `mark()`."""

    def __init__(
        self,
        ctx: PassContext,
        precision: Precision = Precision.FP32,
        limits: RewriteLimits = DEFAULT_LIMITS,
    ) -> None:
        self._ctx = ctx
        self._journal: list[Callable[[], object]] = []
        self._before: Operation
        self._broken: set[str] = set()
        self._growth = 0
        # Most rules decline at once, so an attempt makes no objects of its own until it has to.
        self._builder, self._change = Builder(self._insert, None, precision, limits), Change()

    def mark(self) -> int:
        return len(self._journal)

    def state(self) -> object:
        """Return an object that is the same one only while the same edits stand."""
        return self._journal[-1] if self._journal else self

    def on_undo(self, action: Callable[[], object]) -> None:
        self._journal.append(action)

    def undo(self, mark: int) -> None:
        while len(self._journal) > mark:
            self._journal.pop()()

    def apply(self, rule: Rule, op: Operation) -> Change | Declined:
        """Replace `op` by what `rule` makes of it, or leave everything as it is."""
        mark, change, builder = len(self._journal), self._change, self._builder
        self._before, builder.location = op, op.location
        try:
            outcome = rule.function(op, builder)
            if isinstance(outcome, Declined) and not change.created:
                return outcome
            # Most rules decline most ops, so the obstacles are only looked for afterwards.
            declined = outcome if isinstance(outcome, Declined) else _obstacle(op)
            if not declined and isinstance(outcome, Mapping):
                declined = self._replace_several(outcome, change)
            elif not declined and not isinstance(outcome, Declined | Mapping):
                values = [outcome] if isinstance(outcome, SSAValue) else outcome
                if rule.use in (Use.CURE, Use.RESORT, Use.FIRST):
                    values = _with_own_buffers(builder, op, values, rule.use is Use.FIRST)
                pairs = [*zip(op.results, values, strict=True)]
                declined = self._replace([op], pairs, change, rule.use is Use.FIRST)
        except Unknown as unknown:
            declined = Declined(str(unknown))
        except Exception as error:  # A rule is optional, so a fault in one only costs its benefit.
            declined = _obstacle(op) or self._blame(rule, op, error)
        self._change, change.suits_any_shape = Change(), rule.any_shape
        if declined:
            self.undo(mark)
        return declined or change

    def _blame(self, rule: Rule, op: Operation, error: Exception) -> Declined:
        if why := damage(op):
            return Declined(why)
        declined = Declined(f"it failed with {error!r}")
        if rule.name not in self._broken:
            self._broken.add(rule.name)
            message = f"skipped the rewrite {rule.name}: {declined.reason}"
            notes = blame(error, rule.function)
            self._ctx.report(Diagnostic("warning", message, Place.of(op), notes))
        return declined

    def _insert(self, op: Operation) -> None:
        if op.parent:
            raise ValueError(f"it inserts a {op.name} that is in a block already")
        insert_before(self._before, op)
        self._change.created.append(op)
        self.on_undo(partial(_discard, op))

    def _replace_several(self, values: Replacements, change: Change) -> Declined | None:
        pairs = [(old, new) for old, new in values.items() if isinstance(old, OpResult)]
        ops = [*dict.fromkeys(old.op for old, _ in pairs)]
        if any(x not in values for op in ops for x in op.results) or len(pairs) < len(values):
            raise ValueError("it replaces only some of an op's results, or an argument")
        obstacle = next(filter(None, map(_obstacle, ops)), None)
        return obstacle or self._replace(ops, pairs, change, refines=False)

    def _replace(
        self,
        ops: Sequence[Operation],
        pairs: Sequence[tuple[OpResult, Value]],
        change: Change,
        refines: bool,
    ) -> Declined | None:
        """With `refines`, the new values keep what their types know of their shapes."""
        created = set(change.created)
        change.read += [new for _, new in pairs]
        for old, new in [(x, y) for x, y in pairs if x.uses or not refines]:
            if new is old:
                return Declined("it would change nothing")
            is_new, type = new.owner in created, old.type
            if new.type is not type and new.type != type:
                if not _differ_in_precision(old, new):
                    raise TypeError(f"it replaces {old.type} by {new.type}")
                if refines and all(map(is_public, _returned_by(old))):
                    type = _most_precise(type, new.type) if is_new else new.type
                    self._make_way(old, type)
                elif not is_new:
                    return Declined("the tensor that equals its result has a type of its own")
            if _is_output(old) and not _can_be_output(new):
                return Declined("the result is an output, and needs an op of its own")
            if is_new and isinstance(new, OpResult):
                _take_over(old, new, type)
            for use in list(old.uses):
                reader, index = use.operation, use.index
                set_operand(reader, index, new)
                self.on_undo(partial(set_operand, reader, index, old))
                change.readers.append(reader)
        for made in change.created:
            made.verify_()
        self._erase_from([*change.created, *ops], {*ops}, change)
        change.created = [made for made in change.created if made.parent]
        change.erased = [gone for gone in change.erased if gone not in created]
        if growth := _held_bytes(change.created) - _held_bytes(change.erased):
            self.on_undo(partial(setattr, self, "_growth", self._growth))
            self._growth += growth
            if self._growth > MOST_EXPANSION:
                return Declined("rewrites may add at most 1 GB of constants to a function")
        change.readers = list(dict.fromkeys(change.readers))
        change.sources = [s for s in dict.fromkeys(change.sources) if s.parent and s not in created]
        return None

    def _make_way(self, value: Value, type: Attribute) -> None:
        """Prepare the readers that state the type of `value` for one of this type."""
        for use in list(value.uses):
            reader, function = use.operation, use.operation.parent_op()
            if isinstance(reader, CallOp):
                cast = UnrealizedConversionCastOp.get([value], [value.type])
                insert_before(reader, cast)
                self.on_undo(partial(_discard, cast))
                set_operand(reader, use.index, cast.results[0])
                self.on_undo(partial(set_operand, reader, use.index, value))
            elif isinstance(reader, ReturnOp) and isinstance(function, FuncOp):
                stated = function.function_type
                self.on_undo(partial(setattr, function, "function_type", stated))
                outputs = [*stated.outputs]
                outputs[use.index] = _most_precise(outputs[use.index], type)
                function.function_type = FunctionType.from_lists(stated.inputs.data, outputs)

    def _erase_from(self, pending: list[Operation], roots: set[Operation], change: Change) -> None:
        """Erase `roots`, and each of `pending` that is dead, and then what only they used."""
        while pending:
            op = pending.pop()
            block, following = op.parent, op.next_op
            if block is None or following is None or not (op in roots or is_dead(op)):
                continue
            operands = operands_of(op)
            inner = [(nested, operands_of(nested)) for r in op.regions for nested in r.walk()]
            for user, _ in ((op, operands), *inner):
                user.operands = ()
            block.detach_op(op)
            self.on_undo(partial(_restore, op, following, [(op, operands), *inner]))
            change.erased.append(op)
            captured = (x for _, held in inner for x in held if not op.is_ancestor(x.owner))
            read = [*operands, *captured]
            change.read += read
            sources = [value.op for value in read if isinstance(value, OpResult)]
            change.sources += sources
            pending += sources


def _discard(op: Operation) -> None:
    op.detach()
    op.drop_all_references()


def _restore(
    op: Operation, following: Operation, uses: Sequence[tuple[Operation, Sequence[Value]]]
) -> None:
    insert_before(following, op)
    for user, operands in uses:
        user.operands = operands


def _obstacle(op: Operation) -> Declined | None:
    """Return why no equation can be trusted for `op`."""
    if any(map(is_mutable, (*operands_of(op), *op.results))):
        return Declined("one of its tensors is written in place")
    return Declined(why) if (why := surplus(op)) else None


def _held_bytes(ops: Sequence[Operation]) -> int:
    return total_bytes([op.output for op in ops if isinstance(op, tfl.Constant)])


def _differ_in_precision(old: Value, new: Value) -> bool:
    """Say whether the two types could be of one tensor, with more of its shape known in one."""
    a, b = facts(old), facts(new)
    if a.element != b.element:
        return False
    return a.shape is None or b.shape is None or shapes_agree(a.shape, b.shape)


def _most_precise(one: Attribute, other: Attribute) -> Attribute:
    a, b = type_facts(one), type_facts(other)
    if a.shape is None or b.shape is None:
        return other if a.shape is None else one
    return tensor_type(a.element, map(max, a.shape, b.shape))


def _returned_by(value: Value) -> list[Operation]:
    readers = (use.operation for use in value.uses)
    return [f for op in readers if type(op) is ReturnOp and (f := op.parent_op())]


def _is_output(value: Value) -> bool:
    return any(type(use.operation) is ReturnOp for use in value.uses)


def _can_be_output(value: Value) -> bool:
    """An output has a name of its own, and a buffer that the caller may supply."""
    return isinstance(value, OpResult) and not _is_data(value) and not _is_output(value)


def _is_data(value: Value) -> bool:
    """XNNPACK widens constants while it loads a model, and then cannot return them."""
    stored = before_widening(value)
    return isinstance(stored, OpResult) and is_tensor_source(stored.op)


def _with_own_buffers(
    b: Builder, op: Operation, values: Sequence[Value], even_data: bool
) -> list[Value]:
    """Copy, by a reshape, each input or output that would otherwise become another output."""
    returned: set[Value] = set()

    def own(old: Value, new: Value) -> Value:
        shape = facts(new).shape
        if new is old or not _is_output(old) or (_is_data(new) and not even_data):
            return new
        if _can_be_output(new) and new not in returned:
            returned.add(new)
            return new
        can_reshape = shape is not None and shape.count(DYNAMIC) <= 1 and 0 not in shape
        return b.op(tfl.ReshapeOp, new, b.ints(shape or ())) if can_reshape else new

    return [own(old, new) for old, new in zip(op.results, values, strict=True)]


def _take_over(old: OpResult, new: OpResult, type: Attribute) -> None:
    """Give a new result this type, and the name of the one that it replaces."""
    set_type(new, type)
    if "qtype" in new.op.properties:
        new.op.properties["qtype"] = type
    inherited = notes(old) if type is old.type else without_shapes(notes(old))
    if is_tensor_source(new.op) or notes(new):  # Other notes would not describe this tensor.
        inherited = {key: value for key, value in inherited.items() if key == "name"}
    if inherited:
        set_notes(new, {**notes(new), **inherited})
