"""A function, or a region of one, as a subgraph of a .tflite file."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, OpResult, Region

from xtac.compiler.formats.tflite import keys
from xtac.compiler.formats.tflite import records as r
from xtac.compiler.formats.tflite.attachments import decode_flexbuffer
from xtac.compiler.formats.tflite.numbering import BUILTIN_CODES, TABLE_NUMBERS
from xtac.compiler.formats.tflite.operators import to_wire
from xtac.compiler.formats.tflite.plain import to_attribute, to_python
from xtac.compiler.formats.tflite.table_writer import Outside
from xtac.compiler.formats.tflite.tensor_types import Linked, write_sparsity, write_tensor
from xtac.dialects import stablehlo, tfl
from xtac.dialects.constants import IS_VARIABLE, NO_DATA, constant_ints, is_tensor_source
from xtac.dialects.construction import operands_of, ops_in
from xtac.dialects.elements import ELEMENTS, Bytes, expanded, to_array, to_buffer
from xtac.dialects.limits import MOST_NESTING
from xtac.dialects.notes import interface_notes, location_names, note_fields, notes
from xtac.dialects.stablehlo.options import unstored_axes
from xtac.dialects.tensors import Value, facts, is_absent, tensor_type
from xtac.dialects.tfl.op import INPUT_COUNT
from xtac.dialects.tfl.options import Meaning, Presence
from xtac.dialects.tfl.versions import VERSION, op_version
from xtac.passes.framework.diagnostics import op_error

_PARTICULAR = (INPUT_COUNT, keys.OPERATOR, keys.INTERMEDIATES)

Notes = Mapping[str, Attribute]


class ModelParts(Protocol):
    """What the subgraphs of a file share."""

    functions: dict[str, func.FuncOp]
    names_in_locations: bool

    def buffer(self, data: Bytes, *, even_if_empty: bool = False) -> int: ...
    def opcode(self, code: int, version: int, custom: str | None) -> int: ...
    def subgraph_of(self, symbol: str) -> int: ...
    def add_subgraph(self, graph: r.SubGraph) -> int: ...


def forwarded_call(region: Region, captures: bool) -> func.CallOp | None:
    """Return the call that `region` holds, if it does nothing but forward to it."""
    ops = [op for op in region.walk() if not isinstance(op, UnrealizedConversionCastOp)]
    if len(ops) != 2 or not isinstance(call := ops[0], func.CallOp):
        return None
    forwards = captures or tuple(call.operands) == tuple(region.block.args)
    return call if forwards and tuple(ops[1].operands) == tuple(call.results) else None


def forwarded_calls(op: tfl.RegionOp) -> list[func.CallOp] | None:
    """Return the call in each region, if the op can run those functions directly."""
    calls = [call for region in op.regions if (call := forwarded_call(region, op.captures))]
    arguments = {tuple(map(_uncast, call.operands)) for call in calls}
    if len(calls) != len(op.regions) or (op.captures and len(arguments) > 1):
        return None
    return calls


def _uncast(value: Value) -> Value:
    owner = value.owner
    return owner.operands[0] if isinstance(owner, UnrealizedConversionCastOp) else value


def _captured(op: Operation) -> list[Value]:
    """Return the values from outside that the regions of `op` use, constants apart."""
    used = {value: None for region in op.regions for o in region.walk() for value in o.operands}
    return [
        value
        for value in used
        if not op.is_ancestor(value.owner)
        and not (isinstance(value, OpResult) and is_tensor_source(value.op))
    ]


class SubgraphExporter:
    def __init__(self, parts: ModelParts, depth: int = 0) -> None:
        self._parts, self._depth = parts, depth
        self._tensors: list[r.Tensor] = []
        self._operators: list[r.Operator] = []
        self._indices: dict[int, int] = {}
        """By the id of a value, which xDSL would hash in Python."""
        self._records: dict[int, tuple[Attribute, Sequence[Any]]] = {}
        self._forms: dict[Hashable, tuple[Operation, Sequence[Any]]] = {}
        self._slots: dict[Attribute, int] = {}
        self._unnamed: list[tuple[r.Tensor, str]] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []

    def function(self, function: func.FuncOp) -> r.SubGraph:
        if len(function.body.blocks) != 1:
            raise op_error(function, "needs a body of one block to be written as .tflite")
        arguments, results = (interface_notes(function, side) for side in ("inputs", "outputs"))
        self.inputs = [self._define(*pair) for pair in zip(function.args, arguments, strict=True)]
        named = set(self.inputs)
        for value, noted in zip(self._block(function.body.block), results, strict=True):
            self.outputs.append(self._output(value, noted, named))
        rest = to_python(function.attributes.get(keys.SUBGRAPH)) or {}
        graph = self._finish(rest.get("name", function.sym_name.data))
        graph.debug_metadata_index = rest.get("debug_metadata_index", -1)
        graph.inputs, graph.outputs = (
            tuple(i for i, noted in zip(*side, strict=True) if "signature_only" not in noted)
            for side in ((self.inputs, arguments), (self.outputs, results))
        )
        return graph

    def _output(self, value: Value, noted: Notes, named: set[int]) -> int:
        """Give a result its name. If its tensor already has another one to keep, copy it."""
        index = self._index(value)
        if "name" in noted:
            name = to_python(noted["name"])
            if index in named and self._tensors[index].name != name:
                index = self._copy(value)
            self._tensors[index].name = name
            named.add(index)
        return index

    def _copy(self, value: Value) -> int:
        source, shape = self._index(value), facts(value).shape
        if shape is None or shape.count(-1) > 1:
            size = self._add(tensor_type("int32", [len(shape)] if shape else None), {}, "shape")
            fields = (TABLE_NUMBERS["ShapeOptions"][1], (self._tensors[size].type,))
            self._emit("SHAPE", (source,), size, *fields)
        else:
            size = self._add(tensor_type("int32", [len(shape)]), {}, "shape")
            self._tensors[size].buffer = self._parts.buffer(np.array(shape, np.int32).tobytes())
        copy = self._add(value.type, {}, "copy")
        self._emit("RESHAPE", (source, size), copy)
        return copy

    def _emit(self, builtin: str, inputs: r.Ints, output: int, *options: Any) -> None:
        code = self._parts.opcode(BUILTIN_CODES[builtin], 1, None)
        self._operators.append(r.Operator(code, inputs, (output,), *options))

    def _finish(self, name: str | None) -> r.SubGraph:
        taken = {tensor.name for tensor in self._tensors}
        counts: dict[str, int] = {}
        for tensor, stem in self._unnamed:
            candidate = stem
            while tensor.name is None and candidate in taken:
                counts[stem] = counts.get(stem, 0) + 1
                candidate = f"{stem}_{counts[stem]}"
            tensor.name = candidate if tensor.name is None else tensor.name
            taken.add(tensor.name)
        inputs, outputs = tuple(self.inputs), tuple(self.outputs)
        return r.SubGraph(self._tensors, inputs, outputs, self._operators, name)

    def _link(self, linked: Linked) -> int:
        tensor, data = linked
        tensor.buffer = self._parts.buffer(data)
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def _add(self, type: Attribute, noted: Notes, stem: str) -> int:
        """Add a tensor. Unless its notes name it, it gets a new name that starts with `stem`."""
        if "slot" in noted and noted["slot"] in self._slots:
            return self._slots[noted["slot"]]
        tensor = self._record(type, noted)
        if "name" in noted:
            tensor.name = getattr(noted["name"], "data", None)
        else:
            self._unnamed.append((tensor, stem))
        if len(noted) > ("name" in noted):
            tensor.is_variable = "is_variable" in noted
            tensor.buffer = self._parts.buffer(to_python(noted.get("data")) or b"")
            tensor.external_buffer = to_python(noted.get("external_buffer")) or 0
            if "arena_offset" in noted:
                tensor.arena_offset = to_python(noted["arena_offset"])
            if "slot" in noted:
                self._slots[noted["slot"]] = len(self._tensors)
        self._tensors.append(tensor)
        return len(self._tensors) - 1

    def _record(self, type: Attribute, noted: Notes) -> r.Tensor:
        """Most tensors differ from an earlier one only in their name, and copy its record."""
        if len(noted) > ("name" in noted):
            return write_tensor(type, noted, self._link)
        known = self._records.get(id(type))
        if known:
            return r.Tensor(*known[1])
        tensor = write_tensor(type, noted, self._link)
        if not (tensor.quantization and tensor.quantization.details):
            self._records[id(type)] = (type, r.TENSOR.split(tensor))
        return tensor

    def _define(self, value: Value, noted: Notes) -> int:
        stem = "" if "name" in noted else self._stem(value)
        index = self._indices[id(value)] = self._add(value._type, noted, stem)
        return index

    def _stem(self, value: Value) -> str:
        if not isinstance(value, OpResult):
            return f"arg{len(self.inputs)}"
        names = location_names(value.op.location)
        if self._parts.names_in_locations and len(names) == len(value.op.results):
            return names[value.index]
        return "/".join([*names[:1], value.op.name.partition(".")[2]])

    def _index(self, value: Value) -> int:
        index = self._indices.get(id(value))
        if index is not None:
            return index
        if is_absent(value):
            return -1
        if type(value) is not OpResult or not is_tensor_source(value.op):
            raise ValueError("it uses a value before the op that computes it")
        op, noted = value.op, notes(value)
        index = self._define(value, noted)
        tensor = self._tensors[index]
        if isinstance(op, tfl.SparseConstant):
            tensor.sparsity = write_sparsity(op.sparsity, to_python(noted.get("index_types")))
            tensor.buffer = self._parts.buffer(to_buffer(op.elements("compressed_data")))
        elif IS_VARIABLE in op.attributes:
            tensor.is_variable = True
        elif NO_DATA not in op.attributes:
            elements = op.get_attr_or_prop("value")
            if not isinstance(elements, ELEMENTS):
                raise op_error(op, "has no data that a .tflite file can hold")
            # Without a buffer, the runtime would not take the shape of a scalar for a constant.
            data = to_buffer(expanded(elements, value.type))
            tensor.buffer = self._parts.buffer(data, even_if_empty=True)
            if not facts(value).is_static:
                tensor.shape, tensor.shape_signature = to_array(elements).shape, None
        return index

    def _block(self, block: Block) -> Sequence[Value]:
        """Export the ops of `block`, and return the operands of its terminator."""
        for op in ops_in(block):
            if op._next_op is None:
                return tuple(op.operands)
            if is_tensor_source(op):
                continue
            try:
                self._op(op)
            except (ValueError, TypeError, KeyError) as error:
                raise op_error(op, f"cannot be written as .tflite: {error}") from None
        return ()

    def _op(self, op: Operation) -> None:
        if isinstance(op, tfl.LiteOp) and op.declaration.builtin:
            self._operators.append(self._operator(op))
        elif isinstance(op, func.CallOp):
            self._inline(op)
        elif isinstance(op, tfl.StatsOp | UnrealizedConversionCastOp):
            index = self._indices[id(op.results[0])] = self._index(op.operands[0])
            if isinstance(limits := op.properties.get("layerStats"), ELEMENTS):
                tensor = self._tensors[index]
                tensor.quantization = q = replace(tensor.quantization or r.QuantizationParameters())
                q.min, q.max = ((float(limit),) for limit in to_array(limits))
        else:
            raise ValueError("it is not a builtin or a custom operator")

    def _inline(self, call: func.CallOp) -> None:
        """The runtime has no kernel for CALL, so the callee's ops take its place."""
        callee = self._parts.functions[call.callee.string_value()]
        if self._depth >= MOST_NESTING or len(callee.body.blocks) != 1:
            raise ValueError(
                f"its callee is recursive, has no body or is {MOST_NESTING} calls deep"
            )
        given = [self._index(value) for value in call.operands]
        self._indices.update(zip(map(id, callee.args), given, strict=True))
        self._depth += 1
        results = [self._index(value) for value in self._block(callee.body.block)]
        self._depth -= 1
        self._indices.update(zip(map(id, call.results), results, strict=True))

    def _operator(self, op: tfl.LiteOp) -> r.Operator:
        """Most ops repeat an earlier one on other tensors, and take its code and options."""
        if op.regions or not _is_plain(op):
            return self._new_operator(op)
        form = (op.form(), id(op.attributes.get(VERSION)), keys.NO_OPTIONS in op.attributes)
        known = self._forms.get(form)
        if known is None:
            operator = self._new_operator(op)
            self._forms[form] = (op, r.OPERATOR.split(operator))
            return operator
        operator = r.Operator(*known[1])
        operator.origin = op
        operator.inputs = tuple(map(self._index, operands_of(op)))
        operator.outputs = tuple([self._define(result, notes(result)) for result in op.results])
        return operator

    def _new_operator(self, op: tfl.LiteOp) -> r.Operator:
        operands = list(operands_of(op))
        carried: list[Value] = []
        subgraphs: list[int] = []
        if isinstance(op, tfl.RegionOp):
            subgraphs, carried = self._regions(op)
        if INPUT_COUNT in op.attributes:
            operands = _without_implied(op, operands)
        inputs = tuple(map(self._index, operands + carried))
        if isinstance(op, tfl.Recurrent) and self._parts.names_in_locations:
            inputs = tuple(self._as_state(op, *pair) for pair in enumerate(inputs))
        outputs = [self._define(result, notes(result)) for result in op.results]
        if isinstance(op, tfl.RegionOp) and not op.captures:
            outputs += [self._add(value.type, {}, "carried") for value in carried]
        operator = r.Operator(0, inputs, tuple(outputs), origin=op)
        rest = to_python(op.attributes.get(keys.OPERATOR)) or {}
        table, fields = self._options(op, subgraphs)
        for name, values in ((rest.get("options_table"), rest.get("options")), (table, fields)):
            if name and values is not None:
                union, number = TABLE_NUMBERS[name]
                if union:
                    operator.builtin_options_2_type, operator.builtin_options_2 = number, values
                elif not operator.builtin_options:
                    operator.builtin_options_type, operator.builtin_options = number, values
        if isinstance(op, tfl.CustomOp):
            rest |= {"custom_code": op.custom_code, "custom_options": op.custom_option or None}
        code = BUILTIN_CODES[op.declaration.builtin]
        operator.opcode_index = self._parts.opcode(code, op_version(op), rest.get("custom_code"))
        if rest:
            _set_rare_fields(operator, rest)
        if keys.INTERMEDIATES in op.attributes or isinstance(op, tfl.OneWayLSTM):
            operator.intermediates = tuple(self._intermediates(op)) or None
        return operator

    def _as_state(self, op: tfl.Recurrent, position: int, index: int) -> int:
        """LiteRT's text may give a layer a plain constant where it needs a variable tensor."""
        slots = op.declaration.operands[position : position + 1]
        if not any(slot.name.endswith("_state") for slot in slots) or index < 0:
            return index
        tensor = self._tensors[index]
        if tensor.buffer and not tensor.is_variable:
            index = self._add(op.operands[position].type, {}, "state")
            self._tensors[index].is_variable = True
        return index

    def _intermediates(self, op: Operation) -> Iterable[int]:
        listed = getattr(op.attributes.get(keys.INTERMEDIATES), "data", ())
        noted = [note_fields(entry) for entry in listed]
        types = [op.properties[name] for name in tfl.INTERMEDIATES if name in op.properties]
        for i, type in enumerate(types or [entry["type"] for entry in noted]):
            same = i < len(noted) and noted[i]["type"] == type
            yield self._add(type, noted[i] if same else {}, "intermediate")

    def _options(self, op: tfl.LiteOp, subgraphs: list[int]) -> tuple[str, tuple[Any, ...] | None]:
        """Return the name and the fields of the options table, which are None if it has none."""
        declared = op.declaration
        if op.dialect == "stablehlo" and (lost := unstored_axes(op)):
            raise ValueError(f"the format has no field for {lost[0]}")
        fields: list[Any] = []
        all_implied = True
        for option in declared.options.values():
            if option.meaning is Meaning.REGION:
                fields.append(tuple(subgraphs) if option.wire == "[i" else subgraphs.pop(0))
                continue
            value = option.__get__(op)
            all_implied = all_implied and value == option.implied(op)
            field = to_wire(option, value, self._parts.subgraph_of)
            unset = option.presence is Presence.EXTRA and len(option.wire) > 1 and not field
            fields.append(None if unset else field)
        if isinstance(op, stablehlo.CompositeOp):
            fields[2] = _composite_attributes(op)
        omitted = keys.NO_OPTIONS in op.attributes or isinstance(op, tfl.ReshapeOp)
        return declared.table, None if omitted and all_implied else tuple(fields)

    def _regions(self, op: tfl.RegionOp) -> tuple[list[int], list[Value]]:
        """Return a subgraph for each region, and the values that they need besides the operands."""
        if (calls := forwarded_calls(op)) is not None:
            passed = [*map(_uncast, calls[0].operands)] if op.captures and calls else []
            return [self._parts.subgraph_of(c.callee.string_value()) for c in calls], passed
        captured = _captured(op)
        is_loop = isinstance(op, tfl.WhileOp | stablehlo.ops.WhileOp)
        if captured and not (op.captures or is_loop):
            raise ValueError("its region uses a value from outside")
        if self._depth >= MOST_NESTING:
            raise ValueError(f"it is nested more than {MOST_NESTING} deep")
        subgraphs = []
        for number, region in enumerate(op.regions):
            inner = SubgraphExporter(self._parts, self._depth + 1)
            for value in (*(region.block.args if region.blocks else ()), *captured):
                inner.inputs.append(inner._define(value, {}))
            results = inner._block(region.block) if region.blocks else ()
            results = (*results, *captured) if is_loop and number == 1 else results
            inner.outputs = [inner._index(value) for value in results]
            subgraphs.append(self._parts.add_subgraph(inner._finish(f"{op.name}_region_{number}")))
        return subgraphs, captured


