"""What `compile`, `check` and `run` do with a StableHLO program."""

import pytest

from support.stablehlo_text import ELIDED, T, custom_call, program
from xtac.compiler import CompileError, check, compile
from xtac.compiler.driver.running import run


def test_a_network_and_its_gradient_give_the_results_of_jax(tmp_path):
    from support.jax_programs import FAMILIES, assert_matches, compiled, inputs_of

    function, arguments = FAMILIES["network_and_gradient"]
    step = compiled(function.lower(*arguments).as_text(), tmp_path)
    assert_matches(step(inputs_of(*arguments)), function(*arguments))
    assert step.counts == {"compilations": 1, "xla launches": 1}
    assert "call @" not in (tmp_path / "clean.mlir").read_text()


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (ELIDED, "its data was left out"),
        (custom_call("xla_ffi_python_cpu_callback"), "calls a Python function"),
        (custom_call("cusolver_geqrf_ffi"), "is for a GPU; lower the function for a CPU"),
        (f'"stablehlo.recv"() : () -> {T}', "nothing is at its other end"),
    ],
)
def test_an_op_that_cannot_run_is_refused_and_listed(op, message, tmp_path):
    (source := tmp_path / "in.mlir").write_text(program(f"%0 = {op}"))
    with pytest.raises(CompileError, match=f"in.mlir:3:6: .*{message}"):
        compile(source, "xla-cpu", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    coverage = check(source, "xla-cpu")
    assert (coverage.accepted, coverage.is_whole, len(coverage.causes)) == (0, False, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attributes": "mhlo.num_replicas = 2 : i32"}, "must have one replica; it has 2"),
        ({"attributes": "mhlo.num_partitions = 9999 : i32"}, "1 to 4096 devices; it is for 9999"),
        ({"arguments": [T, f"tuple<{T}>"]}, "argument 1 must be a ranked tensor of numbers"),
        (
            {"arguments": [T, 'tensor<i32> {jax.global_constant = "_platform_index"}']},
            "it is for several platforms",
        ),
    ],
)
def test_an_entry_that_cannot_be_called_is_refused(options, message, tmp_path):
    (source := tmp_path / "in.mlir").write_text(program(f"%0 = {custom_call('f')}", **options))
    with pytest.raises(CompileError, match=message):
        compile(source, "xla-cpu", tmp_path / "out")


def test_running_the_text_itself_says_to_compile_it(tmp_path):
    (source := tmp_path / "in.mlir").write_text(program(f'%0 = "chlo.erf"(%arg0) : ({T}) -> {T}'))
    with pytest.raises(CompileError, match="compile it with -t xla-cpu, and run the folder"):
        run(source, {"arg0": [1.0, 2.0, 3.0]})
