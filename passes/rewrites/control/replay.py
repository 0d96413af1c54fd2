"""Making the ops of a region again, on other operands, with the shapes that follow from those."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress

from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr, UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, Region

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_ints, is_mutable, is_tensor_source
from xtac.dialects.construction import clone_op, make_op, ops_in, set_type
from xtac.dialects.effects import is_pure
from xtac.dialects.limits import MOST_NESTING
from xtac.dialects.notes import RESULT_NOTES, notes, set_notes
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import (
    DYNAMIC,
    Shape,
    Value,
    describe_shape,
    facts,
    scales,
    shapes_agree,
    tensor_type,
    total_bytes,
)
from xtac.dialects.tfl.bodies import body_of, called_block, inferred_shapes
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.turns import MOST_TURNS
from xtac.passes.framework.rule import Declined
from xtac.passes.rewrites.control.pieces import (
    MOST_SLICED_AXES,
    Held,
    Pieces,
    element_of,
    in_pieces,
    joined,
)
from xtac.passes.rewrites.reasoning.file_size import op_bytes, room_around
from xtac.passes.rewrites.reasoning.lengths import length_sources
from xtac.passes.rewrites.reasoning.raising import why_it_may_raise
from xtac.passes.rewrites.reasoning.shapes import is_weights
from xtac.passes.rewrites.simplify.folding import fold_constants, fold_static_lengths

FOLDING = (fold_constants, fold_static_lengths)
TOO_LARGE = "the file would grow by more than half"
_MOST_STEPS = 60_000
"""The ops that one replay may go through, which bounds the time to compile."""
_SMALL = 32
_LAYERS = (tfl.Window2D, tfl.Window3D, tfl.FullyConnectedOp, tfl.BatchMatMulOp)
_SELECTED_KINDS = ("bool", "float32", "int8", "uint8", "int16", "int32", "int64", "uint32")


class Replay:
    """Its methods raise `Unknown` where a region cannot be replayed, and say why.

    What is constant is folded as it goes, and a pure op is made once for the same operands. So
    the turns of a loop share their weights, and whatever else does not change.
    """

    def __init__(self, b: Builder, op: Operation) -> None:
        """The new ops are to replace `op`, within the room that its file has."""
        self._b, self._room = b, room_around(op)
        self._held: dict[Value, Held] = {}
        self._made: dict[Hashable, Sequence[Held]] = {}
        self._constants: dict[Hashable, Value] = {}
        self._views: dict[Value, Value] = {}
        self._layers: set[Operation] = set()
        self._steps = self._depth = self._copied = 0
        self._doubts = 0
        """How many branches around the op at hand might not have run."""
        self._place: NameLoc | None = None

    def loop(self, op: tfl.WhileOp, carried: Sequence[Held]) -> Sequence[Held]:
        (condition, body), place = op.regions, self._place
        if _reads_overwritten(body_of(body)):
            raise Unknown("it passes a tensor on to a later place, which LiteRT overwrites first")
        for turn in range(MOST_TURNS + 1):
            # New tensors are named after this, and a body's own names would fill the file.
            self._place = NameLoc(StringAttr(f"turn{turn}"), NoneAttr())
            goes_on = self._truth(self._region(condition, carried)[0])
            if goes_on is None:
                raise Unknown("the number of turns is only known at run time")
            if not goes_on:
                self._place = place
                return carried
            carried = self._region(body, carried)
        raise Unknown(f"it has more than {MOST_TURNS} turns")

    def chosen_branch(self, op: tfl.IfOp, condition: Held) -> Sequence[Held] | None:
        truth = self._truth(condition)
        return None if truth is None else self._region(op.regions[not truth], ())

    def both_branches(self, op: tfl.IfOp, condition: Held) -> Sequence[Held]:
        b, condition = self._b, self.value(condition)
        if facts(condition).kind != "bool" or facts(condition).size != 1:
            raise Unknown("the condition is not one boolean")
        self._doubts += 1
        sides = [[*map(self.value, self._region(region, ()))] for region in op.regions]
        self._doubts -= 1
        results = []
        for x, y in zip(*sides, strict=True):
            shape = facts(x).shape
            if shape is None or x.type != y.type or length_sources(x) != length_sources(y):
                raise Unknown("the branches may give tensors of different shapes or types")
            if x is not y and facts(x).kind not in _SELECTED_KINDS:
                raise Unknown(f"SELECT_V2 has no kernel for {facts(x).kind}")
            mask = b.reshape(condition, (1,) * len(shape))
            results.append(x if x is y else b.op(tfl.SelectV2Op, mask, x, y))
        return results

    def value(self, x: Held) -> Value:
        return joined(self._b, x)

    def _truth(self, condition: Held) -> bool | None:
        array = None if isinstance(condition, Pieces) else constant_array(condition)
        return None if array is None or array.size != 1 else bool(array.item())

    def _region(self, region: Region, arguments: Sequence[Held]) -> Sequence[Held]:
        return self._block(region.block, arguments) if region.blocks else ()

    def _block(self, block: Block, arguments: Sequence[Held]) -> Sequence[Held]:
        self._depth += 1
        if self._depth > MOST_NESTING:
            raise Unknown("it runs itself, or is nested too deep")
        self._bind(block.args, arguments)
        *ops, end = ops_in(block)
        for op in ops:
            self._bind(op.results, self.op(op, [self._held.get(x, x) for x in op.operands]))
        self._depth -= 1
        return [self._held.get(x, x) for x in end.operands]

    def _bind(self, values: Sequence[Value], given: Sequence[Held]) -> None:
        """The runtime hands over the stored bytes, whatever scales each side has for them."""
        if [facts(x).element for x in values] != [*map(element_of, given)]:
            raise Unknown("a tensor has another type inside it than outside")
        self._held.update(zip(values, given, strict=True))

    def op(self, op: Operation, operands: Sequence[Held]) -> Sequence[Held]:
        """Return what `op` gives for these operands."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise Unknown(f"its turns have more than {_MOST_STEPS} ops")
        if isinstance(op, UnrealizedConversionCastOp):
            return operands
        if called := called_block(op):
            return self._block(called, operands)
        if isinstance(op, tfl.WhileOp):
            return self.loop(op, operands)
        if isinstance(op, tfl.IfOp):
            chosen = self.chosen_branch(op, operands[0])
            return self.both_branches(op, operands[0]) if chosen is None else chosen
        key = op, *operands
        if key in self._made:
            return self._made[key]
        if any(map(is_mutable, (*op.operands, *op.results))):
            raise Unknown("a tensor in it is written in place")
        self._b.location = self._place or op.location
        made = [self._source(op)] if is_tensor_source(op) else self._computed(op, operands)
        if is_pure(op) or isinstance(op, tfl.VarHandleOp | tfl.HashtableOp):
            self._made[key] = made
        return made

    def _source(self, op: Operation) -> Value:
        (made,) = self._b.insert(clone_op(op))
        set_notes(made, {key: note for key, note in notes(made).items() if key != "name"})
        return self._shared(made)

    def _shared(self, x: Value) -> Value:
        array = constant_array(x) if is_small(x) else None
        return x if array is None else self._constants.setdefault((x.type, array.tobytes()), x)

    def _computed(self, op: Operation, operands: Sequence[Held]) -> Sequence[Held]:
        name = tfl.builtin_name(op)
        # Each copy of such an op would have a state of its own, as a random one has its seed.
        shares_state = isinstance(op, tfl.Stateful) and not isinstance(op, tfl.Random)
        if op.regions or not (is_pure(op) or (shares_state and not self._doubts)):
            raise Unknown(f"a {name} in it may have side effects")
        is_folded = all(not isinstance(x, Pieces) and _is_number(x) for x in operands)
        if not is_folded and (found := in_pieces(self._b, op, operands)):
            return [found]
        values = [*map(self.value, operands)]
        if not is_folded and values != operands and (found := in_pieces(self._b, op, values)):
            return [found]
        if isinstance(op, tfl.GatherOp) and not is_folded and (row := self._row(op, *values)):
            return [row]
        copy = repeated(self._b, op, values)
        if (constants := self._folded(copy)) is not None:
            return [*map(self._shared, constants)]
        if self._doubts and (why := why_it_may_raise(copy)):
            raise Unknown(f"a {name} in it could raise where it did not run before: {why}")
        self._pay_for(op, copy)
        return copy.results

    def _row(self, op: tfl.GatherOp, x: Value, index: Value) -> Value | None:
        """Return x[index] as a slice of one view of `x` for all turns, which has an axis less."""
        shape, at = facts(x).shape or (), constant_ints(index)
        is_first = len(shape) > 1 and op.axis % len(shape) == 0 and not op.batch_dims
        if not (self._place and is_first and at and facts(index).shape == ()):
            return None
        is_plain = facts(x).kind in _SELECTED_KINDS and facts(x).element == facts(op.output).element
        if not (is_plain and facts(x).is_static and 0 <= at[0] < shape[0]) or len(scales(x)) > 1:
            return None
        if len(shape) > MOST_SLICED_AXES + 1 or 0 in shape or is_weights(x):
            return None
        if x not in self._views:
            self._views[x] = self._b.reshape(x, (shape[0] * shape[1], *shape[2:]))
        begin = tfl.with_length((0,) * (len(shape) - 1), 0, at[0] * shape[1])
        return self._b.slice(self._views[x], begin, shape[1:])

    def _pay_for(self, op: Operation, copy: Operation) -> None:
        self._room -= op_bytes(copy)
        if self._room < 0:
            raise Unknown(TOO_LARGE)
        if op in self._layers:
            self._copied += total_bytes(filter(is_weights, copy.operands))
            if self._copied > (most := self._b.limits.most_copied_weights):
                raise Unknown(f"the device would hold over {most} bytes of copies of its weights")
        elif isinstance(op, _LAYERS):
            self._layers.add(op)

    def _folded(self, op: Operation) -> Sequence[Value] | None:
        for rule in FOLDING if counts(op) else ():
            with suppress(Unknown):
                outcome = rule(op, self._b) if isinstance(op, rule.ops) else Declined("")
                if not isinstance(outcome, Declined):
                    return outcome if isinstance(outcome, Sequence) else [outcome]
        return None


