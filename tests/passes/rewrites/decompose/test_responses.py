"""LOCAL_RESPONSE_NORMALIZATION, on channels whose sizes span all of float16."""

import numpy as np
import pytest

from support.gpu_families import fit
from support.graphs import evaluate_module, ranged, run, to_tflite
from support.rare_ops import local_response
from support.rules import apply_rule, assert_preserves, op_names
from xtac.compiler import compile
from xtac.compiler.verification.half import in_float16
from xtac.dialects.precision import Precision
from xtac.passes.rewrites.decompose.responses import local_response_is_pooling as rule

OPTIONS = [
    {},
    {"alpha": 2e-5, "beta": 0.75, "bias": 2.0},
    {"radius": 5, "depth": 3, "beta": 1.0},
    {"radius": 0, "alpha": 30.0, "beta": 0.25, "batch": 2},
    {"radius": 1, "bias": 0.0, "depth": 21},
]


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("options", OPTIONS)
def test_any_radius_depth_and_beta(options, precision):
    assert_preserves(rule, local_response(**options), precision=precision)


@pytest.mark.parametrize("options", OPTIONS)
def test_each_element_is_right_in_float16(options):
    """LiteRT's kernel keeps a running sum, which loses small squares after large ones."""
    module = local_response(**options)
    shape = module.body.block.first_op.args[0].type.get_shape()
    sizes = np.resize(np.geomspace(2e-4, 6e4, 17), shape)
    inputs = [(sizes * np.random.default_rng(0).choice([-1, 1], shape)).astype("f")]
    (wanted,), placement = evaluate_module(module, inputs[0].astype(float)), fit(module)
    assert (placement.left_on_host, placement.hazards) == (0, [])
    assert run(module, inputs)[0] == pytest.approx(wanted, rel=1e-4)
    assert run(in_float16(module), inputs)[0] == pytest.approx(wanted, rel=0.01, abs=1e-7)


def test_a_stated_range_saves_scales():
    for module, count in ((local_response(), 2), (ranged(local_response()), 1)):
        assert apply_rule(rule, module, precision=Precision.FP16) is None
        assert op_names(module).count("average_pool_2d") == count


def test_a_dynamic_batch_stays():
    assert_preserves(rule, local_response(batch=-1))


def test_verification_does_not_hold_the_running_sum_against_it(tmp_path):
    (model := tmp_path / "in.tflite").write_bytes(to_tflite(local_response(radius=0)))
    done = compile(model, "litert-gpu", tmp_path / "out.tflite")
    assert (done.after.accepted, done.verification.status) == (done.after.ops, "same")
