"""Which ops one model has that another lacks, and which tensors they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation

from xtac.compiler.files.local import address_of
from xtac.compiler.formats.tflite.entries import Entry, could_be_one
from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops, ops_in
from xtac.dialects.elements import ELEMENTS, Bytes
from xtac.dialects.notes import notes, set_notes, tensor_name
from xtac.dialects.symbols import functions_of, referenced_symbols
from xtac.dialects.tensors import Value, facts, type_facts
from xtac.dialects.tfl.flex import is_list
from xtac.targets.partitioning import operators, used_values

_ENDS = 64


@dataclass(frozen=True)
class Change:
    """How a function of the second model differs from its counterpart in the first."""

    first: FuncOp
    second: FuncOp
    old: list[Operation]
    new: list[Operation]
    """The ops that only the first has, and only the second."""
    twins: dict[Value, Value]
    """The tensors of the first that the second has too, by their position or name."""
    names_hold: bool = True
    """If not, twins are compared only where an op that cannot run reads them."""


def changes_between(
    first: ModuleOp, second: ModuleOp, entries: list[tuple[Entry, Entry]]
) -> list[Change]:
    """Return a change for each function that the entries lead to, if it has one."""
    ours, theirs = functions_of(first), functions_of(second)
    pending = [(a.function, b.function) for a, b in entries]
    pairs: dict[FuncOp, FuncOp] = {}
    for a, b in pending:
        if a not in pairs:
            pairs[a] = b
            called, others = _callees(a), _callees(b)
            for x, y in zip(called, others if len(others) == len(called) else called, strict=True):
                if x in ours and y in theirs and len(ours[x].args) <= len(theirs[y].args):
                    pending.append((ours[x], theirs[y]))
    found = (_change(a, b) for a, b in pairs.items())
    return [change for change in found if change.old or change.new]


def has_unique_names(module: ModuleOp) -> bool:
    return not any(_unnamed(function) for function in functions_of(module).values())


def name_uniquely(module: ModuleOp) -> ModuleOp:
    """Name each computed tensor that has no name of its own. Rewrites pass the names on."""
    for function in functions_of(module).values():
        for number, (op, index) in enumerate(_unnamed(function)):
            result = op.results[index]
            name = StringAttr(f"{tensor_name(result) or tfl.builtin_name(op)} #{number}")
            set_notes(result, {**notes(result), "name": name})
    return module


def _callees(function: FuncOp) -> list[str]:
    calls = (op for op in all_ops(function) if isinstance(op, CallOp | tfl.CallOnceOp))
    return [symbol for op in calls for symbol in referenced_symbols(op)]


def _named(function: FuncOp) -> dict[str, Value]:
    names = [(tensor_name(x), x) for op in operators(function) for x in op.results]
    counts = Counter(name for name, _ in names)
    return {name: x for name, x in names if name and counts[name] == 1}


def _unnamed(function: FuncOp) -> list[tuple[Operation, int]]:
    named = set(_named(function).values())
    return [(op, x.index) for op in operators(function) for x in op.results if x not in named]


def _change(first: FuncOp, second: FuncOp) -> Change:
    theirs = _named(second)
    twins: dict[Value, Value] = dict(zip(first.args, second.args, strict=False))
    # The body of a loop takes what was hoisted from it as further arguments.
    theirs |= {name: x for x in second.args[len(first.args) :] if (name := tensor_name(x))}
    for name, x in _named(first).items():
        if name in theirs and (is_list(x) or could_be_one(facts(x), facts(theirs[name]))):
            twins[x] = theirs[name]
    if lists := {tensor_name(x): x for x in _named(first).values() if is_list(x)}:
        # An empty list's tensor may have been folded.
        sources = (op.results[0] for op in all_ops(second) if is_tensor_source(op))
        twins |= {lists[tensor_name(x)]: x for x in sources if tensor_name(x) in lists}
    numbering = _Numbering()
    ours = dict(numbering.ops(first, {x: x for x in twins}))
    others = dict(numbering.ops(second, {twin: x for x, twin in twins.items()}))
    both = set(ours.values()) & set(others.values())
    old, new = ([op for op, n in side.items() if n not in both] for side in (ours, others))
    hoisted = {x.owner for x, twin in twins.items() if type(twin) is BlockArgument}
    for op in filter(hoisted.__contains__, reversed(old)):
        hoisted.update(x.owner for x in op.operands)
    return Change(first, second, [op for op in old if op not in hoisted], new, twins)


class _Numbering:
    """Gives ops the same number if they do the same to the same tensors."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._contents: dict[Hashable, list[Bytes]] = {}

    def ops(
        self, function: FuncOp, shared: Mapping[Value, Value]
    ) -> Iterator[tuple[Operation, int]]:
        known: dict[Value, Hashable] = dict(shared)
        for op in (op for block in function.body.blocks for op in ops_in(block)[:-1]):
            key = (
                op.name,
                tuple(known.get(x) for x in used_values(op)),
                tuple((shared.get(x), facts(shared.get(x, x)).element) for x in op.results),
                tuple(self._held(op.properties[k]) for k in sorted(op.properties) if k != "qtype"),
            )
            number = self._numbers.setdefault(key, len(self._numbers))
            known.update({x: (number, x.index) for x in op.results if x not in shared})
            if not is_tensor_source(op):
                yield op, number

    def _held(self, attribute: Attribute) -> Hashable:
        """Hashing would read all the weights, most of which are the very same bytes in both."""
        if not isinstance(attribute, ELEMENTS):
            return attribute
        data: Bytes = attribute.data.data
        key = type_facts(attribute.type).outline, bytes(data[:_ENDS]), bytes(data[-_ENDS:])
        alike = self._contents.setdefault(key, []) if len(data) > 2 * _ENDS else [data]
        index = next((i for i, other in enumerate(alike) if _equal(data, other)), len(alike))
        alike[index : index + 1] = [data]
        return key, index


def _equal(a: Bytes, b: Bytes) -> bool:
    if a is b or (len(a), address_of(a)) == (len(b), address_of(b)):
        return True
    return np.array_equal(np.frombuffer(a, np.uint8), np.frombuffer(b, np.uint8))
