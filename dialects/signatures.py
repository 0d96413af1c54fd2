"""Signatures: the names by which a caller finds a function and its inputs and outputs.

They are written in LiteRT's `tf_saved_model` attributes where those can express them. Otherwise
the module has `xtac.signatures`, which lists [name, position] pairs and takes precedence.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from xtac.dialects.notes import EXPORTED_NAMES, INDEX_PATH

SIGNATURES = "xtac.signatures"


@dataclass(frozen=True)
class Signature:
    """`inputs` and `outputs` pair names with the function's argument and result positions."""

    key: str | None
    function: str
    inputs: tuple[tuple[str | None, int], ...]
    outputs: tuple[tuple[str | None, int], ...]


def signatures_of(module: ModuleOp) -> list[Signature]:
    listed = _read(module.attributes.get(SIGNATURES))
    if listed is not None:
        return [Signature(**fields) for fields in listed]
    return [
        Signature(key, op.sym_name.data, _paths(op.arg_attrs), _paths(op.res_attrs))
        for op in module.ops
        if isinstance(op, FuncOp)
        for key in _read(op.attributes.get(EXPORTED_NAMES)) or ()
    ]


def require_signatures(module: ModuleOp, signatures: Sequence[Signature]) -> None:
    """List these signatures on the module, unless it gives just these already."""
    if signatures_of(module) != list(signatures):
        module.attributes[SIGNATURES] = ArrayAttr(
            DictionaryAttr({key: _written(x) for key, x in vars(s).items()}) for s in signatures
        )


def _paths(attributes: ArrayAttr[DictionaryAttr] | None) -> tuple[tuple[str, int], ...]:
    """LiteRT's exporter lists the entries in the order of their names."""
    paths = [_read(held.data.get(INDEX_PATH)) for held in attributes or ()]
    return tuple(sorted((str(path[0]), position) for position, path in enumerate(paths) if path))


def _read(attribute: Attribute | None) -> Any:
    if isinstance(attribute, DictionaryAttr):
        return {key: _read(item) for key, item in attribute.data.items()}
    if isinstance(attribute, ArrayAttr):
        return tuple(map(_read, attribute.data))
    if isinstance(attribute, IntegerAttr):
        return attribute.value.data
    return getattr(attribute, "data", None)


def _written(value: Any) -> Attribute:
    if isinstance(value, tuple):
        return ArrayAttr(map(_written, value))
    if isinstance(value, int):
        return IntegerAttr(value, 64)
    return UnitAttr() if value is None else StringAttr(value)