def _reads_overwritten(body: Block) -> bool:
    """After a turn, the runtime copies the results over the arguments one by one, in order."""
    results = ops_in(body)[-1].operands
    last_places = {x: i for i, x in enumerate(results)}
    pairs = enumerate(zip(body.args, results, strict=True))
    return any(new is not old and last_places.get(old, i) > i for i, (old, new) in pairs)


def is_small(value: Value) -> bool:
    """Say whether `value` could be a counter, a shape or a few indices."""
    return facts(value).is_static and facts(value).size <= _SMALL


def counts(op: Operation) -> bool:
    """Say whether `op` may be arithmetic on a counter or on lengths, which is worth folding."""
    return not isinstance(op, tfl.DequantizeOp) and all(map(is_small, op.results))


def _is_number(x: Value) -> bool:
    """Say whether `x` is a small constant, or a few integers, of which lengths may be known."""
    return is_small(x) and (facts(x).kind in ("int32", "int64") or constant_array(x) is not None)


def repeated(b: Builder, op: Operation, operands: Sequence[Value]) -> Operation:
    """Make `op` again, with the shapes that these operands give its results. Raises `Unknown`."""
    if isinstance(op, tfl.SliceOp | tfl.TopKV2Op) and not facts(operands[0]).is_static:
        # Their kernels trust a static shape in the file, which a later batch would not have.
        begin, size = constant_ints(operands[1]), constant_ints(operands[-1])
        if isinstance(op, tfl.SliceOp) and begin and size and DYNAMIC in size:
            return _owner(b.slice(operands[0], begin, size), operands[0], b)
        if isinstance(op, tfl.TopKV2Op) and operands[0].type != op.input.type:
            raise Unknown("a TOPK_V2 would get an operand of dynamic shape")
    attributes = {key: held for key, held in op.attributes.items() if key != RESULT_NOTES}
    copy = make_op(type(op), operands, op.result_types, op.properties.copy(), attributes)
    b.insert(copy)
    pairs = zip(op.operands, operands, strict=True)
    fits = all(is_as_precise(facts(new).shape, facts(old).shape) for old, new in pairs)
    shapes = inferred_shapes(copy)
    if not shapes and not fits and copy.results:
        raise Unknown(f"the shape of a {tfl.builtin_name(op)} in it cannot be inferred")
    for result, shape in zip(copy.results, shapes, strict=False):
        found = facts(result)
        if not (fits and is_as_precise(found.shape, shape)):
            set_type(result, tensor_type(found.element, shape))
    if "qtype" in copy.properties:
        copy.properties["qtype"] = copy.results[0].type
    return copy


