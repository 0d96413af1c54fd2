"""Telling a wrong result from one that the model itself leaves undecided.

An equation may round floats in another order. After FLOOR, a comparison, a QUANTIZE or a
cancellation, that can move an output past any tolerance. So the model is run again with errors
like those of its own ops: a few units in the last place of each float result and, where an op adds
terms up, of the sum of their magnitudes. An element is excused only for as far as that moves that
very element, and integer arithmetic is never shaken.
"""

import itertools
from functools import partial

import numpy as np

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.construction import all_ops, clone_op, insert_before, set_operand
from xtac.dialects.precision import Precision
from xtac.dialects.semantics import Unknown
from xtac.dialects.stablehlo.ops import Computation
from xtac.dialects.tensors import facts, numpy_dtype
from xtac.dialects.tfl.bodies import ops_run_by
from xtac.dialects.tfl.builder import Builder
from xtac.dialects.tfl.evaluation import evaluate
from xtac.passes.rewrites.engine.sharing import protect_shared_tensors

LARGEST = Precision.FP32.largest
_LAYERS = (
    *(tfl.Convolution, tfl.TransposeConvOp, tfl.Conv3DOp),
    *(tfl.FullyConnectedOp, tfl.BatchMatMulOp),
)
_SUMS = (
    *(*_LAYERS, tfl.SumOp, tfl.MeanOp, tfl.CumsumOp, tfl.AddNOp),
    *(tfl.AveragePool2DOp, tfl.ResizeBilinearOp),
)
_RANKINGS = (tfl.TopKV2Op, tfl.ArgReduction)
_OF_TIES = {Precision.FP32: 5e-5, Precision.FP16: 1e-2}
"""The tolerances leave open a choice among floats that are within them of each other."""
_CLAMPS = {"RELU": tfl.ReluOp, "RELU6": tfl.Relu6Op, "RELU_N1_TO_1": tfl.Relu1Op}
# In units of epsilon. A float32 kernel such as TANH takes several roundings to its result.
_OF_RESULT = {Precision.FP32: 8, Precision.FP16: 2}
_OF_ARITHMETIC = 1
_OF_TERMS = 1
_OF_RESULT_PER_TERM = 1 / 16
"""Equal terms all round the same way, so the error of a long sum grows with its length."""


def _is_float(x):
    return facts(x).kind == "float32"


def _make(b, kind, like, *operands, element="float32"):
    values = [b.constant(x, "float32") if isinstance(x, float) else x for x in operands]
    return b.ops(kind, *values, element=element, shapes=[facts(like).shape])[0]


def _edited(module, edit):
    """Return a copy with `edit(builder, op, x)` for each float `x` that an op computes.

    The copies of the module's own ops come with it.
    """
    module = clone_op(module)
    # LiteRT looks up the one op in the body of a StableHLO reduction, and runs no others.
    named = {x for op in all_ops(module) if isinstance(op, Computation) for x in ops_run_by(op)}
    ops = [op for op in all_ops(module) if op not in named]
    for op in ops:
        if not is_tensor_source(op) and isinstance(op, tfl.LiteOp) and not op.regions:
            b = Builder(partial(insert_before, op.next_op))
            for x in filter(_is_float, op.results):
                uses, y = list(x.uses), edit(b, op, x)
                for use in uses:
                    set_operand(use.operation, use.index, y)
    protect_shared_tensors(module)
    return module, set(ops)


def _overflowing(b, x):
    magnitude = _make(b, tfl.AbsOp, x, x)
    is_ordinary = _make(b, tfl.NotEqualOp, x, magnitude, LARGEST, element="bool")
    is_negative = _make(b, tfl.LessOp, x, x, 0.0, element="bool")
    infinity = _make(b, tfl.SelectV2Op, x, is_negative, -np.inf, np.inf)
    return _make(b, tfl.SelectV2Op, x, is_ordinary, x, infinity)


