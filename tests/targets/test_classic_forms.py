"""A result for litert-gpu suits the classic delegate too: no faulty form, and no spare version."""

import pytest
from ai_edge_litert.interpreter import Interpreter
from xdsl.dialects.builtin import StringAttr

from support.classic_forms import forms_in, models, product
from support.gpu_cases import c, dense, graph, one, x
from support.gpu_families import fit, outputs
from support.gpu_values import pool
from support.graphs import quantized, ranged, to_tflite
from support.rules import assert_same
from xtac.compiler import check, compile
from xtac.dialects import tfl
from xtac.dialects.stablehlo import CompositeOp
from xtac.dialects.symbols import main_function
from xtac.dialects.tfl.options import int_attr
from xtac.dialects.tfl.versions import (
    VERSION,
    computed_version,
    has_spare_version,
    op_version,
    version_attribute,
)
from xtac.passes.tac.versions import lower_versions
from xtac.targets.litert_gpu import TARGET
from xtac.targets.partitioning import operators
from xtac.targets.placement import Placement

MODELS = models()
LOOP = """
!m = tensor<1x4x4xf32>
func.func @main(%x: !m, %w: !m) -> !m {
  %0:2 = "tfl.while"(%x, %w) ({
  ^bb0(%a: !m, %b: !m):
    %go = func.call @cond(%a, %b) : (!m, !m) -> tensor<i1>
    "tfl.yield"(%go) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: !m, %b: !m):
    %next:2 = func.call @body(%a, %b) : (!m, !m) -> (!m, !m)
    "tfl.yield"(%next#0, %next#1) : (!m, !m) -> ()
  }) : (!m, !m) -> (!m, !m)
  return %0#0 : !m
}
func.func private @cond(%a: !m, %b: !m) -> tensor<i1> {
  %axes = arith.constant dense<[0, 1, 2]> : tensor<3xi32>
  %limit = arith.constant dense<1.0> : tensor<f32>
  %sum = "tfl.sum"(%a, %axes) {keep_dims = false} : (!m, tensor<3xi32>) -> tensor<f32>
  %go = "tfl.greater"(%sum, %limit) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %go : tensor<i1>
}
func.func private @body(%a: !m, %b: !m) -> (!m, !m) {
  %0 = "tfl.batch_matmul"(%a, %b) {adj_x = false, adj_y = true} : (!m, !m) -> !m
  return %0, %b : !m, !m
}
"""


@pytest.mark.parametrize("name", MODELS)
def test_no_form_is_left_and_the_numbers_stay(name):
    module = MODELS[name].clone()
    assert forms_in(to_tflite(module)) or "left" in name
    before, placement = outputs(module), fit(module)
    assert_same(before, outputs(module))
    assert (placement.left_on_host, placement.hazards) == (0, [])
    assert not forms_in(to_tflite(module))


def test_check_takes_the_forms_as_the_accelerator_does():
    coverage = check(MODELS["adj_y"], "litert-gpu")
    assert coverage.is_whole
    assert not coverage.causes


@pytest.mark.parametrize("kind", ["float32", quantized()], ids=str)
@pytest.mark.parametrize("batch", [(), (2,)])
def test_weights_that_several_products_share_are_stored_once(batch, kind):
    def body(b, one, other, weights):
        return [b.op(tfl.BatchMatMulOp, left, weights, adj_y=True) for left in (one, other)]

    module = graph(body, x(2, 3, 256), x(2, 5, 256), c(*batch, 256, 256, of=kind))
    size = len(to_tflite(module))
    fit(module)
    assert not forms_in(to_tflite(module))
    assert len(to_tflite(module)) < 1.2 * size


def calling(make, inner):
    """Return a model whose one op runs the main function of `inner`, as @inner."""
    function = main_function(inner)
    module = graph(make, x(2, 4, 4), x(2, 4, 4))
    function.detach()
    function.sym_name, function.sym_visibility = StringAttr("inner"), StringAttr("private")
    module.body.block.add_op(function)
    return module


