"""Flex ops and MediaPipe's ops as builtins, against the NumPy kernels."""

from functools import cache

import numpy as np
import pytest

from support.custom_cases import (
    FLEX,
    IMAGE,
    MEDIAPIPE,
    MEDIAPIPE_OF_ONE,
    NEED_THE_BATCH,
    ROWS,
    VOLUME,
    crop,
    custom_codes,
    flex,
    legalized,
    mediapipe,
    model,
    pool,
    pool_and_unpool,
    pool_options,
)
from support.graphs import build, evaluate_module, noise, tensor, to_tflite
from support.hard_values import hard_inputs, shapes_of
from support.oracle import LOOSE, Refused, Runner, Tolerance
from support.rules import op_names
from xtac.compiler.verification.half import in_float16
from xtac.dialects import tfl
from xtac.dialects.construction import clone_op
from xtac.dialects.custom.flex import TENSOR_OPS
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import tensor_type
from xtac.dialects.tfl.attributes import ConstBytesAttr

CASES = {
    **{name: (*case, -1) for name, case in (FLEX | MEDIAPIPE).items()},
    **{name: (*case, 2) for name, case in NEED_THE_BATCH.items()},
    **{name: (*case, 1) for name, case in MEDIAPIPE_OF_ONE.items()},
}
KINDS = ("noise", "zeros", "tens", "huge numbers", "tiny numbers")


