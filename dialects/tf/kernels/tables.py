"""Lookup tables, and the files that a program brings with it. No op opens a file of the machine."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.ir import Attribute

from xtac.dialects.tensors import Array, Shape, element_kind, numpy_dtype
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.store import Variable, current_store
from xtac.dialects.tf.kernels.strings import STRING
from xtac.dialects.tf.kernels.tensor import DType, Tensor, constant, is_emitting
from xtac.dialects.tf.stored_names import FILE_PREFIX, TABLE_PARTS
from xtac.dialects.tf_type import ShapeAttr

_on_tables = partial(defines, host_only="only the host has lookup tables")
_LINE_NUMBER, _WHOLE_LINE = -1, -2
_places: WeakKeyDictionary[Tensor, dict[Any, int]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Table:
    """A handle. The keys and the values are two variables, so a state has them."""

    name: str
    key_dtype: DType
    value_dtype: DType
    value_shape: Shape
    is_mutable: bool

    def read(self) -> list[Tensor]:
        parts = [Variable(self.name + part) for part in TABLE_PARTS]
        if all(part in current_store() for part in parts):
            return [part.read() for part in parts]
        if not self.is_mutable:
            raise ValueError(f"the table '{self.name}' is read before it is initialized")
        values = np.empty((0, *self.value_shape), self.value_dtype)
        return [constant([], self.key_dtype), constant(values)]

    def write(self, keys: Array, values: Array) -> None:
        """A key that comes twice keeps its last value."""
        keys, values = keys.ravel(), values.reshape(keys.size, *self.value_shape)
        last = {key: i for i, key in enumerate(keys.tolist())}
        if not self.is_mutable and len(last) < len(keys):
            for key, value in zip(keys.tolist(), values, strict=True):
                if value != values[last[key]]:
                    raise ValueError(f"the table '{self.name}' gets two values for {key!r}")
        kept = np.fromiter(last.values(), int)
        for part, array in zip(TABLE_PARTS, (keys, values), strict=True):
            old = current_store().get(variable := Variable(self.name + part))
            if old and not self.is_mutable and not np.array_equal(old.known(), array[kept]):
                raise ValueError(f"the table '{self.name}' already has other entries")
            variable.write(constant(array[kept]))


def _table(name: str, is_mutable: bool) -> None:
    @_on_tables(name)
    def table(
        *,
        shared_name: str,
        key_dtype: Attribute,
        value_dtype: Attribute,
        value_shape: ShapeAttr | None = None,
    ) -> Table:
        if not shared_name:
            raise ValueError("a table needs a shared_name")
        keys, values = (numpy_dtype(element_kind(x)) for x in (key_dtype, value_dtype))
        shape = value_shape.data if value_shape else None
        return Table(os.fsdecode(shared_name), keys, values, shape or (), is_mutable)


_table("HashTableV2", is_mutable=False)
_table("MutableHashTableV2 MutableHashTableOfTensorsV2", is_mutable=True)


@_on_tables("LookupTableFindV2")
def find(table: Table, keys: Tensor, default: Tensor) -> Tensor:
    shape = (*keys.shape, *table.value_shape)
    if is_emitting():
        return Tensor(shape, table.value_dtype)
    held, values = table.read()
    if held not in _places:
        _places[held] = {key: i for i, key in enumerate(held.known().tolist())}
    known = _places[held]
    places = np.fromiter((known.get(key, -1) for key in keys.known().ravel().tolist()), int)
    found = np.broadcast_to(default.known(), shape).reshape(keys.size, *table.value_shape).copy()
    found[places >= 0] = values.known()[places[places >= 0]]
    return constant(found.reshape(shape))


@_on_tables("LookupTableSizeV2")
def size(table: Table) -> Tensor:
    dtype = np.dtype(np.int64)
    return Tensor((), dtype) if is_emitting() else constant(table.read()[0].size, dtype)


@defines("LookupTableExportV2", host_only="the shape of its result depends on its data")
def export(table: Table) -> list[Tensor]:
    return table.read()


def _update(names: str) -> Callable[[Callable[..., None]], None]:
    """Decorate what changes a table, given arrays. A walk that has no data skips it."""

    def add(change: Callable[..., None]) -> None:
        @_on_tables(names)
        def update(table: Table, *operands: Tensor) -> None:
            if not is_emitting():
                change(table, *(x.known() for x in operands))

    return add


_update("InitializeTableV2 LookupTableImportV2")(Table.write)


@_update("LookupTableInsertV2")
def _insert(table: Table, keys: Array, values: Array) -> None:
    pairs = zip(table.read(), (keys, values), strict=True)
    table.write(*(np.concatenate([old.known().ravel(), new.ravel()]) for old, new in pairs))


@_update("LookupTableRemoveV2")
def _remove(table: Table, gone: Array) -> None:
    keys, values = (x.known() for x in table.read())
    removed = set(gone.ravel().tolist())
    kept = np.fromiter((key not in removed for key in keys.tolist()), bool)
    table.write(keys[kept], values[kept])


def _contents(path: Tensor) -> bytes:
    name = os.fsdecode(path.known().item())
    file = current_store().get(Variable(FILE_PREFIX + posixpath.normpath(name)))
    if file is None:
        raise ValueError(
            f"'{name}' is no asset of the model, and a program reads no other file; "
            "save the model with that file as a tf.saved_model.Asset"
        )
    return file.known().tobytes()


@defines("ReadFile", host_only="only the host has files")
def read_file(path: Tensor) -> Tensor:
    return Tensor((), STRING) if is_emitting() else constant(np.array(_contents(path), STRING))


@_on_tables("InitializeTableFromTextFileV2")
def initialize_from_text(
    table: Table,
    path: Tensor,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: str = "\t",
    offset: int = 0,
) -> None:
    """Each line is an entry. An index names one of its columns, all of it, or its number."""
    if is_emitting():
        return
    lines = _contents(path).replace(b"\r", b"").splitlines()
    lines = lines if vocab_size < 0 else lines[:vocab_size]
    name = os.fsdecode(path.known().item())
    if len(lines) < vocab_size:
        raise ValueError(f"{name} must have {vocab_size} lines; it has {len(lines)}")

    def entry(number: int, index: int, dtype: DType) -> Any:
        try:
            if not (text := lines[number]):
                raise ValueError
            if index == _LINE_NUMBER:
                return number + offset
            text = text if index == _WHOLE_LINE else text.split(os.fsencode(delimiter))[index]
            if dtype.kind == "i":
                return int(text) + offset * (dtype == np.int32)  # As TensorFlow does.
            return text if dtype == STRING else float(text)
        except (ValueError, IndexError):
            raise ValueError(f"line {number + 1} of {name} is no entry of the table") from None

    columns = (key_index, table.key_dtype), (value_index, table.value_dtype)
    numbers = range(len(lines))
    table.write(*(np.array([entry(n, i, x) for n in numbers], x) for i, x in columns))
