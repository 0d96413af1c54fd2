"""What was changed at a model's edges. The model carries this, as JSON in its metadata."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute

from xtac.dialects.notes import note_fields
from xtac.dialects.quant import QuantizedType, Storage, Uniform
from xtac.dialects.tensors import Shape, bits, describe_shape, element_type, tensor_type, type_facts
from xtac.passes.framework.diagnostics import CompileError

ENTRY = "xtac_interface_changes"
_METADATA = "tfl.metadata"

Side: TypeAlias = Literal["input", "output"]
Kind: TypeAlias = Literal["convert", "transpose", "narrow", "merge", "state"]


@dataclass(frozen=True)
class Form:
    """The type of an input or an output."""

    type: str
    shape: Shape | None
    scale: float | None = None
    zero_point: int | None = None

    @staticmethod
    def of(type: Attribute) -> Form:
        found = type_facts(type)
        if isinstance(q := found.quantization, Uniform):
            return Form(found.kind, found.shape, q.scales[0], q.zero_points[0])
        return Form(found.kind, found.shape)

    @property
    def element(self) -> Attribute:
        if self.scale is None:
            return element_type(self.type)
        storage = Storage(bits(self.type), not self.type.startswith("u"))
        return QuantizedType(Uniform(storage, (self.scale,), (self.zero_point or 0,)))

    @property
    def tensor_type(self) -> Attribute:
        return tensor_type(self.element, self.shape)

    def __str__(self) -> str:
        text = f"{self.type} {describe_shape(self.shape)}"
        is_plain = self.scale is None
        return (
            text if is_plain else f"{text} (scale {self.scale:.9g}, zero point {self.zero_point})"
        )


@dataclass(frozen=True)
class InterfaceChange:
    """One step that the app now takes itself. docs/interface.md describes the fields."""

    kind: Kind
    signature: str | None
    side: Side
    position: int
    name: str
    before: Form | None
    after: Form
    permutation: tuple[int, ...] | None = None
    range: tuple[int, ...] | None = None
    state: str | None = None
    first: tuple[float | str, ...] | None = None

    @property
    def port(self) -> str:
        return f"{self.side} {self.position}" + f" '{self.name}'" * bool(self.name)

    @property
    def advice(self) -> str:
        """Return what the app has to do."""
        is_input = self.side == "input"
        if self.before is None:
            return self._state_advice()
        given, wanted = (self.before, self.after) if is_input else (self.after, self.before)
        if self.kind == "narrow":
            low, high = self.range or (0, 0)
            return f"every value {'must lie' if is_input else 'lies'} from {low} to {high}"
        if self.kind == "merge":
            return "the elements are in the same order"
        lead = "pass" if is_input else "the old output is"
        if self.kind == "transpose":
            return f"{lead} transpose(x, {list(self.permutation or ())})"
        return f"{lead} {_conversion(given, wanted)}"

    def _state_advice(self) -> str:
        if self.side == "output":
            return f"keep it, unchanged, as the state '{self.state}'"
        first = f"the values under 'first' in the report, and in the metadata '{ENTRY}'"
        if self.first and len(self.first) == 1:
            first = f"{self.first[0]} in every element"
        return f"pass the state '{self.state}', which starts as {first}"

    def __str__(self) -> str:
        what = f"is {self.after}, and was {self.before}" if self.before else f"is new, {self.after}"
        return f"{self.port} {what}: {self.advice}"


def _conversion(given: Form, wanted: Form) -> str:
    def plus(x: str, n: int) -> str:
        return f"{x} {'-' if n < 0 else '+'} {abs(n)}" if n else x

    old, new = given.zero_point or 0, wanted.zero_point or 0
    if given.scale == wanted.scale:
        return f"{plus('x', new - old)}, clamped to {wanted.type}"
    x = f"({plus('x', -old)})" if old else "x"
    x += f" * {given.scale:.9g}" if given.scale else ""
    if wanted.scale is None:
        return x
    return f"{plus(f'round({x} / {wanted.scale:.9g})', new)}, clamped to {wanted.type}"


def metadata_entry(module: ModuleOp, name: str) -> bytes | None:
    text = note_fields(module.attributes.get(_METADATA)).get(name)
    return text.data.encode("utf-8", "surrogateescape") if isinstance(text, StringAttr) else None


def set_metadata_entry(module: ModuleOp, name: str, data: bytes) -> None:
    text = StringAttr(data.decode("utf-8", "surrogateescape"))
    entries = note_fields(module.attributes.get(_METADATA))
    module.attributes[_METADATA] = DictionaryAttr({**entries, name: text})


def add_to_record(module: ModuleOp, changes: Sequence[InterfaceChange]) -> None:
    listed = [asdict(change) for change in (*_recorded(module), *changes)]
    set_metadata_entry(module, ENTRY, json.dumps(listed, separators=(",", ":")).encode())


def changes_since(first: ModuleOp, module: ModuleOp) -> tuple[InterfaceChange, ...]:
    """Return the changes that lead from the interface of `first` to that of `module`."""
    if metadata_entry(first, ENTRY) == metadata_entry(module, ENTRY):
        return ()
    earlier, changes = _recorded(first), _recorded(module)
    return changes[len(earlier) :] if changes[: len(earlier)] == earlier else ()


def damaged_record(why: object) -> CompileError:
    return CompileError(f"the metadata '{ENTRY}' does not describe the model: {why}")


def _recorded(module: ModuleOp) -> tuple[InterfaceChange, ...]:
    try:
        return tuple(json.loads(metadata_entry(module, ENTRY) or "[]", object_hook=_decoded))
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged_record(error) from None


def _decoded(fields: dict[str, Any]) -> Form | InterfaceChange:
    fields = {key: tuple(x) if isinstance(x, list) else x for key, x in fields.items()}
    return InterfaceChange(**fields) if "kind" in fields else Form(**fields)
