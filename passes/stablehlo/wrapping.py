"""Making a whole StableHLO module the one cluster of a host program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    i32,
)
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region

from xtac.dialects.attributes import attribute_of
from xtac.dialects.construction import clone_op
from xtac.dialects.stablehlo.attributes import TokenType
from xtac.dialects.symbols import argument_attributes
from xtac.dialects.tensors import XLA_KINDS, Value, bits, facts
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.functions.symbol_dce import remove_unused_symbols
from xtac.passes.inputs.infer_shapes import fix_input_shapes
from xtac.passes.legalize.signature import CLUSTER, REPLICAS, entry_of
from xtac.passes.stablehlo.generic_form import specialized
from xtac.passes.stablehlo.refusals import PARTITIONS, is_stablehlo, refusals
from xtac.targets.xla import XlaTarget

_NAME = "cluster_0"
# The caller keeps its arrays, and they are whole, dense and in ordinary memory.
_PLACEMENT = frozenset(
    {
        "jax.buffer_donor",
        "mhlo.layout_mode",
        "mhlo.memory_kind",
        "mhlo.sharding",
        "sdy.sharding",
        "tf.aliasing_output",
    }
)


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
        _check_entry(module)
        cluster = ModuleOp(module.body.clone(), module.attributes)
        _make_callable(ctx, cluster)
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


def _check_entry(module: ModuleOp) -> None:
    main, replicas = entry_of(module), attribute_of(module, REPLICAS, 1)
    if replicas != 1:
        message = f"the program must have one replica; it has {replicas}, each with its own inputs"
        raise CompileError(message, module)
    for i in range(len(main.args)):
        if argument_attributes(main, i).get("jax.global_constant") == StringAttr("_platform_index"):
            message = "it is for several platforms, and does not say which; export it for one"
            raise CompileError(message, main)
    for what, values in (("argument", main.args), ("result", _returned(main).operands)):
        for i, value in enumerate(values):
            found = facts(value)
            is_number = not found.quantization and (bits(found.kind) or found.kind in XLA_KINDS)
            if not (is_number and found.shape is not None) and not _is_token(value):
                message = f"{what} {i} must be a ranked tensor of numbers; it is {value.type}"
                raise CompileError(message, main)


def _returned(function: FuncOp) -> Operation:
    last = function.body.block.last_op
    assert last is not None
    return last


def _is_token(value: Value) -> bool:
    return isinstance(value.type, TokenType)


def _is_symbolic(module: ModuleOp) -> bool:
    is_marked = attribute_of(module, "jax.uses_shape_polymorphism", False)
    return is_marked or not all(facts(x).is_static for x in entry_of(module).args)


def _make_callable(ctx: PassContext, cluster: ModuleOp) -> None:
    """Give it a `@main` that takes and gives plain tensors. It then makes its own tokens."""
    main = entry_of(cluster)
    if main.sym_name.data != "main":
        cluster.body.block.add_op(main := clone_op(main))
    block, returned = main.body.block, _returned(main)

    def prepend(name: str, operands: list[Value], type: Attribute, **held: Attribute) -> Value:
        op = ctx.get_op(name).create(operands=operands, result_types=[type], properties=held)
        block.insert_op_before(op, block.first_op or returned)
        return op.results[0]

    given = [(x, argument_attributes(main, x.index)) for x in block.args]
    for argument, notes in given:
        if _is_token(argument):
            argument.replace_all_uses_with(prepend("stablehlo.create_token", [], argument.type))
            block.erase_arg(argument)
        elif sharding := notes.get("sdy.sharding"):  # The work is still split as it asks.
            uses = list(argument.uses)
            part = prepend("sdy.sharding_constraint", [argument], argument.type, sharding=sharding)
            for use in uses:
                use.operation.operands[use.index] = part
    noted = [x.data for x in main.res_attrs] if main.res_attrs else [{}] * len(returned.operands)
    results = list(zip(returned.operands, noted, strict=True))
    returned.operands = [x for x in returned.operands if not _is_token(x)]
    main.update_function_type()
    main.properties.update(
        sym_name=StringAttr("main"),
        sym_visibility=StringAttr("public"),
        arg_attrs=_kept_notes(given),
        res_attrs=_kept_notes(results),
    )


def _kept_notes(values: Sequence[tuple[Value, Mapping[str, Attribute]]]) -> Attribute:
    return ArrayAttr(
        DictionaryAttr({name: note for name, note in notes.items() if name not in _PLACEMENT})
        for value, notes in values
        if not _is_token(value)
    )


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
