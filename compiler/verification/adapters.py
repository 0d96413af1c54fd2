"""A model with a changed interface, inside the ops that do what it tells the app to do.

They are made from the record alone, so comparing the whole with the input checks the record too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.formats.tflite.entries import called_entries, entries_of
from xtac.compiler.runtime.inputs import Parameter, bind_each
from xtac.dialects import tfl
from xtac.dialects.construction import clone_op
from xtac.dialects.ranges import Range
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, numpy_dtype, type_facts
from xtac.passes.functions.variables import NewVariables
from xtac.passes.interface.edges import adapter, put_before_readers
from xtac.passes.interface.ports import Interface, Port, interfaces_of, name_ports
from xtac.passes.interface.record import Form, InterfaceChange, Side, changes_since, damaged_record
from xtac.passes.resizing.guards import Guards
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors
from xtac.targets.target import Target


def adapted(module: ModuleOp, first: ModuleOp) -> ModuleOp:
    """Return `module`, or a copy of it with the interface of `first`. Raises `CompileError`."""
    if not (changes := changes_since(first, module)):
        return module
    module = clone_op(module)
    try:
        _undo(module, changes)
    except (Unknown, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise damaged_record(error) from None
    protect_shared_tensors(module)
    return module


def _undo(module: ModuleOp, changes: Sequence[InterfaceChange]) -> None:
    interfaces = {interface.signature: interface for interface in interfaces_of(module)}
    state = _State(module, changes)
    for change in reversed(changes):
        if change.before is not None:
            state.remove_hidden()
        interface = interfaces[change.signature]
        port = Port(interface, change.side, range(interface.count(change.side))[change.position])
        if change.name not in (port.name, "") or Form.of(port.value.type) != change.after:
            raise ValueError(f"it has no {change.port} of {change.after}")
        if change.before is None:
            state.hide(port, change)
        else:
            _adapt(port, change, change.before)
    state.remove_hidden()


def _adapt(port: Port, change: InterfaceChange, before: Form) -> None:
    kind, perm = change.kind, change.permutation
    if port.side == "output":
        port.redirect(adapter(port.interface.builder("output"), kind, port.value, before, perm))
    else:
        # The calls keep to a stated range, as the app has to.
        stated = Range(min(change.range), max(change.range)) if change.range else None
        port.retype(before.tensor_type, {}, stated)
        put_before_readers(port, lambda b, x: adapter(b, kind, x, change.after, perm))
        if kind == "merge":  # A dynamic length would take up a resize of the static ones.
            Guards(Target("app", "the adapters"), {port.value: before.shape or ()})


class _State:
    """Variables that carry each state from the call that gives it to the next that takes it."""

    def __init__(self, module: ModuleOp, changes: Sequence[InterfaceChange]) -> None:
        self._variables, self._names = NewVariables(module), dict[str | None, str]()
        self._module = module
        self._kept: dict[Interface, dict[Side, int]] = {}
        """How many ports come before the hidden ones."""
        for change in changes:
            if change.first and change.state not in self._names:
                form = change.after
                values = np.array(change.first, object).astype(numpy_dtype(form.type))
                first = np.resize(values, form.shape or ())
                self._names[change.state] = self._variables.add("held", first, form.element)

    def hide(self, port: Port, change: InterfaceChange) -> None:
        interface, form = port.interface, change.after
        kept = self._kept.setdefault(interface, {})
        if port.position + 1 != kept.get(port.side, interface.count(port.side)):
            raise ValueError(f"{change.port} is not the last")
        if port.side == "input" or change.state in self._names:
            handle = self._variables.handle(self._names[change.state], interface.function)
            if port.side == "input":
                b = self._variables.start_of(interface.function)
                read = b.op(tfl.ReadVariableOp, handle, element=form.element, shape=form.shape)
                port.value.replace_all_uses_with(read)
            else:
                interface.builder("output").ops(tfl.AssignVariableOp, handle, port.value, shapes=[])
        kept[port.side] = port.position

    def remove_hidden(self) -> None:
        if not self._kept:
            return
        for interface, sides in self._kept.items():
            for side, count in sides.items():
                interface.keep_first(side, count)
        name_ports(self._module, {x: dict.fromkeys(sides, ()) for x, sides in self._kept.items()})
        self._kept = {}


def adapted_inputs(
    given: Mapping[str, Any], first: ModuleOp, changes: Sequence[InterfaceChange]
) -> dict[str, Array]:
    """Return the user's arrays for `first` as the app passes them after these changes."""
    entries = entries_of(first)
    parameters = {
        key: [Parameter(x.names, x.facts.kind, x.facts.shape) for x in entries[key].inputs.values()]
        for key in called_entries(entries)
    }
    found = {}
    for key, binding in bind_each(parameters, given).items():
        for i, port in enumerate(entries[key].inputs.values()):
            samples = [call[i] for call in binding.calls if i in call]
            for change in changes:
                is_here = entries[change.signature].function is entries[key].function
                if is_here and (change.side, change.position) == ("input", port.position):
                    samples = [_passed(x, change) for x in samples]
            if samples:
                found[port.names[0]] = np.stack(samples) if len(samples) > 1 else samples[0]
    return found


def _passed(x: Array, change: InterfaceChange) -> Array:
    before, after = change.before or change.after, change.after
    if change.kind == "convert":
        real = (x.astype(np.float32) - (before.zero_point or 0)) * (before.scale or 1)
        steps = type_facts(after.tensor_type).quantization
        x = tfl.quantize(real, steps) if steps else real
    x = x.transpose(change.permutation) if change.permutation else x
    x = x.reshape(after.shape or ()) if change.kind == "merge" else x
    return x.astype(numpy_dtype(after.type))
