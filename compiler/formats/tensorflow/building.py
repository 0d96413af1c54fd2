"""Making functions of `tf` ops from graphs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region

from xtac.compiler.formats.tensorflow.graphs import (
    VARIABLES,
    Edge,
    Graph,
    Library,
    Node,
    in_order,
    reading,
)
from xtac.compiler.formats.tensorflow.messages import checked_kind, elements_of
from xtac.compiler.formats.tensorflow.tf1 import modernized
from xtac.dialects.open import op_name
from xtac.dialects.symbols import referenced_symbols
from xtac.dialects.tensors import Shape, Value, element_type, tensor_type
from xtac.dialects.tf.attributes import integer, scalar_attr
from xtac.dialects.tf_type import ResourceType, ShapeAttr
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.verifier import verify

_CONTROL_FLOW = ("Case", "If", "While")
_PASSING_ON = ("Identity", "IdentityN", "While", "StatelessWhile")
# The types of operands and results say these, or they are of use to TensorFlow alone.
_DROPPED = {"N", "_class", "_handle_shapes", "_output_shapes", "output_shapes", "_input_shapes"}
_KEPT_TYPES = ("key_dtype", "value_dtype")
_LAST_WITHOUT_SCALARS = 21  # Up to this version, a placeholder's empty shape was an unknown one.
_HOST = "/job:localhost/replica:0/task:0/device:"


class ModuleBuilder:
    def __init__(self, ctx: PassContext, library: Library) -> None:
        self._ctx, self._library = ctx, library
        self._functions: dict[str, FuncOp] = {}
        self._called: list[str] = []

    def entry(
        self,
        name: str,
        graph: Graph,
        arguments: Sequence[Mapping[str, Attribute]],
        results: Sequence[Mapping[str, Attribute]],
    ) -> FuncOp:
        """Add a public function, with these attributes on its arguments and results."""
        while name in self._library or name in self._functions:
            name += "_"
        function = self._function(name, graph, None)
        for key, held in (("arg_attrs", arguments), ("res_attrs", results)):
            if any(held):
                function.properties[key] = ArrayAttr(map(DictionaryAttr, held))
        return function

    def module(self, first: Sequence[Operation] = ()) -> ModuleOp:
        """Return the entries, with the functions that they lead to. Raises `CompileError`."""
        for name in self._called:  # It grows meanwhile.
            if name not in self._functions:
                self._function(name, self._library.function(name), "private")
        module = ModuleOp([*first, *self._functions.values()])
        producer = IntegerAttr(self._library.producer, 32)
        module.attributes["tf.versions"] = DictionaryAttr({"producer": producer})
        _list_tpus(module)
        try:
            verify(module)
        except CompileError as error:
            message = f"the graph is damaged: {error.diagnostic.message}; copy or save it again"
            raise CompileError(message, error.diagnostic.place) from None
        return module

    def _function(self, name: str, graph: Graph, visibility: str | None) -> FuncOp:
        graph = modernized(graph, self._library)
        block = Block(arg_types=[self.types(graph.nodes[x])[0] for x in graph.arguments])
        values: dict[Edge, Value] = dict(zip(map(Edge, graph.arguments), block.args, strict=True))
        for node in in_order(graph.reached()):
            if Edge(node.name) not in values:
                with reading(node.name):
                    op = self._op(node, [values[edge] for edge in node.inputs])
                block.add_op(op)
                values.update((Edge(node.name, x.index), x) for x in op.results)
                self._called += referenced_symbols(op)
        returned = ReturnOp(*(values[edge] for edge in graph.results))
        block.add_op(returned)
        types = block.arg_types, returned.operand_types
        function = self._functions[name] = FuncOp(name, types, Region(block), visibility)
        with reading(name):
            function.attributes |= {f"tf.{k}": x for k, x in _attributes(graph.attributes).items()}
        return function

    def _op(self, node: Node, operands: Sequence[Value]) -> Operation:
        name, attributes = node.op, _attributes(node.attributes)
        types = self.types(node)
        if name in self._library:
            name, attributes["f"] = "LegacyCall", SymbolRefAttr(name)
        elif name.removeprefix("Stateless") in _CONTROL_FLOW:
            attributes["is_stateless"] = BoolAttr.from_bool(name not in _CONTROL_FLOW)
            name = name.removeprefix("Stateless")
            if name == "While":
                attributes["shape_invariant"] = UnitAttr()
        elif name == "Const":
            types = [attributes["value"].type]  # type: ignore[attr-defined]
        if node.op in _PASSING_ON:
            pairs = zip(node.kinds, operands, types, strict=True)
            types = [x.type if kind == "resource" else type for kind, x, type in pairs]
        if node.device:
            attributes["device"] = StringAttr(node.device)
        return self._ctx.get_op(f"tf.{name}").create(
            operands=operands,
            result_types=types,
            attributes=attributes,
            location=NameLoc(StringAttr(node.name), NoneAttr()),
        )

    def types(self, node: Node) -> list[Attribute]:
        """Return the types of a node's results, with the shapes that the file states."""
        with reading(node.name):
            given, held = node.attributes, list[Attribute]()
            shapes = _shapes(given.get("_output_shapes") or given.get("output_shapes") or ())
            if node.op in VARIABLES:
                return [tensor_type(ResourceType([held_by(node)]), ())]
            if node.op == "Placeholder":
                kinds = given.get("_handle_dtypes", ())
                pairs = zip(kinds, _shapes(given.get("_handle_shapes", ())), strict=False)
                held = [tensor_type(checked_kind(kind), shape) for kind, shape in pairs]
                stated = given["shape"].data if "shape" in given else None
                if stated or (stated == () and self._library.producer > _LAST_WITHOUT_SCALARS):
                    shapes = [stated]
            if len(shapes) != len(node.kinds):
                shapes = [None] * len(node.kinds)
            return [
                tensor_type(ResourceType(held) if kind == "resource" else checked_kind(kind), shape)
                for kind, shape in zip(node.kinds, shapes, strict=True)
            ]


def held_by(variable: Node) -> Attribute:
    given = variable.attributes
    shape = given["shape"].data if "shape" in given else None
    return tensor_type(checked_kind(given["dtype"]), shape)


def _shapes(listed: Sequence[ShapeAttr]) -> list[Shape | None]:
    return [shape.data for shape in listed]


def _attributes(values: Mapping[str, Any]) -> dict[str, Attribute]:
    def is_kept(key: str, value: Any) -> bool:
        if isinstance(value[0] if isinstance(value, list) and value else value, str):
            return key in _KEPT_TYPES
        return key.isidentifier() and key not in _DROPPED and (key[0], value) != ("T", [])

    return {key: _attribute(value) for key, value in values.items() if is_kept(key, value)}


def _attribute(value: Any) -> Attribute:
    match value:
        case Attribute():
            return value
        case int() | float() | bytes():
            return scalar_attr(value)
        case str():
            return element_type(checked_kind(value))
        case list():
            return ArrayAttr(map(_attribute, value))
    return elements_of(value)


def _list_tpus(module: ModuleOp) -> None:
    """A graph does not say which devices there are, so there are as many as it needs."""
    needs = (
        integer(op, "num_replicas", 1) * integer(op, "num_cores_per_replica", 1)
        for op in module.walk()
        if op_name(op) == "tf.TPUReplicateMetadata"
    )
    if count := min(max(needs, default=0), 4096):
        names = ("CPU:0", "TPU_SYSTEM:0", *(f"TPU:{i}" for i in range(count)))
        module.attributes["tf.devices"] = ArrayAttr(StringAttr(_HOST + name) for name in names)
