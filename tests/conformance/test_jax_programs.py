"""What JAX prints is cleaned, compiled and run, and gives JAX's results."""

import jax
import pytest

from support.jax_programs import FAMILIES, assert_matches, compiled, inputs_of

pytestmark = [pytest.mark.conformance, pytest.mark.slow]


def _exported(function, arguments):
    checks = ["ApproxTopK", "tridiagonal_solve_perturbed_ffi", "lapack_sgeqp3_ffi"]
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
        expected = function(*jax.tree.map(jax.numpy.array, arguments))
    before = {key: x.tobytes() for key, x in inputs.items()}
    program = compiled(text, tmp_path, passes)
    for _ in range(2):
        assert_matches(program(inputs), expected)
    assert before == {key: x.tobytes() for key, x in inputs.items()}
    assert program.counts == {"compilations": 1, "xla launches": 2}