def assert_close(wanted, got, share):
    assert not isinstance(got, Refused), got
    for a, b in zip(wanted, got, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        with np.errstate(invalid="ignore"):
            assert not Tolerance(share).misses(a, b).any()


@cache
def built(name):
    return model(*CASES[name])


def test_every_op_has_a_case():
    codes = {code for name in CASES for code in custom_codes(built(name))}
    assert {f"Flex{name}" for name in TENSOR_OPS} <= codes


@pytest.mark.parametrize("name", CASES)
def test_builtins_give_what_the_kernel_does(name):
    original = built(name)
    module, arguments = clone_op(original), main_function(original).args
    assert (legalized(module), custom_codes(module)) == ([], [])
    result, rng = Runner(module), np.random.default_rng(0)
    for kind in KINDS:
        inputs = hard_inputs(arguments, shapes_of(arguments, 3), kind, rng)
        wanted = evaluate_module(original, *inputs)
        if all(np.isfinite(y).all() for y in wanted) or kind in ("noise", "tens"):
            assert_close(wanted, result(inputs), 2e-5)  # LiteRT's arithmetic clamps an overflow.
        if kind == "noise":
            assert_close(wanted, Runner(in_float16(module))(inputs), LOOSE)


@pytest.mark.parametrize("name", ["Erf", "Expm1", "Log1p", "Sinh", "Asinh", "Atanh", "Softplus"])
def test_a_curve_is_right_in_each_element(name):
    sizes = np.geomspace(1e-20, 0.99 if name in ("Atanh", "Log1p") else 80, 400, dtype=np.float32)
    x = np.stack([sizes, -sizes])
    module = model(lambda b, x: flex(b, name, x), [(400,)])
    (wanted,) = evaluate_module(module, x)
    legalized(module)
    np.testing.assert_allclose(Runner(module)([x])[0], wanted, rtol=1e-5)


def test_erf_reaches_its_ends_and_keeps_nan():
    module = model(lambda b, x: flex(b, "Erf", x), [(3,)])
    legalized(module)
    x = np.float32([[4, np.inf, np.nan], [-4, -np.inf, 0]])
    np.testing.assert_array_equal(Runner(module)([x])[0], np.sign(x))


def test_a_long_transform_takes_small_matrices():
    def body(b, x, y):
        return flex(b, "IRFFT", flex(b, "Complex", x, y, of="complex64"), [4096], of="float32")

    module = model(body, [(2049,)] * 2)
    legalized(module)
    assert len(to_tflite(module)) < 64_000
    assert "bitcast" not in op_names(module)


def test_shapes_that_the_file_lacks_are_inferred():
    def body(b, x):
        unranked = tensor_type("float32", None)
        (y,) = b.ops(tfl.NegOp, x, shapes=[None])
        return flex(b, "Roll", flex(b, "Erf", y, to=unranked), [1], [1], to=unranked)

    module = model(body, [ROWS])
    assert (legalized(module), custom_codes(module)) == ([], [])


def resized(module, *shape):
    return Runner(module)([noise(shape, np.float32)])


def test_only_the_batch_of_a_static_model_can_be_resized_for_xnnpack():
    original = model(*FLEX["AvgPool3D [2, 2, 2] [2, 2, 2] SAME"])
    legalized(module := clone_op(original), "xnnpack")
    wanted = evaluate_module(original, noise((5, *VOLUME), np.float32))
    assert_close(wanted, resized(module, 5, *VOLUME), 1e-6)
    assert isinstance(resized(module, 2, 6, 5, 4, 2), Refused)


def test_an_op_that_needs_the_batch_fixes_it():
    module = model(*NEED_THE_BATCH["Roll of the batch"])
    assert (legalized(module, "xnnpack"), custom_codes(module)) == ([], [])
    assert isinstance(resized(module, 3, *ROWS), Refused)


def test_a_slice_of_a_dynamic_axis_keeps_its_end():
    module = _one("StridedSlice", (1,), [0], [300], [1], batch=-1)
    assert legalized(module) == []
    assert resized(module, 400, 1)[0].shape == (300, 1)


def test_an_op_that_does_nothing_at_one_length_is_guarded():
    module = model(lambda b, x: b.op(tfl.NegOp, flex(b, "Roll", x, [4], [2])), [ROWS])
    legalized(module, "litert-gpu")
    assert isinstance(resized(module, 2, 3, 5), Refused)


def test_a_curve_needs_no_guard():
    module = model(*FLEX["Erf"])
    legalized(module, "litert-gpu")
    assert resized(module, 1, 2, 7)[0].shape == (1, 2, 7)


@pytest.mark.parametrize(
    ("target", "body", "stays"),
    [
        ("xnnpack", pool_and_unpool, True),
        ("xnnpack", lambda b, x: pool_and_unpool(b, x, back=1), False),
        ("xnnpack", pool, False),
        ("litert-gpu", pool_and_unpool, True),
        ("litert-gpu", pool, False),
        ("generic-cpu", pool_and_unpool, False),
    ],
)
def test_an_op_stays_where_the_target_runs_it(target, body, stays):
    module = model(body, [(4, 6, 4)])
    before = custom_codes(module)
    assert (legalized(module, target), custom_codes(module)) == ([], before * stays)


def _with_options(options):
    def body(b, x):
        y = flex(b, "Erf", x)
        y.op.properties["custom_option"] = ConstBytesAttr(options(bytes(y.op.custom_option)))
        return y

    return model(body, [ROWS])


def _one(name, shape, *constants, batch=2, to=None, **attributes):
    def body(b, x):
        return flex(b, name, x, *constants, to=to or x.type, **attributes)

    return model(body, [shape], batch)


_POOL = {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "SAME"}
_DECLINES = {
    "its options hold no NodeDef": lambda: _with_options(lambda _: b"\1"),
    "its NodeDef is damaged": lambda: _with_options(lambda d: d.replace(b"\x12\3", b"\x12\x7f")),
    "its NodeDef is of 'Elu'": lambda: _with_options(lambda d: d.replace(b"Erf", b"Elu")),
    "no builtin form of TensorFlow's Cholesky": lambda: _one("Cholesky", (3, 3)),
    "needs the attribute 'padding'": lambda: _one("MaxPool", IMAGE),
    "a window cannot be": lambda: _one("MaxPool", IMAGE, **_POOL | {"strides": [1, 0, 1, 1]}),
    "its result is 2x7x6x2, not": lambda: _one("MaxPool", IMAGE, **_POOL | {"padding": "VALID"}),
    "it gives f32, not i32": lambda: _one("Erf", ROWS, to=tensor(2, *ROWS, of="int32")),
    "depends on a dynamic length": lambda: _one("Roll", ROWS, [1], [0], batch=-1),
    "; --input-shape can fix that": lambda: _one("StridedSlice", ROWS, [-9], [9], [1], batch=-1),
    "--input-shape": lambda: _one("AvgPool", (-1, -1, 2), **_POOL | {"ksize": [1, 1, 2, 2]}),
    "an operand is of f64": lambda: build(
        lambda b, x: flex(b, "Erf", x, to=x.type), tensor(2, of="float64")
    ),
    "the factor 211": lambda: _one("RFFT", (422,), [422], to=tensor(2, 212, of="complex64")),
    "no formula for the complex tanh": lambda: model(
        lambda b, x: flex(b, "Tanh", b.cast(x, "complex64")), [ROWS]
    ),
    "its window has 81 taps": lambda: model(lambda b, x: pool(b, x, size=(9, 9)), [IMAGE]),
    "its options are not valid": lambda: model(
        lambda b, x: crop(b, x, right_rotation_idx=5), [(5, 3)], 1
    ),
    "its options are too short": lambda: _changed(pool, custom_option=pool_options()[:9]),
    "MediaPipe runs version 2": lambda: _without_version(),
}


def _changed(body, custom_option):
    module = model(body, [IMAGE])
    op = next(op for op in module.walk() if isinstance(op, tfl.CustomOp))
    op.properties["custom_option"] = ConstBytesAttr(custom_option)
    return module


def _without_version():
    def body(b, points, matrix):
        y = mediapipe(b, "TransformLandmarks", points, matrix, version=2)
        y.op.attributes.clear()
        return y

    return model(body, [(5, 3), (4, 4)], 1)


@pytest.mark.parametrize("reason", _DECLINES)
def test_an_op_stays_as_it_is_with_a_reason(reason):
    module = _DECLINES[reason]()
    before = to_tflite(module)
    (warning,) = legalized(module)
    assert reason in warning and warning.startswith(f"{custom_codes(module)[0]} stays")
    assert to_tflite(module) == before
