"""A pass plugin: fold a RELU into the ADD that feeds it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from xtac.compiler import DialectRegistry
from xtac.dialects import tfl


@dataclass(frozen=True)
class FuseRelu(ModulePass):
    """Replace relu(add(a, b)) by an add with a fused activation."""

    name = "fuse-relu"

    also_relu6: bool = False
    """Fuse RELU6 too."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names: dict[type, str] = {tfl.ReluOp: "RELU"}
        if self.also_relu6:
            names[tfl.Relu6Op] = "RELU6"
        for relu in list(op.walk()):
            if not isinstance(relu, tfl.Unary) or type(relu) not in names:
                continue
            add = relu.input.owner
            if not isinstance(add, tfl.AddOp) or add.fused_activation_function != "NONE":
                continue
            if add.output.has_one_use() and add.output.type == relu.output.type:
                add.fused_activation_function = names[type(relu)]
                Rewriter.replace_op(relu, [], [add.output])


def xtac_init_plugin(registry: DialectRegistry) -> None:
    registry.add_pass(FuseRelu)
