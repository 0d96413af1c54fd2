"""Cutting a function in two, so that the GPU runs the first ops and the CPU all the others."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, OpResult, Region

from xtac.compiler.formats.tflite import keys
from xtac.compiler.formats.tflite.signatures import Signature, set_signatures
from xtac.compiler.runtime.children import Call
from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import clone_op, ops_in
from xtac.dialects.notes import INTERFACE_NOTE, make_note, notes
from xtac.dialects.symbols import functions_of, symbols_within
from xtac.dialects.tensors import Array, Value, facts
from xtac.targets.partitioning import used_values

_KEY = "cut"


@dataclass(frozen=True)
class Piece:
    """Some ops of a function, as a model. `inputs` and `outputs` are values of that function."""

    module: ModuleOp
    inputs: Sequence[Value]
    outputs: Sequence[Value]

    def call(self, known: Mapping[Value, Array]) -> Call:
        return Call(_KEY, {str(i): known[x] for i, x in enumerate(self.inputs)})

    def results(self, outputs: Mapping[str, Array]) -> dict[Value, Array]:
        return {x: outputs[str(i)] for i, x in enumerate(self.outputs)}


class Cuts:
    """The ways to stop within `region`, some ops of `function` that can run together."""

    def __init__(self, function: FuncOp, region: Collection[Operation]) -> None:
        self.function, inside = function, set(region)
        *self._ops, self._end = ops_in(function.body.block)
        self._weights = set[Operation]()
        """Each piece that reads these has its own copy, since a layer needs constant weights."""
        for op in self._ops:
            may_fold = op.operands and (op in inside or isinstance(op, tfl.DequantizeOp))
            if is_tensor_source(op) or (may_fold and self._are_weights(used_values(op))):
                self._weights.add(op)
        self.steps = [op for op in self._ops if op in inside and op not in self._weights]

    def _are_weights(self, values: Iterable[Value]) -> bool:
        return all(x.owner in self._weights for x in values)

    def head(self, count: int) -> Piece:
        """Return the first steps. They give every tensor that is read elsewhere, or not at all."""
        ops = set(self.steps[:count])
        results = (x for op in self.steps[:count] for x in op.results)
        leaving = [x for x in results if {use.operation for use in x.uses} - ops or not x.uses]
        return self._piece(ops, [x for x in leaving if facts(x).kind != "resource"])

    def tail(self, count: int) -> Piece:
        """Return all but the first steps. It gives the function's results."""
        others = set(self._ops).difference(self.steps[:count], self._weights)
        return self._piece(others, self._end.operands)

    def giving(self, values: Sequence[Value]) -> Piece:
        """Return the whole function, with these as its results."""
        return self._piece(set(self._ops) - self._weights, values)

    def _piece(self, ops: set[Operation], outputs: Sequence[Value]) -> Piece:
        read = [*outputs, *(x for op in self._ops if op in ops for x in used_values(op))]
        inputs: dict[Value, None] = {}
        for x in read:
            if isinstance(x, OpResult) and x.op in self._weights and x.op not in ops:
                ops.add(x.op)
                read += x.op.operands
            elif x.owner is self.function.body.block or (
                isinstance(x, OpResult) and x.op.parent is self._end.parent and x.op not in ops
            ):
                inputs[x] = None
        block = Block(arg_types=[x.type for x in inputs])
        values: dict[Value, Value] = dict(zip(inputs, block.args, strict=True))
        block.add_ops([clone_op(op, values) for op in self._ops if op in ops])
        block.add_op(ReturnOp(*(values[x] for x in outputs)))
        types = block.arg_types, [x.type for x in outputs]
        main = FuncOp("main", types, Region(block), arg_attrs=ArrayAttr(map(_usual_shape, inputs)))
        return Piece(self._module(main), list(inputs), outputs)

    def _module(self, main: FuncOp) -> ModuleOp:
        whole = self.function.parent_op()
        assert isinstance(whole, ModuleOp)
        functions, pending = functions_of(whole), list(symbols_within(main))
        for symbol in pending:
            pending += [x for x in symbols_within(functions[symbol]) if x not in pending]
        kept = {k: v for k, v in whole.attributes.items() if k == keys.FORMAT_VERSION}
        module = ModuleOp([main, *(clone_op(functions[symbol]) for symbol in pending)], kept)
        sides = main.function_type.inputs, main.function_type.outputs
        ports = (tuple((str(i), i) for i in range(len(side))) for side in sides)
        set_signatures(module, [Signature(_KEY, "main", *ports)])
        return module


def _usual_shape(x: Value) -> DictionaryAttr:
    shape = {key: note for key, note in notes(x).items() if key == "shape"}
    return DictionaryAttr({INTERFACE_NOTE: make_note(shape)})
