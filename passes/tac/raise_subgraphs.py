"""Moving ops into functions of their own, so that each can have alternatives."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute

from xtac.dialects import stablehlo
from xtac.dialects.notes import ENTRY_FUNCTION
from xtac.dialects.symbols import functions_of
from xtac.passes.context import Pass, PassContext
from xtac.passes.tac import attributes as tac


@dataclass(frozen=True)
class RaiseTargetSubgraphs(Pass):
    """Replace annotated ops by calls to new functions that hold them.

    Ops with the same device and inference type go together, as far as that forms no cycle and
    keeps the order of side effects. For one target, rewriting any op may move any other, so the
    whole body of a function is raised as one.
    """

    name = "tfl-raise-target-subgraphs"

    skip_raise_cpu_ops: bool = False
    """Leave the CPU's ops where they are."""
    ignore_inference_type: bool = False
    """Group ops by device alone."""
    single_ops: bool = False
    """Give each op a function of its own, so that each is placed by itself."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        functions = functions_of(module)
        # The rule that expands a composite copies this function, so it has to stay as it is.
        decompositions = {
            op.decomposition
            for op in (module.walk() if len(functions) > 1 else ())
            if isinstance(op, stablehlo.CompositeOp)
        }
        unraised = {
            number: function
            for number, (symbol, function) in enumerate(functions.items())
            if symbol not in decompositions and tac.INTERFACE_NAME not in function.attributes
        }
        if tac.runtime_target(ctx, module) is None:
            from xtac.passes.tac.clusters import Raiser

            raiser = Raiser(module, self.ignore_inference_type, self.single_ops)
            for block in (block for f in unraised.values() for block in f.body.blocks):
                raiser.raise_block(block, self.skip_raise_cpu_ops)
            ctx.count("raised", len(functions_of(module)) - len(functions))
            return
        for number, function in unraised.items():
            if len(function.body.blocks) == 1:
                interface = f"func_{number}"
                while any(name.startswith(f"{interface}_") for name in functions):
                    interface += "x"
                module.body.block.add_op(_raise_body(function, interface))
                ctx.count("raised")


def _raise_body(function: func.FuncOp, interface: str) -> func.FuncOp:
    raised = func.FuncOp(f"{interface}_input", function.function_type, visibility="private")
    # Swapping the blocks moves any number of ops in constant time.
    body, empty = function.body.detach_block(0), raised.body.detach_block(0)
    raised.body.add_block(body)
    function.body.add_block(empty)
    marks: dict[str, Attribute] = {tac.INTERFACE_NAME: StringAttr(interface)}
    raised.location, raised.arg_attrs = function.location, function.arg_attrs
    raised.attributes |= marks | {
        k: v for k, v in function.attributes.items() if k == ENTRY_FUNCTION
    }
    call = func.CallOp(raised.sym_name, empty.args, function.function_type.outputs.data)
    call.attributes |= marks
    empty.add_ops([call, func.ReturnOp(*call.results)])
    return raised
