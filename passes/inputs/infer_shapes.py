"""Fixing the shapes of a model's inputs, and working out all that follows from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import set_type
from xtac.dialects.notes import (
    INTERFACE_NOTE,
    SHAPE_NOTES,
    make_note,
    note_fields,
    notes,
    set_notes,
    without_shapes,
)
from xtac.dialects.semantics import Unknown, infer_shapes
from xtac.dialects.symbols import (
    callee_of,
    functions_of,
    is_public,
    referenced_symbols,
    symbols_within,
)
from xtac.dialects.tensors import (
    DYNAMIC,
    Shape,
    Value,
    describe_shape,
    facts,
    held_type,
    tensor_type,
    type_facts,
)
from xtac.dialects.tf_type import ResourceType
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError, op_error
from xtac.passes.framework.rule import Declined
from xtac.passes.inputs.named_inputs import entry_functions, inputs_named
from xtac.passes.rewrites.engine.editor import Editor
from xtac.passes.rewrites.simplify.folding import fold_small_constants

_MOST_FOLDED = 256


@dataclass(frozen=True)
class InferShapes(Pass):
    """Fix the shapes of inputs, infer those of all other tensors, and fold shape arithmetic.

    It serves `tf` functions as well as `tfl` ones. A variable's shape is only noted, as that of
    its first value.
    """

    name = "tfl-infer-shapes"

    input_shapes: tuple[str, ...] = ()
    """Entries such as `image=1x224x224x3`. A name is a tensor's, a signature's, or `arg0`."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        fix_input_shapes(module, self.input_shapes)
        inference = _Inference(ctx, module)
        for function in entry_functions(module):
            inference.function(function)


def fix_input_shapes(module: ModuleOp, entries: Sequence[str]) -> None:
    """Change the types of the named arguments, and nothing else. Raises `CompileError`."""
    variables: dict[BlockArgument, Shape] = {}
    for name, shape in dict(map(_parse, entries)).items():
        for argument in inputs_named(module, name):
            _check_fits(name, argument, shape)
            if facts(argument).kind == "resource":
                variables[argument] = shape
            else:
                refine(argument, shape)
    if variables:
        # A .tflite model does not load `tf`.
        from xtac.passes.cluster.resources.first_shapes import note_first_shapes

        note_first_shapes(module, variables)


def _parse(entry: str) -> tuple[str, Shape]:
    name, _, text = entry.rpartition("=")
    lengths = text.split("x") if text else []
    if not name or not all(n.isdecimal() and 0 < int(n) < 1 << 31 for n in lengths):
        raise CompileError(f"an input shape must be like image=1x224x224x3; it is '{entry}'")
    return name, tuple(map(int, lengths))


def _check_fits(name: str, argument: Value, shape: Shape) -> None:
    found = type_facts(held_type(argument.type) or argument.type)
    old = None if found.kind == "resource" else found.shape
    pairs = zip(old or (), shape, strict=False)
    if old is not None and (len(old) != len(shape) or any(m not in (DYNAMIC, n) for m, n in pairs)):
        raise CompileError(
            f"the shape of the input '{name}' must fit {describe_shape(old)}; "
            f"it is {describe_shape(shape)}"
        )


def refine(value: Value, shape: Shape | None) -> bool:
    """Give `value` each length that `shape` knows. Says whether that changed it."""
    found = facts(value)
    if shape is not None and found.shape is not None and len(found.shape) == len(shape):
        shape = tuple(m if n == DYNAMIC else n for m, n in zip(found.shape, shape, strict=True))
    if shape is None or shape == found.shape:
        return False
    set_type(value, tensor_type(found.element, shape))
    if isinstance(value, OpResult):
        if "qtype" in value.op.properties:
            value.op.properties["qtype"] = value.type
        if any(key in notes(value) for key in SHAPE_NOTES):
            set_notes(value, without_shapes(notes(value)))
    return True


def retype(function: FuncOp, results: Sequence[Value]) -> None:
    old = function.function_type
    for holder, types, values in (
        ("arg_attrs", old.inputs.data, function.args),
        ("res_attrs", old.outputs.data, results),
    ):
        held = function.properties.get(holder)
        if isinstance(held, ArrayAttr):
            entries = [dict(entry.data) for entry in held.data]
            for entry, type, value in zip(entries, types, values, strict=True):
                if type != value.type and INTERFACE_NOTE in entry:
                    kept = without_shapes(note_fields(entry[INTERFACE_NOTE]))
                    entry[INTERFACE_NOTE] = make_note(kept)
            function.properties[holder] = ArrayAttr(map(DictionaryAttr, entries))
    function.function_type = FunctionType.from_lists(
        [value.type for value in function.args], [value.type for value in results]
    )


