"""How Vela orders a graph's ops, from which its partitions follow.

It lowers ops to nodes, lists the nodes depth first from the outputs, and moves those of the host
together where that is easy. Each unbroken run of NPU nodes then becomes one `ethos-u` op.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import Value, facts
from xtac.targets.ethos_u.layout import JOINS, SLICES, Layout, is_reshape
from xtac.targets.ethos_u.operands import data_operands, is_stored, shape_of
from xtac.targets.partitioning import Partition, used_values
from xtac.targets.target import Answer, Verdict

_SIZED_BY_RESULT = (tfl.Reshaping, tfl.Resize)


@dataclass(eq=False, slots=True)
class _Node:
    op: Operation | None
    on_npu: bool
    reads: list[_Node] = field(default_factory=list)
    is_last: bool = False
    """Whether all of its results leave the model, with no other reader."""
    copies: tuple[Operation, Value] | None = None
    """For a node that moves one tensor: the op that needs that, and the tensor."""


class Schedule:
    """`groups` has the ops of each partition, and every op that is not left to the host.

    A group may be empty, as Vela spreads a CONCATENATION over several partitions. If the only ops
    taken are ones that it drops or folds, they form a group while `partition_count` is 0.
    """

    def __init__(self, function: FuncOp, verdicts: Mapping[Operation, Verdict]) -> None:
        end = function.body.last_block.last_op if function.body.last_block else None
        outputs = operands_of(end) if end else ()
        self._outputs = set(outputs)
        self._live = _leading_to(outputs, verdicts)
        self._host = {op for op in self._live if verdicts[op].answer is Answer.REFUSES}
        self.layout = Layout(self._host.__contains__, self._live.__contains__)
        self._function, self._ops, self._results = function, list(verdicts), outputs
        self._writer: dict[Value, _Node] = {}
        self._before_copy: dict[Value, list[_Node]] = {}
        self._skipped: dict[Value, Value] = {}
        """For the result of a reshape that is not copied, the tensor that stands in for it."""
        self._place: dict[object, int] = {}
        self.partition_count = 0
        if len(self._host) < len(self._live) or _has_bool((*function.args, *outputs)):
            self._number(self._nodes)
        self.groups = self._groups([op for op in verdicts if op not in self._host])

    @cached_property
    def _nodes(self) -> list[_Node]:
        roots = self._lower(self._function, self._ops, self._results)
        return _gather_host_nodes(_depth_first(roots))

    def order(self) -> list[tuple[Operation, Value | None]]:
        """Return the ops as they run. One that copies recurs with each tensor that it copies."""
        found = (node.copies or (node.op and (node.op, None)) for node in self._nodes)
        return [pair for pair in found if pair]

    def _lower(
        self, function: FuncOp, ops: Iterable[Operation], outputs: Sequence[Value]
    ) -> list[_Node]:
        """Make the nodes, and return those at which the listing starts."""
        for argument in function.args:
            if _has_bool([argument]):  # The NPU has its own form of bool.
                self._writer[argument] = _Node(None, True)
            self._copy_for_reshapes(argument)
        effects = []
        for op in filter(self._live.__contains__, ops):
            if is_reshape(op) and is_stored(op.operands[0]):
                self._copy_for_reshapes(op.operands[0])
            node = self._lower_op(op)
            for result in op.results:
                self._copy_for_reshapes(result)
            if node and not op.results:
                effects.append(node)
        for value in outputs:
            if _has_bool([value]) and value in self._writer:
                self._writer[value].is_last = False
                self._writer[value] = _Node(None, True, [self._writer[value]])
        roots = [node for x in outputs for node in self._before_copy.get(x, self._writers([x]))]
        return roots + sorted(effects, key=lambda node: node.on_npu)

    def _lower_op(self, op: Operation) -> _Node | None:
        reads = self._writers(_read_by(op, op not in self._host))
        if op in self._host:
            is_last = all(x in self._outputs and not self.layout.readers(x) for x in op.results)
            node = _Node(op, False, reads, is_last)
        elif isinstance(op, tfl.VarHandleOp):
            return None
        elif isinstance(op, tfl.SpaceToBatchNdOp | tfl.BatchToSpaceNdOp) or is_reshape(op):
            self._skip(op.results[0], op.operands[0])
            return None
        elif isinstance(op, SLICES):
            for result in op.results:
                if self.layout.is_read_in_place(result):
                    self._skip(result, data_operands(op)[0])
                else:
                    self._writer[result] = _Node(op, True, reads, copies=(op, result))
            return None
        elif isinstance(op, JOINS):
            direct = dict.fromkeys(filter(self.layout.is_written_in_place, op.values))
            copies = [
                _Node(None, True, [source], copies=(op, x))
                for x in op.values
                if x not in direct
                for source in self._writers([x])
            ]
            node = _Node(op, True, copies + self._writers(reversed(direct)))
        elif isinstance(op, tfl.SquaredDifferenceOp):
            # It rescales each operand first.
            node = _Node(op, True, [_Node(None, True, [source]) for source in reads])
        else:
            node = _Node(op, True, reads)
        for result in op.results:
            self._writer[result] = node
        return node

    def _copy_for_reshapes(self, x: Value) -> None:
        """A reshape is free unless both of its shapes must exist. All readers then use a copy."""
        readers = self.layout.readers(x)
        source, writer = self._skipped.get(x, x), self._writer.get(x)
        is_fixed = writer is None or not writer.on_npu or source in self._outputs
        for op in readers:
            if op in self._host or not is_reshape(op) or op.operands[0] is not x:
                continue
            result = op.results[0]
            is_needed = result in self._outputs or not self._host.isdisjoint(
                self.layout.readers(result)
            )
            if is_stored(source) and result not in self._outputs:
                continue  # The copy of a constant is folded.
            if (is_fixed and is_needed) or (len(readers) > 1 and shape_of(x) != shape_of(result)):
                self._before_copy[x] = self._writers([x])
                self._writer[x] = _Node(None, True, self._before_copy[x], copies=(op, x))
                self._skipped.pop(x, None)
                return

    def _skip(self, result: Value, x: Value) -> None:
        self._skipped[result] = self._skipped.get(x, x)
        if x in self._writer:
            self._writer[result] = self._writer[x]

    def _writers(self, values: Iterable[Value]) -> list[_Node]:
        return [node for value in values if (node := self._writer.get(past_stats(value)))]

    def _number(self, nodes: Iterable[_Node]) -> None:
        was_on_npu = False
        for node in nodes:
            self.partition_count += node.on_npu and not was_on_npu
            if node.on_npu and node.op:
                self._place.setdefault(node.op, self.partition_count - 1)
            was_on_npu = node.on_npu

    def _groups(self, taken: Sequence[Operation]) -> list[Partition]:
        """An op without a node joins what computes its operand, or else its first reader."""
        place = self._place
        for op in taken:
            if op not in place and op.operands and op.operands[0].owner in place:
                place[op] = place[op.operands[0].owner]
        for op in reversed(taken):
            if op not in place:
                readers = (use.operation for result in op.results for use in result.uses)
                place[op] = min((place[reader] for reader in readers if reader in place), default=0)
        groups: list[Partition] = [[] for _ in range(self.partition_count or bool(taken))]
        for op in taken:
            groups[place[op]].append(op)
        return groups


def past_stats(value: Value) -> Value:
    while type(value.owner) is tfl.StatsOp:
        value = value.owner.input
    return value


def _has_bool(values: Iterable[Value]) -> bool:
    return any(facts(value).kind == "bool" and facts(value).shape for value in values)


def _read_by(op: Operation, on_npu: bool) -> Sequence[Value]:
    """On the NPU, a reshape or a resize has no use for its operand that gives the shape."""
    return operands_of(op)[:1] if on_npu and isinstance(op, _SIZED_BY_RESULT) else used_values(op)


def _leading_to(outputs: Iterable[Value], ops: Mapping[Operation, Verdict]) -> set[Operation]:
    """Return the ops that an output depends on, or an op without results does."""
    needed: set[object] = {past_stats(value).owner for value in outputs}
    live = set()
    for op in reversed(list(ops)):
        if op in needed or not op.results:
            live.add(op)
            read = _read_by(op, ops[op].answer is not Answer.REFUSES)
            needed.update(past_stats(value).owner for value in read)
    return live


def _depth_first(roots: Sequence[_Node]) -> list[_Node]:
    """List each node after those that it reads, taking the last root and operand first."""
    listed, seen = [], set()
    stack = [(node, False) for node in roots]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            listed.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(source, False) for source in node.reads if source not in seen]
    return listed


def _gather_host_nodes(nodes: Sequence[_Node]) -> list[_Node]:
    """Move host nodes to the start or the end, or else later, up to a reader or the next one."""
    first: dict[_Node, None] = {}
    middle, last = [], []
    for node in nodes:
        if not node.on_npu and all(source in first for source in node.reads):
            first[node] = None
        elif not node.on_npu and node.is_last:
            last.append(node)
        else:
            middle.append(node)
    backwards: list[_Node] = []
    for node in reversed(middle):
        place = len(backwards)
        while not node.on_npu and place:
            following = backwards[place - 1]
            if not following.on_npu or node in following.reads:
                break
            place -= 1
        backwards.insert(place, node)
    return [*first, *reversed(backwards), *last]
