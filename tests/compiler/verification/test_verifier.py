import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp, StringAttr

from support.graphs import build, quantized, tensor
from xtac.compiler import CompileError
from xtac.compiler.formats.tflite.signatures import Signature, set_signatures
from xtac.compiler.runtime.children import Child
from xtac.compiler.verification.tolerance import FLOAT, INEXACT, deviation
from xtac.dialects import tfl
from xtac.dialects.notes import set_notes
from xtac.dialects.tf_type import ResourceType
from xtac.dialects.tfl.attributes import ConstBytesAttr


def scaled(factor, shape=(4, 4)):
    return build(lambda b, x: b.op(tfl.MulOp, x, b.constant(factor, "float32")), tensor(*shape))


def with_signatures(**modules):
    functions = [module.body.block.first_op for module in modules.values()]
    for name, function in zip(modules, functions, strict=True):
        function.detach()
        function.sym_name = StringAttr(name)
    module = ModuleOp(functions)
    set_signatures(module, [Signature(n, n, (("x", 0),), (("y", 0),)) for n in modules])
    return module


def test_the_error_is_measured_against_the_tolerance(compare):
    close = compare(scaled(1.0), scaled(1.00005))
    assert close.status == "same"
    assert close.error == pytest.approx(5e-5, rel=0.05)
    assert compare(scaled(1.0), scaled(1.001)).status == "different"
    assert compare(scaled(1.0), scaled(1.001), allow_inexact=True).status == "same"


def test_a_changed_interface_is_a_difference(compare):
    found = compare(scaled(1.0), scaled(1.0, (2, 8)))
    assert found.status == "different"
    assert "is 2x8 of f32, not 4x4 of f32" in found.detail


def test_every_signature_is_called(compare):
    def two_signatures(factor):
        return with_signatures(main=scaled(2.0), second=scaled(factor))

    found = compare(two_signatures(3.0), two_signatures(4.0))
    assert found.status == "different"
    assert "output 'y' of 'second'" in found.detail


def test_state_shows_over_several_calls(compare):
    def delay(factor):
        """The first call gives the same whatever the factor is."""

        def body(b, x):
            handle = b.op(tfl.VarHandleOp, element=ResourceType(), shape=(), shared_name="v")
            old = b.op(tfl.ReadVariableOp, handle, element="float32", shape=(4,))
            b.ops(
                tfl.AssignVariableOp,
                handle,
                b.op(tfl.MulOp, x, b.constant(factor, "float32")),
                shapes=[],
            )
            return b.op(tfl.AddOp, old, x)

        def start(b):
            handle = b.op(tfl.VarHandleOp, element=ResourceType(), shape=(), shared_name="v")
            b.ops(tfl.AssignVariableOp, handle, b.constant(np.zeros(4), "float32"), shapes=[])
            return []

        module = build(body, tensor(4))
        init = build(start).body.block.first_op
        init.detach()
        init.sym_name = StringAttr("init")
        main = module.body.block.first_op
        once = tfl.CallOnceOp.create(properties={"session_init_function": StringAttr("init")})
        main.body.block.insert_op_before(once, main.body.block.first_op)
        module.body.block.add_op(init)
        return module

    assert compare(delay(1.0), delay(1.0)).status == "same"
    assert compare(delay(1.0), delay(2.0)).status == "different"


def test_inner_tensors_are_compared_when_the_outputs_hardly_respond(compare):
    def saturated(factor):
        def body(b, x):
            inner = b.op(tfl.MulOp, x, b.constant(factor, "float32"))
            set_notes(inner, {"name": StringAttr("inner")})
            high = b.op(tfl.MaximumOp, b.op(tfl.TanhOp, inner), b.constant(2, "float32"))
            return b.op(tfl.LogisticOp, high)

        return build(body, tensor(8))

    assert "hardly respond" in compare(saturated(1.0), saturated(1.0)).detail
    found = compare(saturated(1.0), saturated(2.0))
    assert found.status == "different"
    assert "tensor 'inner'" in found.detail


def test_dynamic_axes_are_stretched(compare):
    def summed(axis):
        return build(lambda b, x: b.op(tfl.CumsumOp, x, b.ints(axis)), tensor(-1, -1))

    assert compare(summed(0), summed(1)).status == "different"


def test_given_inputs_reach_what_seeded_ones_do_not(compare):
    def equals(number):
        return build(lambda b, x: b.op(tfl.EqualOp, x, b.constant(number)), tensor(1, 2))

    first, second = equals(12.25), equals(13.25)
    assert compare(first, second).status == "same"
    found = compare(first, second, inputs=np.array([[1, 2], [3, 12.25]]))
    assert (found.status, found.detail.endswith("your inputs (sample 2)")) == ("different", True)
    assert "2 calls on your inputs" in compare(first, second, inputs=np.ones((2, 2))).detail
    for inputs, message in [
        ({"image": np.zeros(2)}, "an array 'image'; the model's are arg0"),
        ({"arg0": np.zeros(5, np.float32)}, "must have the shape 1x2; it has 5"),
    ]:
        with pytest.raises(CompileError, match=message):
            compare(first, second, inputs=inputs)


