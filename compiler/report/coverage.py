"""What a target takes of a model, and why not the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.report.subgraphs import Subgraph
from xtac.dialects import tfl
from xtac.dialects.elements import Bytes
from xtac.dialects.notes import op_label
from xtac.dialects.symbols import is_public
from xtac.passes.inputs.shape_flags import input_shape_flags
from xtac.passes.tac import attributes as tac
from xtac.targets.placement import Placement
from xtac.targets.target import TAKEN, Answer, Target

if TYPE_CHECKING:
    from xtac.compiler.report.memory_use import MemoryUse
    from xtac.compiler.report.out_of_range import RangeSurvey
    from xtac.passes.framework.rule import Rule
    from xtac.passes.interface.offers import Offers

OFFER = "; --allow-interface-change can cure that"
_MOST_CAUSES_WEIGHED = 12  # Each takes one more partitioning of the whole graph.


@dataclass(frozen=True)
class Finding:
    """An op that the target does not take. `index` is its position in its subgraph."""

    op: str
    index: int
    name: str
    actual: str
    tried: tuple[str, ...]
    subgraph: Subgraph | None = None
    """None in a TensorFlow program."""


@dataclass(frozen=True)
class Cause:
    """A rule, with the ops that break it."""

    answer: str
    """What the stack does with them: refuses, fails late or miscomputes."""
    rule: str
    findings: tuple[Finding, ...]
    strands: int
    """How many other ops would reach the device if only these were taken."""
    stops_loading: bool = False
    """Whether they keep the whole model from loading."""
    host: str = ""
    """The target whose rule it is, if that is the runtime of the ops that stay on the CPU."""


@dataclass(frozen=True)
class Coverage:
    """A prediction for a model, summed over each subgraph that the runtime runs."""

    target: str
    device: str
    ops: int
    accepted: int
    visibly_accepted: int
    """The same, less the ops that the stack takes without showing it."""
    partitions: int
    cost: float
    """Microseconds for one call of the main subgraph; an estimate unless `cost_is_measured`."""
    cost_is_measured: bool
    causes: tuple[Cause, ...]
    """Worst first."""
    subgraphs: Mapping[Subgraph, Coverage] = field(default_factory=dict, hash=False)
    """The same for each alone, the main one first. Empty for a TensorFlow program."""
    reported_partitions: int | None = None
    """As the stack's own log counts them, which need not be over all subgraphs."""
    models: Mapping[str, Coverage] = field(default_factory=dict, hash=False)
    """Of a bundle, the same for each of its models."""
    float16: RangeSurvey | None = None
    """What a run showed. None in float32, in a bundle's sum, and if verification is off."""
    memory: MemoryUse | None = None
    """None unless the target has a model of its memory, and in a bundle's sum."""
    has_fallback: bool = True
    """Whether a CPU runs the ops that are refused."""

    @property
    def is_whole(self) -> bool:
        """Whether every op runs on the device, and runs right."""
        return self.accepted == self.ops and all(c.answer == "refuses" for c in self.causes)


def coverage_of(
    placed: Mapping[Subgraph, Placement], rules: Mapping[str, Rule] | None = None
) -> Coverage:
    """`rules` has the rewrites that were tried, if any were."""
    main = next(iter(placed.values()))
    target = main.target
    loads = not any(placement.obstacles for placement in placed.values())
    reported = target.count_partitions(main) * loads

    @cache
    def offers() -> Offers:
        from xtac.passes.interface.offers import Offers

        module = main.function.parent_op()
        assert isinstance(module, ModuleOp)
        return Offers(module)

    subgraphs = {
        subgraph: Coverage(
            target.name,
            target.device,
            len(placement.verdicts),
            len(placement.partition_of) * loads,
            target.count_visible(placement.partitions) * loads,
            target.partitions_in(placement) * loads if len(placed) > 1 else reported,
            placement.cost,
            target.costs.measured,
            _causes(subgraph, placement, {} if rules is None else rules, offers),
        )
        for subgraph, placement in placed.items()
    }
    parts = subgraphs.values()
    return Coverage(
        target.name,
        target.device,
        sum(part.ops for part in parts),
        sum(part.accepted for part in parts),
        sum(part.visibly_accepted for part in parts),
        sum(part.partitions for part in parts),
        main.cost,
        target.costs.measured,
        by_rule(cause for part in parts for cause in part.causes),
        subgraphs,
        reported,
        has_fallback=not target.only_cures,
    )


