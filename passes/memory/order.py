"""Running a model's ops in the order that needs the least memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DictionaryAttr, ModuleOp
from xdsl.ir import Block, Operation

from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import ops_in
from xtac.dialects.effects import is_pure
from xtac.dialects.notes import notes
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Value
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.memory.schedules import Schedule, Step, Tensor
from xtac.passes.tac.fixed_graphs import why_fixed
from xtac.targets.memory.arena import ARENA, scratch_bytes, tensor_bytes
from xtac.targets.memory.model import MemoryModel
from xtac.targets.memory.sharing import shares
from xtac.targets.partitioning import used_values


@dataclass(frozen=True)
class OrderOps(Pass):
    """Put the ops in the order with the least peak of memory. Side effects keep their order."""

    name = "tfl-order-ops"

    target: str = "micro"
    """The target whose memory has to shrink, or else the order stays."""
    packed: bool = False
    """Whether `tfl-plan-arena` will follow, which lets a result take an operand's place."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        if (model := ctx.targets[self.target].memory) is None:
            raise CompileError(f"{self.target} has no model of its memory to order the ops by")
        ctx.count("reordered", order_ops(module, model, packed=self.packed))


def order_ops(module: ModuleOp, model: MemoryModel = ARENA, *, packed: bool = False) -> bool:
    """Reorder each function where `model` then measures less. Return whether any changed."""
    if why_fixed(module):
        return False
    measure, least, changed = model.packed if packed else model.measure, None, False
    for block in (b for f in functions_of(module).values() for b in f.body.blocks):
        given = list(ops_in(block)[:-1])
        ops = [op for op in given if not is_tensor_source(op)]
        schedule = _schedule(block, ops, _in_fixed_order(module, ops), packed)
        order = schedule.best()
        if order == sorted(order):
            continue
        least = measure(module).total if least is None else least
        _arrange(block, _with_constants([ops[number] for number in order], given))
        if (total := measure(module).total) < least:
            least, changed = total, True
        else:  # A planner may do worse with a lower peak.
            _arrange(block, given)
    return changed


def _in_fixed_order(module: ModuleOp, ops: Sequence[Operation]) -> set[Operation]:
    """Return the ops with side effects, and those that control dependencies may be about."""
    fixed = {op for op in ops if not is_pure(op)}
    entries = module.attributes.get("tfl.metadata")
    stated = isinstance(entries, DictionaryAttr) and entries.data.get("model_control_dependencies")
    # After a version and a count, each subgraph without any has a zero.
    if str(getattr(stated, "data", ""))[2:].strip("\0"):
        numbered = [op for op in ops if any("number" in notes(x) for x in op.results)]
        fixed.update(numbered or ops)
    return fixed


def _schedule(
    block: Block, ops: Sequence[Operation], fixed: set[Operation], packed: bool
) -> Schedule:
    numbers: dict[object, int] = {op: number for number, op in enumerate(ops)}
    readers = dict.fromkeys((*block.args, *(x for op in ops for x in op.results)), 0)
    read: list[list[Value]] = []
    for number, op in enumerate((*ops, *ops_in(block)[-1:])):
        read.append([x for x in dict.fromkeys(used_values(op)) if x in readers])
        for value in read[-1]:
            readers[value] |= 1 << number
    tensors = {value: Tensor(tensor_bytes(value), bits) for value, bits in readers.items()}
    steps, last_fixed = [], 0
    for number, op in enumerate(ops):
        step = Step(briefly=scratch_bytes(op), reads=[tensors[x] for x in read[number]])
        step.after = sum({1 << numbers[x.owner] for x in read[number] if x.owner in numbers})
        if op in fixed:
            step.after, last_fixed = step.after | last_fixed, 1 << number
        results = [tensors[result] for result in op.results]
        step.made = sum(x.size for x in results if x.readers)
        step.briefly += sum(x.size for x in results if not x.readers)
        shared = (op.operands[share.operand] for share in shares(op)) if packed else ()
        step.reuses = [tensors[x] for x in shared if x in tensors]
        step.reuses = [x for x in step.reuses if x.size == results[0].size]
        steps.append(step)
    return Schedule(steps, sum(tensors[x].size for x in block.args if readers[x]))


def _with_constants(ops: Sequence[Operation], given: Sequence[Operation]) -> list[Operation]:
    """Return the ops, each after the constants that it is the first to use."""
    known: set[object] = set(given)
    placed: dict[Operation, None] = {}
    for op in ops:
        owners = (x.owner for x in used_values(op) if x.owner in known)
        placed |= {owner: None for owner in owners if isinstance(owner, Operation)}
        placed[op] = None
    return [*(placed | dict.fromkeys(given))]


def _arrange(block: Block, ops: Sequence[Operation]) -> None:
    end = block.last_op
    assert end
    for op in ops:
        block.insert_op_before(block.detach_op(op), end)
