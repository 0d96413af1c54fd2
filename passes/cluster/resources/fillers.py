"""Letting an If or a Case give the same variable on every path."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument

from xtac.dialects.open import op_name
from xtac.dialects.tf.control import Branching
from xtac.dialects.tf.op import is_resource, yielded
from xtac.passes.cluster.analysis.aliases import Aliases
from xtac.passes.cluster.calls import Functions
from xtac.passes.cluster.editing import ops_in, redirect, remove_unused


def pass_handles_through_fillers(module: ModuleOp) -> None:
    """A branch gives its gradient a handle, and the others a `tf.FakeParam` that nothing reads.

    They can as well give the same handle, which can then be lifted.
    """
    fillers = {
        op.results[0]
        for op in module.walk()
        if op_name(op) == "tf.FakeParam" and op.results and is_resource(op.results[0])
    }
    if not fillers:
        return
    functions = Functions(module)
    aliases = Aliases(functions)
    for op in ops_in(module, Branching):
        if any(map(functions.is_opaque, functions.called_by(op))):
            continue
        blocks = [function.body.block for function in functions.called_by(op)]
        for index, given in enumerate(zip(*map(yielded, blocks), strict=False)):
            origins = [aliases.origin(value) for value in given]
            real = next((x for x in origins if isinstance(x, BlockArgument)), None)
            for block, origin in zip(blocks, origins, strict=True):
                if block.last_op and real is not None and origin in fillers and is_resource(real):
                    redirect(block.last_op, index, block.args[real.index])
        for block in blocks:
            remove_unused(block)
