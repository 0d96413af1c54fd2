"""The file that describes an exported folder. docs/xla-folder.md has the keys."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from xtac.compiler.runtime.xla.values import Stored
from xtac.dialects.limits import MOST_REPLICAS
from xtac.dialects.tensors import KINDS, check_size
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.legalize.signature import Parameter, Signature

NAME, HOST, INIT, VALUES = "manifest.json", "host.mlir", "init.mlir", "values.bin"
FORMAT, VERSION = "xtac-xla", 2

_T = TypeVar("_T")
_KINDS = {str: "a string", int: "an integer", list: "a list", bool: "true or false"}


@dataclass(frozen=True)
class Manifest:
    target: str
    replicas: int
    """The most that run at once."""
    clusters: dict[str, Signature]
    """The module of each is in the file of that name, with the ending .mlir."""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    variables: dict[str, Stored | None] = field(default_factory=dict)
    constants: dict[str, Stored] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    has_initializer: bool = False
    signature: str | None = None

    @property
    def places(self) -> dict[str, Stored]:
        return {name: x for name, x in {**self.variables, **self.constants}.items() if x}

    @property
    def files(self) -> list[str]:
        optional = [INIT] * self.has_initializer + [VALUES] * bool(self.places)
        return [HOST, *optional, *(f"{cluster}.mlir" for cluster in self.clusters)]

    def text(self) -> str:
        clusters = [
            {"name": name, "file": f"{name}.mlir", **asdict(signature)}
            for name, signature in self.clusters.items()
        ]
        head = {"format": FORMAT, "version": VERSION, "target": self.target, "host": HOST}
        record = head | {
            "init": INIT if self.has_initializer else None,
            "values": VALUES if self.places else None,
            "replicas": self.replicas,
            "signature": self.signature,
            "inputs": self.inputs,
            "outputs": self.outputs,
            "clusters": clusters,
            "variables": _records(self.variables),
            "constants": _records(self.constants),
            "unused": self.unused,
        }
        return json.dumps(record, indent=2) + "\n"


def _records(places: Mapping[str, Stored | None]) -> list[dict[str, Any]]:
    return [{"name": name, **(asdict(x) if x else {})} for name, x in places.items()]


def _field(record: Any, key: str, kind: type[_T]) -> _T:
    if not isinstance(record, dict) or type(record.get(key)) is not kind:
        raise ValueError(f"expected the key '{key}', with {_KINDS[kind]}")
    value: _T = record[key]
    return value


def _integers(record: Any, key: str) -> tuple[int, ...]:
    numbers = tuple(_field(record, key, list))
    if any(type(n) is not int for n in numbers):
        raise ValueError(f"expected only integers in '{key}'")
    return numbers


def _replicas(record: Any, most: int = MOST_REPLICAS) -> int:
    count = _field(record, "replicas", int)
    if not 0 < count <= most:
        raise ValueError(f"expected 'replicas' to be from 1 to {most}; it is {count}")
    return count


def _parameter(record: Any) -> Parameter:
    shape, kind = _integers(record, "shape"), _field(record, "kind", str)
    constant = None if record.get("constant") is None else _integers(record, "constant")
    return Parameter(shape, kind, _field(record, "is_variable", bool), constant)


def _cluster(record: Any, replicas: int) -> tuple[str, Signature]:
    name = _field(record, "name", str)
    if not re.fullmatch(r"cluster_\d+", name) or _field(record, "file", str) != f"{name}.mlir":
        raise ValueError(f"expected a cluster such as cluster_0, in cluster_0.mlir; found '{name}'")
    parameters = tuple(map(_parameter, _field(record, "parameters", list)))
    updates = _integers(record, "updates")
    if not set(updates) <= {i for i, parameter in enumerate(parameters) if parameter.is_variable}:
        raise ValueError(f"expected 'updates' of {name} to be places of variables")
    cut = _integers(record, "cut") if "cut" in record else ()
    return name, Signature(parameters, updates, _replicas(record, replicas), cut)


def _names(record: Any, key: str) -> tuple[str, ...]:
    names = tuple(_field(record, key, list))
    if any(type(name) is not str for name in names):
        raise ValueError(f"expected only strings in '{key}'")
    return names


def _stored(record: Any) -> Stored:
    shape, kind = _integers(record, "shape"), _field(record, "kind", str)
    numbers = [_field(record, key, int) for key in ("offset", "size", "crc32c")]
    check_size(shape)
    if kind not in KINDS or kind in ("resource", "variant") or min(*shape, *numbers) < 0:
        raise ValueError(f"expected the type and the place of a tensor for '{record['name']}'")
    return Stored(shape, kind, *numbers)


def _with_values(manifest: Manifest, record: Any) -> Manifest:
    """Add what version 1 lacks."""
    variables, constants = (
        {_field(x, "name", str): x for x in _field(record, key, list)}
        for key in ("variables", "constants")
    )
    return replace(
        manifest,
        inputs=_names(record, "inputs"),
        outputs=_names(record, "outputs"),
        variables={name: _stored(x) if len(x) > 1 else None for name, x in variables.items()},
        constants={name: _stored(x) for name, x in constants.items()},
        unused=_names(record, "unused"),
        has_initializer=record.get("init") is not None,
        signature=None if record.get("signature") is None else _field(record, "signature", str),
    )


def read_manifest(path: Path) -> Manifest:
    """Also checks that the folder has the files. Raises `CompileError`."""
    try:
        record = json.loads(path.read_bytes())
        if _field(record, "format", str) != FORMAT:
            raise ValueError(f"expected the format '{FORMAT}'; it is '{record['format']}'")
        if not 0 < (version := _field(record, "version", int)) <= VERSION:
            advice = "upgrade xtac, or compile the program again"
            raise CompileError(
                f"it has format version {version}, and this xtac reads up to {VERSION}; {advice}",
                Place(str(path)),
            )
        replicas = _replicas(record)
        clusters = dict(_cluster(entry, replicas) for entry in _field(record, "clusters", list))
        manifest = Manifest(_field(record, "target", str), replicas, clusters)
        manifest = _with_values(manifest, record) if version > 1 else manifest
    except OSError as error:
        raise CompileError(f"cannot read it: {error.strerror}", Place(str(path))) from None
    except (ValueError, RecursionError) as error:
        expected = "expected JSON: " * isinstance(error, json.JSONDecodeError | UnicodeError)
        raise CompileError(
            f"the manifest is damaged: {expected}{error}", Place(str(path))
        ) from None
    for name in manifest.files:
        if not path.with_name(name).is_file():
            raise CompileError(
                f"the folder is damaged: expected the file {name}", Place(str(path.parent))
            )
    return manifest
