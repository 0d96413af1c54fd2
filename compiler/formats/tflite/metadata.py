"""A file's named metadata. The entries that describe the graph follow it; docs/formats.md."""

from __future__ import annotations

from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.formats.tflite import control_dependencies, keys, memory_plan, runtime_version
from xtac.compiler.formats.tflite import records as r
from xtac.compiler.formats.tflite.plain import to_attribute, to_python
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.memory.offline import PLANNED_GRAPH, note_planned_graph

BUFFER_LOCATION = "buffer_location"
OUTSIDE = b"outside flatbuffers"

Entry: TypeAlias = tuple[str | None, bytes]


def check_uncompressed(name: str | None) -> None:
    """That entry numbers tensors and buffers, and the tensors hold indices and not weights."""
    if name == "COMPRESSION_METADATA":
        raise CompileError(
            "its weights are compressed for TFLite Micro; run xtac on the model before that is done"
        )


def named_entries(module: ModuleOp) -> dict[str, bytes]:
    texts = to_python(module.attributes.get(keys.METADATA)) or {}
    return {name: text.encode("utf-8", "surrogateescape") for name, text in sorted(texts.items())}


def note_graph(module: ModuleOp, model: r.Model) -> None:
    """Record what a later export needs to know of the graph that the entries were written for."""
    control_dependencies.number_operators(module)
    if keys.MEMORY_PLAN in module.attributes:
        note_planned_graph(module)
    stated = named_entries(module).get(runtime_version.NAME)
    if stated is not None and runtime_version.is_too_low(model, stated):
        module.attributes[keys.LOW_RUNTIME] = to_attribute(runtime_version.fingerprint(model))


def updated_entries(module: ModuleOp, model: r.Model) -> list[Entry]:
    """Return the entries for `model`, whose operators may have to move. Raises `CompileError`."""

    def attribute(key: str) -> Any:
        return to_python(module.attributes.get(key))

    named = named_entries(module)
    for name in named:
        check_uncompressed(name)
    followed: dict[str, bytes | None] = {}
    name, sources = control_dependencies.NAME, attribute(keys.OPERATOR_SOURCES)
    if name in named and sources is not None:
        followed[name] = control_dependencies.follow(model, named[name], sources)
    name = runtime_version.NAME
    if name in named and attribute(keys.LOW_RUNTIME) != runtime_version.fingerprint(model):
        followed[name] = runtime_version.updated(model, named[name])
    name, planned_for = memory_plan.NAME, attribute(keys.MEMORY_PLAN)
    is_noted = PLANNED_GRAPH in module.attributes
    is_read = is_noted or planned_for is not None
    if name in named and (is_read or keys.FORMAT_VERSION not in module.attributes):
        why = why_fixed(module)
        if is_noted and not why:
            is_valid = memory_plan.still_holds(module, model)
        else:
            is_valid = planned_for == memory_plan.fingerprint(model)
        if why and not is_valid:
            raise CompileError(f"the graph may not change: {why}")
        followed[name] = memory_plan.collect(model, named[name], valid=is_valid)
    # Some readers take the first entry of a name and some the last, so all of them change.
    changed = {name: data for name, data in followed.items() if data != named[name]}
    entries = (*(attribute(keys.REPEATED_METADATA) or ()), *named.items())
    updated = ((name, changed.get(name, data)) for name, data in entries)
    return [(name, bytes(data)) for name, data in updated if data is not None]