def _owner(made: Value, source: Value, b: Builder) -> Operation:
    if made is source:  # The builder makes no op for a slice of everything.
        rank = len(facts(source).shape or ())
        bounds = map(b.ints, ((0,) * rank, (0,) * rank, (1,) * rank))
        made = b.op(tfl.StridedSliceOp, source, *bounds, end_mask=(1 << rank) - 1)
    assert isinstance(made.owner, Operation)
    return made.owner


def is_as_precise(shape: Shape | None, other: Shape | None) -> bool:
    """Say whether `shape` has every length that `other` knows."""
    if other is None or shape is None:
        return other is None
    return len(shape) == len(other) and all(
        n in (DYNAMIC, m) for m, n in zip(shape, other, strict=True)
    )


def as_results(b: Builder, op: Operation, given: Sequence[Held]) -> list[Value]:
    """Return the values that stand for the results of `op`. Raises `Unknown`."""
    if [facts(x).element for x in op.results] != [*map(element_of, given)]:
        raise Unknown("a tensor has another type inside it than outside")
    b.location, values = op.location, list[Value]()
    for result, held in zip(op.results, given, strict=True):
        if isinstance(held, Pieces) and not result.uses:
            held = held.stretches[0].source
        x = joined(b, held)
        old, new = facts(result).shape, facts(x).shape
        if result.uses and old is not None and new is not None and not shapes_agree(old, new):
            raise Unknown(f"a result is {describe_shape(new)}, not {describe_shape(old)} as stated")
        values.append(x)
    return values