def with_memory(
    coverage: Coverage, target: Target, module: ModuleOp, contents: Bytes = b""
) -> Coverage:
    """`contents` is the file that `module` was read from, if no pass has changed its graph."""
    if target.memory is None:
        return coverage
    from xtac.compiler.report.memory_use import memory_use

    return replace(coverage, memory=memory_use(target.memory, module, contents))


def by_rule(causes: Iterable[Cause]) -> tuple[Cause, ...]:
    """Return one cause for each rule, worst first."""
    groups: dict[tuple[str, str], list[Cause]] = {}
    for cause in causes:
        groups.setdefault((cause.answer, cause.rule), []).append(cause)
    merged = (
        replace(
            group[0],
            findings=tuple(f for c in group for f in c.findings),
            strands=sum(c.strands for c in group),
        )
        for group in groups.values()
    )
    return tuple(
        sorted(merged, key=lambda c: (c.answer == "refuses", -c.strands - len(c.findings)))
    )


def _causes(
    subgraph: Subgraph,
    placement: Placement,
    rules: Mapping[str, Rule],
    offers: Callable[[], Offers],
) -> tuple[Cause, ...]:
    @cache
    def advice() -> str:
        flags = is_public(placement.function) and input_shape_flags(placement.function)
        return f"; fix the shapes with {flags}" if flags else ""

    @cache
    def curable() -> set[Operation]:
        return offers().curable_ops(placement)

    def actual(op: Operation) -> str:
        verdict = placement.verdicts[op]
        is_helped = advice() and placement.target.wants_static_shapes(op, verdict)
        return verdict.actual + (advice() if is_helped else "") + OFFER * (op in curable())

    def finding(index: int, op: Operation, actual: str) -> Finding:
        tried = in_order(*tac.strings_of(op.attributes.get(tac.TRIED)))
        return Finding(tfl.builtin_name(op), index, op_label(op), actual, tried, subgraph)

    groups: dict[tuple[Answer, str], list[tuple[int, Operation]]] = {}
    hazards = set(placement.hazards).difference(placement.host_faults)
    for index, (op, verdict) in enumerate(placement.verdicts.items()):
        if op in hazards or (verdict.answer is Answer.REFUSES and op not in placement.partition_of):
            groups.setdefault((verdict.answer, verdict.rule), []).append((index, op))
    causes, in_order = [], cache(partial(_in_order, rules))
    ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
    for rank, ((answer, rule), members) in enumerate(ordered):
        strands = 0
        can_strand = not placement.target.placed_by_compiler
        has_stranded = can_strand and placement.left_on_host > len(members)
        if answer is Answer.REFUSES and has_stranded and rank < _MOST_CAUSES_WEIGHED:
            strands = _stranded_by([op for _, op in members], placement)
        findings = tuple(finding(index, op, actual(op)) for index, op in members)
        stops_loading = placement.verdicts[members[0][1]].stops_loading
        causes.append(Cause(answer.value, rule, findings, strands, stops_loading))
    host = placement.target.host
    for index, op in enumerate(placement.verdicts):
        if host and (fault := placement.host_faults.get(op)):
            findings = (finding(index, op, fault.actual),)
            answer, stops = fault.answer, fault.stops_loading
            causes.append(Cause(answer.value, fault.rule, findings, 0, stops, host.name))
    return by_rule(causes)


def _stranded_by(refused: list[Operation], placement: Placement) -> int:
    verdicts, refuses = placement.verdicts, Answer.REFUSES
    would = placement.target.partition(placement.function, verdicts | dict.fromkeys(refused, TAKEN))
    others = {op for group in would for op in group if verdicts[op].answer is not refuses}
    return max(len(others) - len(placement.partition_of), 0)


def _in_order(rules: Mapping[str, Rule], *tried: str) -> tuple[str, ...]:
    """Put first the rules that applied and did not help, then those that are made for this op."""

    def rank(attempt: str) -> tuple[bool, int]:
        name, _, reason = attempt.partition(": ")
        kinds = rules[name].ops if name in rules else ()
        return not reason.startswith("it leads to"), sum(map(_family_size, kinds))

    return tuple(sorted(tried, key=rank))


@cache
def _family_size(kind: type) -> int:
    members: list[type] = kind.__subclasses__()
    return 1 + sum(_family_size(member) for member in members)
