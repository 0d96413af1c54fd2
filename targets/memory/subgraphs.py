"""A module as the subgraphs of its .tflite file: numbered tensors, and the operators on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import (
    ArrayAttr,
    IntegerAttr,
    ModuleOp,
    NoneType,
    UnrealizedConversionCastOp,
)
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import operands_of, ops_in
from xtac.dialects.limits import MOST_NESTING
from xtac.dialects.notes import interface_notes, notes
from xtac.dialects.symbols import functions_of, main_function, referenced_symbols
from xtac.dialects.tensors import Shape, Value, dims, facts
from xtac.dialects.tfl.bodies import called_block
from xtac.dialects.tfl.op import Among

_ALIASES = Among(tfl.StatsOp, UnrealizedConversionCastOp)
_MOST_CALLS = 100_000


@dataclass(slots=True)
class Operator:
    op: Operation
    inputs: list[int]
    """The numbers of its tensors, less those that are absent."""
    outputs: list[int]
    runs: Sequence[Subgraph] = ()


@dataclass(eq=False)
class Subgraph:
    tensors: list[Value] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    added: set[int] = field(default_factory=set)
    """The tensors that exporting adds. They have the type of their value, and not its notes."""
    unused: list[int] = field(default_factory=list)
    """The arena's bytes for each tensor of the file that `tensors` lacks."""

    def add_like(self, value: Value) -> int:
        self.added.add(len(self.tensors))
        self.tensors.append(value)
        return len(self.tensors) - 1

    def notes(self, tensor: int) -> Mapping[str, Attribute]:
        return {} if tensor in self.added else notes(self.tensors[tensor])


def stored_shape(value: Value) -> Shape:
    """Return a tensor's shape in the file, which TFLite Micro keeps whatever is marked dynamic."""
    noted = None if facts(value).is_static else notes(value).get("shape")
    if not isinstance(noted, ArrayAttr):
        return dims(value)
    return tuple(abs(n.value.data) for n in noted if isinstance(n, IntegerAttr))


def subgraphs_of(module: ModuleOp) -> list[Subgraph]:
    """Return them in the file's order, the main one first, without writing the file."""
    return _Numbering(module).subgraphs()


