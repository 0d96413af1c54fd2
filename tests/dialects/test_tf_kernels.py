"""The `tf` ops of images, bands, and ragged and sparse tensors, against their plain formulas."""

import colorsys
import math

import numpy as np
import pytest

from support.tf_programs import exported, jitted, outcome
from xtac.dialects.tf.kernels import definitions
from xtac.dialects.tf.kernels.elementwise import maximum, minimum
from xtac.dialects.tf.kernels.tensor import Emitter, Tensor, constant, emitting

F32, I64 = np.dtype(np.float32), np.dtype(np.int64)
M = np.arange(12.0).reshape(3, 4)
IMAGE = np.random.default_rng(0).uniform(size=(1, 4, 6, 3)).astype(F32)
SPLITS, PLACES = [0, 2, 2, 3], [[0, 1], [2, 0], [2, 2]]


def run(name, *operands, **attributes):
    given = definitions[f"tf.{name}"].function(*map(constant, operands), **attributes)
    return [x.known() for x in (given if isinstance(given, list) else [given])]


def case(name, operands, *expected, **attributes):
    return pytest.param(name, operands, attributes, expected, id=name)


def pixelwise(function):
    return np.apply_along_axis(lambda pixel: function(*pixel), 3, IMAGE)


BAND = [[1, 6, 11], [0, 5, 10], [4, 9, -1]]
CASES = [
    case("MatrixDiagPartV3", [M, [-1, 1], -1.0], BAND),
    case("MatrixDiagPartV3", [M, -2, -1.0], [8]),
    case("MatrixDiagPartV3", [M, [-2, -1], 7.0], [[4, 9], [7, 8]], align="LEFT_RIGHT"),
    case("MatrixDiagV3", [BAND, [-1, 1], 3, 4, 0], np.tril(np.triu(M, -1), 1)),
    case("MatrixDiagV3", [[1, 2], -1, -1, -1, 0], np.diag([1, 2], -1)),
    case("MatrixSetDiagV3", [M, [0.0, 0.0], 2], M * (1 - np.eye(3, 4, 2))),
    case("Roll", [M, [-5, 1], [1, 0]], np.roll(M, (-5, 1), (1, 0))),
    case("InvertPermutation", [[2, 0, 1]], [1, 2, 0]),
    case("UnravelIndex", [[7, 22], [2, 3, 4]], np.unravel_index([7, 22], (2, 3, 4))),
    case("InplaceAdd", [[1, 2, 3], [2], [5]], [1, 2, 8]),
    case("Cross", [M[:, :3], M[::-1, 1:]], np.cross(M[:, :3], M[::-1, 1:])),
    case("NthElement", [[5, 1, 9, 3], 1], 3),
    case("CumulativeLogsumexp", [M * 90, 1], np.logaddexp.accumulate(M * 90, 1)),
    case("CumulativeLogsumexp", [[-np.inf, -np.inf, 2], 0], [-np.inf, -np.inf, 2]),
    case("HistogramFixedWidth", [[-9, 0.9, 1, 4, 9], [0, 4.0], 4], [2, 1, 0, 2], dtype=I64),
    case("Erfinv", [[math.erf(x) for x in (1e-9, -0.3, 2)] + [1]], [1e-9, -0.3, 2, np.inf]),
    case("BesselI0", [[0, -0.5, 39, 41]], np.i0([0, -0.5, 39, 41])),
    case("RGBToHSV", [IMAGE], pixelwise(colorsys.rgb_to_hsv)),
    case("HSVToRGB", [IMAGE], pixelwise(colorsys.hsv_to_rgb)),
    case("AdjustHue", [IMAGE, 1 / 3], np.roll(IMAGE, 1, 3)),
    case("ResizeArea", [IMAGE, [2, 2]], IMAGE.reshape(1, 2, 2, 2, 3, 3).mean((2, 4)), dtype=F32),
    case(
        "ResizeNearestNeighbor",
        [np.float32([1, np.inf]).reshape(1, 1, 2, 1), [1, 4]],
        np.reshape([1, 1, np.inf, np.inf], (1, 1, 4, 1)),
        dtype=F32,
    ),
    case(
        "ImageProjectiveTransformV3",
        [IMAGE, np.float32([[1, 0, -2, 0, 1, 0, 0, 0]]), [4, 6], 0],
        np.pad(IMAGE, [(0, 0), (0, 0), (2, 0), (0, 0)], "symmetric")[:, :, :6],
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    ),
    case("FakeQuantWithMinMaxVars", [[-3, 0.6, 9], -1.2, 1.8], [-1, 1, 2], num_bits=2),
    case(
        "FakeQuantWithMinMaxVarsGradient",
        [[2.0, 3, 4], [-3, 0.6, 9], -1.2, 1.8],
        *([0, 3, 0], 2, 4),
    ),
    case("Svd", [[[0, 2.0], [-3, 0]]], [3, 2], [], [], compute_uv=False),
    case("LogMatrixDeterminant", [[[0, 2.0], [3, 0]]], -1, math.log(6)),
    case("MatrixTriangularSolve", [[[2.0, 9], [1, 1]], [[4.0], [5]]], [[2], [3]]),
    case(
        "RaggedTensorToTensor",
        [[-1, 1], [5, 6, 7], 9, 4, [0, 0, 2]],
        [[5], [9], [7], [9]],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    ),
    case("RaggedTensorToSparse", [SPLITS, [5, 6, 7]], [[0, 0], [0, 1], [2, 0]], [5, 6, 7], [3, 2]),
    case("RaggedGather", [SPLITS, [5, 6, 7], [2, 1, 0]], [0, 1, 1, 3], [7, 5, 6]),
    case("RaggedRange", [[0, 9, 4], 3, [2, 1, -1]], SPLITS, [0, 2, 4], first_dtype=I64),
    case("RaggedBincount", [SPLITS, [1, 1, 0], 2, []], [[0, 2], [0, 0], [1, 0]]),
    case("SparseToDense", [PLACES, [3, 3], [5, 6, 7], 1], [[1, 5, 1], [1, 1, 1], [6, 1, 7]]),
    case("SparseReshape", [PLACES, [3, 3], [-1]], [[1], [6], [8]], [9]),
    case(
        "SparseFillEmptyRows",
        [PLACES, [5, 6, 7], [3, 3], 1],
        *([[0, 1], [1, 0], [2, 0], [2, 2]], [5, 1, 6, 7], [0, 1, 0], [0, 2, 3]),
    ),
    case("SparseSegmentMean", [M, [0, 2, 1], [0, 0, 2]], [M[1], [0] * 4, M[1]]),
    case(
        "SparseTensorDenseMatMul",
        [PLACES, [1.0, 2, 3], [3, 3], M],
        [M[1], [0] * 4, 2 * M[0] + 3 * M[2]],
    ),
    case(
        "CTCGreedyDecoder",
        [np.eye(3)[[[0], [0], [2], [0], [1]]], [4]],
        *([[0, 0], [0, 1]], [0, 0], [1, 2], [[-4]]),
        merge_repeated=True,
    ),
]


