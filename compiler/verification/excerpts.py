"""Cutting what was rewritten out of a function, as a pair of models that can run on their own.

The results of an op that cannot run become inputs. Everything else stays connected, because a rule
may rely on how its operands came about.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FloatAttr, ModuleOp, f64
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region

from xtac.compiler.formats.tflite import keys
from xtac.compiler.verification.changes import Change
from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable
from xtac.dialects.construction import (
    all_ops,
    clone_op,
    insert_before,
    ops_in,
    set_operand,
    set_type,
)
from xtac.dialects.notes import INTERFACE_NOTE, make_note, notes, tensor_name
from xtac.dialects.semantics import kernels
from xtac.dialects.symbols import callee_of, function_named, functions_of
from xtac.dialects.tensors import Value, bits, dims, facts
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.flex import is_list
from xtac.dialects.tfl.range_analysis import (
    STATED_RANGE,
    range_of,
    remembering_ranges,
    stated_range,
)

_MOST_INNER_BYTES = 64 << 20
_KEPT_OF_MODULE = (keys.FORMAT_VERSION, keys.EXTERNAL_BUFFERS)
_NEVER_RUN = (tfl.Stateful, tfl.RegionOp, tfl.CallOnceOp, tfl.CallOp, tfl.DelegateOp)
"""They need the rest of the model. The body of a loop or a branch is a function of its own."""


@dataclass(frozen=True)
class Excerpt:
    """Two models with the same inputs and outputs, each of which is a tensor of the functions."""

    first: ModuleOp
    second: ModuleOp
    origins: dict[Operation, Operation]
    """The op of the first function behind each op of `first`."""
    covered: set[Operation]
    """The ops of both functions that the outputs depend on."""
    names: list[str]
    """What to call each output."""
    results: int
    """So many outputs, from the first, leave the excerpt. The others are read only inside it."""


def excerpt_of(change: Change, failed: Container[Operation]) -> Excerpt | None:
    """Return all that can run without the `failed` ops, or None if no rewritten op can."""
    first, second, twins = change.first, change.second, change.twins
    rewritten = {*change.old, *change.new}

    def can_run(op: Operation) -> bool:
        # A custom op that was rewritten is worth a try: NumPy or XNNPACK has kernels for some.
        is_foreign = isinstance(op, tfl.CustomOp) and op not in rewritten
        is_hoisted = any(type(twins.get(x)) is BlockArgument for x in op.results)
        return op not in failed and not (is_foreign or is_hoisted) and stands_alone(op)

    # Each tensor that can be computed has a bit for each input that it depends on.
    inputs: list[Value] = [x for x in first.args if _can_cross(x, twins[x])]
    ours = {x: 1 << i for i, x in enumerate(inputs)}
    leaving = list(zip(_returned(first), _returned(second), strict=False))
    for op in _ops(first):
        if not _follow(op, ours, can_run(op)):
            leaving += [(x, twins[x]) for x in op.operands if x in twins]
            for x in op.results:
                if x in twins and _can_cross(x, twins[x]):
                    ours[x] = 1 << len(inputs)
                    inputs.append(x)
    theirs = {twins[x]: ours[x] for x in inputs}
    for op in _ops(second):
        _follow(op, theirs, can_run(op) and not any(x in theirs for x in op.results))

    def comparable(pairs: Iterable[tuple[Value, Value]]) -> list[tuple[Value, Value]]:
        """The second must not bypass a cut, or it would see other values than the first."""
        known = [(a, b) for a, b in pairs if a in ours and b in theirs and _can_cross(a, b)]
        return [(a, b) for a, b in dict.fromkeys(known) if not theirs[b] & ~ours[a]]

    outputs = comparable(leaving)
    results, room, taken = len(outputs), _MOST_INNER_BYTES, {*inputs, *(a for a, _ in outputs)}
    for a, b in reversed(comparable(twins.items() if change.names_hold else ())):
        if a not in taken and not rewritten.isdisjoint((a.owner, b.owner)) and room > 0:
            outputs.append((a, b))
            room -= facts(b).byte_size
    sides = (inputs, [a for a, _ in outputs]), ([twins[x] for x in inputs], [b for _, b in outputs])
    needed = [_needed(*side) for side in sides]
    if rewritten.isdisjoint(covered := needed[0] | needed[1]):
        return None
    origins: dict[Operation, Operation] = {}
    with remembering_ranges():
        described = [_described(x, twins[x]) for x in inputs]
    ours_alone, theirs_alone = (
        model_of([op for op in _ops(function) if op in ops], *side, described, made)
        for function, ops, side, made in zip(
            (first, second), needed, sides, (origins, {}), strict=True
        )
    )
    return Excerpt(
        _with_lists_as(ours_alone, theirs_alone),
        theirs_alone,
        origins,
        covered,
        [tensor_name(a) or f"result {i}" for i, (a, _) in enumerate(outputs)],
        results,
    )


def _ops(function: FuncOp) -> list[Operation]:
    return ops_in(function.body.block)[:-1]


def _returned(function: FuncOp) -> Sequence[Value]:
    return ops_in(function.body.block)[-1].operands


def _can_cross(x: Value, twin: Value) -> bool:
    """Say whether `x` can be an input or an output. A list can, if its twin is a tensor."""
    kind = facts(twin if is_list(x) else x).kind
    return (bits(kind) >= 8 or kind == "string") and not is_mutable(x)


def callees_of(op: Operation) -> list[FuncOp]:
    """Return the functions that a call or a composite leads to."""
    found, pending = dict[FuncOp, None](), [op]
    while pending:
        symbol = callee_of(pending.pop())
        if symbol and (callee := function_named(op, symbol)) and callee not in found:
            found[callee] = None
            pending += all_ops(callee)
    return list(found)


def stands_alone(op: Operation) -> bool:
    inside = [op, *(inner for callee in callees_of(op) for inner in all_ops(callee))]
    return not any(isinstance(x, _NEVER_RUN) for x in inside)


def _follow(op: Operation, masks: dict[Value, int], can_run: bool) -> bool:
    """Add the results of `op` to `masks`, and return True, if they can be computed."""
    if can_run := can_run and all(x in masks for x in op.operands):
        masks |= dict.fromkeys(op.results, reduce(or_, (masks[x] for x in op.operands), 0))
    return can_run


def _needed(inputs: Iterable[Value], outputs: Iterable[Value]) -> set[Operation]:
    given, pending, found = set(inputs), list(outputs), set[Operation]()
    while pending:
        x = pending.pop()
        if isinstance(x, OpResult) and x not in given and x.op not in found:
            found.add(x.op)
            pending += x.op.operands
    return found


def _described(x: Value, twin: Value) -> DictionaryAttr:
    """An input keeps its usual shape, and the range that a conditional rule may have relied on."""
    x = twin if is_list(x) else x
    known = stated_range(twin) or range_of(x)
    return DictionaryAttr(
        {
            INTERFACE_NOTE: make_note({k: v for k, v in notes(x).items() if k == "shape"}),
            STATED_RANGE: ArrayAttr(FloatAttr(float(end), f64) for end in (known.low, known.high)),
        }
    )


def model_of(
    ops: Sequence[Operation],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    described: Sequence[DictionaryAttr],
    origins: dict[Operation, Operation],
) -> ModuleOp:
    """Return copies of `ops` as a model. `origins` gets the op behind each."""
    block = Block(arg_types=[x.type for x in inputs])
    values: dict[Value, Value] = dict(zip(inputs, block.args, strict=True))
    callees: dict[FuncOp, None] = {}
    for op in ops:
        block.add_op(copy := clone_op(op, values))
        origins[copy] = op
        callees |= dict.fromkeys(callees_of(op))
    block.add_op(ReturnOp(*(values[x] for x in outputs)))
    types = block.arg_types, [x.type for x in outputs]
    main = FuncOp("main", types, Region(block), arg_attrs=ArrayAttr(described))
    whole = outputs[0].owner.get_toplevel_object()
    assert isinstance(whole, ModuleOp)
    return module_like(whole, [main, *map(clone_op, callees)])


def module_like(whole: ModuleOp, functions: Sequence[FuncOp]) -> ModuleOp:
    """Return a module of `functions`, with what a file of them needs of the `whole`."""
    return ModuleOp(
        [*functions], {k: v for k, v in whole.attributes.items() if k in _KEPT_OF_MODULE}
    )


def _with_lists_as(model: ModuleOp, other: ModuleOp) -> ModuleOp:
    """Make `model` take and give a tensor for each of its lists, as `other` does."""
    main, twin = (functions_of(module)["main"] for module in (model, other))
    if not any(map(is_list, (*main.args, *_returned(main)))):
        return model
    from xtac.dialects.custom.flex import flex_op

    first, *_, end = ops_in(main.body.block) * 2
    b = Builder(partial(insert_before, first))
    for x, like in zip(main.args, twin.args, strict=True):
        if is_list(x):
            (items,) = b.insert(flex_op("TensorListFromTensor", [x, b.ints(-1)], [x.type]))
            x.replace_uses_with_if(items, lambda use: use.operation is not items.op)  # noqa: B023
            set_type(x, like.type)
    b = Builder(partial(insert_before, end))
    for index, (y, its_twin) in enumerate(zip(end.operands, _returned(twin), strict=True)):
        if is_list(y):
            unwritten = b.ints([abs(n) for n in dims(its_twin)[1:]])
            stack = flex_op("TensorListStack", [y, unwritten], [its_twin.type])
            set_operand(end, index, b.insert(stack)[0])
    main.update_function_type()
    return model


def has_numpy_kernel(op: Operation) -> bool:
    """Say whether `op` is a custom op that NumPy can stand in for."""
    return isinstance(op, tfl.CustomOp) and kernels.find(op) is not None
