"""Lowering a TensorFlow program for an XLA target, and writing the result as a folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import formats, modules
from xtac.compiler.files.folders import FolderFormat, replacing_folder
from xtac.compiler.files.local import PathLike
from xtac.compiler.files.outputs import Output, check_ending, claiming
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.pass_options import format_value
from xtac.compiler.report.coverage import Coverage
from xtac.compiler.report.record import Compilation
from xtac.compiler.report.xla_coverage import lowered_coverage
from xtac.compiler.runtime.xla import manifest
from xtac.dialects.attributes import attribute_of
from xtac.dialects.open import op_name
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.passes.framework.urls import local_path
from xtac.passes.functions.inline import check_inlined_size
from xtac.passes.legalize.place import is_marked
from xtac.passes.legalize.signature import Signature

_LOWERING = (
    "tf-clustering,tfrt-lower-cluster-to-runtime-ops-tpu,tfrt-lower-cluster-to-runtime-ops-non-tpu"
)


def _listed(index: Any) -> list[str]:
    return [index["host"], *(cluster["file"] for cluster in index["clusters"])]


_NAMES = r"manifest\.json|(host|cluster_\d+)\.mlir"
_FOLDER = FolderFormat(manifest.FORMAT, manifest.VERSION, manifest.NAME, _NAMES, _listed)
_FLAGS = {"pins": "pin", "input_ranges": "input-range", "pass_pipeline": "pass-pipeline"}


def refuse_model_options(target: str, **options: object) -> None:
    """Raise `CompileError` if one of these arguments of `compile` or `check` is given."""
    for name, value in options.items():
        if len(value) if isinstance(value, Sized) else value:
            flag = f"--{_FLAGS.get(name, name).replace('_', '-')}"
            raise CompileError(f"{flag} is for LiteRT models, and not for {target}")


@dataclass(frozen=True)
class Lowered:
    module: ModuleOp
    """The host program, with a nested module for each cluster."""
    coverage: Coverage
    pipeline: str
    diagnostics: tuple[Diagnostic, ...]


def lower(
    registry: DialectRegistry,
    program: PathLike | ModuleOp,
    target: str,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
) -> Lowered:
    """Raises `CompileError`."""
    module = program.clone() if isinstance(program, ModuleOp) else modules.load(program, registry)
    chosen, ctx = registry.targets[target], registry.context()
    if any(op_name(op).startswith("tfl.") for op in module.walk()):
        raise CompileError(
            f"{chosen.name} takes a TensorFlow program in MLIR; this is a LiteRT model"
        )
    check_inlined_size(module)
    options = f"{{target={format_value(chosen.name)}}}"
    steps = f"tf-place-for-xla{options},{_LOWERING},tf-legalize-to-stablehlo{options}"
    if not any(map(is_marked, module.walk())):  # The program did not ask, so the host may keep it.
        steps = f"fallback({steps})"
    steps = f"tf-executor-to-functional-conversion,{steps}"
    if input_shapes:
        shapes = [f"{name}={'x'.join(map(str, s))}" for name, s in input_shapes.items()]
        steps = f"tfl-infer-shapes{{input-shapes={format_value(shapes)}}},{steps}"
    manager = PassManager.parse(steps, registry)
    manager.verify_each = False
    with modules.paused_garbage_collection():
        manager.run(ctx, module)
    return Lowered(
        module, lowered_coverage(ctx, module, chosen), str(manager), tuple(ctx.diagnostics)
    )


def compile_program(
    registry: DialectRegistry,
    program: PathLike,
    target: str,
    output: PathLike,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    others: Sequence[Output] = (),
    read: Iterable[PathLike] = (),
) -> Compilation:
    """Raises `CompileError`, and then writes nothing.

    `others` are the caller's own outputs, and `read` its own inputs.
    """
    check_ending(output, ())
    with claiming(Output(output, _NAMES), others, [program, *read]):
        done = lower(registry, program, target, input_shapes)
        size = write_folder(done.module, done.coverage.target, output)
    before = replace(done.coverage, accepted=0, visibly_accepted=0, partitions=0, causes=())
    path = local_path(os.fspath(program))
    sizes = os.path.getsize(path) if os.path.isfile(path) else 0, size
    return Compilation(before, done.coverage, *sizes, (), None, done.pipeline, done.diagnostics)


def most_replicas(module: ModuleOp) -> int:
    names = {"tf_device.replicate": "n", "tf.TPUReplicateMetadata": "num_replicas"}
    counts = (attribute_of(op, names[op_name(op)]) for op in module.walk() if op_name(op) in names)
    return max((count for count in counts if isinstance(count, int)), default=1)


def write_folder(module: ModuleOp, target: str, destination: PathLike) -> int:
    """Write a lowered module whole or not at all, and return the bytes written."""
    host = module.clone()
    clusters = {attribute_of(op, "sym_name"): op for op in host.ops if isinstance(op, ModuleOp)}
    for cluster in clusters.values():
        cluster.detach()
    signatures = {name: Signature.of(cluster) for name, cluster in clusters.items()}
    index = manifest.Manifest(target, most_replicas(host), signatures).text().encode()
    parts = {manifest.HOST: host} | {f"{name}.mlir": op for name, op in clusters.items()}
    files = {name: partial(formats.write_mlir, part) for name, part in parts.items()}
    with replacing_folder(destination, _FOLDER) as write:
        return write({**files, manifest.NAME: lambda stream: stream.write(index)})
