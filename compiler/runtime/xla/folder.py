"""Writing a lowered program as a folder, and reading back what it brings besides its code."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats, modules
from xtac.compiler.files.folders import FolderFormat, replacing_folder
from xtac.compiler.files.local import PathLike
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.runtime.xla import manifest
from xtac.compiler.runtime.xla.parts import Parts
from xtac.compiler.runtime.xla.values import laid_out, read_values, write_values
from xtac.dialects.attributes import attribute_of
from xtac.dialects.open import op_name
from xtac.passes.legalize.signature import Signature
from xtac.passes.stablehlo.refusals import PARTITIONS

NAMES = r"manifest\.json|values\.bin|(host|init|cluster_\d+)\.mlir"


def _listed(index: Any) -> list[str]:
    files = [index["host"], index.get("init"), index.get("values")]
    return [*filter(None, files), *(cluster["file"] for cluster in index["clusters"])]


_FOLDER = FolderFormat(manifest.FORMAT, manifest.VERSION, manifest.NAME, NAMES, _listed)


def most_replicas(module: ModuleOp) -> int:
    names = {"tf_device.replicate": "n", "tf.TPUReplicateMetadata": "num_replicas"}
    names["func.call"] = PARTITIONS
    counts = (attribute_of(op, names[op_name(op)]) for op in module.walk() if op_name(op) in names)
    return max((count for count in counts if isinstance(count, int)), default=1)


def write_folder(
    module: ModuleOp, target: str, destination: PathLike, parts: Parts | None = None
) -> int:
    """Write a lowered module whole or not at all, and return the bytes written."""
    host, parts = module.clone(), parts or Parts()
    clusters = {attribute_of(op, "sym_name"): op for op in host.ops if isinstance(op, ModuleOp)}
    for cluster in clusters.values():
        cluster.detach()
    tensors = {k: x for k, x in {**parts.variables, **parts.constants}.items() if x is not None}
    places = laid_out(tensors)
    index = manifest.Manifest(
        target,
        most_replicas(host),
        {name: Signature.of(cluster) for name, cluster in clusters.items()},
        parts.inputs,
        parts.outputs,
        {name: places.get(name) for name in parts.variables},
        {name: places[name] for name in parts.constants},
        parts.unused,
        parts.initializer is not None,
        parts.signature,
    )
    texts = {manifest.HOST: host, manifest.INIT: parts.initializer}
    texts |= {f"{name}.mlir": op for name, op in clusters.items()}
    files: dict[str, Callable[[IO[bytes]], object]]
    files = {name: partial(formats.write_mlir, op) for name, op in texts.items() if op is not None}
    if places:
        files[manifest.VALUES] = partial(write_values, tensors, places)
    with replacing_folder(destination, _FOLDER) as write:
        return write({**files, manifest.NAME: lambda stream: stream.write(index.text().encode())})


def read_parts(folder: Path, index: manifest.Manifest, registry: DialectRegistry) -> Parts:
    """Raises `CompileError`."""
    tensors = read_values(folder / manifest.VALUES, index.places) if index.places else {}
    return Parts(
        index.inputs,
        index.outputs,
        {name: tensors.get(name) for name in index.variables},
        {name: tensors[name] for name in index.constants},
        index.unused,
        modules.load(folder / manifest.INIT, registry) if index.has_initializer else None,
        index.signature,
    )