def _as_ieee(b, op, x):
    def marks(z):
        return _make(b, tfl.CastOp, z, _make(b, tfl.NotEqualOp, z, z, z, element="bool"))

    y, shapes = _overflowing(b, x), [facts(x).shape]
    if isinstance(op, tfl.MaximumOp | tfl.MinimumOp):
        met = _make(b, tfl.AddOp, x, *map(marks, op.operands))
    elif isinstance(op, tfl.MaxPool2DOp):
        (met,) = b.like(op, marks(op.input), shapes=shapes)
    elif isinstance(op, tfl.DepthwiseConv2DOp) and facts(op.filter).is_static:
        ones = np.ones(facts(op.filter).shape, np.float32)
        weights = b.constant(ones), b.constant(0 * ones[0, 0, 0])
        (met,) = b.like(op, marks(op.input), *weights, shapes=shapes)
    else:
        return y
    return _make(b, tfl.SelectV2Op, x, _make(b, tfl.CastOp, x, met, element="bool"), np.nan, y)


def unclamped(module):
    """Return a copy that keeps infinities and NaN, as XNNPACK and GPUs do.

    LiteRT's own arithmetic and layers give the largest float for an infinity, and its maxima,
    minima and depthwise layers may drop a NaN.
    """
    return _edited(module, _as_ieee)[0]


def _term_count(op):
    if isinstance(op, tfl.Reduction):
        return facts(op.input).size // max(facts(op.output).size, 1)
    if isinstance(op, tfl.BatchMatMulOp):
        return facts(op.x).shape[-2 if op.adj_x else -1]
    if isinstance(op, _LAYERS):
        return facts(op.operands[1]).size // max(facts(op.output).shape[-1], 1)
    return op.filter_height * op.filter_width if isinstance(op, tfl.Pool) else 1


def _chance(b, x, seed):
    """Numbers from -1 to 1, new on each run, that lean one way: equal values round alike."""

    def uniform(lengths, shape, seed2):
        options = {"element": "float32", "seed": seed, "seed2": seed2}
        return b.ops(tfl.RandomUniformOp, lengths, shapes=[shape], **options)[0]

    shape = facts(x).shape
    lengths = b.op(tfl.ShapeOp, x, element="int32", shape=[-1 if shape is None else len(shape)])
    both = _make(b, tfl.AddOp, x, uniform(lengths, shape, 1), uniform(b.ints([]), (), 2))
    centred = _make(b, tfl.SubOp, x, both, 1.0)
    return _make(b, tfl.Relu1Op, x, _make(b, tfl.MulOp, x, centred, 2.0))


def shaken(module, precision, series=0):
    """Return a copy that rounds differently on each run, and the copies of the module's ops."""
    seeds = itertools.count(1 + (series << 20))

    def shake(b, op, x):
        if isinstance(op, tfl.Movement | tfl.DequantizeOp) and precision is Precision.FP32:
            return x
        make, clamp = partial(_make, b), _CLAMPS.get(getattr(op, "fused_activation_function", ""))
        if clamp:
            op.fused_activation_function = "NONE"
        adds = isinstance(op, _SUMS) and not any(facts(y).quantization for y in op.operands)
        is_one_rounding = isinstance(op, tfl.Arithmetic) and precision is Precision.FP32
        share = (_OF_ARITHMETIC if is_one_rounding else _OF_RESULT[precision]) * precision.epsilon
        count = facts(x).shape[-1] if isinstance(op, tfl.Normalization) else adds * _term_count(op)
        share += abs(count) * _OF_RESULT_PER_TERM * Precision.FP32.epsilon
        magnitude = make(tfl.AbsOp, x, x)
        bound = make(tfl.MulOp, x, magnitude, share)
        if adds:
            terms = [make(tfl.AbsOp, y, y) if _is_float(y) else y for y in op.operands]
            (total,) = b.like(op, *terms, shapes=[facts(x).shape])
            cancelled = make(tfl.MulOp, x, total, _OF_TERMS * precision.epsilon)
            bound = make(tfl.AddOp, x, bound, cancelled)
        moved = make(tfl.AddOp, x, x, make(tfl.MulOp, x, bound, _chance(b, x, next(seeds))))
        is_finite = make(tfl.LessOp, x, magnitude, LARGEST, element="bool")
        y = make(tfl.SelectV2Op, x, is_finite, moved, x)
        return make(clamp, x, y) if clamp else y

    module, ops = _edited(module, shake)
    for op in all_ops(module):
        if isinstance(op, _RANKINGS) and _is_float(x := op.input):
            b = Builder(partial(insert_before, op))
            error = _make(b, tfl.MulOp, x, _chance(b, x, next(seeds)), _OF_TIES[precision])
            set_operand(op, 0, _make(b, tfl.MulOp, x, x, _make(b, tfl.AddOp, x, error, 1.0)))
    return module, ops


