"""Fixing the shapes of a model's inputs, and working out all that follows from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation, OpResult

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.notes import (
    INTERFACE_NOTE,
    interface_notes,
    make_note,
    note_fields,
    notes,
    set_notes,
)
from xtac.dialects.semantics import Unknown, infer_shapes
from xtac.dialects.stablehlo import CompositeOp
from xtac.dialects.symbols import functions_of, is_public, referenced_symbols
from xtac.dialects.tensors import DYNAMIC, Shape, Value, describe_shape, facts, tensor_type
from xtac.passes.context import Pass, PassContext
from xtac.passes.diagnostics import CompileError, op_error
from xtac.passes.rewrites.editor import Editor
from xtac.passes.rewrites.folding import fold_small_constants
from xtac.passes.rewrites.rule import Declined

_SIGNATURE_NAME = "tf_saved_model.index_path"
_SHAPE_NOTES = ("shape", "shape_signature")


@dataclass(frozen=True)
class InferShapes(Pass):
    """Fix the shapes of inputs, infer those of all other tensors, and fold shape arithmetic."""

    name = "tfl-infer-shapes"

    input_shapes: tuple[str, ...] = ()
    """Entries such as `image=1x224x224x3`. A name is a tensor's, a signature's, or `arg0`."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        wanted = dict(map(_parse, self.input_shapes))
        entries = [f for f in functions_of(module).values() if is_public(f) and f.body.blocks]
        inputs = [pair for function in entries for pair in _named_inputs(function)]
        for name, shape in wanted.items():
            arguments = [argument for names, argument in inputs if name in names]
            if not arguments:
                known = ", ".join(dict.fromkeys(names[0] for names, _ in inputs)) or "none"
                raise CompileError(f"the model has no input '{name}'; its inputs are: {known}")
            for argument in arguments:
                _check_fits(name, argument, shape)
                refine(argument, shape)
        inference = _Inference(ctx, module)
        for function in entries:
            inference.function(function)


def _parse(entry: str) -> tuple[str, Shape]:
    name, _, text = entry.rpartition("=")
    lengths = text.split("x") if text else []
    if not name or not all(n.isdecimal() and 0 < int(n) < 1 << 31 for n in lengths):
        raise CompileError(f"an input shape must be like image=1x224x224x3; it is '{entry}'")
    return name, tuple(map(int, lengths))


def _named_inputs(function: FuncOp) -> list[tuple[list[str], Value]]:
    found: list[tuple[list[str], Value]] = []
    for i, noted in enumerate(interface_notes(function, "inputs")):
        path = function.arg_attrs.data[i].data.get(_SIGNATURE_NAME) if function.arg_attrs else None
        names = (noted.get("name"), *(path.data if isinstance(path, ArrayAttr) else ()))
        given = [name.data for name in names if isinstance(name, StringAttr) and name.data]
        found.append(([*given, f"arg{i}"], function.args[i]))
    return found


def _check_fits(name: str, argument: Value, shape: Shape) -> None:
    old = facts(argument).shape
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
    value._type = tensor_type(found.element, shape)
    if isinstance(value, OpResult):
        if "qtype" in value.op.properties:
            value.op.properties["qtype"] = value.type
        if any(key in notes(value) for key in _SHAPE_NOTES):
            set_notes(value, _without_shapes(notes(value)))
    return True


def _without_shapes(fields: Mapping[str, Attribute]) -> dict[str, Attribute]:
    """The file's own record of a shape would override the type."""
    return {key: field for key, field in fields.items() if key not in _SHAPE_NOTES}


def _retype(function: FuncOp, results: Sequence[Value]) -> None:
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
                    kept = _without_shapes(note_fields(entry[INTERFACE_NOTE]))
                    entry[INTERFACE_NOTE] = make_note(kept)
            function.properties[holder] = ArrayAttr(map(DictionaryAttr, entries))
    function.function_type = FunctionType.from_lists(
        [value.type for value in function.args], [value.type for value in results]
    )


class _Inference:
    """One walk in order is enough, because it does not enter loops."""

    def __init__(self, ctx: PassContext, module: ModuleOp) -> None:
        self._ctx, self._editor = ctx, Editor(ctx)
        users = Counter(symbol for op in module.walk() for symbol in referenced_symbols(op))
        self._called_once = {
            symbol: function
            for symbol, function in functions_of(module).items()
            if users[symbol] == 1 and not is_public(function) and function.body.blocks
        }

    def function(self, function: FuncOp) -> Sequence[Value]:
        """Refine the function's body and type, and return the values that it returns."""
        *ops, terminator = function.body.block.ops
        for op in ops:
            if is_tensor_source(op):
                continue
            for result, shape in zip(op.results, self._shapes(op), strict=False):
                if refine(result, shape):
                    self._ctx.count("refined")
            _check_sizes(op)
            foldable = isinstance(op, fold_small_constants.ops)
            if foldable and not isinstance(self._editor.apply(fold_small_constants, op), Declined):
                self._ctx.count("folded")
        _retype(function, terminator.operands)
        return terminator.operands

    def _shapes(self, op: Operation) -> Sequence[Shape | None]:
        if isinstance(op, CallOp | CompositeOp):
            symbol = op.callee.string_value() if isinstance(op, CallOp) else op.decomposition
            callee = self._called_once.pop(symbol, None)
            if callee is None or len(callee.args) != len(op.operands):
                return ()
            for argument, value in zip(callee.args, op.operands, strict=True):
                refine(argument, facts(value).shape)
            return [facts(value).shape for value in self.function(callee)]
        try:
            if isinstance(op, tfl.Elementwise) and all(facts(x).is_static for x in op.operands):
                return _broadcast_or_fail(op)
            return infer_shapes(op)
        except (Unknown, ValueError, IndexError, ZeroDivisionError):
            return ()  # The runtime works this shape out when it loads the model.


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