@pytest.mark.parametrize("name", ["example.product", "odml.runtime_bmm"])
def test_a_decomposition_loses_its_forms_whether_or_not_it_is_expanded(name):
    options = {"composite_name": name, "decomposition": "inner", "shape": (2, 4, 4)}
    inner = product(x(2, 4, 4), x(2, 4, 4), adj_y=True)
    module = calling(lambda b, *v: b.op(CompositeOp, *v, **options), inner)
    before = outputs(module)
    fit(module)
    assert_same(before, outputs(module))
    assert not forms_in(to_tflite(module))


@pytest.mark.parametrize(
    ("name", "other"),
    [("guarded integers", (5, 3)), ("guarded integers, dynamic", (1, 4, 4))],
)
def test_the_guard_on_integers_still_refuses_other_lengths(name, other):
    module = MODELS[name].clone()
    fit(module)
    interpreter = Interpreter(model_content=to_tflite(module))
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], other)
    with pytest.raises(RuntimeError, match="CONCATENATION"):
        interpreter.allocate_tensors()


def test_a_loop_body_loses_its_forms(tmp_path):
    source, result = tmp_path / "loop.mlir", tmp_path / "loop.tflite"
    source.write_text(LOOP)
    assert compile(source, "litert-gpu", result, verify=False).rewrites
    assert not forms_in(result.read_bytes())


def stored_as(module, *versions):
    ops = operators(main_function(module))
    for op, version in zip(ops, versions, strict=True):
        op.attributes[VERSION] = version_attribute(version, computed_version(op))
    return module


def versions_after_fitting(module):
    fit(module)
    return [op_version(op) for op in operators(main_function(module))]


def test_an_op_that_shared_its_code_gets_the_version_that_it_needs():
    assert versions_after_fitting(stored_as(dense(x(4, 8), c(4, 8), c(4)), 5)) == [1]
    assert versions_after_fitting(stored_as(one(tfl.LogSoftmaxOp, x(4, 6, of="int8")), 2)) == [2]


def test_a_version_is_not_raised():
    module = dense(x(1, 4, 8), c(4, 8), c(4), keep_num_dims=True)
    assert versions_after_fitting(stored_as(module, 1)) == [1]


def test_a_version_that_keeps_a_wrong_op_off_the_gpu_stays():
    def lowered(module):
        placement = lower_versions(Placement(TARGET, main_function(stored_as(module, 3))))
        return [*map(op_version, placement.verdicts)]

    assert lowered(graph(pool, x(1, 4, 4, 4))) == [3]
    assert lowered(ranged(graph(pool, x(1, 4, 4, 4)))) == [1]


def test_a_version_stays_if_lowering_it_would_bring_a_wrong_op_along():
    def body(b, value):
        value = b.op(tfl.ReluOp, b.op(tfl.TanhOp, b.op(tfl.TanhOp, value)))
        return b.op(tfl.LogOp, b.op(tfl.MaximumOp, value, b.constant(1e-10)))

    given = Placement(TARGET, main_function(stored_as(graph(body, x(1, 8)), 1, 1, 3, 1, 1)))
    assert [*map(op_version, lower_versions(given).verdicts)] == [1, 1, 3, 1, 1]


def test_a_version_that_may_stand_for_more_is_not_spare():
    def is_spare(module, version):
        return has_spare_version(operators(main_function(stored_as(module, version)))[0])

    assert is_spare(one(tfl.TanhOp, x(4)), 3)
    assert not is_spare(one(tfl.TanhOp, x(4)), 4)
    assert not is_spare(dense(x(4, 8), c(4, 8, of=quantized(bits=4))), 12)
    (op,) = operators(main_function(one(tfl.TanhOp, x(4))))
    op.attributes[VERSION] = int_attr(2)
    assert not has_spare_version(op)
