"""What a SavedModel says to run: which graph, and which of its nodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from xtac.compiler.formats.tensorflow.graphs import edge_named
from xtac.compiler.formats.tensorflow.schema import TENSORFLOW
from xtac.passes.framework.diagnostics import CompileError

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


def served_graph(graphs: Sequence[Any]) -> Any:
    """Of several graphs, the one for serving that asks for no special device."""
    if not graphs:
        raise CompileError("the file is damaged: it has no graph; copy or save the model again")
    tags = [list(graph.meta_info_def.tags) for graph in graphs]
    serving = [i for i, listed in enumerate(tags) if "serve" in listed or len(graphs) == 1]
    if not serving:
        raise CompileError(f"its graphs have the tags {tags}; save one with the tag 'serve'")
    return graphs[min(serving, key=lambda i: len(tags[i]))]


def initializers(meta: Any, signatures: Mapping[str, Any]) -> list[str]:
    if _INIT_SIGNATURE in signatures:
        return [info.name for _, info in tensors_of(signatures[_INIT_SIGNATURE].outputs)]
    collections = {entry.key: entry.value.node_list.value for entry in meta.collection_def}
    return next((list(collections[key]) for key in _INIT_COLLECTIONS if key in collections), [])


def tensors_of(entries: Any) -> Iterator[tuple[str, Any]]:
    """A sparse or ragged tensor is its parts."""
    for key, info in sorted(((str(x.key), x.value) for x in entries), key=lambda pair: pair[0]):
        for field, name in info.coo_sparse.ListFields():
            part = field.name.removesuffix("_tensor_name")
            yield f"{key}/{part}", TENSORFLOW.new("TensorInfo", name=name)
        yield from ((f"{key}/{i}", x) for i, x in enumerate(info.composite_tensor.components))
        if info.HasField("name"):
            yield key, info


def call_of(meta: Any, key: str, inputs: Mapping[str, Any]) -> str:
    """Return the node that calls a signature's function, which other signatures may share.

    Only the graph of Python objects names that function.
    """
    objects, fed = meta.object_graph_def.nodes, {edge_named(x.name) for x in inputs.values()}

    def child(parent: Any, name: str) -> Any:
        (found,) = (x.node_id for x in parent.children if x.local_name == name)
        return objects[found]

    try:
        saved = child(child(objects[0], "signatures"), key).bare_concrete_function
        return next(
            str(node.name)
            for node in meta.graph_def.node
            if any(
                x.key == "f" and x.value.func.name == saved.concrete_function_name
                for x in node.attr
            )
            and fed <= {*map(edge_named, node.input)}
        )
    except (IndexError, StopIteration, TypeError, ValueError):
        raise CompileError(
            f"the signature '{key}' has no output, so nothing says what to run; "
            "save it with one, or choose another with --signature"
        ) from None