def test_signatures_may_share_the_name_of_an_input_and_not_its_shape(compare):
    def model(number):
        def body(b, x):
            return b.op(tfl.EqualOp, x, b.constant(number))

        prefill = build(lambda b, x: b.op(tfl.NegOp, x), tensor(1, 8))
        return with_signatures(prefill=prefill, decode=build(body, tensor(1, 1)))

    first, second = model(12.25), model(13.25)
    assert compare(first, second, inputs={"x": np.full((1, 8), 12.25)}).status == "same"
    assert "of 'decode'" in compare(first, second, inputs={"x": [[12.25]]}).detail
    both = {"prefill/x": np.ones((1, 8)), "decode/x": [[1.0]]}
    assert "2 calls on your inputs" in compare(first, second, inputs=both).detail


def test_a_model_that_cannot_run_here_is_unverified(compare):
    def body(b, x):
        y = b.op(tfl.CustomOp, x, shape=(4,), element="float32")
        y.op.properties |= {"custom_code": StringAttr("Ours"), "custom_option": ConstBytesAttr(b"")}
        return y

    found = compare(build(body, tensor(4)), build(body, tensor(4)))
    assert (found.status, found.error) == ("unverified", None)
    assert "custom op: Ours" in found.detail


@pytest.mark.parametrize(
    ("wanted", "got", "share", "fits"),
    [
        (np.int8([0, 5]), np.int8([1, 4]), FLOAT, True),
        (np.int8([0, 5]), np.int8([2, 5]), FLOAT, False),
        (np.int8([0]), np.int8([12]), INEXACT, True),
        (np.int8([0]), np.int8([13]), INEXACT, False),
        (np.int8([127]), np.int8([-128]), INEXACT, False),
        (np.int32([1000]), np.int32([1001]), INEXACT, False),
        (np.bool_([True]), np.bool_([False]), INEXACT, False),
        (np.float32([np.nan, np.inf, 1]), np.float32([np.nan, np.inf, 1]), FLOAT, True),
        (np.float32([np.inf, 1]), np.float32([-np.inf, 1]), INEXACT, False),
        (np.float32([1, 1]), np.float32([np.nan, 1]), INEXACT, False),
        (np.float32([1, 1]), np.float32([[1, 1]]), INEXACT, False),
    ],
)
def test_tolerances(wanted, got, share, fits):
    assert (not deviation(wanted, got, share).excess) == fits


def test_a_model_with_quantized_tensors_may_move_by_a_hundredth(compare):
    def dequantized(factor):
        def body(b, x):
            return b.op(tfl.MulOp, b.dequantize(x), b.constant(factor, "float32"))

        return build(body, tensor(16, of=quantized()))

    assert compare(dequantized(1.0), dequantized(1.005)).status == "same"
    assert compare(dequantized(1.0), dequantized(1.02)).status == "different"


@pytest.mark.parametrize("bias", [0.0, 1e-4])
def test_a_local_response_normalization_excuses_no_other_difference(compare, bias):
    def after_one(factor):
        def body(b, x):
            y = b.op(tfl.LocalResponseNormalizationOp, x, radius=1, bias=bias, alpha=1.0, beta=0.5)
            return b.op(tfl.MulOp, y, b.constant(factor))

        return build(body, tensor(1, 2, 2, 4))

    found = compare(after_one(1.0), after_one(2.0))
    assert (found.status, found.detail.endswith("on noise")) == ("different", True)


def many_signatures(wrong=None):
    names = ["main", *(f"entry{i}" for i in range(1, 10))]
    return with_signatures(**{n: scaled(i + 1 + (n == wrong)) for i, n in enumerate(names)})


@pytest.mark.parametrize("wrong", ["main", "entry9"])
def test_each_part_of_many_signatures_is_compared(compare, wrong):
    found = compare(many_signatures(), many_signatures(wrong))
    assert found.status == "different"
    assert f"output 'y' of '{wrong}'" in found.detail


def test_the_whole_files_run_all_signatures_but_not_one_by_one(compare, monkeypatch):
    jobs, start = [], Child.start

    def noting(child, model, calls, **settings):
        if model.endswith("b.tflite"):
            jobs.append({call.signature for call in calls})
        start(child, model, calls, **settings)

    monkeypatch.setattr(Child, "start", noting)
    assert compare(many_signatures(), many_signatures()).status == "same"
    assert len(jobs) < 5
    assert len(set().union(*jobs)) == 10