def _peak(array):
    return float(np.abs(array[np.abs(array) < LARGEST]).max(initial=0))


def _resize_overruns(op, image, size):
    """The integer kernel rounds its step to 10 bits, and does not clamp the nearer index."""
    if image.dtype.kind != "i" or op.align_corners:
        return False
    given, made = np.array(image.shape[1:3]), size.astype(np.int64)
    step = (1024 * given + made // 2) // made
    last = (made - 1) * step + (step // 2 - 512) * op.half_pixel_centers
    return (last // 1024 >= given).any()


def _ranks_windows(op):
    steps = ops_run_by(op) if isinstance(op, Computation) else ()
    names = [getattr(op, "reduce_function", ""), *(step.name.upper() for step in steps)]
    return any(name.endswith(("MAXIMUM", "MINIMUM")) for name in names)


def _keeps_small_squares(op, x):
    with np.errstate(all="ignore"):
        squares = np.pad(op.alpha * x * x, [(0, 0)] * 3 + [(op.radius,) * 2])
        sums = np.lib.stride_tricks.sliding_window_view(squares, 2 * op.radius + 1, 3).sum(4)
        errors = np.maximum.accumulate(sums, 3) * Precision.FP32.epsilon
        return ((errors < 1e-5 * (op.bias + sums)) & (sums < LARGEST)).all()


def why_undefined(op, arrays):
    """Say why LiteRT does not handle the arrays of the operands of `op`, if it does not."""
    if isinstance(op, tfl.StridedSliceOp | tfl.MirrorPadOp):  # A resize can shorten their axes.
        try:
            evaluate(op, arrays)
        except Unknown:
            return "it reads past the end of its operand"
    if isinstance(op, tfl.ResizeBilinearOp) and _resize_overruns(op, *arrays):
        return "it reads past the end of its operand"
    floats = [a for x, a in zip(op.operands, arrays, strict=True) if _is_float(x)]
    if not floats or not op.results:
        return None
    x, result = floats[0].astype(np.float64), facts(op.results[0])
    if isinstance(op, tfl.QuantizeOp):
        if not (np.abs(x) / min(result.quantization.scales) < 2**31 - 2**17).all():
            return "it quantizes what no int32 holds"
    elif isinstance(op, tfl.CastOp) and (dtype := numpy_dtype(result.kind)).kind in "iu":
        if not ((np.iinfo(dtype).min - 1.0 < x) & (x < np.iinfo(dtype).max + 1.0)).all():
            return "it casts what the integer type does not hold"
    elif (isinstance(op, _RANKINGS) or _ranks_windows(op)) and np.isnan(x).any():
        return "it ranks NaN, which has no place in the order"
    elif isinstance(op, tfl.L2NormalizationOp):
        if _peak(x) ** 2 * x.shape[-1] >= LARGEST:
            return "the squares may overflow inside the kernel, which then gives zeros"
    elif isinstance(op, tfl.LocalResponseNormalizationOp):
        if not _keeps_small_squares(op, x):
            return "its running sum of squares loses small ones after large ones"
    elif isinstance(op, _SUMS):
        if any(facts(y).quantization for y in op.operands) and not (np.abs(x) < LARGEST).all():
            return "a hybrid layer quantizes what is not finite"
        factors = floats[:2] if isinstance(op, _LAYERS) else floats[:1]
        if np.prod([*map(_peak, factors)]) * _term_count(op) >= LARGEST:
            return "a sum may overflow, depending on the order of its terms"
    return None
