"""TensorFlow programs that stress one side of the route to XLA, as the text of a given size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

TENSOR, INDEX, FLAG = "tensor<8xf32>", "tensor<i32>", "tensor<i1>"
HANDLE = f"tensor<!tf_type.resource<{TENSOR}>>"
UNARY, BINARY = f"({TENSOR}) -> {TENSOR}", f"({TENSOR}, {TENSOR}) -> {TENSOR}"
CALL = 'config = "", config_proto = "", executor_type = ""'


def function(name: str, lines: Iterable[str], outputs: Sequence[str], more: str = "") -> str:
    """Its first argument is `%v0`."""
    types, seen = ", ".join([TENSOR] * len(outputs)), "" if name == "main" else "private "
    head = f"func.func {seen}@{name}(%v0: {TENSOR}{more}) -> ({types}) {{"
    return "\n".join([head, *lines, f"return {', '.join(outputs)} : {types}", "}", ""])


def tanh(n: int) -> str:
    return f'%v{n + 1} = "tf.Tanh"(%v{n}) : {UNARY}'


def update(n: int, handle: str) -> str:
    return f"""\
%r{n} = "tf.ReadVariableOp"({handle}) : ({HANDLE}) -> {TENSOR}
%v{n + 1} = "tf.Mul"(%v{n}, %r{n}) : {BINARY}
"tf.AssignAddVariableOp"({handle}, %v{n + 1}) : ({HANDLE}, {TENSOR}) -> ()"""


def call(n: int, name: str) -> str:
    return f'%v{n + 1} = "tf.PartitionedCall"(%v{n}) {{{CALL}, f = @{name}}} : {UNARY}'


PROGRAMS: dict[str, Callable[[int], str]] = {}


def kind(program: Callable[[int], str]) -> None:
    PROGRAMS[f"tf-{program.__name__}"] = program


@kind
def ops(count: int) -> str:
    return function("main", map(tanh, range(count)), [f"%v{count}"])


@kind
def functions(count: int) -> str:
    main = function("main", (call(n, f"f{n}") for n in range(count)), [f"%v{count}"])
    return main + "".join(function(f"f{n}", [tanh(0)], ["%v1"]) for n in range(count))


@kind
def calls(count: int) -> str:
    main = function("main", (call(n, "f") for n in range(count)), [f"%v{count}"])
    return main + function("f", [tanh(0)], ["%v1"])


@kind
def variables(count: int) -> str:
    handles = "".join(f", %w{n}: {HANDLE}" for n in range(count))
    return function("main", (update(n, f"%w{n}") for n in range(count)), [f"%v{count}"], handles)


@kind
def accesses(count: int) -> str:
    lines = (update(n, "%w") for n in range(count))
    return function("main", lines, [f"%v{count}"], f", %w: {HANDLE}")


@kind
def inputs(count: int) -> str:
    """Each has an output."""
    lines = (f'%y{n} = "tf.Mul"(%v0, %x{n}) : {BINARY}' for n in range(count))
    more = "".join(f", %x{n}: {TENSOR}" for n in range(count))
    return function("main", lines, [f"%y{n}" for n in range(count)], more)


@kind
def clusters(count: int) -> str:
    """Only the host has strings, so each pair of these ends a cluster."""
    text = "tensor<8x!tf_type.string>"
    lines = (
        f"""\
%t{n} = "tf.Tanh"(%v{n}) : {UNARY}
%s{n} = "tf.AsString"(%t{n}) : ({TENSOR}) -> {text}
%v{n + 1} = "tf.StringToNumber"(%s{n}) : ({text}) -> {TENSOR}"""
        for n in range(count)
    )
    return function("main", lines, [f"%v{count}"])


@kind
def loops(count: int) -> str:
    """Each has functions of its own, and updates the same variable."""
    types, arguments = f"{TENSOR}, {INDEX}, {HANDLE}", f"%v0: {TENSOR}, %i: {INDEX}, %w: {HANDLE}"
    lines, others = [f'%zero = "tf.Const"() {{value = dense<0> : {INDEX}}} : () -> {INDEX}'], ""
    for n in range(count):
        options = f"{{body = @body{n}, cond = @cond{n}, is_stateless = false}}"
        loop = f'"tf.While"(%v{n}, %zero, %w) {options} : ({types}) -> ({types})'
        lines.append(f"%v{n + 1}, %i{n}, %w{n} = {loop}")
        others += f"""\
func.func private @cond{n}({arguments}) -> {FLAG} {{
%end = "tf.Const"() {{value = dense<3> : {INDEX}}} : () -> {INDEX}
%less = "tf.Less"(%i, %end) : ({INDEX}, {INDEX}) -> {FLAG}
return %less : {FLAG}
}}
func.func private @body{n}({arguments}) -> ({types}) {{
%one = "tf.Const"() {{value = dense<1> : {INDEX}}} : () -> {INDEX}
%next = "tf.AddV2"(%i, %one) : ({INDEX}, {INDEX}) -> {INDEX}
{update(0, "%w")}
return %v1, %next, %w : {types}
}}
"""
    return function("main", lines, [f"%v{count}"], f", %w: {HANDLE}") + others
