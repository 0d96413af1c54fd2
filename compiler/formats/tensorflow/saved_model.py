"""Importing a SavedModel: a function for each signature, and one that initializes it.

TensorFlow 1 and 2 both write a graph in which the signatures name tensors. That is what is read.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from xtac.compiler.formats.tensorflow import Selection, chosen_signature, fetched, graph_file
from xtac.compiler.formats.tensorflow.building import ModuleBuilder, held_by
from xtac.compiler.formats.tensorflow.checkpoint import Checkpoint, read_part
from xtac.compiler.formats.tensorflow.entries import cut, parsed, unfed
from xtac.compiler.formats.tensorflow.graphs import (
    TABLES,
    VARIABLES,
    Edge,
    Graph,
    Library,
    Node,
    edge_named,
    reading,
)
from xtac.compiler.formats.tensorflow.restoring import Saved, saved_tensors
from xtac.compiler.formats.tensorflow.schema import TENSORFLOW
from xtac.compiler.formats.tensorflow.signatures import (
    call_of,
    initializers,
    served_graph,
    tensors_of,
)
from xtac.dialects.elements import Elements, dense, from_array
from xtac.dialects.notes import EXPORTED_NAMES
from xtac.dialects.tensors import describe_shape, shapes_agree, tensor_type, type_facts
from xtac.dialects.tf.stored_names import FILE_PREFIX, TABLE_PARTS
from xtac.dialects.tf_saved_model import (
    INITIALIZER,
    GlobalTensorOp,
    bound_to,
    named,
)
from xtac.dialects.tf_type import ShapeAttr
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.framework.urls import local_path


def import_saved_model(
    ctx: PassContext, contents: memoryview, folder: str, selection: Selection
) -> ModuleOp:
    """`contents` are those of saved_model.pb. Raises `CompileError`."""
    if selection.input_nodes or selection.output_nodes:
        raise CompileError("--input-node and --output-node are for a GraphDef; use --signature")
    path = graph_file(folder) or folder
    try:
        meta = served_graph(parsed("SavedModel", fetched(contents, path)).meta_graphs)
    except CompileError as error:
        raise error.in_file(path) from None
    signatures = {str(entry.key): entry.value for entry in meta.signature_def}
    keys = sorted(key for key in signatures if not key.startswith("__saved_model_"))
    if selection.is_one or selection.signature is not None or not keys:
        keys = [chosen_signature(keys, selection.signature)]
    model = _Model(ctx, meta, local_path(folder))
    if roots := initializers(meta, signatures):
        model.initializer(roots)
    for key in keys:
        inputs, outputs = (
            dict(tensors_of(x)) for x in (signatures[key].inputs, signatures[key].outputs)
        )
        effects = [] if outputs else [call_of(meta, key, inputs)]
        function = model.function(key, inputs, outputs, effects)
        function.attributes[EXPORTED_NAMES] = ArrayAttr([StringAttr(key)])
    return model.module()


class _Model:
    def __init__(self, ctx: PassContext, meta: Any, folder: str) -> None:
        self._folder = folder
        self._library = Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op)
        self._builder = ModuleBuilder(ctx, self._library)
        self._saved = saved_tensors(self._library, meta.saver_def.restore_op_name)
        self._globals: dict[str, GlobalTensorOp] = {}
        listed = (
            x.value.any_list.value for x in meta.collection_def if x.key == "saved_model_assets"
        )
        with reading("saved_model_assets"):
            packed = [TENSORFLOW.parse("AssetFileDef", x.value) for one in listed for x in one]
            self._assets = {
                edge_named(asset.tensor_info.name).node: asset.filename
                for asset in meta.asset_file_def or packed
            }
        for name, asset in self._assets.items():
            value = from_array(np.array(os.fsencode(_path_of(asset)), object), "string")
            self._library.nodes[name] = Node(name, "Const", [], ["string"], {"value": value})
        self._initialized: set[str] = set()

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(os.path.join(self._folder, "variables", "variables"))

    def initializer(self, effects: Sequence[str]) -> None:
        function = self.function("initialize", {}, {}, effects, is_initializer=True)
        function.attributes[INITIALIZER] = UnitAttr()

    def function(
        self,
        name: str,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        effects: Sequence[str],
        *,
        is_initializer: bool = False,
    ) -> FuncOp:
        """Its variables are its last arguments."""
        with reading(name):
            nodes = self._library.nodes
            results = {key: self._edge(info.name) for key, info in outputs.items()}
            roots = [self._edge(x).node for x in effects]
            roots += [results.pop(k).node for k, x in [*results.items()] if not nodes[x.node].kinds]
            fed = [self._edge(info.name) for info in inputs.values()]
            graph = cut(nodes, fed, [*results.values()], roots)
        if missing := unfed(graph):
            message = f"'{name}' needs this placeholder; save the model with it among the inputs"
            raise CompileError(message, Place(op=missing[0]))
        for asset in graph.nodes.keys() & self._assets.keys():
            self._add_asset(self._assets[asset])
        bound = self._bind(graph, is_initializer)
        arguments = [*map(named, inputs), *map(bound_to, bound)]
        return self._builder.entry(name, graph, arguments, [*map(named, results)])

    def _edge(self, name: str) -> Edge:
        edge, nodes = edge_named(name), self._library.nodes
        if edge.node not in nodes or edge.port >= max(len(nodes[edge.node].kinds), 1):
            raise ValueError(f"it names the tensor '{name}', and there is none")
        return edge

    def _variables(self, node: Node) -> Iterator[tuple[str, Node, Saved | None]]:
        """Yield the variable that `node` is, or the two that hold it if it is a saved table."""
        saved, given = self._saved.get(node.name, ()), node.attributes
        name = os.fsdecode(given.get("shared_name", ""))
        if node.op in VARIABLES:
            yield name, node, next(iter(saved), None)
        elif node.op in TABLES:
            for part, kind, one in zip(TABLE_PARTS, ("key", "value"), saved, strict=False):
                held = {"dtype": given[f"{kind}_dtype"], "shape": ShapeAttr(None)}
                yield name + part, Node(name + part, "VarHandleOp", [], ["resource"], held), one

    def _bind(self, graph: Graph, is_initializer: bool) -> list[str]:
        """Make arguments of the variables, and return their names."""
        handles: dict[str, str] = {}
        for node in list(graph.nodes.values()):
            with reading(node.name):
                for name, handle, saved in self._variables(node):
                    if name in handles:
                        first = [Edge(handles[name])]
                        graph.nodes[handle.name] = Node(handle.name, "Identity", first, node.kinds)
                        continue
                    handles[name] = handle.name
                    graph.nodes[handle.name] = replace(handle, controls=[])
                    if is_initializer:
                        self._initialized.add(name)
                    self._add_variable(name, held_by(handle), saved)
        graph.arguments += handles.values()
        return list(handles)

    def _add_variable(self, name: str, type: Attribute, saved: Saved | None) -> None:
        if name in self._globals:
            return
        if saved is None and name not in self._initialized:
            raise CompileError(
                "this variable is neither in the checkpoint nor set by the init op; "
                "save the model with a saver that has it",
                Place(op=name),
            )
        value = None if saved is None else self._checkpoint.read(*saved)
        if value is not None:
            _check_fits(name, type, value)
        self._globals[name] = GlobalTensorOp.of(name, type, value, is_mutable=True)

    def _add_asset(self, name: str) -> None:
        assets = os.path.join(self._folder, "assets")
        path = os.path.join(assets, str(name).replace("\0", ""))
        inside = os.path.join(os.path.realpath(self._folder), "")
        if not os.path.realpath(path).startswith(inside):
            raise CompileError(
                f"the asset '{name}' lies outside the SavedModel, so it is not read; "
                f"put the file itself in {assets}"
            )
        data, key = read_part(path), FILE_PREFIX + _path_of(name)
        type = tensor_type("uint8", [len(data)])
        self._globals[key] = GlobalTensorOp.of(key, type, dense(type, data), is_mutable=False)

    def module(self) -> ModuleOp:
        """A variable that no function uses is only named, since a saved state may have it."""
        for node in self._library.nodes.values():
            with reading(node.name):
                for name, _, saved in self._variables(node):
                    if saved and name not in self._globals:
                        self._globals[name] = GlobalTensorOp.of(name, None, None, is_mutable=True)
        return self._builder.module([self._globals[name] for name in sorted(self._globals)])


def _path_of(asset: str) -> str:
    """Return what the program calls the file."""
    return posixpath.normpath(f"assets/{asset}")


def _check_fits(name: str, type: Attribute, value: Elements) -> None:
    wanted, found = type_facts(type), type_facts(value.type)
    if wanted.kind != found.kind or not (
        wanted.shape is None or shapes_agree(wanted.shape, found.shape or ())
    ):
        raise CompileError(
            f"this variable is {describe_shape(wanted.shape)} of {wanted.kind}, and the checkpoint "
            f"has {describe_shape(found.shape)} of {found.kind}; the folder mixes two models, so "
            "save it again",
            Place(op=name),
        )
