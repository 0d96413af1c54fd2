"""What `cse` and `canonicalize` may merge and remove in StableHLO."""

import pytest

from support.stablehlo_text import ELIDED, S, T, custom_call, program
from xtac.compiler import PassManager, default_registry, load
from xtac.dialects.open import op_name
from xtac.dialects.symbols import main_function

ADD = f'%r = "stablehlo.add"(%a, %b) : ({S}, {S}) -> {S}'
RANDOM = f'"stablehlo.rng"(%arg1, %arg1) : ({S}, {S}) -> {T}'
PRINT = custom_call("print", ", has_side_effect = true")


def mapped(body):
    region = f'^bb0(%a: {S}, %b: {S}):\n{body}\n"stablehlo.return"(%r) : ({S}) -> ()'
    return f'"stablehlo.map"(%arg0, %arg0) ({{{region}}}) : ({T}, {T}) -> {T}'


def branch(op):
    region = f'%r = {op}\n"stablehlo.return"(%r) : ({T}) -> ()'
    return f'"stablehlo.case"(%arg2) ({{{region}}}) : (tensor<i32>) -> {T}'


def through(kind):
    there = f'%c = "stablehlo.convert"(%a) : ({S}) -> tensor<{kind}>'
    return mapped(f'{there}\n%r = "stablehlo.convert"(%c) : (tensor<{kind}>) -> {S}')


def splat(number):
    return f"stablehlo.constant dense<{number}> : {T}"


def cleaned(body, passes, results):
    module = load(program(body, results, [T, S, "tensor<i32>"]).encode())
    PassManager.parse(passes, default_registry()).run(default_registry().context(), module)
    return list(main_function(module).body.block.ops)


COMPUTING = {
    "region": mapped(ADD),
    "branch": branch(custom_call("pure")),
    "chlo": f'"chlo.erf"(%arg0) : ({T}) -> {T}',
    "call": custom_call("pure"),
}
EFFECTFUL = {
    "call": PRINT,
    "call in a branch": branch(PRINT),
    "random": RANDOM,
    "random in a branch": branch(RANDOM),
    "barrier": f'"stablehlo.optimization_barrier"(%arg0) : ({T}) -> {T}',
    "collective": f'"stablehlo.collective_permute"(%arg0) : ({T}) -> {T}',
    "unknown": f'"stablehlo.of_next_year"(%arg0) : ({T}) -> {T}',
}
DIFFERENT = {
    "op": (mapped(ADD), mapped(ADD.replace("add", "maximum"))),
    "order": (mapped(ADD), mapped(ADD.replace("%a, %b", "%b, %a"))),
    "inner type": (through("f16"), through("bf16")),
    "inner constant": (branch(splat("0.0")), branch(splat("-0.0"))),
    "undeclared op": (COMPUTING["chlo"], COMPUTING["chlo"].replace("erf", "erfc")),
    "sign of a setting": tuple(
        custom_call("pure", f", backend_config = {{x = {x} : f32}}") for x in ("0.0", "-0.0")
    ),
    "elided": (ELIDED, ELIDED),
    "elided within": (branch(ELIDED), branch(ELIDED)),
}


@pytest.mark.parametrize("op", COMPUTING.values(), ids=COMPUTING)
def test_what_only_computes_is_merged_or_removed(op):
    kept, returned = cleaned(f"%0 = {op}\n%1 = {op}", "cse", [T, T])
    assert list(returned.operands) == [*kept.results] * 2
    kept, _ = cleaned(f"%0 = {splat('1.0')}\n%1 = {op}", "canonicalize", [T])
    assert op_name(kept) == "stablehlo.constant"


@pytest.mark.parametrize("op", EFFECTFUL.values(), ids=EFFECTFUL)
def test_an_effect_happens_as_often_as_before(op):
    assert len(cleaned(f"%0 = {op}\n%1 = {op}\n%2 = {op}", "cse,canonicalize", [T, T])) == 4


@pytest.mark.parametrize(("first", "second"), DIFFERENT.values(), ids=DIFFERENT)
def test_ops_that_may_differ_stay_apart(first, second):
    *_, returned = cleaned(f"%0 = {first}\n%1 = {second}", "cse", [T, T])
    assert len(set(returned.operands)) == 2


def test_a_reducer_keeps_its_own_constants():
    one = f"stablehlo.constant dense<1.0> : {S}"
    region = f'^bb0(%a: {S}, %b: {S}):\n%r = {one}\n"stablehlo.return"(%r) : ({S}) -> ()'
    reduce = f'"stablehlo.reduce"(%arg0, %c) <{{dimensions = array<i64: 0>}}> ({{{region}}})'
    _, op, _ = cleaned(f"%c = {one}\n%0 = {reduce} : ({T}, {S}) -> {S}", "cse", [S])
    assert len(op.regions[0].block.ops) == 2
