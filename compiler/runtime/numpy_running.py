"""Running a model on the NumPy kernels, which lets any of its tensors be looked at."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation

from xtac.compiler import modules
from xtac.compiler.files.local import display_name
from xtac.compiler.formats.tflite.entries import entries_of, positions
from xtac.compiler.runtime.dumps import Dump
from xtac.compiler.runtime.inputs import bind
from xtac.compiler.runtime.litert_running import parameters_of
from xtac.compiler.runtime.request import Request, chosen_entry
from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE, constant_array, is_tensor_source
from xtac.dialects.gradients.expanded import evaluate_expanded
from xtac.dialects.gradients.step import gradients
from xtac.dialects.semantics import Expansion, Unknown, kernels
from xtac.dialects.symbols import callee_of, functions_of
from xtac.dialects.tensors import Array, Value, facts, is_absent, numpy_dtype
from xtac.dialects.tfl.evaluation import evaluate
from xtac.dialects.tfl.flex import flex_name
from xtac.passes.framework.diagnostics import op_error

_MOST_NESTING = 64

Arrays = Sequence[Array | None]
Observer = Callable[[Value, Array], None]


class Interpreter:
    """One call of a module. `observe` sees each tensor that an op gives."""

    def __init__(self, module: ModuleOp, observe: Observer = lambda value, array: None) -> None:
        self._functions, self._observe = functions_of(module), observe
        self._variables: dict[Hashable, Array | None] = {}
        self._initialised: set[str] = set()
        self._depth = 0

    def call(self, function: FuncOp, arguments: Arrays) -> Arrays:
        """Raises `CompileError`."""
        if len(function.body.blocks) != 1:
            raise op_error(function, "needs a body of one block to be run")
        return self._block(function.body.block, arguments, {})

    def _block(self, block: Block, arguments: Arrays, outer: dict[Value, Array | None]) -> Arrays:
        values = outer | dict(zip(block.args, arguments, strict=True))
        *ops, terminator = block.ops
        last_reader = {x: op for op in block.ops for inner in op.walk() for x in inner.operands}
        self._depth += 1
        for op in ops:
            try:
                if self._depth > _MOST_NESTING:
                    raise Unknown(f"it is more than {_MOST_NESTING} calls deep")
                arrays = self._op(op, [values[x] for x in op.operands], values)
                values.update(zip(op.results, arrays, strict=True))
            except (Unknown, ValueError) as unknown:
                raise op_error(op, f"cannot be run with NumPy: {unknown}") from None
            for result, array in zip(op.results, arrays, strict=True):
                if array is not None and facts(result).kind not in ("resource", "variant"):
                    self._observe(result, array)
            for x in op.operands:
                if last_reader[x] is op:  # Otherwise a large model would hold all of its tensors.
                    values.pop(x, None)
        self._depth -= 1
        return [values[x] for x in terminator.operands]

    def _named(self, symbol: str, arguments: Arrays) -> Arrays:
        if symbol not in self._functions:
            raise Unknown(f"the module has no function '{symbol}'")
        return self.call(self._functions[symbol], arguments)

    def _op(self, op: Operation, operands: Arrays, values: dict[Value, Array | None]) -> Arrays:
        def region(index: int, arguments: Arrays) -> Arrays:
            blocks = op.regions[index].blocks
            return self._block(blocks[0], arguments, values) if blocks else []

        if is_tensor_source(op):
            return [_source(op)]
        if (symbol := callee_of(op)) is not None:
            return self._named(symbol, operands)
        match op:
            case UnrealizedConversionCastOp():
                return operands
            case tfl.IfOp():
                return region(int(not np.all(np.asarray(operands[0]))), ())
            case tfl.WhileOp():
                while np.all(np.asarray(region(0, operands)[0])):
                    operands = region(1, operands)
                return operands
            case tfl.CallOnceOp():
                if op.session_init_function not in self._initialised:
                    self._initialised.add(op.session_init_function)
                    self._named(op.session_init_function, ())
                return []
            case tfl.VarHandleOp():
                return [np.array([op.container, op.shared_name])]
            case tfl.AssignVariableOp():
                self._variables[str(operands[0])] = operands[1]
                return []
            case tfl.ReadVariableOp():
                if str(operands[0]) not in self._variables:
                    raise Unknown("the variable has no value yet")
                return [self._variables[str(operands[0])]]
            case tfl.CustomOp() if flex_name(op):
                return list(kernels[op](op, *operands))
            case tfl.CustomOp() if not kernels.find(op) and isinstance(
                gradients.find(op), Expansion
            ):
                return evaluate_expanded(op, operands)
        return evaluate(op, operands, approximately=True)


def _source(op: Operation) -> Array | None:
    value, found = op.results[0], facts(op.results[0])
    if is_absent(value):
        return None
    if sparse := tfl.sparse_constant(value):
        return sparse.densified()
    if IS_VARIABLE in op.attributes:  # State starts at a real zero.
        zero = getattr(found.quantization, "zero_points", (0,))[0]
        return np.full([abs(n) for n in found.shape or ()], zero, numpy_dtype(found.kind))
    if (array := constant_array(value)) is None:
        raise Unknown("the file holds no data for it")
    return array


def run_model(request: Request) -> dict[str, Array]:
    registry, name = request.registry, display_name(request.program)
    assert request.contents is not None
    module = modules.import_contents(registry, registry.context(), request.contents, name)
    entry = chosen_entry(entries_of(module), request.signature)
    inputs, outputs = positions(module, entry)
    binding = bind(parameters_of(entry, inputs), request.inputs)

    def called(given: dict[int, Array]) -> dict[str, Array]:
        arguments: list[Array | None] = [None] * len(entry.function.args)
        for key, array in zip(entry.inputs, given.values(), strict=True):
            arguments[inputs[key]] = array
        dump = Dump(request.dump)
        results = Interpreter(module, dump).call(entry.function, arguments)
        found = {f"out{i}": np.asarray(results[i]) for i in sorted(outputs.values())}
        return {
            key: a.astype(bytes) if a.dtype.hasobject else a for key, a in found.items()
        } | dump.checked()

    return binding.joined([called(given) for given in binding.calls])