class _Inference:
    """One walk in order is enough, because it does not enter loops."""

    def __init__(self, ctx: PassContext, module: ModuleOp) -> None:
        self._ctx, self._editor = ctx, Editor(ctx)
        users = symbols_within(module)
        self._called_once = {
            symbol: function
            for symbol, function in functions_of(module).items()
            if users[symbol] == 1 and not is_public(function) and function.body.blocks
        }

    def function(self, function: FuncOp) -> Sequence[Value]:
        """Refine the function's body and type, and return the values that it returns."""
        results = self._block(function.body.block)
        retype(function, results)
        return results

    def _block(self, block: Block) -> Sequence[Value]:
        *ops, terminator = block.ops
        for op in ops:
            if is_tensor_source(op):
                continue
            for result, shape in zip(op.results, self._shapes(op), strict=False):
                if refine(result, shape):
                    self._ctx.count("refined")
            _check_sizes(op)
            if self._fold(op):
                self._ctx.count("folded")
        return terminator.operands

    def _fold(self, op: Operation) -> bool:
        if isinstance(op, fold_small_constants.ops):
            return not isinstance(self._editor.apply(fold_small_constants, op), Declined)
        return op.name.startswith("tf.") and _fold_tf(op)

    def _call(self, symbol: str, operands: Sequence[Value]) -> Sequence[Shape | None]:
        callee = self._called_once.pop(symbol, None)
        if callee is None or len(callee.args) != len(operands):
            return ()
        for argument, value in zip(callee.args, operands, strict=True):
            refine(argument, facts(value).shape)
        return [facts(value).shape for value in self.function(callee)]

    def _shapes(self, op: Operation) -> Sequence[Shape | None]:
        if op.name in ("tf_device.cluster", "tf_device.launch"):
            return [facts(value).shape for value in self._block(op.regions[0].block)]
        if op.name == "tf.ReadVariableOp" and isinstance(
            held := facts(op.operands[0]).element, ResourceType
        ):
            return [type_facts(type).shape for type in held.subtypes]
        if (symbol := callee_of(op)) is not None:
            return self._call(symbol, op.operands)
        if op.name == "tf.If":
            branches = [self._call(symbol, op.operands[1:]) for symbol in referenced_symbols(op)]
            return [one if one == other else None for one, other in zip(*branches, strict=False)]
        try:
            if isinstance(op, tfl.Elementwise) and all(facts(x).is_static for x in op.operands):
                return _broadcast_or_fail(op)
            return infer_shapes(op)
        except (Unknown, ValueError, IndexError, ZeroDivisionError):
            return ()  # The runtime works this shape out when it loads the model.


def _fold_tf(op: Operation) -> bool:
    """Replace shape arithmetic by constants, and say whether `op` was some."""
    if not all(
        facts(y).kind.startswith("int") and facts(y).size <= _MOST_FOLDED for y in op.results
    ):
        return False
    from xtac.dialects.terms.tf_graph import TfGraph  # A .tflite model does not load `tf`.

    graph, block = TfGraph(), op.parent
    arrays = graph.fold(op)
    if not arrays or block is None:
        return False
    graph.location = op.location
    for result, array in zip(op.results, arrays, strict=True):
        result.replace_all_uses_with(graph.constant(array, facts(result).kind).value)
    block.insert_ops_before([graph.block.detach_op(made) for made in list(graph.block.ops)], op)
    block.erase_op(op)
    return True


def _broadcast_or_fail(op: Operation) -> Sequence[Shape]:
    try:
        return infer_shapes(op)
    except Unknown as unknown:
        raise op_error(op, f"does not fit the input shapes: {unknown}") from None


def _check_sizes(op: Operation) -> None:
    if isinstance(op, tfl.Reshaping):
        source, result = facts(op.input), facts(op.output)
        if source.is_static and result.is_static and source.size != result.size:
            shapes = " into ".join(describe_shape(x.shape) for x in (source, result))
            raise op_error(op, f"does not fit the input shapes: it would turn {shapes}")
