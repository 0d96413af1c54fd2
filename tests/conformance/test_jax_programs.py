"""What JAX prints is cleaned, compiled and run, and gives JAX's results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support.jax_programs import FAMILIES, X, assert_matches, compiled, inputs_of
from xtac.compiler import CompileError

pytestmark = [pytest.mark.conformance, pytest.mark.slow]


def _exported(function, arguments):
    checks = ["ApproxTopK", "tridiagonal_solve_perturbed_ffi", "lapack_sgeqp3_ffi"]
    checks += ["cpu_csr_sparse_dense_ffi"]
    disabled = list(map(jax.export.DisabledSafetyCheck.custom_call, checks))
    return jax.export.export(function, disabled_checks=disabled)(*arguments).mlir_module()


FORMS = {
    "plain": (lambda f, arguments: f.lower(*arguments).as_text(), "inline,cse"),
    "debug": (lambda f, arguments: f.lower(*arguments).as_text(debug_info=True), "cleanup"),
    "exported": (_exported, "inline,cleanup"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FAMILIES)
def test_results_are_those_of_jax(name, form, tmp_path):
    (function, arguments), (printed, passes) = FAMILIES[name], FORMS[form]
    with jax.enable_x64(name == "wide_types"):
        text, inputs = printed(function, arguments), inputs_of(*arguments)
        expected = function(*jax.tree.map(jnp.array, arguments))
    before = {key: x.tobytes() for key, x in inputs.items()}
    program = compiled(text, tmp_path, passes)
    for _ in range(2):
        assert_matches(program(inputs), expected)
    assert before == {key: x.tobytes() for key, x in inputs.items()}
    assert program.counts == {"compilations": 1, "xla launches": 2}


def test_symbolic_shapes_are_fixed_when_compiling_or_at_each_call(tmp_path):
    function = jax.jit(lambda x, y: (jnp.sort(x, 0).ravel().cumsum(), y.mean(0), y[1:]))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 6"), X.dtype)
    text = _exported(function, [shape, shape])
    program = compiled(text, tmp_path)
    for x in (X, X[:2], X):
        assert_matches(program(inputs_of(x, -x)), function(x, -x))
    assert program.counts["compilations"] == 2
    with pytest.raises(CompileError, match=r"does not take tensor<4x6xf32>, tensor<2x6xf32>: \w"):
        program(inputs_of(X, X[:2]))
    program = compiled(text, tmp_path, input_shapes={"arg0": X.shape, "arg1": X.shape})
    assert_matches(program(inputs_of(X, -X)), function(X, -X))
    assert "?" not in (tmp_path / "out" / "cluster_0.mlir").read_text()


@pytest.mark.parametrize("shardy", [True, False])
def test_a_program_for_several_devices_takes_and_gives_whole_arrays(shardy, tmp_path):
    mesh = jax.sharding.AbstractMesh((2, 2), ("a", "b"), (jax.sharding.AxisType.Auto,) * 2)
    split = jax.shard_map(
        lambda part: (jax.lax.psum(part * 2, "a"), part * 2 + jax.lax.axis_index("b")),
        mesh=mesh,
        in_specs=jax.P("a", "b"),
        out_specs=(jax.P(None, "b"), jax.P("a", "b")),
    )
    jax.config.update("jax_use_shardy_partitioner", shardy)
    try:
        sharding = jax.NamedSharding(mesh, jax.P("b"))
        given = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=sharding)
        traced = jax.jit(lambda x: (split(x), x * 2)).trace(given)
        text = traced.lower(lowering_platforms=("cpu",)).as_text()
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    expected = 2 * (X[:2] + X[2:]), 2 * X + np.float32([0, 0, 0, 1, 1, 1]), 2 * X
    assert_matches(compiled(text, tmp_path)(inputs_of(X)), expected)


def test_tokens_are_neither_arguments_nor_results(tmp_path):
    function = jax.jit(lambda token, x: (jax.lax.after_all(token, token), x + 1))
    program = compiled(function.lower(jax.lax.create_token(), X).as_text(), tmp_path)
    assert_matches(program(inputs_of(X)), X + 1)


def test_each_print_outlives_cleaning(tmp_path):
    def noisy(x):
        for ordered in (True, True, False, False):
            jax.debug.print("{}", x, ordered=ordered)
        return x

    with pytest.raises(CompileError, match="calls a Python function"):
        compiled(jax.jit(noisy).lower(X).as_text(), tmp_path, "inline,cse,canonicalize")
    assert (tmp_path / "clean.mlir").read_text().count("python_cpu_callback") == 4


def test_a_kernel_that_jaxlib_lacks_is_found_when_compiling(tmp_path):
    call = jax.ffi.ffi_call("mine", jax.ShapeDtypeStruct(X.shape, X.dtype))
    with pytest.raises(CompileError, match=r"clean.mlir:3:\d+: XLA cannot compile it: .* mine "):
        compiled(jax.jit(call).lower(X).as_text(), tmp_path)
