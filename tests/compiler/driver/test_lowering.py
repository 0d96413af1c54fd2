"""`compile` for a target that has a lowering."""

import numpy as np
import pytest
from xdsl.ir import Dialect, Operation, OpTraits
from xdsl.traits import Pure

from support.graphs import build, quantized, tensor
from xtac.compiler import CompileError, PassManager, check, compile, default_registry, load, save
from xtac.compiler.formats.mlir.printer import to_mlir
from xtac.compiler.runtime.children import two_children
from xtac.dialects import tfl
from xtac.dialects.attributes import attribute_of
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import functions_of
from xtac.dialects.tfl import numerics
from xtac.passes.legalize.conversion import STORAGE_TYPES, Conversion, LoweringTarget, pattern

Q = quantized(0.05, 3)


def op_class(name):
    return type(name, (Operation,), {"name": name, "traits": OpTraits(lambda: (Pure(),))})


Table, Scale, Mul, Bare = (op_class(f"dev.{x}") for x in ("table", "scale", "mul", "bare"))


@pytest.fixture(scope="module", autouse=True)
def children():
    with two_children():
        yield


def table(function):
    @pattern(tfl.TanhOp)
    def as_table(op, b):
        entries = numerics.lookup_table(function, op.input, op.output)
        return b.create(Table, b.converted(op.input), type=b.type_of(op.output), entries=entries)

    return as_table


def scale(factor, kind=Scale):
    return pattern(tfl.NegOp)(lambda op, b: b.create(kind, op.input, type=op.input.type, by=factor))


@pattern(tfl.MulOp)
def product(op, b):
    return b.create(Mul, *op.operands, type=op.output.type)


def registry_with(*patterns, types=STORAGE_TYPES, **options):
    registry = default_registry()
    registry.add_dialect(Dialect("dev", [Table, Scale, Mul, Bare]))
    registry.add_kernel(Table, lambda op, x: numerics.look_up(attribute_of(op, "entries"), x))
    registry.add_kernel(Scale, lambda op, x: x * attribute_of(op, "by"))
    registry.add_kernel(Mul, lambda op, x, y: x * y)
    lowering = Conversion("dev", ["dev"], patterns, types)
    registry.add_target(LoweringTarget("dev", "A device", lowering, **options))
    return registry


@pytest.fixture
def compiled(tmp_path):
    def run(module, registry, output="out", **options):
        save(module, tmp_path / "in.tflite")
        try:
            done = compile(
                tmp_path / "in.tflite", "dev", tmp_path / output, registry=registry, **options
            )
        except CompileError:
            assert [path.name for path in tmp_path.iterdir()] == ["in.tflite"]
            raise
        return done, (tmp_path / output).read_text()

    return run


def negation():
    return build(lambda b, x: b.op(tfl.NegOp, x), tensor(-1, 8))


def test_rewrites_cure_what_does_not_lower_and_the_pipeline_can_be_repeated(compiled, tmp_path):
    module = build(lambda b, x: b.op(tfl.NegOp, b.op(tfl.PowOp, x, b.constant(2.0))), tensor(2, 8))
    registry = registry_with(scale(-1.0), product, prepare="cse", finish="symbol-dce")
    (cause,) = check(module, "dev", registry=registry).causes
    assert cause.findings[0].actual == "there is no pattern for POW"
    done, text = compiled(module, registry)
    assert done.rewrites and done.after.is_whole and done.verification.status == "same"
    assert "lowered to dev" in done.verification.detail
    assert text.startswith('"builtin.module"') and '"dev.mul"' in text and '"tfl.' not in text
    assert done.pipeline.endswith(",cse,tfl-lower-to-target{target=dev},symbol-dce)")
    again, same = compiled(module, registry, pass_pipeline=done.pipeline)
    assert (same, again.pipeline) == (text, done.pipeline)
    repeated = load(tmp_path / "in.tflite")
    PassManager.parse(done.pipeline, registry).run(registry.context(), repeated)
    assert to_mlir(repeated) == to_mlir(load(text.encode(), registry))


def test_a_wrong_lowering_writes_nothing_and_names_the_op(compiled):
    with pytest.raises(CompileError, match=r"is wrong: output .* operands, NEG .* off by"):
        compiled(negation(), registry_with(scale(-1.001)))
    assert compiled(negation(), registry_with(scale(-1.001)), allow_inexact=True)


