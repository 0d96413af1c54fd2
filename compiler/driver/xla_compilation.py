"""Lowering a TensorFlow program for an XLA target, and writing the result as a folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler import modules
from xtac.compiler.files.local import PathLike
from xtac.compiler.files.outputs import Output, check_ending, claiming
from xtac.compiler.formats.tensorflow import ALL, Selection, files_of, graph_file
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.pass_options import format_value
from xtac.compiler.report.coverage import Coverage
from xtac.compiler.report.record import Compilation
from xtac.compiler.report.xla_coverage import lowered_coverage
from xtac.compiler.runtime.xla.folder import NAMES, write_folder
from xtac.compiler.runtime.xla.parts import Parts, bind_weights, take_apart
from xtac.dialects.notes import interface_notes
from xtac.dialects.open import op_name
from xtac.dialects.semantics import kernels
from xtac.dialects.tf.kernels.evaluator import TERMINATORS, handlers
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.functions.inline import check_inlined_size
from xtac.passes.inputs.shape_flags import shape_entries
from xtac.passes.legalize.partial_jit import partial_marks
from xtac.passes.legalize.place import is_marked
from xtac.passes.legalize.signature import entry_of
from xtac.passes.stablehlo.refusals import is_stablehlo

_LOWERING = (
    "tf-clustering,tfrt-lower-cluster-to-runtime-ops-tpu,tfrt-lower-cluster-to-runtime-ops-non-tpu"
)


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
    parts: Parts
    coverage: Coverage
    pipeline: str
    diagnostics: tuple[Diagnostic, ...]


def lower(
    registry: DialectRegistry,
    program: PathLike | ModuleOp,
    target: str,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    selection: Selection = ALL,
) -> Lowered:
    """Raises `CompileError`."""
    if isinstance(program, ModuleOp):
        module, is_imported = program.clone(), False
    else:
        source = modules.source_of(program, tensorflow=True)
        module = modules.load_selected(source, registry, replace(selection, is_one=True))
        is_imported = modules.is_tensorflow(source)
    chosen, ctx = registry.targets[target], registry.context()
    if any(op_name(op).startswith("tfl.") for op in module.walk()):
        raise CompileError(f"{chosen.name} takes a TensorFlow program; this is a LiteRT model")
    parts = take_apart(module, selection.signature)
    shapes = shape_entries(input_shapes)
    if is_stablehlo(module):
        from xtac.compiler.driver.stablehlo_compilation import lower_stablehlo

        return Lowered(module, parts, *lower_stablehlo(registry, module, chosen, shapes), ())
    if is_imported:
        _refuse_unknown_ops(module, parts.initializer)
        if not parts.outputs and (notes := interface_notes(entry_of(module), "outputs")):
            found = ", ".join(f"out{i} is {note['name']}" for i, note in enumerate(notes))
            ctx.emit("remark", f"{found}; --output-node chooses outputs, and names them")
    is_model = is_imported or parts.signature is not None  # Its text compiles as it does.
    if is_model:
        weights = bind_weights(module, {*parts.variables, *parts.constants})
        parts = replace(parts, constants={**parts.constants, **weights})
    check_inlined_size(module)
    options = f"{{target={format_value(chosen.name)}}}"
    steps = f"tf-place-for-xla{options},{_LOWERING},tf-legalize-to-stablehlo{options}"
    if is_model and partial_marks(module):
        steps = f"fallback(tf-unmark-partial-jit,{steps})"
    elif not any(map(is_marked, module.walk())):  # It did not ask, so the host may keep it.
        steps = f"fallback({steps})"
    steps = f"tf-executor-to-functional-conversion,tf-pin-random-numbers,{steps}"
    if shapes:
        steps = f"tfl-infer-shapes{{input-shapes={format_value(shapes)}}},{steps}"
    manager = PassManager.parse(steps, registry)
    manager.verify_each = False
    with modules.paused_garbage_collection():
        manager.run(ctx, module)
    coverage = lowered_coverage(ctx, module, chosen)
    return Lowered(module, parts, coverage, str(manager), tuple(ctx.diagnostics))


def compile_program(
    registry: DialectRegistry,
    program: PathLike,
    target: str,
    output: PathLike,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    selection: Selection = ALL,
    *,
    others: Sequence[Output] = (),
    read: Iterable[PathLike] = (),
) -> Compilation:
    """Raises `CompileError`, and then writes nothing.

    `others` are the caller's own outputs, and `read` its own inputs.
    """
    check_ending(output, ())
    if graph_file(os.fspath(output)):
        message = "this folder is a SavedModel, which the output would hide; name another"
        raise CompileError(message, Place(os.fspath(output)))
    files = files_of(os.fspath(program))
    with claiming(Output(output, NAMES), others, [program, *files, *read]):
        done = lower(registry, program, target, input_shapes, selection)
        size = write_folder(done.module, done.coverage.target, output, done.parts)
    before = replace(done.coverage, accepted=0, visibly_accepted=0, partitions=0, causes=())
    sizes = sum(file.stat().st_size for file in files), size
    return Compilation(before, done.coverage, *sizes, (), None, done.pipeline, done.diagnostics)


def _refuse_unknown_ops(*programs: ModuleOp | None) -> None:
    """A folder with one of these could not run."""
    unknown = [
        op
        for module in filter(None, programs)
        for op in module.walk()
        if (name := op_name(op)).startswith("tf.")
        and name not in handlers
        and name not in TERMINATORS
        and not callable(kernels.find(op))
    ]
    for op in (op for op in unknown if op_name(op) == "tf.XlaCallModule"):
        raise CompileError(
            "this holds a JAX program, which xtac takes only as StableHLO text; compile what "
            "jax.jit(f).lower(...).as_text() gives, or export from Keras with "
            "KERAS_BACKEND=tensorflow",
            op,
        )
    if unknown:
        names = dict.fromkeys(f"'{op_name(op)}'" for op in unknown)
        raise CompileError(
            f"xtac has no kernel for {', '.join(names)}; export the model without "
            f"{'them' if len(names) > 1 else 'it'}, choose a part of it that does not need that "
            "with --signature or --output-node, or add a kernel with --plugin",
            unknown[0],
        )
