"""Making a whole StableHLO module the one cluster of a host program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    IntegerAttr,
    ModuleOp,
    StringAttr,
    i32,
)
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Region

from xtac.dialects.attributes import attribute_of
from xtac.dialects.tensors import facts
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.functions.symbol_dce import remove_unused_symbols
from xtac.passes.inputs.infer_shapes import fix_input_shapes
from xtac.passes.legalize.signature import CLUSTER, REPLICAS, entry_of
from xtac.passes.stablehlo.entry import check_entry, make_callable
from xtac.passes.stablehlo.generic_form import specialized
from xtac.passes.stablehlo.refusals import PARTITIONS, is_stablehlo, refusals
from xtac.targets.xla import XlaTarget

_NAME = "cluster_0"


@dataclass(frozen=True)
class WrapAsCluster(Pass):
    """Move a StableHLO program into a nested module, and add a host program that launches it.

    The launch is a `func.call` of a declaration, with the module's name in `xtac.cluster`.
    """

    name = "stablehlo-wrap-as-cluster"

    target: str = "xla-cpu"
    """The target whose rules apply."""
    input_shapes: tuple[str, ...] = ()
    """Entries such as `arg0=8x3`, for arguments of symbolic shape."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        target = ctx.targets[self.target]
        if not isinstance(target, XlaTarget):
            raise CompileError(f"expected a target such as xla-cpu; it is '{self.target}'")
        if not is_stablehlo(module):
            raise CompileError("expected a StableHLO program", module)
        remove_unused_symbols(module)
        for refusal in refusals(module, target.platform):
            raise CompileError(refusal.message, refusal.op)
        check_entry(module)
        cluster = ModuleOp(module.body.clone(), module.attributes)
        make_callable(ctx, cluster)
        host = _host_program(cluster)
        fix_input_shapes(host, self.input_shapes)
        arguments = entry_of(host).args
        if _is_symbolic(cluster) and all(facts(x).is_static for x in arguments):
            types = [str(x.type) for x in arguments]
            cluster = ctx.parse_module(specialized(ctx.format_op(cluster), types))
        cluster.properties["sym_name"] = StringAttr(_NAME)
        cluster.attributes[REPLICAS] = IntegerAttr(1, i32)
        host = _host_program(cluster, [x.type for x in arguments])
        host.body.block.add_op(cluster)
        module.attributes.clear()
        module.body.detach_block(0)
        host.body.move_blocks(module.body)


def _is_symbolic(module: ModuleOp) -> bool:
    is_marked = attribute_of(module, "jax.uses_shape_polymorphism", False)
    return is_marked or not all(facts(x).is_static for x in entry_of(module).args)


def _host_program(cluster: ModuleOp, arguments: Sequence[Attribute] | None = None) -> ModuleOp:
    type = entry_of(cluster).function_type
    inputs, outputs = arguments or type.inputs.data, type.outputs.data
    block = Block(arg_types=inputs)
    launch = CallOp("stablehlo", block.args, outputs)
    launch.attributes[CLUSTER] = StringAttr(_NAME)
    launch.attributes[PARTITIONS] = cluster.attributes.get(PARTITIONS, IntegerAttr(1, i32))
    block.add_ops([launch, ReturnOp(*launch.results)])
    main = FuncOp("main", (inputs, outputs), Region(block))
    return ModuleOp([main, FuncOp.external("stablehlo", inputs, outputs)])
