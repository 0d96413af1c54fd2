"""The `@main` of a StableHLO program, as a caller with nothing but whole arrays needs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from xtac.dialects.attributes import attribute_of
from xtac.dialects.construction import clone_op
from xtac.dialects.limits import MOST_REPLICAS
from xtac.dialects.open import op_name
from xtac.dialects.stablehlo.attributes import TokenType
from xtac.dialects.symbols import argument_attributes
from xtac.dialects.tensors import XLA_KINDS, Value, bits, facts
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.signature import REPLICAS, entry_of
from xtac.passes.stablehlo.refusals import PARTITIONS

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


def check_entry(module: ModuleOp) -> None:
    main, replicas = entry_of(module), attribute_of(module, REPLICAS, 1)
    if replicas != 1:
        message = f"the program must have one replica; it has {replicas}, each with its own inputs"
        raise CompileError(message, module)
    if (devices := attribute_of(module, PARTITIONS, 1)) not in range(1, MOST_REPLICAS + 1):
        message = f"the program must be for 1 to {MOST_REPLICAS} devices; it is for {devices}"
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


def make_callable(ctx: PassContext, cluster: ModuleOp) -> None:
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
    noted: Sequence[Mapping[str, Attribute]]
    noted = [x.data for x in main.res_attrs] if main.res_attrs else [{}] * len(returned.operands)
    results = list(zip(returned.operands, noted, strict=True))
    returned.operands = [x for x in returned.operands if not _is_token(x)]
    main.update_function_type()

    def kept(values: Sequence[tuple[Value, Mapping[str, Attribute]]]) -> Attribute:
        return ArrayAttr(
            DictionaryAttr(
                {name: note for name, note in notes.items() if name not in _PLACEMENT}
                | _whole(ctx, cluster, value)
            )
            for value, notes in values
            if not _is_token(value)
        )

    main.properties.update(
        sym_name=StringAttr("main"),
        sym_visibility=StringAttr("public"),
        arg_attrs=kept(given),
        res_attrs=kept(results),
    )


def _whole(ctx: PassContext, cluster: ModuleOp, value: Value) -> dict[str, Attribute]:
    """XLA may split an argument or a result, unless a note says that every device has all of it."""
    if (devices := attribute_of(cluster, PARTITIONS, 1)) == 1:
        return {}
    if not any(op_name(op) == "sdy.mesh" for op in cluster.ops):
        return {"mhlo.sharding": StringAttr("{replicated}")}
    axes = ", ".join("{}" for _ in facts(value).shape or ())
    note = f'sdy.sharding = #sdy.sharding<mesh<["all"={devices}]>, [{axes}]>'
    return ctx.parse_module(f"module attributes {{{note}}} {{}}").attributes
