"""Small TensorFlow programs as MLIR text, and ways to run and compare programs."""

import numpy as np

from xtac.compiler import Program, compile

T = "tensor<4xf32>"
VARIABLE = f"tensor<*x!tf_type.resource<{T}>>"


def op(name, *operands, to, notes=""):
    """Each operand is a name and a type."""
    names, types = (", ".join(column) for column in zip(*operands, strict=True))
    return f'"tf.{name}"({names}) {{{notes}}} : ({types}) -> ({to})'


def const(value, type="tensor<i32>"):
    return f'"tf.Const"() {{value = dense<{value}> : {type}}} : () -> {type}'


def compiled(text, folder, **options):
    (folder / "in.mlir").write_text(text)
    done = compile(folder / "in.mlir", "xla-cpu", folder / "out", **options)
    return done, Program(folder / "out", report=lambda _: None)


def jitted(signature, results, body, rest=""):
    """Return a program whose `@main` calls `body` with `jit_compile`."""
    types = ", ".join(signature)
    arguments = ", ".join(f"%arg{i}: {type}" for i, type in enumerate(signature))
    names = ", ".join(f"%arg{i}" for i in range(len(signature)))
    returned = ", ".join(f"%r#{i}" for i in range(len(results)))
    gives = ", ".join(results)
    return f"""
func.func @main({arguments}) -> ({gives}) {{
  %r:{len(results)} = "tf.StatefulPartitionedCall"({names}) {{_XlaMustCompile = true, config = "",
      config_proto = "", executor_type = "", f = @step}} : ({types}) -> ({gives})
  return {returned} : {gives}
}}
func.func private @step({arguments}) -> ({gives}) {{
{body}
}}
{rest}"""


# Adds the square of its input to the variable, and returns the sum.
ACCUMULATE = jitted(
    [T, VARIABLE],
    [T],
    f"""
  %0 = "tf.Square"(%arg0) : ({T}) -> {T}
  "tf.AssignAddVariableOp"(%arg1, %0) : ({VARIABLE}, {T}) -> ()
  %1 = "tf.ReadVariableOp"(%arg1) : ({VARIABLE}) -> {T}
  return %1 : {T}""",
)

_DEVICES = ", ".join(
    f'"/job:localhost/replica:0/task:0/device:{name}"'
    for name in ("CPU:0", "TPU_SYSTEM:0", "TPU:0", "TPU:1")
)
_MARK = '{_tpu_replicate = "step"}'

# Each of two replicas adds the sum of both inputs to its own variable, and returns its input
# times that.
REPLICATED = f"""
module attributes {{tf.devices = [{_DEVICES}], tf.versions = {{producer = 1 : i32}}}} {{
func.func @main(%a: {T}, %b: {T}, %v: {VARIABLE}, %w: {VARIABLE}) -> ({T}, {T}) {{
  "tf.TPUReplicateMetadata"() {{_tpu_replicate = "step", device_assignment = [], topology = "",
      num_cores_per_replica = 1, num_replicas = 2, step_marker_location = ""}} : () -> ()
  %x = "tf.TPUReplicatedInput"(%a, %b) : ({T}, {T}) -> {T}
  %own = "tf.TPUReplicatedInput"(%v, %w) : ({VARIABLE}, {VARIABLE}) -> {VARIABLE}
  %groups = "tf.Const"() {{_tpu_replicate = "step", value = dense<[[0, 1]]> : tensor<1x2xi32>}}
      : () -> tensor<1x2xi32>
  %sum = "tf.CrossReplicaSum"(%x, %groups) {_MARK} : ({T}, tensor<1x2xi32>) -> {T}
  "tf.AssignAddVariableOp"(%own, %sum) {_MARK} : ({VARIABLE}, {T}) -> ()
  %now = "tf.ReadVariableOp"(%own) {_MARK} : ({VARIABLE}) -> {T}
  %y = "tf.Mul"(%x, %now) {_MARK} : ({T}, {T}) -> {T}
  %out:2 = "tf.TPUReplicatedOutput"(%y) : ({T}) -> ({T}, {T})
  return %out#0, %out#1 : {T}, {T}
}}
}}"""

REPLICATED_INPUTS = {f"arg{i}": np.arange(4, dtype=np.float32) + 10 * i for i in range(4)}


def replicated_results(steps):
    a, b, v, w = REPLICATED_INPUTS.values()
    v, w = v + steps * (a + b), w + steps * (a + b)
    return {"out0": a * v, "out1": b * w, "final2": v, "final3": w}


def exported(text, folder, target="xla-cpu"):
    """Compile `text`, and return the folder that this makes."""
    (folder / "program.mlir").write_text(text)
    compile(folder / "program.mlir", target, folder / "exported")
    return folder / "exported"


def outcome(source, inputs):
    """Return the arrays that `xtac run` would write, and the program's counts."""
    program = Program(source)
    results = program(inputs)
    finals = {key.replace("arg", "final"): x for key, x in program.variables().items()}
    return results | finals, program.counts


def assert_same(found, expected):
    expected = {key: x for key, x in expected.items() if not key.startswith("arg")}
    assert found.keys() == expected.keys()
    for key, wanted in expected.items():
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(found[key], wanted, 1e-4, 1e-5, err_msg=key, strict=True)
        else:
            assert (found[key].shape, found[key].dtype) == (wanted.shape, wanted.dtype), key
            np.testing.assert_array_equal(found[key], wanted, err_msg=key)
