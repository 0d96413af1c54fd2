"""What one function is found to need is what a measure of the whole module has at its steps."""

import pytest

from support.placed_models import parse
from xtac.dialects.constants import IS_VARIABLE, NO_DATA
from xtac.dialects.symbols import functions_of
from xtac.passes.analysis.callers import Callers
from xtac.passes.tac.function_memory import FunctionMemory
from xtac.targets.ethos_u import U55

Q = "!quant.uniform<i8:f32, 0.5>"
SMALL, LARGE = f"tensor<1x8x{Q}>", f"tensor<512x8x{Q}>"


def loop(name, x, body):
    def region(callee, type):
        call = f"func.call @{callee}(%a) : ({SMALL}) -> {type}"
        return f'{{ ^bb0(%a: {SMALL}): %r = {call}  "tfl.yield"(%r) : ({type}) -> () }}'

    regions = f"{region(f'{name}_goes_on', 'tensor<i1>')}, {region(body, SMALL)}"
    return f'%{name} = "tfl.while"({x}) ({regions}) : ({SMALL}) -> {SMALL}'


def function(name, op, result, type=SMALL):
    return f"func.func private @{name}(%x: {SMALL}) -> {type} {{ {op} return {result} : {type} }}"


def condition(name):
    no = '%no = "tfl.pseudo_const"() <{value = dense<false> : tensor<i1>}> : () -> tensor<i1>'
    return function(f"{name}_goes_on", no, "%no", "tensor<i1>")


def nested_loops(second_body):
    tanh = f'%y = "tfl.tanh"(%x) : ({SMALL}) -> {SMALL}'
    held = f"<{{qtype = {LARGE}, value = dense<0> : tensor<512x8xi8>}}>"
    state = f'%s = "tfl.pseudo_qconst"() {held} {{{IS_VARIABLE}, {NO_DATA}}} : () -> {LARGE}'
    return parse(f"""
    func.func @main(%x: {SMALL}, %kept: {LARGE}) -> ({SMALL}, {LARGE}) {{
      {loop("first", "%x", "outer")}
      {loop("second", "%first", second_body)}
      return %second, %kept : {SMALL}, {LARGE}
    }}
    func.func @other() -> {LARGE} {{
      {state}
      %y = "tfl.tanh"(%s) : ({LARGE}) -> {LARGE}
      return %y : {LARGE}
    }}
    {function("outer", loop("third", "%x", "inner"), result="%third")}
    {function("inner", tanh, result="%y")}
    {function("own", tanh, result="%y")}
    {" ".join(map(condition, ["first", "second", "third"]))}
    """)


def at_steps_of(function, memory):
    steps = zip(memory.steps, memory.over_steps, strict=True)
    return [used for op, used in steps if op.parent_op() is function]


@pytest.mark.parametrize("second_body", ["own", "inner"], ids=["apart", "shared"])
def test_it_agrees_with_the_whole(second_body):
    module = nested_loops(second_body)
    memory, functions = FunctionMemory(U55.memory, module, Callers(module)), functions_of(module)
    assert min(at_steps_of(functions["inner"], memory.given)) > 2 * 512 * 8
    for f in functions.values():
        assert at_steps_of(f, memory.during(f)) == at_steps_of(f, memory.given)


def test_it_follows_a_change_of_a_caller():
    module = nested_loops("own")
    callers, functions = Callers(module), functions_of(module)
    memory, main, own = (
        FunctionMemory(U55.memory, module, callers),
        functions["main"],
        functions["own"],
    )
    assert memory.during(own).steps
    _, second, _ = main.body.ops
    second.results[0].replace_all_uses_with(second.operands[0])
    main.body.block.erase_op(second)
    callers.changed([main])
    memory.changed([main])
    assert not callers.of(own)
    assert not memory.during(own).steps
