"""What a target is: support rules, costs, and its runtime's way of partitioning."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self, TypeAlias, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.precision import Precision
from xtac.dialects.rewrite_limits import DEFAULT_LIMITS
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Value, facts
from xtac.targets.costs import HOST_COSTS, Costs
from xtac.targets.memory.model import MemoryModel
from xtac.targets.partitioning import Partition, operators, partitions_of
from xtac.targets.placed import Placed
from xtac.targets.verdicts import TAKEN, Answer, TargetError, Verdict

__all__ = [
    "TAKEN",
    "Answer",
    "Check",
    "Resizing",
    "SupportRule",
    "Target",
    "TargetError",
    "Verdict",
]


class Resizing(Enum):
    """Which inputs of a result must stay resizable. Any other resize raises, or is right."""

    FIXED = "fixed"
    """None: the runtime cannot resize, so the result is for its own shapes alone."""
    DYNAMIC_AXES = "dynamic axes"
    """The axes that the model marks with -1."""
    BATCH = "batch"
    """Those, and the first axis of a static input, if the model can run with another length."""


Check: TypeAlias = Callable[[Any], str | None]
"""Returns what is wrong with an op, as in "rank is 5", or None."""

_Check = TypeVar("_Check", bound=Check)


@dataclass(frozen=True)
class SupportRule:
    """`text` is the requirement, worded for a message and for the documentation."""

    text: str
    ops: tuple[type[Operation], ...]
    otherwise: Answer
    check: Check
    stops_loading: bool = False


class Target:
    """A piece of hardware with its software stack.

    Add rules with `requires`. Override the other methods where the runtime differs.
    """

    is_generic = False
    """Whether its costs are TAC's nominal ones, by which arguments and results move for free."""
    resizing = Resizing.DYNAMIC_AXES
    rewrite_limits = DEFAULT_LIMITS
    lowers_versions = False
    """Whether fitting gives each op the lowest version that it needs, rewritten or not."""
    infers_shapes = True
    """Whether its runtime works out, on loading, the shapes that a file leaves out."""
    only_cures = False
    """Whether it has no fallback. An op that it takes stays, and any other gets every rule."""
    host: Target | None = None
    """The runtime of the ops that stay behind, if that does not run every op."""
    memory: MemoryModel | None = None
    """How much working memory a model needs, for a device on which that is scarce."""
    bounds_cures = False
    """Whether a cure is left out if it slows the model, or raises its `memory` by over a tenth."""
    cost_spread = 1.0
    """By what factor its machines differ in the time of products, against that of other ops."""
    thread_cost = 0.0
    """The microseconds that one more op may cost beyond its work, if it runs on several threads."""

    def __init__(
        self,
        name: str,
        description: str,
        *,
        stack: str = "",
        device: str = "accelerator",
        costs: Costs = HOST_COSTS,
        host_costs: Costs = HOST_COSTS,
        rewrites: Sequence[str] = ("*",),
        placed_by_compiler: bool = False,
        precision: Precision = Precision.FP32,
        before: str = "",
        after: str = "",
    ) -> None:
        for key, given in (("costs", costs), ("host_costs", host_costs)):
            if not isinstance(given, Costs):
                raise TypeError(f"{key} must be a Costs; it is {given!r}")
        if isinstance(rewrites, str):
            raise TypeError(f"rewrites must be a list of patterns; it is {rewrites!r}")
        for key, text in (("before", before), ("after", after)):
            if not isinstance(text, str):
                raise TypeError(f"{key} must be a pipeline as text; it is {text!r}")
        self.name = name
        self.description = description
        self.stack = stack
        """The software and version whose behaviour the rules describe."""
        self.device = device
        """What messages call the hardware: "GPU"."""
        self.costs = costs
        self.host_costs = host_costs
        """The costs of the ops that stay behind."""
        self.rewrites = tuple(rewrites)
        """The rewrites that may be tried for this target, as shell patterns on their names.

        One that starts with `!` leaves out the names that the rest of it matches.
        """
        self.placed_by_compiler = placed_by_compiler
        """Whether the runtime runs each op where it is told to. If not, it partitions."""
        self.precision = Precision(precision)
        """The floats that the device computes float32 tensors in."""
        self.before, self.after = before, after
        """The passes that `xtac compile` runs just before fitting, and last, as pipeline text."""
        self.rules: list[SupportRule] = []
        self._rules_by_op: dict[type[Operation], list[SupportRule]] = {}

    def changed(self, **members: object) -> Self:
        """Return a copy that has these members, and shares its rules with this target."""
        other = copy.copy(self)
        vars(other).update(members)
        return other

    def variant(self, options: str) -> Target | None:
        """Return the target that `NAME:OPTIONS` stands for, if this one takes options."""
        return None

    def requires(
        self,
        text: str,
        *ops: type[Operation],
        otherwise: Answer = Answer.REFUSES,
        stops_loading: bool = False,
    ) -> Callable[[_Check], _Check]:
        """Decorate a rule for these ops or op families, or for all ops if none is given.

        With `stops_loading`, an op that breaks it fails, and takes the whole model with it.
        """
        if not isinstance(text, str):
            raise TypeError(f"a rule's text must be a string; it is {text!r}")
        for op in ops:
            if not (isinstance(op, type) and issubclass(op, Operation)):
                raise TypeError(f"a rule's ops must be classes such as tfl.AddOp; one is {op!r}")
        if not isinstance(otherwise, Answer):
            raise TypeError(f"otherwise must be an Answer; it is {otherwise!r}")

        def add(check: _Check) -> _Check:
            answer = Answer.FAILS_LATE if stops_loading else otherwise
            self.rules.append(SupportRule(text, ops or (Operation,), answer, check, stops_loading))
            self._rules_by_op.clear()
            return check

        return add

    def verdict(self, op: Operation) -> Verdict:
        """Judge one op, in place: a rule may look at what computes its operands."""
        return self._first_breach(op, self._rules_for(op))

    def rests_on_operands(self, verdict: Verdict) -> bool:
        """Say whether a verdict that it gave holds until an operand of the op is replaced.

        What a DEQUANTIZE widens counts as an operand of its readers too.
        """
        return False

    def host_fault(self, op: Operation) -> Verdict | None:
        """Return the verdict of the `host` on an op that it would not run, or not run right."""
        verdict = self.host.verdict(op) if self.host else TAKEN
        return None if verdict.answer is Answer.TAKES else verdict

    def _rules_for(self, op: Operation) -> list[SupportRule]:
        rules = self._rules_by_op.get(type(op))
        if rules is None:
            # What is refused never runs, so it cannot fail; what fails computes nothing.
            order = [Answer.REFUSES, Answer.FAILS_LATE, Answer.MISCOMPUTES, Answer.TAKES]
            rules = sorted(
                (rule for rule in self.rules if isinstance(op, rule.ops)),
                key=lambda rule: (not rule.stops_loading, order.index(rule.otherwise)),
            )
            self._rules_by_op[type(op)] = rules
        return rules

    def _first_breach(self, op: Operation, rules: Sequence[SupportRule]) -> Verdict:
        for rule in rules:
            try:
                actual = rule.check(op)
            except (Unknown, ValueError, IndexError, ZeroDivisionError) as error:
                return Verdict(Answer.REFUSES, "its operands fit the op", f"they do not: {error}")
            except Exception as error:
                raise self._mistake(rule, f"raised {error!r}") from error
            if actual is not None:
                if not isinstance(actual, str):
                    raise self._mistake(rule, f"must return a string or None; it gave {actual!r}")
                return Verdict(rule.otherwise, rule.text, actual, rule.stops_loading)
        return TAKEN

    def _mistake(self, rule: SupportRule, what: str) -> TargetError:
        code = getattr(rule.check, "__code__", None)
        where = f" ({code.co_filename}:{code.co_firstlineno})" if code else ""
        return TargetError(f"{self.name}: the rule '{rule.text}'{where} {what}")

    def partition(self, function: FuncOp, verdicts: Mapping[Operation, Verdict]) -> list[Partition]:
        """Return the groups of ops that the runtime gives to the device.

        `verdicts` has every op of `operators(function)`, in the order in which they run.
        """
        if self.placed_by_compiler:
            from xtac.targets.op_placement import cheapest_partitions

            return cheapest_partitions(self, function, verdicts)
        accepted = {op for op, verdict in verdicts.items() if verdict.answer is not Answer.REFUSES}
        return partitions_of(operators(function), accepted)

    def count_partitions(self, main: Placed) -> int:
        """Return the partitions that the stack reports for a model, given its main function."""
        return self.partitions_in(main)

    def partitions_in(self, placement: Placed) -> int:
        """Return how many separate programs the device gets for one subgraph."""
        return len(placement.partitions)

    def count_visible(self, partitions: Sequence[Partition]) -> int:
        """Return how many ops of these partitions a user of the stack can see that it took."""
        return sum(map(len, partitions))

    def op_cost(self, op: Operation) -> float:
        """Return the microseconds that `op` takes on the device."""
        return self.costs.of_op(op)

    def host_cost(self, op: Operation) -> float:
        """Return the microseconds that `op` takes if it stays behind."""
        return self.host_costs.of_op(op)

    def refusal_penalty(self, op: Operation) -> float:
        """Return the microseconds that it is worth spending to get a refused op onto the device.

        One refused op can strand any number of others, so by default almost any cure is worth it.
        """
        return 1e6

    def precision_for(self, module: ModuleOp) -> Precision:
        """Return the floats that the device computes this model in, unless the user says."""
        return self.precision

    def why_incurable(self, op: Operation) -> str | None:
        """Return why no rewrite can get a refused op onto the device, which saves trying them."""
        return None

    def wants_static_shapes(self, op: Operation, verdict: Verdict) -> bool:
        """Say whether `--input-shape` may help an op that is not taken. Messages then name it."""
        return False

    def merit(self, placement: Placed) -> tuple[float, ...]:
        """Return what `xtac compile` minimises, most important first. The last is a cost."""
        if self.placed_by_compiler:
            return (len(placement.misplaced), placement.cost)
        counts = len(placement.hazards), placement.left_on_host, len(placement.unportable)
        return (*counts, placement.cost)

    def next_command(self, file: str) -> Sequence[str]:
        """Return the command that takes a result on to the device, if there is one."""
        return ()

    def transfer_cost(self, value: Value) -> float:
        """Return the microseconds that moving a tensor to or from the device takes."""
        return self.costs.per_crossing + self.costs.per_transferred_byte * facts(value).byte_size
