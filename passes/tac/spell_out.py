"""The pass that readies a file for a runtime that takes it as it lies: no inference, no offsets."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from xtac.dialects.constants import WEIGHTS_OUTSIDE
from xtac.dialects.construction import all_ops
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Shape, facts
from xtac.dialects.tfl.detection import detection_shapes
from xtac.passes.analysis.placement import placement_of
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.inputs.infer_shapes import InferShapes, refine
from xtac.passes.inputs.named_inputs import entry_functions
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.micro.shapes import stored_shape


@dataclass(frozen=True)
class SpellOutFile(Pass):
    """Put the weights inside the flatbuffer, and store each shape, if the model fails as it is.

    The inputs keep the lengths that the file gives them. The arithmetic on shapes then folds.
    """

    name = "tfl-spell-out-file"

    target: str = "micro"
    """Its answers decide."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target, functions = ctx.targets[self.target], functions_of(module).values()

        def fails() -> bool:
            return any(placement_of(ctx, target, f).hazards for f in functions if f.body.blocks)

        if module.attributes.pop(WEIGHTS_OUTSIDE, None):
            ctx.analyses.drop()
            ctx.count("changes")
        before = _shapes(module)
        if all(x is not None and min(x, default=0) >= 0 for x in before):
            return
        if why_fixed(module) or not fails():
            return
        for function in entry_functions(module):
            for argument in function.args:
                refine(argument, stored_shape(argument))
        for op in all_ops(module):
            for result, shape in zip(op.results, detection_shapes(op), strict=False):
                refine(result, shape)
        InferShapes().run(ctx, module)
        ctx.count("changes", _shapes(module) != before)


def _shapes(module: ModuleOp) -> list[Shape | None]:
    results = (y for op in all_ops(module) for y in op.results)
    return [facts(y).shape for y in results if facts(y).kind != "none"]
