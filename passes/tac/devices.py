"""The devices that the compiler places ops on, and what work costs on and between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from xtac.dialects import stablehlo
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.effects import is_terminator
from xtac.dialects.symbols import functions_of
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.bodies import functions_run_by
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.rule import Rule
from xtac.passes.tac import attributes as tac
from xtac.targets.target import Answer, Target
from xtac.targets.verdicts import HOST

TAC_NAMES = {"GPU": "generic-gpu", "NNAPI": "generic-nnapi", HOST: "generic-cpu"}
"""What TAC's names for devices mean in `device-specs` and `tac.device`, in any case."""

_FIXED = "tac-"


def placeable_ops(root: Operation) -> Iterator[Operation]:
    """Yield the ops within `root` that run on a device: not constants, terminators or calls."""
    for op in root.walk():
        if not (op is root or is_tensor_source(op) or is_terminator(op) or type(op) is CallOp):
            yield op


def own_functions(module: ModuleOp) -> dict[str, FuncOp]:
    """Return all but the combiners, and the decompositions, which expanding a composite copies."""
    functions = functions_of(module)
    ops = module.walk() if len(functions) > 1 else ()
    others = {op.decomposition for op in ops if isinstance(op, stablehlo.CompositeOp)}
    others |= {function.sym_name.data for function in combiners(module)}
    return {symbol: function for symbol, function in functions.items() if symbol not in others}


def combiners(module: ModuleOp) -> set[FuncOp]:
    """Return the bodies of StableHLO's reductions, of which a kernel only reads the one op."""
    ops = module.walk() if len(functions_of(module)) > 1 else ()
    reductions = (op for op in ops if isinstance(op, stablehlo.ops.Computation))
    return {
        f
        for op in reductions
        if not isinstance(op, stablehlo.ops.WhileOp)
        for f in functions_run_by(op)
    }


def rules_of(ctx: PassContext, target: Target) -> list[Rule]:
    """Return the rewrites that a target names. TAC's fixed patterns only match `tac-...`."""
    names, wanted, unwanted = list(ctx.rewrites), set[str](), set[str]()
    for pattern in target.rewrites:
        text = pattern.removeprefix("!")
        # Most patterns are plain names, and compiling one takes longer than placing a small model.
        found = [text] if text in names else [name for name in names if fnmatchcase(name, text)]
        if text != pattern:
            unwanted.update(found)
        else:
            wanted.update(n for n in found if n.startswith(_FIXED) == text.startswith(_FIXED))
    return [ctx.rewrites[name] for name in names if name in wanted and name not in unwanted]


def annotated_target(ctx: PassContext, module: ModuleOp) -> Target:
    """Return the one target that a module is to be fitted to. Raises `CompileError`."""
    if target := tac.runtime_target(ctx, module):
        return target
    how = "run tfl-target-annotation first, with one target in device-specs"
    raise CompileError(f"the module is not annotated for one target; {how}", module)


def lone_target(specs: Sequence[str]) -> str | None:
    """Return the one target of `specs` that a model is fitted to, if there is one."""
    others = list(dict.fromkeys(spec for spec in specs if spec.upper() != HOST))
    return others[0] if len(others) == 1 and others[0].upper() not in TAC_NAMES else None


def refuse_lone_target(module: ModuleOp) -> None:
    """Raise `CompileError` if the module is annotated for one target, which has no views."""
    if name := tac.string_of(module, tac.TARGET):
        why = f"this module is annotated for {name} alone; run tfl-fit-to-target instead"
        raise CompileError(f"views are for several devices, and {why}", module)


class Devices:
    """The host, and the accelerators that `specs` or else the module names."""

    def __init__(self, ctx: PassContext, module: ModuleOp, specs: Sequence[str] = ()) -> None:
        self._ctx = ctx
        lone = tac.string_of(module, tac.TARGET)
        specs = specs or ([lone] if lone else tac.strings_of(module.attributes.get(tac.DEVICES)))
        self.specs = tuple(specs)
        self._by_name: dict[str, Target] = {}
        for target in map(self._load, specs):
            if self._by_name.setdefault(target.name.upper(), target) is not target:
                raise CompileError(f"two of the device-specs are both named '{target.name}'")
        self.names = [target.name for target in self._by_name.values()]
        self.accelerators = [t for t in self._by_name.values() if t.name != HOST]
        self._host = self.accelerators[0] if self.accelerators else self._load(HOST)
        self.is_generic = self._host.is_generic
        for target in self.accelerators if len(self.accelerators) > 1 else ():
            self._check_shares(target)

    def record(self, module: ModuleOp) -> None:
        """Tell the later passes where the descriptions come from."""
        if any(spec.upper() not in TAC_NAMES for spec in self.specs):
            module.attributes[tac.DEVICES] = tac.strings(*self.specs)

    def _load(self, spec: str) -> Target:
        return self._ctx.targets[TAC_NAMES.get(spec.upper(), spec)]

    def _check_shares(self, target: Target) -> None:
        if not target.placed_by_compiler:
            why = "its runtime partitions for itself"
            raise CompileError(f"{target.name} cannot share a model with another device: {why}")
        if target.is_generic != self.is_generic:
            why = "the costs of one are nominal, and those of the other are microseconds"
            raise CompileError(f"{self._host.name} and {target.name} cannot share a model: {why}")

    def target(self, name: str, where: Operation | None = None) -> Target:
        """Return the description that a `tac.device` stands for. Raises `CompileError`."""
        if name.upper() not in self._by_name:
            try:
                self._by_name[name.upper()] = self._load(name)
            except CompileError as error:
                raise CompileError(str(error), where) from None
        return self._by_name[name.upper()]

    def takes(self, name: str, op: Operation) -> bool:
        return name.upper() == HOST or self.target(name, op).verdict(op).answer is Answer.TAKES

    def op_cost(self, name: str, op: Operation) -> float:
        if name.upper() == HOST:
            return self._host.host_cost(op)
        return self.target(name, op).op_cost(op)

    def transfer_cost(self, value: Value, origin: str, place: str) -> float:
        """Between two accelerators a tensor goes by way of the host, except by TAC's costs."""
        from xtac.targets.op_placement import crossing_cost

        ends = (self.target(name) for name in (origin, place) if name.upper() != HOST)
        legs = [crossing_cost(target, value) for target in ends]
        return max(legs, default=0.0) if self.is_generic else sum(legs)
