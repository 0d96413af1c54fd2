"""`xtac grad`: a model's gradient, as a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xtac.compiler import modules
from xtac.compiler.files.local import PathLike, display_name
from xtac.compiler.formats.tflite.entries import entries_of
from xtac.compiler.pipeline.pass_manager import PassManager
from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.compiler.registry.plugins import default_registry
from xtac.compiler.runtime.inputs import Parameter
from xtac.compiler.runtime.request import chosen_entry
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import facts
from xtac.passes.autodiff.choices import interface
from xtac.passes.autodiff.derivatives import ForwardMode, ReverseMode
from xtac.passes.framework.context import Pass
from xtac.passes.framework.diagnostics import CompileError, Diagnostic
from xtac.passes.functions.inline import check_inlined_size
from xtac.passes.inputs.infer_shapes import InferShapes
from xtac.passes.inputs.shape_flags import shape_entries


@dataclass(frozen=True)
class Derivative:
    """The model that `grad` wrote."""

    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    diagnostics: tuple[Diagnostic, ...]


def grad(
    model: PathLike,
    output: PathLike,
    *,
    wrt: Sequence[str] = (),
    outputs: Sequence[str] = (),
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    signature: str | None = None,
    forward: bool = False,
    keep_outputs: bool = False,
    weights_as_inputs: bool = False,
    registry: DialectRegistry | None = None,
) -> Derivative:
    """Write the gradient of `model` to `output`. Raises `CompileError`, and then writes nothing.

    The options are those of the pass `autodiff-reverse`, or with `forward`, `autodiff-forward`.
    """
    registry = registry or default_registry()
    ctx, name = registry.context(), display_name(model)
    try:
        with (
            modules.claiming_exports(registry, [output], [model]),
            modules.paused_garbage_collection(),
        ):
            module = modules.import_contents(registry, ctx, modules.read_source(model), name)
            check_inlined_size(module)
            steps: list[Pass] = [InferShapes(shape_entries(input_shapes))] if input_shapes else []
            steps.append(
                (ForwardMode if forward else ReverseMode)(
                    function=chosen_entry(entries_of(module), signature).function.sym_name.data
                    if signature
                    else "",
                    wrt=(wrt,) if isinstance(wrt, str) else tuple(wrt),
                    outputs=(outputs,) if isinstance(outputs, str) else tuple(outputs),
                    keep_outputs=keep_outputs,
                    weights_as_inputs=weights_as_inputs,
                    replace=True,
                )
            )
            PassManager(steps).run(ctx, module)
            exporter = modules.exporter_for(registry, output, "tflite")
            with modules.exporting(exporter, output) as write:
                write(ctx, module)
    except CompileError as error:
        failure = error.in_file(name).diagnostic
        remarks = tuple(one for one in ctx.diagnostics if one.severity == "remark")
        raise CompileError(failure.message, failure.place, failure.notes + remarks) from None
    function = main_function(module)
    assert function is not None
    taken, given = (
        tuple(
            Parameter((x.names[-1], x.names[0]), facts(x.value).kind, facts(x.value).shape)
            for x in interface(function, side)
        )
        for side in ("inputs", "outputs")
    )
    return Derivative(taken, given, tuple(ctx.diagnostics))
