"""The analyses that a compilation keeps give what its pipeline alone and a fresh check give."""

from contextlib import suppress

import pytest

from fuzz.campaign import Unfit
from fuzz.graphs import Graph
from support.graphs import to_tflite
from support.rules import REGISTRY
from xtac.compiler import PassManager, check, compile, load
from xtac.compiler.runtime.children import two_children

LOOP = """
func.func @main(%x: tensor<1x4xf32>, %i: tensor<1xi32>) -> (tensor<?xf32>, tensor<1x4xf32>) {
  %0:2 = "tfl.while"(%i, %x) ({
  ^bb0(%n: tensor<1xi32>, %y: tensor<1x4xf32>):
    %more = "tfl.less"(%n, %n) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
    "tfl.yield"(%more) : (tensor<1xi1>) -> ()
  }, {
  ^bb0(%n: tensor<1xi32>, %y: tensor<1x4xf32>):
    %one = arith.constant dense<1.0> : tensor<f32>
    %ones = "tfl.fill"(%n, %one) : (tensor<1xi32>, tensor<f32>) -> tensor<?xf32>
    %z = tfl.add(%y, %ones) {fused_activation_function = "NONE"}
      : (tensor<1x4xf32>, tensor<?xf32>) -> tensor<1x4xf32>
    "tfl.yield"(%n, %z) : (tensor<1xi32>, tensor<1x4xf32>) -> ()
  }) : (tensor<1xi32>, tensor<1x4xf32>) -> (tensor<1xi32>, tensor<1x4xf32>)
  %1 = "tfl.squeeze"(%0#1) {squeeze_dims = [0]} : (tensor<1x4xf32>) -> tensor<?xf32>
  %2 = "tfl.abs"(%0#1) : (tensor<1x4xf32>) -> tensor<1x4xf32>
  return %1, %2 : tensor<?xf32>, tensor<1x4xf32>
}
"""


def figures(coverage):
    causes = sorted((cause.rule, len(cause.findings), cause.strands) for cause in coverage.causes)
    return coverage.ops, coverage.accepted, coverage.partitions, round(coverage.cost, 3), causes


def checked(model, target, folder):
    given, result = folder / "in.tflite", folder / "out.tflite"
    given.write_bytes(model)
    done = compile(given, target, result, verify=False)
    assert figures(done.before) == figures(check(given, target))
    assert figures(done.after) == figures(check(result, target))
    module = load(model)
    PassManager.parse(done.pipeline, REGISTRY).run(REGISTRY.context(), module)
    assert to_tflite(module) == result.read_bytes()
    return done


@pytest.mark.parametrize("target", ["litert-gpu", "xnnpack", "ethos-u55"])
def test_on_random_graphs(target, tmp_path):
    results = []
    with two_children():  # Every check then runs its model in the same process.
        for seed in range(50):
            with suppress(Unfit):
                results.append(checked(Graph(seed, 0).model, target, tmp_path))
    assert any(done.rewrites for done in results)


def test_the_report_knows_that_a_loop_was_cured_within(tmp_path):
    filling = '"tfl.fill"(%n, %one) : (tensor<1xi32>, tensor<f32>) -> tensor<?xf32>'
    reshaping = '"tfl.reshape"(%y, %n) : (tensor<1x4xf32>, tensor<1xi32>) -> tensor<?xf32>'
    model = to_tflite(load(LOOP.replace(filling, reshaping).encode()))
    done = checked(model, "litert-gpu", tmp_path)
    assert done.before.accepted == 0 < done.after.accepted