def _is_plain(op: tfl.LiteOp) -> bool:
    """Say whether the types and properties of `op` decide all but the tensors of its record."""
    if isinstance(op, tfl.Recurrent) or (
        isinstance(op, tfl.FullyConnectedOp) and tfl.sparse_constant(op.filter)
    ):
        return False
    return op.attributes.keys().isdisjoint(_PARTICULAR)


def _without_implied(op: tfl.LiteOp, operands: list[Value]) -> list[Value]:
    """Drop the operands that the importer added, unless a pass has made them matter."""
    count = to_python(op.attributes[INPUT_COUNT])
    if isinstance(op, tfl.ReshapeOp):
        unchanged = constant_ints(op.shape) == (() if op.new_shape == (0,) else op.new_shape)
    else:
        unchanged = all(map(is_absent, operands[count:]))
    return operands[:count] if unchanged else operands


def _set_rare_fields(operator: r.Operator, rest: dict[str, Any]) -> None:
    custom = rest.get("custom_options")
    if custom and rest.get("custom_options_outside"):
        operator.large_custom_options_offset = Outside(custom)
        operator.large_custom_options_size = len(custom)
    else:
        operator.custom_options = custom
    operator.custom_options_format = rest.get("custom_options_format", 0)
    operator.mutating_variable_inputs = rest.get("mutating_variable_inputs")
    operator.debug_metadata_index = rest.get("debug_metadata_index", -1)


def _composite_attributes(op: stablehlo.CompositeOp) -> Bytes:
    """Return the bytes from the file, for as long as they say what the dictionary says."""
    from flatbuffers import flexbuffers

    current = op.properties.get("composite_attributes") or to_attribute({})
    decoded = to_attribute(decode_flexbuffer(op.encoded_attributes) or {})
    if stablehlo.CompositeOp.encoded_attributes.name in op.attributes and decoded == current:
        return op.encoded_attributes
    return bytes(flexbuffers.Dumps(to_python(current)))