@pytest.mark.parametrize(("name", "operands", "attributes", "expected"), CASES)
def test_a_kernel_gives_its_formula(name, operands, attributes, expected):
    for found, wanted in zip(run(name, *operands, **attributes), expected, strict=True):
        assert found.shape == np.shape(wanted)
        np.testing.assert_allclose(found, wanted, 1e-6, 1e-6 if found.dtype == F32 else 0)


def test_the_next_float_is_that_of_numpy():
    x, y = np.meshgrid(*[np.float32([0, -0.0, 1, -1, np.inf, np.nan])] * 2)
    np.testing.assert_array_equal(run("NextAfter", x, y)[0], np.nextafter(x, y))


@pytest.mark.parametrize(("most", "known"), [(3, 3), (4, 4), (5, None)])
def test_a_length_is_known_if_its_bounds_meet(most, known):
    with emitting(Emitter()):
        length = minimum(constant(most), maximum(constant(4), Tensor((), I64)))
    assert length.array == known


def test_a_row_that_a_ragged_tensor_lacks_is_refused():
    with pytest.raises(ValueError, match=r"an index must lie in \[0, 3\)"):
        run("RaggedGather", SPLITS, [5, 6, 7], [-1])


def test_xla_transforms_and_rolls_by_what_it_is_given(tmp_path):
    row, bins, one = "tensor<8xf32>", "tensor<5xcomplex<f32>>", "tensor<1xi32>"
    body = f"""
      %axis = "tf.Const"() {{value = dense<0> : {one}}} : () -> {one}
      %length = "tf.Const"() {{value = dense<8> : {one}}} : () -> {one}
      %0 = "tf.Roll"(%arg0, %arg1, %axis) : ({row}, {one}, {one}) -> {row}
      %1 = "tf.RFFT"(%0, %length) : ({row}, {one}) -> {bins}
      return %1 : {bins}"""
    x, folder = np.float32(range(8)) ** 2, exported(jitted([row, one], [bins], body), tmp_path)
    results, counts = outcome(folder, {"arg0": x, "arg1": np.int32([[3], [-9]])})
    np.testing.assert_allclose(results["out0"], np.fft.rfft([np.roll(x, 3), np.roll(x, -9)]), 1e-5)
    assert counts == {"compilations": 1, "xla launches": 2}
