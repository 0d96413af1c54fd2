"""Random ops give TensorFlow's numbers. The expected ones are from TensorFlow 2.22 on a CPU."""

import numpy as np
import pytest

from support.tf_programs import exported, outcome

SEED, RESULT = "tensor<2xi32>", "tensor<36xf32>"
KERNELS = {
    "RandomUniform": [0.4346422, 0.0652759, 0.747613, 0.1487641],
    "RandomNormal": [0.5147377, 1.1838536, 0.6135526, 0.4530928],
    "TruncatedNormal": [0.5147377, 1.1838536, 0.6135526, 0.4530928],
}
COMPILED = {
    "RandomUniform": [0.3445226, 0.5566603, 0.1141448, 0.2652279],
    "RandomNormal": [-0.5088117, -1.3683208, 2.0738754, -0.1990357],
    "TruncatedNormal": [-0.3810129, 0.1359819, -1.118385, -0.5950348],
}
THREE = ", ".join([RESULT] * 3)


def program(*marks):
    """Calls one function that draws, once for each mark."""
    draws = "".join(
        f'%{i} = "tf.Stateless{name}"(%shape, %seed) : (tensor<1xi32>, {SEED}) -> {RESULT}\n'
        for i, name in enumerate(KERNELS)
    )
    calls = "".join(
        f"""%{i}:3 = "tf.PartitionedCall"(%seed) {{_XlaMustCompile = {mark}, config = "",
            config_proto = "", executor_type = "", f = @draw}} : ({SEED}) -> ({THREE})\n"""
        for i, mark in enumerate(marks)
    )
    results = ", ".join(f"%{i}#{j}" for i in range(len(marks)) for j in range(3))
    types = ", ".join([THREE] * len(marks))
    return f"""
func.func @main(%seed: {SEED}) -> ({types}) {{
  {calls} return {results} : {types}
}}
func.func private @draw(%seed: {SEED}) -> ({THREE}) {{
  %shape = "tf.Const"() {{value = dense<36> : tensor<1xi32>}} : () -> tensor<1xi32>
  {draws} return %0, %1, %2 : {THREE}
}}"""


@pytest.mark.parametrize("marks", [["false"], ["false", "true"]])
def test_the_mark_decides_the_numbers_wherever_the_op_runs(marks, tmp_path):
    folder = exported(program(*marks), tmp_path)
    expected = [x for mark in marks for x in (COMPILED if mark == "true" else KERNELS).values()]
    for source in (folder, tmp_path / "program.mlir"):
        results, counts = outcome(source, {"arg0": np.int32([7, -3])})
        np.testing.assert_allclose([x[:4] for x in results.values()], expected, atol=2e-6)
        assert counts["xla launches"] == (source == folder)


def test_ops_with_the_same_seeds_have_a_stream_each(tmp_path):
    draw = f'"tf.RandomUniform"(%shape) {{seed = 1, seed2 = 2}} : (tensor<1xi32>) -> {RESULT}'
    text = f"""func.func @main(%shape: tensor<1xi32>) -> ({RESULT}, {RESULT}) {{
      %0 = {draw}
      %1 = {draw}
      return %0, %1 : {RESULT}, {RESULT}
    }}"""
    results, _ = outcome(exported(text, tmp_path), {"arg0": np.int32([[36], [36]])})
    np.testing.assert_array_equal(results["out0"], results["out1"])
    assert not np.isin(*results["out0"]).any(), "the second call repeats the first"
