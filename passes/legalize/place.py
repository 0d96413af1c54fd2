"""Deciding which ops of a TensorFlow program go to XLA."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region

from xtac.dialects.attributes import attribute_of
from xtac.dialects.open import op_name
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import facts
from xtac.dialects.tf.kernels import definitions
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.evaluator import CALLEES, TERMINATORS, OpFailure, replication_of
from xtac.passes.cluster.calls import Functions
from xtac.passes.cluster.editing import replace_op
from xtac.passes.cluster.marks import asks_for_jit
from xtac.passes.cluster.resources.fillers import pass_handles_through_fillers
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.legalize.bounding import saved_by_bounds
from xtac.passes.legalize.cluster import Tracer, is_misfit
from xtac.passes.legalize.signature import REFUSED, entry_of, note_reason
from xtac.passes.legalize.survey import TRIALS, Survey, Trial, is_control_flow
from xtac.targets.target import Answer, Target

_OUTSIDE, _MUST_COMPILE = "_xla_outside_compilation", "_XlaMustCompile"
_CHECKS = ("tf.Assert", "tf.CheckNumerics", "tf.CheckNumericsV2")
_LEGALIZABLE = "the op can be legalized for its operands"
_LAUNCHES = ("tf_device.cluster", "tf_device.cluster_func", "tf.XlaLaunch", "tf._TPUCompileMlir")


def is_marked(op: Operation) -> bool:
    """Say whether the program asks for `op` to be compiled, or has already lowered it."""
    return bool(
        replication_of(op)
        or "_xla_compile_device_type" in op.attributes
        or attribute_of(op, _MUST_COMPILE)
        or op_name(op) in _LAUNCHES
    )


@dataclass(frozen=True)
class PlaceForXla(Pass):
    """Mark for outside compilation each op of a cluster that has no legalization, with a remark.

    A program that marks nothing for a device is marked as a whole. Under `jit_compile`,
    `tf.Assert` and `tf.CheckNumerics` are dropped, as TensorFlow drops them.
    """

    name = "tf-place-for-xla"

    target: str = "xla-cpu"
    """The target whose rules apply."""

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        main = entry_of(module)
        _ignore_checks(ctx, module)
        if not any(map(is_marked, module.walk())):
            _mark_whole(ctx, module, main)
        for op in reversed(list(module.walk())):
            if op_name(op) == "tf.TPUReplicateMetadata":
                _use_one_core(ctx, op)
            elif _is_needless(op):  # It must not be the reason why a loop stays on the host.
                op.detach()
                op.erase()
        pass_handles_through_fillers(module)
        for op, (rule, actual) in _with_lists(_refusals(module, ctx.targets[self.target])).items():
            note_reason(op, REFUSED, rule, actual)
            if _OUTSIDE not in op.attributes:
                op.attributes[_OUTSIDE] = StringAttr("auto")
                ctx.count("refused")
                if op_name(op) not in ("tf.Const", "tf.Identity"):
                    ctx.emit("remark", f"'{op_name(op)}' stays on the host: {actual}", op)


def _ignore_checks(ctx: PassContext, module: ModuleOp) -> None:
    """A function that also runs without `jit_compile` keeps its checks."""
    checks = [x for x in module.walk() if op_name(x) in _CHECKS and _OUTSIDE not in x.attributes]
    if not checks:
        return
    functions = Functions(module)
    plain = {op for f in functions.on_host(asks_for_jit) if not asks_for_jit(f) for op in f.walk()}
    jitted = functions.reachable(filter(asks_for_jit, module.walk()))
    ignored = {op for f in jitted for op in f.walk()} - plain
    for number, op in enumerate(filter(ignored.__contains__, checks)):
        if not number:
            ctx.emit("remark", "checks are ignored under jit_compile, as in TensorFlow", op)
        replace_op(op, op.operands[: len(op.results)])
        ctx.count("ignored-checks")


def _is_needless(op: Operation) -> bool:
    definition = definitions.get(op_name(op))
    return (
        bool(definition and not definition.host_only and op.results)
        and all(result.first_use is None for result in op.results)
        and all(facts(value).kind != "resource" for value in op.operands)
    )


def _mark_whole(ctx: PassContext, module: ModuleOp, main: FuncOp) -> None:
    symbol = f"{main.sym_name.data}_compiled"
    while symbol in functions_of(module):
        symbol += "_"
    body = Region()
    main.body.move_blocks(body)
    for op in body.walk():  # One cluster has one device.
        op.attributes.pop("device", None)
    module.body.block.add_op(FuncOp(symbol, main.function_type, body, "private"))
    block = Block(arg_types=main.function_type.inputs.data)
    call = ctx.get_op("tf.StatefulPartitionedCall").create(
        operands=block.args,
        result_types=main.function_type.outputs.data,
        properties={"f": SymbolRefAttr(symbol)}
        | {key: StringAttr("") for key in ("config", "config_proto", "executor_type")},
        attributes={_MUST_COMPILE: BoolAttr.from_bool(True)},
        location=main.location,
    )
    block.add_ops([call, ReturnOp(*call.results)])
    main.body.add_block(block)


def _use_one_core(ctx: PassContext, metadata: Operation) -> None:
    cores = attribute_of(metadata, "num_cores_per_replica", 1)
    if isinstance(cores, int) and cores > 1:
        ctx.emit(
            "remark", f"each replica runs on one device, and is not split over {cores}", metadata
        )
        held = (
            metadata.properties
            if "num_cores_per_replica" in metadata.properties
            else metadata.attributes
        )
        held.update(
            num_cores_per_replica=IntegerAttr(1, 64),
            device_assignment=ArrayAttr([]),
            topology=StringAttr(""),
        )


def _refusals(module: ModuleOp, target: Target) -> dict[Operation, tuple[str, str]]:
    def judged(trial: Trial | None) -> _Judge:
        judge = _Judge(module, target, trial)
        judge.walk(entry_of(module))
        return judge

    exact, tried = judged(None), list[_Judge]()
    for trial in TRIALS if exact.has_open_lengths else ():
        tried.append(judged(trial))
        if not tried[-1].misfits:
            break
    best = min(tried, key=lambda judge: judge.misfits, default=exact)
    refusals = best.refusals | exact.refusals
    saved = saved_by_bounds(module, target, best.trial, refusals)
    return {op: reason for op, reason in refusals.items() if op not in saved}


class _Judge(Survey):
    def __init__(self, module: ModuleOp, target: Target, trial: Trial | None) -> None:
        super().__init__(module, trial)
        self._target, self._tracer = target, Tracer(module, target)
        self.misfits = 0
        """How often the lengths on trial did not fit an op."""
        self._on_device: list[Operation] = []
        """The op being judged, after those that enclose it within its cluster."""
        self.refusals: dict[Operation, tuple[str, str]] = {}

    def attempt(self, op: Operation, name: str, inputs: Values) -> Values:
        if not (self._on_device or is_marked(op)) or name == "tf._TPUCompileMlir":
            return super().attempt(op, name, inputs)
        self._on_device.append(op)
        try:
            verdict = self._target.verdict(op)
            if _OUTSIDE in op.attributes:
                self._refuse(
                    op, "the program leaves the op in its cluster", "it is marked for the host"
                )
            elif verdict.answer is Answer.REFUSES and name not in CALLEES:
                self._refuse(op, verdict.rule, verdict.actual)
            return super().attempt(op, name, inputs)
        finally:
            self._on_device.pop()

    def evaluate(self, op: Operation, name: str, inputs: Values) -> Values:
        """A loop or a branch is legalized as a whole or not at all, so it is judged as a whole."""
        if not (self._on_device and is_control_flow(name)):
            return super().evaluate(op, name, inputs)
        return self._tracer.attempt(op, name, inputs)

    def failed(self, op: Operation, failure: OpFailure) -> None:
        if self.trial and is_misfit(failure):
            self.misfits += 1
        elif self._on_device and op_name(op) not in CALLEES:
            verdict = self._target.verdict(failure.op)
            self._refuse(failure.op, verdict.rule or _LEGALIZABLE, str(failure))

    def _refuse(self, op: Operation, rule: str, actual: str) -> None:
        """A cluster cannot be split within a loop or a branch, so the outermost one leaves it."""
        outer = next((x for x in self._on_device if is_control_flow(op_name(x))), op)
        if outer is not op and op_name(op) == "tf.Const":  # Its user gives a better reason.
            return
        self.refusals.setdefault(
            outer, (rule, actual if outer is op else f"it holds a '{op_name(op)}', and {actual}")
        )


def _with_lists(refusals: dict[Operation, tuple[str, str]]) -> dict[Operation, tuple[str, str]]:
    """A list cannot cross to a device, so all ops that work on one stay on the same side."""
    pending = list(refusals)
    while pending:
        op = pending.pop()
        for value in (v for v in (*op.operands, *op.results) if facts(v).kind == "variant"):
            for other in (value.owner, *(use.operation for use in value.uses)):
                if (
                    isinstance(other, Operation)
                    and other not in refusals
                    and op_name(other) not in TERMINATORS
                ):
                    refusals[other] = ("a list stays on one side", "the host works on its list")
                    pending.append(other)
    return refusals
