"""Settling which numbers each random op gives, so that moving it to or from XLA changes none."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.tf.attributes import (
    DRAW_SITE,
    DRAWS_COMPILED,
    FALSE,
    TRUE,
    integer,
)
from xtac.dialects.tf.computation import StatefulDraw, StatelessDraw
from xtac.passes.cluster.calls import CALLERS, Functions, set_callees
from xtac.passes.cluster.marks import asks_for_jit
from xtac.passes.framework.context import Pass, PassContext


@dataclass(frozen=True)
class PinRandomNumbers(Pass):
    """Note on each stateless random op whether the program has it under `jit_compile`.

    TensorFlow draws other numbers there. A function that is used in both ways is copied. Each
    seeded stateful op gets a number, which gives it a stream of its own.
    """

    name = "tf-pin-random-numbers"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        if not needs_pins(module):
            return
        _pin_compiled(module)
        draws = list(filter(_is_seeded, module.walk()))
        for site, op in enumerate(draws):
            if isinstance(op, StatefulDraw):
                op.attributes[DRAW_SITE] = IntegerAttr(site, 64)
            else:
                op.attributes.setdefault(DRAWS_COMPILED, FALSE)


def _is_seeded(op: Operation) -> bool:
    if isinstance(op, StatefulDraw):
        return bool(integer(op, "seed", 0) or integer(op, "seed2", 0))
    return isinstance(op, StatelessDraw)


def needs_pins(module: ModuleOp) -> bool:
    draws = list(filter(_is_seeded, module.walk()))
    return bool(draws) and not any({DRAW_SITE, DRAWS_COMPILED} & set(op.attributes) for op in draws)


def _pin_compiled(module: ModuleOp) -> None:
    """What a TPU draws is not defined, so a program for one keeps the numbers of the CPU."""
    functions = Functions(module)
    on_host = {f for f in functions.on_host(asks_for_jit) if not asks_for_jit(f)}
    pending = list(filter(asks_for_jit, module.walk()))

    @cache
    def compiled(function: FuncOp) -> FuncOp:
        inner = (op for f in (function, *functions.reachable([function])) for op in f.walk())
        if any(isinstance(op, StatelessDraw) for op in inner):
            if function in on_host:
                function = functions.add_copy(function, "_compiled", function)
            pending.append(function)
        return function

    done = set()
    while pending:
        for op in [op for op in pending.pop().walk() if op not in done]:
            done.add(op)
            if isinstance(op, StatelessDraw):
                op.attributes[DRAWS_COMPILED] = TRUE
            elif isinstance(op, CALLERS):
                set_callees(op, list(map(compiled, functions.called_by(op))))