class _Numbering:
    def __init__(self, module: ModuleOp) -> None:
        main = main_function(module)
        self._functions = {name: f for name, f in functions_of(module).items() if f.body.blocks}
        ordered = sorted(self._functions.values(), key=lambda function: function is not main)
        self._by_body = {function.body.blocks[0]: Subgraph() for function in ordered}
        self._optional = {f.body.blocks[0] for f in ordered[1:] if f.sym_visibility}
        self._inlined: set[Block] = set()
        self._calls = 0
        self._regions: list[Subgraph] = []
        self._slots: dict[tuple[Subgraph, Attribute], int] = {}

    def subgraphs(self) -> list[Subgraph]:
        for body, graph in self._by_body.items():
            self._fill(graph, body, body.args, 0)
            _copy_renamed_results(graph, body)
        dropped = self._inlined & self._optional
        kept = [graph for body, graph in self._by_body.items() if body not in dropped]
        return kept + self._regions

    def _fill(self, graph: Subgraph, block: Block, inputs: Sequence[Value], depth: int) -> None:
        graph.inputs = [graph.add_like(x) if depth else self._define(graph, x) for x in inputs]
        numbers = dict(zip(inputs, graph.inputs, strict=True))
        graph.outputs = self._add_block(graph, block, numbers, depth)

    def _define(self, graph: Subgraph, value: Value) -> int:
        """The values of a tensor that is written more than once have one slot."""
        number, slot = len(graph.tensors), notes(value).get("slot")
        if slot is not None:
            number = self._slots.setdefault((graph, slot), number)
        if number == len(graph.tensors):
            graph.tensors.append(value)
        return number

    def _add_block(
        self, graph: Subgraph, block: Block, numbers: dict[Value, int], depth: int
    ) -> list[int]:
        """Add the ops of `block`, and return the tensors that it gives."""

        def defined(value: Value) -> int:
            numbers[value] = number = self._define(graph, value)
            return number

        def used(values: Sequence[Value]) -> list[int]:
            present = (x for x in values if type(x._type) is not NoneType)
            return [numbers[x] if x in numbers else defined(x) for x in present]

        *ops, end = ops_in(block)
        for op in ops:
            if is_tensor_source(op):
                continue
            operands = operands_of(op)
            if _ALIASES[type(op)]:
                numbers[op.results[0]] = used(operands)[0]
            elif type(op) is CallOp and (body := called_block(op)) and self._may_inline(depth):
                self._inlined.add(body)
                numbers.update(zip(body.args, used(operands), strict=False))
                given = self._add_block(graph, body, numbers, depth + 1)
                numbers.update(zip(op.results, given, strict=False))
            else:
                runs, carried = self._run_by(op, depth)
                inputs = used((*operands, *carried))
                outputs = [defined(result) for result in op.results]
                if isinstance(op, tfl.WhileOp):
                    outputs += map(graph.add_like, carried)
                elif isinstance(op, tfl.OneWayLSTM):
                    graph.unused += [0] * _intermediates(op)
                graph.operators.append(Operator(op, inputs, outputs, runs))
        return used(operands_of(end))

    def _may_inline(self, depth: int) -> bool:
        """The exporter refuses calls that go too deep, or that multiply without end."""
        self._calls += 1
        return depth < MOST_NESTING and self._calls < _MOST_CALLS

    def _run_by(self, op: Operation, depth: int) -> tuple[Sequence[Subgraph], Sequence[Value]]:
        """Return the subgraphs that `op` runs, and what it passes them besides its operands."""
        if not op.regions:
            if len(self._functions) == 1:
                return (), ()
            named = [self._functions.get(symbol) for symbol in referenced_symbols(op)]
            bodies = [function.body.blocks[0] for function in named if function]
            self._optional.difference_update(bodies)
            return [self._by_body[body] for body in bodies if isinstance(op, tfl.CallOnceOp)], ()
        blocks = [region.blocks[0] for region in op.regions if region.blocks]
        captured = {
            value: None
            for inner in op.walk()
            for value in (inner.operands if inner is not op else ())
            if not op.is_ancestor(value.owner)
            and not (type(value) is OpResult and is_tensor_source(value.op))
        }
        calls = [call for block in blocks if (call := _only_call(block))]
        bodies = [body for call in calls if (body := called_block(call))]
        if calls and len(bodies) == len(op.regions):
            self._optional.difference_update(bodies)
            given = calls[0].operands if isinstance(op, tfl.IfOp) else ()
            casts = UnrealizedConversionCastOp
            passed = [x.owner.operands[0] if isinstance(x.owner, casts) else x for x in given]
            return [self._by_body[body] for body in bodies], passed
        runs = [Subgraph() for _ in blocks]
        for graph, block in zip(runs, blocks, strict=True):
            self._fill(graph, block, [*block.args, *captured], depth + 1)
            self._regions.append(graph)
        if isinstance(op, tfl.WhileOp):
            runs[1].outputs += runs[1].inputs[len(blocks[1].args) :]
        return runs, list(captured)


def _intermediates(op: Operation) -> int:
    listed = getattr(op.attributes.get("xtac.intermediates"), "data", ())
    return sum(name in op.properties for name in tfl.INTERMEDIATES) or len(listed)


def _copy_renamed_results(graph: Subgraph, body: Block) -> None:
    """A tensor has one name, so an output that is also an input or another output is a copy."""
    function, end = body.parent_op(), body.last_op
    assert isinstance(function, FuncOp) and end
    names = {tensor: graph.notes(tensor).get("name") for tensor in graph.inputs}
    results = zip(graph.outputs, interface_notes(function, "outputs"), strict=False)
    for position, (tensor, noted) in enumerate(results):
        if "name" in noted and names.setdefault(tensor, noted["name"]) != noted["name"]:
            graph.outputs[position] = copy = graph.add_like(graph.tensors[tensor])
            graph.operators.append(Operator(end, [tensor], [copy]))
            graph.unused.append(0)  # Its shape.


def _only_call(block: Block) -> CallOp | None:
    """Return the call that a region forwards to. The file then names that function's subgraph."""
    ops = [op for op in ops_in(block) if not isinstance(op, UnrealizedConversionCastOp)]
    if len(ops) != 2 or not isinstance(call := ops[0], CallOp):
        return None
    forwards = not block.args or tuple(call.operands) == tuple(block.args)
    return call if forwards and tuple(ops[1].operands) == tuple(call.results) else None
