"""One subgraph of a .tflite file as a function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnitAttr,
    UnrealizedConversionCastOp,
)
from xdsl.ir import Attribute, Block, Operation, Region

from xtac.compiler.formats.tflite import keys
from xtac.compiler.formats.tflite import records as r
from xtac.compiler.formats.tflite.attachments import decode_flexbuffer
from xtac.compiler.formats.tflite.numbering import TABLE_NUMBERS
from xtac.compiler.formats.tflite.operators import (
    OP_OF_CODE,
    OPTIONS_TABLES,
    UNION_MEMBERS,
    from_wire,
)
from xtac.compiler.formats.tflite.plain import to_attribute
from xtac.compiler.formats.tflite.table_reader import damaged
from xtac.compiler.formats.tflite.tensor_types import Linked, TypeReader, read_sparsity
from xtac.dialects import stablehlo, tfl
from xtac.dialects.constants import IS_VARIABLE, NO_DATA
from xtac.dialects.construction import (
    append_op,
    data_attribute,
    make_op,
    operands_of,
    parametrized_attribute,
)
from xtac.dialects.elements import Bytes, from_buffer, unpack_strings
from xtac.dialects.notes import ENTRY_FUNCTION, INTERFACE_NOTE, RESULT_NOTES, make_note
from xtac.dialects.tensors import Value, bits, tensor_type, type_facts
from xtac.dialects.tfl.attributes import ConstBytesAttr, SparsityAttr
from xtac.dialects.tfl.builder import Builder, constant_op
from xtac.dialects.tfl.op import INPUT_COUNT
from xtac.dialects.tfl.options import Meaning, int_attr
from xtac.dialects.tfl.versions import VERSION, computed_version, version_attribute
from xtac.passes.framework.diagnostics import CompileError, Place

Notes = dict[str, Attribute]
_NO_LOCATION = NoneAttr()
_COMMON_FIELDS = attrgetter("opcode_index", "builtin_options_type", "builtin_options")
_RARE_FIELDS = attrgetter(
    *("custom_options", "custom_options_format", "mutating_variable_inputs", "intermediates"),
    *("large_custom_options_offset", "builtin_options_2", "debug_metadata_index"),
)
_NO_RARE_FIELDS = _RARE_FIELDS(r.Operator())


class ModelFile:
    """What the subgraphs of a file share."""

    def __init__(self, data: memoryview, model: r.Model, symbols: Sequence[str]) -> None:
        self.data = data
        self.codes = model.operator_codes or []
        self.buffers = model.buffers or []
        self.symbols = symbols
        self.functions: dict[str, func.FuncOp] = {}
        self.referenced: set[str] = set()

    def span(self, offset: object, size: int) -> memoryview | None:
        """Return data that lies after the flatbuffer. An offset of 0 or 1 means that none does."""
        assert isinstance(offset, int)
        if offset > 1 and offset + size > len(self.data):
            raise damaged(f"{size} bytes at offset {offset} run past its end, at {len(self.data)}")
        return self.data[offset : offset + size] if offset > 1 else None

    def buffer(self, index: int) -> Bytes:
        if not 0 <= index < len(self.buffers):
            if index == 0:
                return b""
            raise damaged(f"there is no buffer {index}")
        found = self.buffers[index]
        return (self.span(found.offset, found.size) if found.offset else None) or found.data or b""


class SubgraphImporter:
    """Construction makes an empty function, for others to call; `import_ops` fills it.

    `inputs` and `outputs` may list tensors after the subgraph's own, which only signatures name.
    """

    def __init__(
        self, file: ModelFile, graph: r.SubGraph, symbol: str, inputs: r.Ints, outputs: r.Ints
    ) -> None:
        self._file, self._graph, self._outputs = file, graph, outputs
        self._tensors = graph.tensors or []
        # Not a method: in a cycle, the records would outlive the import.
        self._linked = partial(_linked, file, self._tensors)
        self._types = TypeReader(self._linked)
        self._values: dict[int, Value] = {}
        self._none: Value | None = None
        self._options: dict[tuple[Any, ...], tuple[Notes, Notes]] = {}
        self._forms: dict[Hashable, tfl.LiteOp] = {}
        self._has_sparse_tensors = any(tensor.sparsity for tensor in self._tensors)
        self._written, self._shared = self._find_shared(inputs)
        described = [self._describe(index) for index in inputs]
        self._block = Block(arg_types=[type for type, _ in described])
        self._values.update(zip(inputs, self._block.args, strict=True))
        results = [self._describe(i, source=i not in self._written) for i in outputs]
        types = (self._block.arg_types, [type for type, _ in results])
        self.function = func.FuncOp(symbol, types, Region(self._block))
        self._name_interface(
            [notes for _, notes in described],
            [{k: v for k, v in notes.items() if k == "name"} for _, notes in results],
        )

    def _find_shared(self, inputs: r.Ints) -> tuple[set[int], set[int]]:
        """Return the tensors that are written, and those that SSA needs several values for."""
        written = set(inputs)
        shared = {index for index, count in Counter(inputs).items() if count > 1}
        read: set[int] = set()
        for op in self._graph.operators or ():
            read.update(op.inputs or ())
            for index in op.outputs or ():
                if index in written or index in read:
                    shared.add(index)
                written.add(index)
        return written, shared

    def _name_interface(self, inputs: list[Notes], outputs: list[Notes]) -> None:
        """Put the names where LiteRT has them, and in notes what does not fit there."""
        entry: dict[str, Attribute] = {}
        sides = (
            ("inputs", "arg_attrs", inputs, self._graph.inputs),
            ("outputs", "res_attrs", outputs, self._graph.outputs),
        )
        for side, holder, tensors, own in sides:
            names = [n.data for t in tensors if isinstance(n := t.get("name"), StringAttr)]
            joined = len(names) == len(tensors) and all(n and "," not in n for n in names)
            if joined and names:
                entry[side] = StringAttr(",".join(names))
            rest = [{k: v for k, v in t.items() if not joined or k != "name"} for t in tensors]
            for notes in rest[len(own or ()) :]:
                notes["signature_only"] = UnitAttr()
            if any(rest):
                self.function.properties[holder] = ArrayAttr(
                    DictionaryAttr({INTERFACE_NOTE: make_note(n)} if n else {}) for n in rest
                )
        if entry:
            self.function.attributes[ENTRY_FUNCTION] = DictionaryAttr(entry)

    def _describe(self, index: int, *, source: bool = False) -> tuple[Attribute, Notes]:
        """Return a tensor's type and notes. A `source` is to become a constant op."""
        tensor, data = self._linked(index)
        try:
            type, notes = self._types.read(tensor, static=source and bool(data or tensor.sparsity))
            if source and not type_facts(type).is_static and min(tensor.shape or (0,)) >= 0:
                type, notes = self._types.read(tensor, static=True)
        except ValueError as error:
            raise self._bad_tensor(index, str(error)) from None
        name = UnitAttr() if tensor.name is None else data_attribute(StringAttr, tensor.name)
        notes = {"name": name, **notes}
        if index in self._shared:
            notes["slot"] = to_attribute(index)
        if tensor.arena_offset != -1:
            notes["arena_offset"] = to_attribute(tensor.arena_offset)
        if tensor.external_buffer:
            notes["external_buffer"] = to_attribute(tensor.external_buffer)
        if tensor.is_variable and not source:
            notes["is_variable"] = UnitAttr()
        if data and (tensor.is_variable or not source):
            notes["data"] = ConstBytesAttr(data)
        return type, notes

    def _bad_tensor(self, index: int, why: str) -> CompileError:
        label = self._tensors[index].name or f"tensor {index}"
        return CompileError(f"the model is damaged: {why}", Place(op=label))

    def _operand(self, index: int) -> Value:
        value = self._values.get(index)
        if value is None:
            if index == -1:
                self._none = self._none or Builder(self._block.add_op).none()
                return self._none
            try:
                op = self._source(index)
            except ValueError as error:
                raise self._bad_tensor(index, str(error)) from None
            append_op(self._block, op)
            (value,) = op.results
            self._values[index] = value
        return value

    def _source(self, index: int) -> Operation:
        """Return the op for a tensor that is read before anything writes it."""
        tensor, data = self._linked(index)
        type, notes = self._describe(index, source=True)
        found = type_facts(type)
        stored = type
        if found.quantization or not found.is_static or found.kind == "variant":
            stored = tensor_type(found.kind, map(abs, found.shape or ()))
        op: Operation
        if tensor.sparsity:
            sparsity, widths = read_sparsity(tensor.sparsity)
            notes["index_types"] = to_attribute(widths)
            flat = tensor_type(found.kind, [8 * len(data) // (bits(found.kind) or 8)])
            properties = constant_op(from_buffer(stored, b""), type).properties | {
                "compressed_data": from_buffer(flat, data),
                "s_param": SparsityAttr(sparsity),
            }
            kind = tfl.SparseQConstOp if found.quantization else tfl.SparseConstOp
            op = kind.create(result_types=[type], properties=properties)
        else:
            if tensor.is_variable:
                data = b""
            elif data and len(data) < found.byte_size:
                raise ValueError(f"{stored} needs {found.byte_size} bytes; it has {len(data)}")
            elif data and found.kind == "string" and len(unpack_strings(data)) != found.size:
                raise ValueError(f"its buffer does not hold the {found.size} strings of {type}")
            op = constant_op(from_buffer(stored, data), type)
            if tensor.is_variable:
                op.attributes[IS_VARIABLE] = UnitAttr()
            elif not data and found.size:
                op.attributes[NO_DATA] = UnitAttr()
        _attach_notes(op, [notes])
        return op

    def import_ops(self) -> None:
        for position, operator in enumerate(self._graph.operators or ()):
            try:
                append_op(self._block, self._operator(operator))
            except ValueError as error:
                outputs = [i for i in operator.outputs or () if 0 <= i < len(self._tensors)]
                label = (outputs and self._tensors[outputs[0]].name) or f"operator {position}"
                raise CompileError(str(error), Place(op=label)) from None
        results = [self._operand(index) for index in self._outputs]
        self._block.add_op(func.ReturnOp(*results))

    def _operator(self, operator: r.Operator) -> Operation:
        """Most operators repeat an earlier one on other tensors, and take its attributes."""
        values = self._values
        operands = [values.get(index) or self._operand(index) for index in operator.inputs or ()]
        outputs = operator.outputs or ()
        types, notes = [], []
        for index in outputs:
            type_, noted = self._describe(index)
            types.append(type_)
            notes.append(noted)
        form = None
        is_plain = _RARE_FIELDS(operator) == _NO_RARE_FIELDS and not self._has_sparse_tensors
        if is_plain and _is_exact(operator.builtin_options):
            shared = [id(value._type) for value in operands]
            form = (_COMMON_FIELDS(operator), len(operands), *shared, *map(id, types))
        earlier = self._forms.get(form)
        if earlier:
            properties, attributes = earlier.properties.copy(), earlier.attributes.copy()
            op = make_op(type(earlier), operands, types, properties, attributes)
        else:
            op = self._new_operator(operator, list(operands), types)
            if form and not op.regions and len(operands_of(op)) == len(operands):
                self._forms[form] = op
        _attach_notes(op, notes)
        values.update(zip(outputs, op.results, strict=True))
        return op

    def _new_operator(
        self, operator: r.Operator, operands: list[Value], types: list[Attribute]
    ) -> tfl.LiteOp:
        if operator.opcode_index >= len(self._file.codes):
            raise ValueError(f"the model is damaged: it has no op code {operator.opcode_index}")
        code = self._file.codes[operator.opcode_index]
        kind = OP_OF_CODE.get(code.code)
        if kind is None:
            raise ValueError(
                f"unknown op code {code.code}; the model is damaged, or newer than xtac"
            )
        fields, foreign = _options_of(kind, operator)
        if kind is tfl.LSTMOp and fields and fields[3] == 1:
            kind = tfl.BasicLSTMOp
        regions: list[Region] = []
        if issubclass(kind, tfl.RegionOp):
            regions = self._regions(kind, fields, operands)
            operands = operands[:1] if kind.captures else operands
        listed = len(operands)
        self._complete(kind, fields, operands)
        op = kind.create(operands=operands, result_types=types, regions=regions)
        if len(op.results) < len(kind.declaration.results):
            raise ValueError(f"the model is damaged: {kind.declaration.builtin} lacks an output")
        self._set_options(op, fields)
        declared = kind.declaration
        if listed != len(operands) or (
            listed > len(declared.operands) and not declared.more_operands
        ):
            op.attributes[INPUT_COUNT] = int_attr(listed)
        if regions:
            _finish_regions(op)
        self._set_rest(op, operator, code, foreign)
        return op

    def _complete(self, kind: type[tfl.LiteOp], fields: Any, operands: list[Value]) -> None:
        """Add the operands that a file may leave off the end."""
        if kind is tfl.ReshapeOp and len(operands) == 1:
            shape = (fields and fields[0]) or ()
            operands.append(Builder(self._block.add_op).ints(() if shape == (0,) else shape))
        for slot in kind.declaration.operands[len(operands) :]:
            if not slot.optional:
                builtin = kind.declaration.builtin
                raise ValueError(f"the model is damaged: {builtin} lacks its input '{slot.name}'")
            operands.append(self._operand(-1))

    def _set_options(self, op: tfl.LiteOp, fields: tuple[Any, ...] | None) -> None:
        declared = op.declaration
        if not declared.options:
            return
        # Most ops repeat the options of an earlier one, and making attributes is slow.
        key = (type(op), fields)
        if key in self._options and _is_exact(fields):
            op.properties, op.attributes = map(dict, self._options[key])
            return
        options = declared.options.values()
        for option, field in zip(
            options, fields or OPTIONS_TABLES[declared.table].defaults, strict=True
        ):
            value = from_wire(option, field, self._file.symbols)
            if option.meaning is Meaning.FUNCTION:
                self._file.referenced.update([value] if isinstance(value, str) else value)
            if option.meaning is not Meaning.REGION and not (fields is None and option.derive):
                option.__set__(op, value)
        if fields is None and any(
            option.derive or option.default in (1, "int32") for option in options
        ):
            op.attributes[keys.NO_OPTIONS] = UnitAttr()
        if _is_exact(fields) and not any(option.derive for option in options):
            self._options[key] = dict(op.properties), dict(op.attributes)

    def _set_rest(
        self, op: tfl.LiteOp, operator: r.Operator, code: r.OperatorCode, rest: dict[str, Any]
    ) -> None:
        """Set what is particular to a few ops, and in `xtac.operator` the rarely used fields."""
        outside = self._file.span(
            operator.large_custom_options_offset, operator.large_custom_options_size
        )
        custom = outside or operator.custom_options
        if isinstance(op, tfl.CustomOp):
            op.properties["custom_code"] = StringAttr(code.custom_code or "")
            op.properties["custom_option"] = ConstBytesAttr(custom or b"")
        else:
            rest |= {"custom_code": code.custom_code, "custom_options": custom}
        if isinstance(op, tfl.QuantizeOp):
            op.properties["qtype"] = op.output.type
        elif isinstance(op, stablehlo.CompositeOp):
            encoded = op.encoded_attributes
            op.attributes[type(op).encoded_attributes.name] = ConstBytesAttr(encoded)
            if decoded := decode_flexbuffer(encoded):
                op.properties["composite_attributes"] = to_attribute(decoded)
        rest["custom_options_outside"] = bool(outside)
        rest["custom_options_format"] = operator.custom_options_format
        rest["mutating_variable_inputs"] = operator.mutating_variable_inputs
        rest = {key: value for key, value in rest.items() if value}
        if operator.debug_metadata_index != -1:
            rest["debug_metadata_index"] = operator.debug_metadata_index
        if rest:
            op.attributes[keys.OPERATOR] = to_attribute(rest)
        if operator.intermediates:
            described = [self._describe(index) for index in operator.intermediates]
            op.attributes[keys.INTERMEDIATES] = to_attribute(
                [{"type": t} | n for t, n in described]
            )
            if isinstance(op, tfl.OneWayLSTM) and len(described) == len(tfl.INTERMEDIATES):
                op.properties.update(zip(tfl.INTERMEDIATES, (t for t, _ in described), strict=True))
        computed = computed_version(op)
        if code.version != computed:
            op.attributes[VERSION] = version_attribute(code.version, computed)

    def _regions(
        self, kind: type[tfl.RegionOp], fields: Any, operands: list[Value]
    ) -> list[Region]:
        """Return a region for each subgraph that the op runs, holding a call to it."""
        symbols: list[str] = []
        defaults = OPTIONS_TABLES[kind.declaration.table].defaults
        for option, field in zip(
            kind.declaration.options.values(), fields or defaults, strict=True
        ):
            if option.meaning is Meaning.REGION:
                found = from_wire(
                    option, field or (() if option.wire == "[i" else 0), self._file.symbols
                )
                symbols += [found] if isinstance(found, str) else found
        self._file.referenced.update(symbols)
        regions = []
        for symbol in symbols:
            callee = self._file.functions[symbol].function_type
            block = Block(arg_types=() if kind.captures else callee.inputs)
            given = operands[1:] if kind.captures else block.args
            if len(given) != len(callee.inputs):
                raise ValueError(f"the model is damaged: {symbol} gets the wrong number of inputs")
            arguments = [_as(block, *pair) for pair in zip(given, callee.inputs, strict=True)]
            call = func.CallOp(symbol, arguments, callee.outputs.data)
            block.add_op(call)
            regions.append(Region(block))
        return regions


def _linked(file: ModelFile, tensors: Sequence[r.Tensor], index: int) -> Linked:
    if not 0 <= index < len(tensors):
        raise damaged(f"there is no tensor {index}; the subgraph has {len(tensors)}")
    tensor = tensors[index]
    return tensor, file.buffer(tensor.buffer)


def _is_exact(fields: tuple[Any, ...] | None) -> bool:
    """Say whether options that compare equal to these are the same: 0.0 equals -0.0."""
    return not fields or float not in map(type, fields) or "-0.0" not in str(fields)


def _finish_regions(op: tfl.LiteOp) -> None:
    assert isinstance(op, tfl.RegionOp)
    for region in op.regions:
        call = region.block.last_op
        assert call is not None
        region.block.add_op(op.terminator.create(operands=call.results))


def _as(block: Block, value: Value, type: Attribute) -> Value:
    """The runtime resizes a subgraph's inputs, but a call's types have to match."""
    if value.type == type:
        return value
    cast = UnrealizedConversionCastOp.get([value], [type])
    block.add_op(cast)
    result: Value = cast.results[0]
    return result


def _options_of(kind: type[tfl.LiteOp], operator: r.Operator) -> tuple[Any, dict[str, Any]]:
    """Return the fields of the op's own options table, and any table that is not its own."""
    own, foreign = None, {}
    tables = (
        (operator.builtin_options_type, operator.builtin_options),
        (operator.builtin_options_2_type, operator.builtin_options_2),
    )
    for union, (number, fields) in enumerate(tables):
        if fields is None:
            continue
        table = UNION_MEMBERS[union][number]
        if TABLE_NUMBERS.get(kind.declaration.table) == (union, number):
            own = fields
        elif fields != table.defaults:
            foreign = {"options_table": table.name, "options": fields}
    return own, foreign


def _attach_notes(op: Operation, notes: Sequence[Mapping[str, Attribute]]) -> None:
    if notes:
        op.attributes[RESULT_NOTES] = data_attribute(ArrayAttr, tuple(map(make_note, notes)))
        name = notes[0]["name"]
        if type(name) is StringAttr:
            op.location = parametrized_attribute(NameLoc, desc=name, location=_NO_LOCATION)