def test_a_mistake_that_the_outputs_hide_is_found(compiled):
    def body(b, x):
        return b.op(tfl.MulOp, b.op(tfl.NegOp, x), b.op(tfl.MulOp, x, b.constant([0.0])))

    with pytest.raises(CompileError, match="is wrong: on LiteRT's own operands, NEG"):
        compiled(build(body, tensor(8)), registry_with(scale(2.0), partial=True, rewrites=()))


def test_an_incomplete_lowering_writes_nothing(compiled):
    with pytest.raises(CompileError, match="1 op cannot be converted to dev"):
        compiled(negation(), registry_with(product, rewrites=()), verify=False)


def test_an_op_that_breaks_a_rule_of_the_target_is_not_lowered(compiled):
    registry = registry_with(scale(-1.0), rewrites=())
    registry.targets["dev"].requires("rows are short")(lambda op: "they are 8 long")
    with pytest.raises(CompileError) as raised:
        compiled(negation(), registry, verify=False)
    assert raised.value.diagnostic.notes[0].message.endswith("rows are short; they are 8 long")


def test_an_op_with_no_kernel_leaves_the_result_unverified(compiled):
    done, _ = compiled(negation(), registry_with(scale(-1.0, Bare)))
    assert done.verification.status == "unverified"
    assert "no NumPy kernel is registered for dev.bare" in done.verification.detail


def mixed():
    def body(b, x):
        unit = quantized(1 / 128)
        y = b.op(tfl.TanhOp, x, element=unit)
        return b.op(tfl.TanhOp, b.op(tfl.AddOp, y, x, element=Q), element=unit)

    return build(body, tensor(2, 64, of=Q))


def test_a_partial_lowering_leaves_the_rest_between_partitions(compiled):
    registry = registry_with(table(np.tanh), partial=True, rewrites=())
    done, text = compiled(mixed(), registry)
    assert (done.after.accepted, done.after.partitions) == (2, 2)
    assert (done.verification.status, done.verification.error) == ("same", 0)
    functions = functions_of(load(text.encode(), registry))
    held = {name: [op.name for op in f.body.ops][:-1] for name, f in functions.items()}
    assert held["partition_0"] == held["partition_1"] == ["dev.table"]
    host = [name for name in held["main"] if name != "quant.scast"]
    assert host == ["func.call", "tfl.add", "func.call"]


def test_a_kernel_sees_the_scales_of_its_op(compiled):
    Tanh = op_class("real.tanh")
    registry = default_registry()
    keep = pattern(tfl.TanhOp)(lambda op, b: b.create(Tanh, op.input, type=op.output.type))
    lowering = Conversion("real", ["real"], [keep])
    registry.add_target(LoweringTarget("dev", "", lowering, partial=True, rewrites=()))

    def kernel(op, x):
        return numerics.look_up(numerics.lookup_table(np.tanh, *op.operands, *op.results), x)

    registry.add_kernel(Tanh, kernel)
    assert compiled(mixed(), registry)[0].verification.status == "same"


@pytest.mark.parametrize("partial", [False, True])
def test_a_runner_takes_the_place_of_kernels(compiled, partial):
    called = set()

    def runner(ctx, module, function, calls):
        called.add(function)
        op = functions_of(module)[function].body.block.first_op
        return [[call[0] * attribute_of(op, "by")] for call in calls]

    with pytest.raises(CompileError, match="the model is wrong"):
        compiled(negation(), registry_with(scale(1.0, Bare), runner=runner, partial=partial))
    done, _ = compiled(negation(), registry_with(scale(-1.0, Bare), runner=runner, partial=partial))
    assert "on its runner" in done.verification.detail
    assert called == {"partition_0" if partial else "main"}


def test_a_runner_that_is_not_installed_leaves_the_result_unverified(compiled):
    def runner(*_):
        raise Unknown("the simulator is not installed")

    done, _ = compiled(negation(), registry_with(scale(-1.0), runner=runner))
    assert done.verification.status == "unverified"
    assert done.verification.detail.endswith("the simulator is not installed")


def test_a_mistake_in_a_runner_is_the_plugins(compiled):
    with pytest.raises(CompileError, match="the runner of the target 'dev' raised ZeroDivision"):
        compiled(negation(), registry_with(scale(-1.0), runner=lambda *_: 1 / 0))
