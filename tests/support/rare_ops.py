"""One-op models of the builtins that accelerators have no kernel for."""

from functools import partial

import numpy as np
from xdsl.ir import Block, Region

from support.graphs import build, quantized, ranged, tensor
from xtac.dialects import tfl
from xtac.dialects.stablehlo import ops as stablehlo
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.windows import Sweep


def weights(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def local_response(depth=16, batch=1, **options):
    options = {"radius": 2, "bias": 1.0, "alpha": 1.0, "beta": 0.5, **options}
    return build(
        lambda b, v: b.op(tfl.LocalResponseNormalizationOp, v, **options),
        tensor(batch, 2, 3, depth),
    )


def upsampled_volume(result, taps, strides, dilations=(1, 1, 1), padding="SAME", **others):
    """`result` is [batch, depth, height, width, channels]. The bias is constant unless told."""
    depth, bias = others.pop("depth", 3), others.pop("bias", "constant")
    sides = zip(result[1:4], taps, strides, dilations, strict=True)
    given = (result[0], *(Sweep.of(padding, *side).outputs for side in sides), depth)
    options = {f"stride_{axis}": n for axis, n in zip("dhw", strides, strict=True)}
    options |= {f"dilation_{axis}_factor": n for axis, n in zip("dhw", dilations, strict=True)}

    def body(b, v, *biases):
        biases = [b.constant(weights(result[4]))] if bias == "constant" else biases
        operands = b.ints(result), b.constant(weights(*taps, result[4], depth)), b.reshape(v, given)
        made = b.op(tfl.Conv3DTransposeOp, *operands, *biases, padding=padding, **options, **others)
        return b.op(tfl.ReshapeOp, made, b.ints((-1, *result[2:])))

    frames = tensor(given[0] * given[1], *given[2:])
    return build(body, frames, *[tensor(result[4])] * (bias == "computed"))


def windows(shape, function, start, taps, strides=None, gaps=None, of="float32"):
    ones = (1,) * len(shape)
    window = taps, strides or ones, gaps or ones
    result = [Sweep.of("VALID", *side).outputs for side in zip(shape, *window, strict=True)]

    def body(b, v):
        operands = b.constant(start, of), *(b.constant(n, "int64") for n in window)
        return b.op(tfl.ReduceWindowOp, v, *operands, reduce_function=function, shape=result)

    return build(body, tensor(*shape, of=of))


def with_body(value, kind, of="float32"):
    """Give the op of `value` a body that applies `kind` to two scalars."""
    block = Block(arg_types=[tensor(of=of)] * 2)
    made = Builder(block.add_op).op(kind, *block.args, shape=())
    block.add_op(stablehlo.ReturnOp.create(operands=[made]))
    value.owner.add_region(Region(block))
    return value


def padded_windows(shape, kind, start, taps, strides, padding, steps=None, gaps=None):
    ones = (1,) * len(shape)
    steps, gaps = steps or ones, gaps or ones
    lengths = np.subtract(shape, 1) * steps + 1 + np.sum(padding, 1)
    sides = zip(lengths.tolist(), taps, strides, gaps, strict=True)
    options = {"window_dimensions": taps, "window_strides": strides, "base_dilations": steps}
    options |= {"window_dilations": gaps, "padding": tuple(np.ravel(padding).tolist())}
    options["shape"] = [Sweep.of("VALID", *side).outputs for side in sides]

    def body(b, v):
        return with_body(b.op(stablehlo.ReduceWindowOp, v, b.constant(start), **options), kind)

    return build(body, tensor(*shape))


def pooled_windows(kind, start):
    padding = [(0, 0), (1, 1), (2, 0), (0, 0)]
    return padded_windows((1, 6, 4, 4), kind, start, (1, 3, 3, 1), (1, 2, 1, 1), padding)


def interior_pad(shape, value, low, high, interior):
    result = np.subtract(shape, 1) * interior + shape + low + high
    options = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    return build(
        lambda b, v: b.op(stablehlo.PadOp, v, b.constant(value), shape=result.tolist(), **options),
        tensor(*shape),
    )


VOLUMES = {
    "blocks": lambda: upsampled_volume((1, 4, 4, 6, 4), (2, 2, 2), (2, 2, 2), bias=None),
    "overlaps": lambda: upsampled_volume((2, 6, 5, 4, 2), (3, 3, 3), (2, 2, 1)),
    "gaps": lambda: upsampled_volume((1, 9, 6, 5, 3), (2, 1, 2), (3, 2, 3), padding="VALID"),
    "dilated": lambda: upsampled_volume((1, 5, 7, 6, 2), (3, 2, 3), (1, 2, 1), (2, 3, 2)),
    "dilated in width": lambda: upsampled_volume(
        *((2, 4, 5, 8, 1), (1, 3, 2), (1, 1, 2), (2, 1, 3), "VALID"),
        fused_activation_function="RELU6",
        bias=None,
    ),
    "a computed bias": lambda: upsampled_volume(
        (1, 4, 4, 4, 4), (4, 4, 4), (2, 2, 2), bias="computed", fused_activation_function="RELU"
    ),
}
WINDOWS = {
    "maxima": lambda: windows((1, 7, 6, 3), "MAXIMUM", -np.inf, (1, 3, 2, 1), (1, 2, 2, 1)),
    "sums from 2": lambda: windows((5, 23), "ADD", 2, (2, 7), (1, 3), (2, 2)),
    "products": lambda: windows((9,), "MUL", 1, (4,)),
    "minima below 0": lambda: windows((2, 6, 5), "MINIMUM", 0, (2, 1, 5), (1, 2, 1)),
    "integers": lambda: windows((3, 14), "ADD", 0, (1, 13), of="int32"),
    "any": lambda: windows((4, 6), "ANY", False, (2, 3), of="bool"),
    "all": lambda: windows((4, 6), "ALL", True, (1, 2), (2, 2), of="bool"),
}
PADDED_WINDOWS = {
    "a padded pool": lambda: padded_windows(
        *((1, 5, 6, 4), stablehlo.MaximumOp, -np.inf, (1, 3, 3, 1), (1, 2, 2, 1)),
        [(0, 0), (1, 1), (0, 1), (0, 0)],
    ),
    "a running sum": lambda: padded_windows(
        (2, 37), tfl.AddOp, 0.0, (1, 37), (1, 1), [(0, 0), (36, 0)]
    ),
    "spread and cropped": lambda: padded_windows(
        (4, 5), stablehlo.AddOp, 0.5, (2, 3), (1, 2), [(-1, 2), (1, -2)], (2, 3), (3, 1)
    ),
}


def segments(kind, ids, count=None, of="float32", rows=(5,)):
    """Without `ids`, they are an input that is clamped to the segments."""

    def body(b, v, *given):
        if given:
            numbers = b.op(tfl.MinimumOp, given[0], b.ints(count - 1))
        operands = [numbers if given else b.ints(ids), *([b.ints(count)] if count else [])]
        return b.op(kind, v, *operands)

    return build(body, tensor(*rows, 3, of=of), *[tensor(*rows, of="int32")] * (ids is None))


def scatter(indices, shape=(4, 5, 2)):
    """`indices` are constants, or the length of those that are computed."""
    depth = indices if isinstance(indices, int) else len(indices[0])

    def body(b, v, given):
        places = b.op(tfl.FloorModOp, given, b.ints(4)) if indices == depth else b.ints(indices)
        return b.op(tfl.ScatterNdOp, places, v, b.ints(shape))

    return build(body, tensor(3, *shape[depth:]), tensor(3, depth, of="int32"))


def reversed_rows(shape, batch_dim, seq_dim):
    def body(b, v, given):
        lengths = b.op(
            tfl.FloorModOp, b.op(tfl.MulOp, given, b.ints(3)), b.ints(shape[seq_dim] + 1)
        )
        return b.op(tfl.ReverseSequenceOp, v, lengths, batch_dim=batch_dim, seq_dim=seq_dim)

    return build(body, tensor(*shape), tensor(shape[batch_dim], of="int32"))


def hlo_gather(shape, starts, result, moved, sizes, offset_dims, collapsed=(), along=None):
    options = {"start_index_map": moved, "slice_sizes": sizes, "offset_dims": offset_dims}
    options |= {"collapsed_slice_dims": collapsed, "shape": result}
    options["index_vector_dim"] = len(starts) - 1 if along is None else along
    return build(
        lambda b, *operands: b.op(stablehlo.GatherOp, *operands, **options),
        *(tensor(*shape), tensor(*starts, of="int32")),
    )


def plain(kind, *shapes, of="float32", **options):
    types = (tensor(*shape, of=of) for shape in shapes)
    return build(lambda b, *operands: b.op(kind, *operands, **options), *types)


def l2_pool(**options):
    window = {"filter_height": 3, "filter_width": 2, "stride_h": 2, "padding": "SAME"}
    return plain(tfl.L2Pool2DOp, (1, 5, 4, 3), **window, **options)


def _hlo(kind, of="float32"):
    return plain(kind, (2, 5), (2, 5), of=of, shape=(2, 5))


def _cases(rule, makers):
    named = makers.items() if isinstance(makers, dict) else enumerate(makers)
    return {f"{rule} {name}": (rule, make) for name, make in named}


CASES = {
    **_cases("conv-3d-transpose-is-transpose-conv", VOLUMES),
    **_cases("reduce-window-is-slices", WINDOWS | PADDED_WINDOWS),
    **_cases(
        "reduce-window-is-pool",
        {
            "valid": WINDOWS["maxima"],
            "quantized": partial(
                windows, (1, 4, 4, 2), "MAXIMUM", -128, (1, 2, 2, 1), of=quantized()
            ),
            "same": PADDED_WINDOWS["a padded pool"],
            "sums": partial(pooled_windows, stablehlo.AddOp, 0.5),
            "after a relu": lambda: ranged(pooled_windows(stablehlo.MaximumOp, -1.0), 0, 9),
        },
    ),
    **_cases("local-response-is-pooling", [local_response]),
    **_cases(
        "l2-pool-is-average-pool", [l2_pool, partial(l2_pool, fused_activation_function="RELU6")]
    ),
    **_cases(
        "dilate-is-pad",
        [
            lambda: build(
                lambda b, v: b.op(tfl.DilateOp, v, b.ints([1, 3, 2]), b.constant(2.5)),
                tensor(2, 3, 4),
            )
        ],
    ),
    **_cases(
        "interior-pad-is-pad",
        [
            partial(interior_pad, (3, 4), 0.0, (1, -2), (0, 3), (2, 1)),
            partial(interior_pad, (5,), -np.inf, (-1,), (2,), (0,)),
        ],
    ),
    **_cases(
        "segments-are-reduced-rows",
        [
            partial(segments, tfl.SegmentSumOp, [0, 0, 0, 1, 2]),
            partial(segments, tfl.UnsortedSegmentMaxOp, [2, -1, 0, 2, 1], 3),
            partial(segments, tfl.UnsortedSegmentProdOp, [[1, 3], [1, 0]], 4, rows=(2, 2)),
            partial(segments, tfl.UnsortedSegmentSumOp, None, 3),
            partial(segments, tfl.UnsortedSegmentMinOp, None, 4, "int32"),
        ],
    ),
    **_cases(
        "scatter-is-sum-of-rows",
        [partial(scatter, 1), partial(scatter, 2), partial(scatter, [[1, 4], [3, 0], [1, 4]])],
    ),
    **_cases("diagonal-is-padded-column", [partial(plain, tfl.MatrixDiagOp, (2, 3))]),
    **_cases(
        "diagonal-is-first-column",
        [
            partial(plain, tfl.MatrixSetDiagOp, (2, m, n), (2, 3))
            for m, n in ((3, 3), (3, 5), (7, 3))
        ],
    ),
    **_cases(
        "reverse-sequence-is-gather",
        [partial(reversed_rows, (3, 4, 2), 0, 1), partial(reversed_rows, (4, 2, 3), 2, 0)],
    ),
    **_cases(
        "bucket-is-count-of-boundaries",
        [partial(plain, tfl.BucketizeOp, (3, 9), boundaries=(-0.5, 0, 0, 40), element="int32")],
    ),
    **_cases(
        "fake-quant-is-rounding",
        [
            partial(plain, tfl.FakeQuantOp, (3, 19), min=low, max=high, num_bits=bits)
            for low, high, bits in ((-0.3, 0.8, 8), (0.0, 6.0, 9), (-2.0, 0.0, 7))
        ],
    ),
    **_cases(
        "hlo-arithmetic-is-builtin",
        [
            *(partial(_hlo, kind) for kind in (stablehlo.AddOp, stablehlo.MaximumOp)),
            *(partial(_hlo, kind, "int32") for kind in (stablehlo.MultiplyOp, stablehlo.MinimumOp)),
            partial(_hlo, stablehlo.AndOp, "bool"),
        ],
    ),
    **_cases(
        "hlo-gather-is-gather",
        {
            "rows": partial(hlo_gather, (5, 3), (2, 4, 1), (2, 4, 3), (0,), (1, 3), (2,), (0,)),
            "patches": partial(
                hlo_gather, (4, 3, 6), (2, 5), (2, 2, 5, 3), (2, 0), (2, 2, 3), (0, 1, 3), (), 0
            ),
            "columns": partial(hlo_gather, (3, 7), (4, 1), (3, 4), (1,), (3, 1), (0,), (1,)),
        },
    ),
}
"""The name of a rule, and what makes a model for it."""
