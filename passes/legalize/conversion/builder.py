"""What a pattern builds with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from xdsl.ir import Attribute, Block, Operation, OpResult, Region
from xdsl.rewriter import InsertPoint, Rewriter

from xtac.dialects.attributes import attribute_for
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import clone_op, ops_in
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.builder import Builder
from xtac.passes.legalize.conversion.types import SAME_TYPES, Bridge, TypeConverter, unbridged


def captured_by(op: Operation) -> list[Value]:
    """Return the values from outside that the regions of `op` read, but for constants."""
    read = (x for region in op.regions for inner in region.walk() for x in inner.operands)
    return [
        value
        for value in dict.fromkeys(read)
        if not op.is_ancestor(value.owner) and not _is_constant(value)
    ]


def _is_constant(value: Value) -> bool:
    return isinstance(value.owner, Operation) and is_tensor_source(value.owner)


class ConversionBuilder(Builder):
    """A `Builder` that also makes the ops of other dialects, just before the op being converted.

    That op still has its old operands, with their quantization and their constants, and the ops
    that compute them are not yet converted. So `match`, `range` and `constant_array` work as in a
    rewrite. An op that is built and is not legal, `b.constant` and `b.reshape` included, is
    converted in turn; if it cannot be, the pattern has declined.
    """

    def __init__(self, op: Operation, types: TypeConverter = SAME_TYPES) -> None:
        super().__init__(lambda new: Rewriter.insert_op(new, self._point), op.location)
        self._point, self._types = InsertPoint.before(op), types
        self.copied: list[Block] = []
        """The blocks that `region` made. Their ops are converted later, each for itself."""

    captured_by = staticmethod(captured_by)

    def type_of(self, value: Value) -> Attribute:
        """Return what the type of `value` becomes. Declines if the type converter does."""
        return self._types[value.type]

    def converted(self, value: Value) -> Value:
        """Return `value` in the type that it becomes: what MLIR's adaptor gives."""
        return self.as_type(value, self.type_of(value))

    def as_type(self, value: Value, type: Attribute) -> Value:
        """Return `value` under another type: its old one, say, to go on with `tfl` ops."""
        value = unbridged(value, type)
        if value.type == type:
            return value
        return self.insert(Bridge.create(operands=[value], result_types=[type]))[0]

    def create(
        self, kind: type[Operation], /, *operands: Value, type: Attribute, **properties: object
    ) -> OpResult:
        """Make an op of any dialect that has one result, of `type`. `insert` takes any other.

        A property is an attribute, or a number, a string, a list or an array.
        """
        held = {name: attribute_for(value) for name, value in properties.items()}
        op = kind.create(operands=operands, result_types=[type], properties=held)
        return self.insert(op)[0]

    def new_region(
        self,
        types: Iterable[Attribute],
        body: Callable[..., Sequence[Value]],
        terminator: type[Operation],
    ) -> Region:
        """Return a region that holds what `body(*arguments)` builds, and yields what it returns."""
        region, outer = Region(Block(arg_types=types)), self._point
        self._point = InsertPoint.at_end(region.block)
        try:
            self.insert(terminator.create(operands=body(*region.block.args)))
        except BaseException:
            region.drop_all_references()
            raise
        finally:
            self._point = outer
        return region

    def region(
        self,
        source: Region | Block,
        terminator: type[Operation],
        captured: Sequence[Value] | None = None,
    ) -> Region:
        """Return a copy of one block that takes and yields converted types, for a new op to hold.

        Its ops are converted afterwards, and do not count against the pattern. With `captured`,
        as `captured_by` gives it, the region reads nothing from outside: those values become
        further arguments, and constants are copied in.
        """
        block = source if isinstance(source, Block) else source.block
        given = [*block.args, *(captured or ())]

        def body(*arguments: Value) -> list[Value]:
            values = {x: self.as_type(new, x.type) for x, new in zip(given, arguments, strict=True)}
            read = [] if captured is None else [x for op in block.walk() for x in op.operands]
            outside = [x.owner for x in read if _is_constant(x) and not block.is_ancestor(x.owner)]
            *ops, end = ops_in(block)
            for op in (*dict.fromkeys(outside), *ops):
                assert isinstance(op, Operation)
                self._insert(clone_op(op, values))  # Each keeps its own location.
            return [self.converted(values.get(x, x)) for x in end.operands]

        region = self.new_region([self.type_of(x) for x in given], body, terminator)
        self.copied.append(region.block)
        return region
