"""Which programs lose their `jit_compile` marks, to be compiled as a whole."""

import pytest

from xtac.compiler import load
from xtac.compiler.registry.plugins import default_registry
from xtac.passes.legalize.partial_jit import UnmarkPartialJit
from xtac.passes.legalize.place import is_marked

M = "tensor<2x2xf32>"
CALL = f""""tf.PartitionedCall"(%x) {{_XlaMustCompile = true, config = "", config_proto = "",
    executor_type = "", f = @inner}} : ({M}) -> {M}"""
BRANCH = f""""tf.If"(%c, %x) {{then_branch = @path, else_branch = @path, is_stateless = true}}
    : (tensor<i1>, {M}) -> {M}"""


@pytest.mark.parametrize(
    ("first", "second", "stays"),
    [(CALL, "MatMul", False), (CALL, "Mul", True), (BRANCH, "MatMul", True)],
    ids=["a product outside", "only light work outside", "a mark in a branch"],
)
def test_marks_go_only_where_the_whole_gains(first, second, stays, tmp_path):
    (tmp_path / "program.mlir").write_text(f"""
      func.func @main(%x: {M}, %c: tensor<i1>) -> {M} {{
        %0 = {first}
        %1 = "tf.{second}"(%0, %x) : ({M}, {M}) -> {M}
        return %1 : {M}
      }}
      func.func private @path(%x: {M}) -> {M} {{
        %0 = {CALL}
        return %0 : {M}
      }}
      func.func private @inner(%x: {M}) -> {M} attributes {{tf._XlaMustCompile = true}} {{
        %0 = "tf.MatMul"(%x, %x) : ({M}, {M}) -> {M}
        return %0 : {M}
      }}""")
    module = load(tmp_path / "program.mlir")
    UnmarkPartialJit().run(default_registry().context(), module)
    assert any(map(is_marked, module.walk())) == stays
