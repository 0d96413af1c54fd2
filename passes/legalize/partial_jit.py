"""Programs in which `jit_compile` covers only a part of the heavy work."""

from __future__ import annotations

import re
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects.open import op_name
from xtac.passes.cluster.calls import Functions
from xtac.passes.cluster.marks import asks_for_jit
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.legalize.place import is_marked
from xtac.passes.legalize.survey import is_control_flow

_HEAVY = re.compile(r"tf\.(Conv\dD|DepthwiseConv|(Batch)?MatMul|Einsum)")
_MARKS = ("_XlaMustCompile", "tf._XlaMustCompile", "_xla_compile_device_type")


def partial_marks(module: ModuleOp) -> list[Operation]:
    """Return what has `jit_compile`, if the program would gain by being compiled as a whole.

    A mark within a loop or a branch stays, since one op for the host would take all that along.
    """
    marked = [op for op in module.walk() if is_marked(op) or asks_for_jit(op)]
    if not marked or not all(map(asks_for_jit, marked)):
        return []
    functions = Functions(module)
    outside = [
        op for f in functions.on_host(asks_for_jit) if not asks_for_jit(f) for op in f.walk()
    ]
    flow = [op for op in outside if is_control_flow(op_name(op))]
    within = (inner for op in (*flow, *functions.reachable(flow)) for inner in op.walk())
    is_heavy = any(_HEAVY.match(op_name(op)) for op in outside)
    return marked if is_heavy and not any(map(asks_for_jit, within)) else []


@dataclass(frozen=True)
class UnmarkPartialJit(Pass):
    """Take `jit_compile` off a program that has products or convolutions outside it too.

    Keras marks each grouped convolution, and nothing around it. `tf-place-for-xla` then gives XLA
    the whole program. Run `tf-pin-random-numbers` first.
    """

    name = "tf-unmark-partial-jit"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        for op in partial_marks(module):
            for name in _MARKS:
                op.attributes.pop(name, None)
            ctx.count("unmarked")
