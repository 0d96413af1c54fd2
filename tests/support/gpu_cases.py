"""For each rule of the litert-gpu target, a small model that breaks it and one that keeps it."""

from dataclasses import dataclass

import numpy as np
from flatbuffers import flexbuffers
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FloatAttr, StringAttr, UnitAttr, f64
from xdsl.dialects.func import FuncOp

from support.custom_cases import flex
from support.gpu_values import LONG, applied, around, ints, masked, on, pool, top
from support.graphs import build, quantized, tensor
from xtac.dialects import tfl
from xtac.dialects.constants import IS_VARIABLE
from xtac.dialects.elements import from_array
from xtac.dialects.stablehlo import CompositeOp
from xtac.dialects.symbols import main_function
from xtac.dialects.tfl.attributes import ConstBytesAttr, SparseAxis, Sparsity, SparsityAttr
from xtac.dialects.tfl.range_analysis import STATED_RANGE

Q = quantized(0.02)
PER_CHANNEL = quantized([0.02, 0.03, 0.04, 0.05], axis=1)
SAME = {"padding": "SAME"}


@dataclass
class Input:
    shape: tuple
    of: object


class Weights(Input): ...


def x(*shape, of="float32"):
    return Input(shape, of)


def c(*shape, of="float32"):
    return Weights(shape, of)


def graph(body, *operands):
    """An operand is an input, a constant, or a list of integers."""

    def constant(b, operand):
        if not isinstance(operand, Weights):
            return b.ints(operand)
        stored = np.random.default_rng(0).uniform(1, 9, operand.shape)
        made = b.constant(stored, operand.of)
        return b.dequantize(made) if operand.of == "float16" else made

    def whole(b, *arguments):
        given = iter(arguments)
        return body(b, *(next(given) if type(o) is Input else constant(b, o) for o in operands))

    return build(whole, *(tensor(*o.shape, of=o.of) for o in operands if type(o) is Input))


def one(kind, *operands, **options):
    return graph(lambda b, *values: list(b.ops(kind, *values, **options)), *operands)


def twice(kind, operand, **options):
    return graph(lambda b, value: b.op(kind, value, value, **options), operand)


def composite(name, shape=(1, 4, 8)):
    options = {"composite_name": name, "decomposition": "parts", "shape": shape}
    module = graph(lambda b, *v: b.op(CompositeOp, *v, **options), x(*shape), c(shape[-1]))
    parts = one(tfl.MulOp, x(*shape), x(shape[-1])).body.block.first_op
    assert isinstance(parts, FuncOp)
    parts.detach()
    parts.sym_name, parts.sym_visibility = StringAttr("parts"), StringAttr("private")
    module.body.block.add_op(parts)
    return module


def power(exponent):
    return graph(lambda b, base: b.op(tfl.PowOp, base, b.constant(exponent)), x(1, 4, 6))


def one_hot(*shape, axis=-1):
    def body(b, indices):
        return b.op(tfl.OneHotOp, indices, b.ints(5), b.constant(2.0), b.constant(0.5), axis=axis)

    return graph(body, x(*shape, of="int32"))


def add_dequantized(*shape):
    return graph(lambda b, v, w: b.op(tfl.AddOp, v, b.dequantize(w)), x(*shape), c(*shape, of=Q))


def arg_max(kind):
    return graph(lambda b, v: b.op(tfl.ArgMaxOp, v, b.constant(1, kind), element="int32"), x(4, 8))


def slice_with(kind):
    return graph(lambda b, v: b.op(tfl.SliceOp, v, *[b.constant([1, 2], kind)] * 2), x(4, 6))


def first_half(b, value):
    return b.reshape(b.ops(tfl.SplitOp, b.ints(1), value, num_splits=2)[0], (12,))


def spectrogram(b, audio):
    options = flexbuffers.Dumps({"window_size": 4, "stride": 4, "magnitude_squared": True})
    made = b.op(tfl.CustomOp, audio, shape=(1, 2, 3))
    made.op.properties["custom_code"] = StringAttr("AudioSpectrogram")
    made.op.properties["custom_option"] = ConstBytesAttr(bytes(options))
    return made


def sparse_convolution(b, image, bias):
    shape = (4, 1, 1, 4)
    dense = [SparseAxis("DENSE", n, (), ()) for n in shape[:3]]
    diagonal = SparseAxis("SPARSE_CSR", 0, (0, 1, 2, 3, 4), (0, 1, 2, 3))
    properties = {
        "value": from_array(np.zeros(shape, np.float16), "float16"),
        "compressed_data": from_array(np.arange(1, 5, dtype=np.float16), "float16"),
        "s_param": SparsityAttr(Sparsity((0, 1, 2, 3), (), (*dense, diagonal))),
    }
    (sparse,) = b.insert(
        tfl.SparseConstOp.create(result_types=[tensor(*shape, of="float16")], properties=properties)
    )
    weights = b.dequantize(b.op(tfl.DensifyOp, sparse))
    return b.op(tfl.Conv2DOp, image, weights, bias, **SAME)


def reshape_to_own_shape(b, value):
    return b.op(tfl.ReshapeOp, value, b.op(tfl.ShapeOp, value, element="int32"), shape=(4, 6))


def tile_by_input(b, value, times):
    return b.op(tfl.TileOp, value, times, shape=(-1, -1))


def strided(begin, end, **masks):
    return one(tfl.StridedSliceOp, x(1, 4, 6), begin, end, [1, 1, 1], **masks)


def pad(*shape, axis, kind=tfl.PadOp, of="float32", **options):
    amounts = [[1, 1] if i == axis else [0, 0] for i in range(len(shape))]
    return one(kind, x(*shape, of=of), amounts, **options)


def conv(*weights):
    return one(tfl.Conv2DOp, x(1, 6, 6, 4), *weights, **SAME)


def depthwise(weights, multiplier):
    operands = x(1, 6, 6, 3), weights, c(weights.shape[-1])
    return one(tfl.DepthwiseConv2DOp, *operands, depth_multiplier=multiplier, **SAME)


def upsample(size, **options):
    operands = [1, size, size, 5], c(5, 3, 3, 3), x(1, 4, 4, 3)
    return one(tfl.TransposeConvOp, *operands, stride_h=2, stride_w=2, **SAME, **options)


def update(operand, part, start):
    return one(tfl.DynamicUpdateSliceOp, operand, part, start)


def lookup(table):
    return one(tfl.EmbeddingLookupOp, x(5, of="int32"), table, element="float32")


def select(condition, choice):
    return one(tfl.SelectV2Op, x(*condition, of="bool"), x(2, 4, 6), x(*choice))


def dense(*operands, **options):
    return one(tfl.FullyConnectedOp, *operands, **options)


def gather(params, indices, **options):
    return one(tfl.GatherOp, params, indices, axis=1, **options)


def normalised(channels):
    def body(b, image, deviation, *weights):
        return b.op(tfl.Conv2DOp, b.op(tfl.DivOp, image, deviation), *weights, **SAME)

    return graph(body, x(1, 4, 4, channels), c(channels), c(2, 1, 1, channels), c(2))


def stated(module, low, high, index=0):
    """State the range of an input, as --input-range does."""
    main = main_function(module)
    ends = ArrayAttr([FloatAttr(float(end), f64) for end in (low, high)])
    held = [{STATED_RANGE: ends} if i == index else {} for i in range(len(main.args))]
    main.arg_attrs = ArrayAttr(map(DictionaryAttr, held))
    return module


def pooled_after(padding):
    def body(b, image):
        window = {"filter_height": 3, "filter_width": 3, "padding": "VALID"}
        return b.op(tfl.AveragePool2DOp, b.op(tfl.PadOp, image, b.ints(padding)), **window)

    return graph(body, x(1, 4, 4, 4))


def pad_rows(value):
    def body(b, image):
        amounts = b.ints([(0, 0), (0, 3), (0, 0), (0, 0)])
        padded = b.op(tfl.PadV2Op, image, amounts, b.constant(value))
        return b.op(tfl.MaximumOp, padded, b.constant(-5.0))

    return graph(body, x(1, 4, 4, 5))


def parity(stride):
    def body(b, v):
        rows = b.op(tfl.MulOp, b.op(tfl.FloorOp, b.op(tfl.Relu1Op, v)), b.constant(float(stride)))
        places = b.cast(b.op(tfl.SubOp, rows, b.constant(1.0)), "int32")
        return b.op(tfl.FloorModOp, places, b.ints(2))

    return graph(body, x(1, 8))


def log_above(floor):
    return graph(lambda b, v: b.op(tfl.LogOp, b.op(tfl.MaximumOp, v, b.constant(floor))), x(1, 8))


def hashed(factor):
    def body(b, keys):
        return b.op(tfl.FloorModOp, b.op(tfl.MulOp, keys, b.ints(factor)), b.ints(7))

    return graph(body, x(1, 8, of="int32"))


def biased_upsample(bias):
    operands = [1, 8, 8, 5], c(5, 2, 2, 3), x(1, 4, 4, 3), bias
    return one(tfl.TransposeConvOp, *operands, stride_h=2, stride_w=2, **SAME)


def value_cases():
    """Return {rule's function: (a maker of a model and its bad inputs, a range that is safe)}."""
    image = around(-3e4, 1e3, 1, 4, 4, 4)
    start = ints([0, -1, 0, 0])
    return {
        "cast_does_not_wrap": (
            lambda: on(lambda b, v: b.cast(b.cast(v, "uint8"), "int32"), ints(LONG)),
            (0, 255),
        ),
        "pool_stays_above_its_start": (lambda: on(pool, image), (-10000, 1)),
        "compared_channels_are_finite": (
            lambda: applied(tfl.ReduceMaxOp, masked(8, 8), extra=[[1]]),
            (-65504, 65504),
        ),
        "ranked_values_beat_the_start": (
            lambda: on(lambda b, v: top(b, v, 7)[1], masked(2, 8)),
            (-65000, np.inf),
        ),
        "start_needs_no_clamp": (
            lambda: applied(tfl.DynamicUpdateSliceOp, image, -image[:, :2], start),
            (0, 99, 2),
        ),
    }


def keeps_state(b, value, weights, recurrent, bias):
    state = b.constant(np.zeros((1, 4)), "float32")
    state.owner.attributes[IS_VARIABLE] = UnitAttr()
    return b.op(tfl.RNNOp, value, weights, recurrent, bias, state, shape=(1, 4))


def cases():
    """Return {rule's function: (a model that breaks it, a model that is taken whole)}."""
    tanh, start = one(tfl.TanhOp, x(4, 6)), x(3, of="int32")
    unsigned = quantized(0.02, 128, signed=False)
    plain_conv, plain_dense = conv(c(6, 3, 3, 4), c(6)), dense(x(4, 6), c(5, 6), c(5))
    plain_update = stated(update(x(1, 4, 6), x(1, 2, 6), start), 0, 1, 2)
    plain_gather = gather(x(2, 4, 6), [3, 0])
    return {
        "late_size": (graph(tile_by_input, x(4, 6), x(2, of="int32")), one(tfl.TileOp, x(4), [2])),
        "no_tensor_is_variable": (graph(keeps_state, x(1, 6), c(4, 6), c(4, 4), c(4)), tanh),
        "has_a_kernel": (one(tfl.LogSoftmaxOp, x(4, 6)), one(tfl.SoftmaxOp, x(4, 6))),
        "has_no_adjoint": tuple(
            one(tfl.BatchMatMulOp, x(2, 4, 4), x(2, 4, 4), adj_y=flag) for flag in (True, False)
        ),
        "constant_factor_is_a_matrix": tuple(
            one(tfl.BatchMatMulOp, x(1, 4, 8), c(*s)) for s in ((1, 8, 4), (8, 4))
        ),
        "joined_constants_have_rank_4": tuple(
            one(tfl.ConcatenationOp, x(*s), c(*s), axis=1) for s in ((1, 2, 4), (1, 2, 3, 4))
        ),
        "transpose_is_old": tuple(
            one(tfl.TransposeOp, x(4, 8, of=k), [1, 0]) for k in ("float16", "float32")
        ),
        "rank_at_most_4": (one(tfl.TanhOp, x(1, 2, 3, 4, 5)), one(tfl.TanhOp, x(2, 3, 4, 5))),
        "kinds_have_kernels": tuple(one(tfl.NegOp, x(4, of=k)) for k in ("int64", "int32")),
        "version_is_known": (upsample(8, fused_activation_function="RELU"), upsample(8)),
        "activations_have_one_scale": tuple(
            one(tfl.ReshapeOp, x(2, 4, of=q), [2, 4]) for q in (PER_CHANNEL, Q)
        ),
        "data_is_computed": (one(tfl.TanhOp, c(4, 6)), tanh),
        "parameters_are_constant": (
            graph(reshape_to_own_shape, x(4, 6)),
            one(tfl.ReshapeOp, x(4, 6), [6, 4]),
        ),
        "not_all_constant": (one(tfl.AddOp, c(1, 4), c(4)), one(tfl.AddOp, x(1, 4), c(4))),
        "adds_two": tuple(one(tfl.AddNOp, *[x(4, 6)] * n) for n in (3, 2)),
        "operands_differ": (twice(tfl.MaximumOp, x(4, 6)), twice(tfl.MulOp, x(4, 6))),
        "scalars_are_constant": (one(tfl.MulOp, x(4, 6), x()), one(tfl.MulOp, x(4, 6), x(1))),
        "single_constants_convert": tuple(
            one(tfl.LogicalOrOp, x(1, 4, of="bool"), c(*s, of="bool")) for s in ((), (1, 4))
        ),
        "slope_fits": tuple(one(tfl.PReluOp, x(1, 2, 4, 6), c(n)) for n in (1, 6)),
        "choices_do_not_broadcast": (select((2, 4, 6), (6,)), select((2, 4, 6), ())),
        "dequantized_constant_is_a_matrix": (add_dequantized(6), add_dequantized(1, 6)),
        "dequantized_tensor_has_a_scale": tuple(
            one(tfl.DequantizeOp, x(4, of=k), element="float32") for k in ("float16", Q)
        ),
        "axes_are_int32": (arg_max("int64"), arg_max("int32")),
        "needs_tensorflow": (graph(lambda b, v: flex(b, "Erf", v), x(2, 4)), tanh),
        "custom_op_is_known": (graph(spectrogram, x(8, 1)), tanh),
        "reads_nothing_densified": (graph(sparse_convolution, x(1, 6, 6, 4), c(4)), plain_conv),
        "amounts_are_int32": (slice_with("int64"), slice_with("int32")),
        "parts_are_used": tuple(graph(first_half, x(4, 6, of=k)) for k in (Q, "float32")),
        "quantized_ranks_agree": tuple(
            one(tfl.AddOp, x(4, 6, of=Q), x(*s, of=Q), element=quantized(0.04))
            for s in ((6,), (1, 6))
        ),
        "reduces_an_axis": (one(tfl.SumOp, x(), [0]), one(tfl.SumOp, x(4), [0])),
        "constants_have_one_scale": tuple(
            gather(c(2, 4, of=q), x(3, of="int32"), element=Q) for q in (PER_CHANNEL, Q)
        ),
        "pads_an_image": (pad(4, 6, axis=1), pad(1, 4, 6, axis=1)),
        "reflects": tuple(
            pad(1, 4, 6, axis=1, kind=tfl.MirrorPadOp, mode=m) for m in ("SYMMETRIC", "REFLECT")
        ),
        "transposes_a_matrix": (
            one(tfl.TransposeOp, x(4), [0]),
            one(tfl.TransposeOp, x(4, 6), [1, 0]),
        ),
        "blocks_are_not_trivial": tuple(
            one(tfl.SpaceToDepthOp, x(1, 4, 4, 3), block_size=n) for n in (1, 2)
        ),
        "keeps_its_axes": tuple(strided([0, 1, 0], [1, 2, 6], shrink_axis_mask=m) for m in (2, 0)),
        "stays_within_bounds": tuple(strided([0, 1, 0], [1, n, 6]) for n in (99, 4)),
        "indices_are_a_vector": (gather(x(2, 4, 6), [[3, 0]]), plain_gather),
        "gathers_its_own_type": tuple(
            gather(c(2, 4, of=k), x(3, of="int32")) for k in ("float16", "float32")
        ),
        "table_is_readable": (lookup(x(4, 6)), lookup(c(4, 6))),
        "start_is_computed": (update(x(1, 4, 6), x(1, 2, 6), [0, 1, 0]), plain_update),
        "hot_axis_is_last": (one_hot(4, axis=0), one_hot(4)),
        "two_runtime_operands": (conv(x(6, 3, 3, 4), x(6)), conv(x(6, 3, 3, 4), c(6))),
        "multiplier_is_true": (depthwise(x(1, 3, 3, 6), 1), depthwise(c(1, 3, 3, 6), 2)),
        "weights_are_signed": (
            dense(x(4, 6, of=unsigned), c(5, 6, of=unsigned)),
            dense(x(4, 6), c(5, 6, of=Q)),
        ),
        "left_is_computed": tuple(one(tfl.BatchMatMulOp, k(4, 6), x(6, 5)) for k in (c, x)),
        "batches_agree": tuple(one(tfl.BatchMatMulOp, x(2, 4, 6), x(n, 6, 5)) for n in (1, 2)),
        "beta_is_1": tuple(one(tfl.SoftmaxOp, x(4, 6), beta=beta) for beta in (2.0, 1.0)),
        "composite_is_known": (composite("example.scale"), tanh),
        "composite_does_not_crash": (composite("odml.rms_norm"), tanh),
        "reads_each_once": (
            twice(tfl.BatchMatMulOp, x(1, 2, 4, 4)),
            twice(tfl.ConcatenationOp, x(4, 4)),
        ),
        "data_is_not_constant": tuple(one(tfl.UnpackOp, k(2, 4), num=2) for k in (c, x)),
        "bias_is_constant": (conv(c(6, 3, 3, 4), x(6)), plain_conv),
        "runtime_filter_is_plain": (depthwise(x(1, 3, 3, 6), 2), depthwise(x(1, 3, 3, 3), 1)),
        "permutation_is_positive": tuple(one(tfl.TransposeOp, x(4, 6), [n, 0]) for n in (-1, 1)),
        "dequantized_constant_lines_up": (add_dequantized(4, 6), add_dequantized(3, 2, 4, 6)),
        "table_is_a_matrix": (lookup(c(2, 4, 6)), lookup(c(2, 4))),
        "full_slope_has_no_batch": tuple(
            one(tfl.PReluOp, x(n, 2, 4, 6), c(2, 4, 6)) for n in (3, 1)
        ),
        "constant_lines_up": tuple(one(tfl.AddOp, x(n, 4, 6), c(n, 4, 6)) for n in (2, 1)),
        "condition_lines_up": (select((6,), (2, 4, 6)), select((1, 1, 6), (2, 4, 6))),
        "base_is_not_read_as_power": tuple(
            graph(lambda b, v, n=n: b.op(tfl.PowOp, b.constant(n), v), x(1, 4, 6))
            for n in (2.0, 4.0)
        ),
        "power_keeps_its_sign": (power(5.0), power(3.0)),
        "batch_is_not_padded": (pad(1, 2, 4, 6, axis=0), pad(2, 2, 4, 6, axis=0)),
        "pads_real_numbers": tuple(pad(1, 2, 4, 6, axis=1, of=k) for k in ("int32", Q)),
        "joins_something": tuple(
            one(tfl.ConcatenationOp, *[x(1, 4, 6)] * n, axis=1) for n in (1, 2)
        ),
        "reads_a_matrix": (one(tfl.SoftmaxOp, x(6)), one(tfl.SoftmaxOp, x(1, 6))),
        "depth_is_last_axis": (dense(x(1, 2, 3, 4), c(5, 24), c(5)), plain_dense),
        "groups_are_constant": tuple(conv(k(6, 3, 3, 2), c(6)) for k in (x, c)),
        "point_filter_is_plain": (depthwise(c(1, 1, 1, 6), 2), depthwise(c(1, 1, 1, 3), 1)),
        "crops_as_it_would_pad": (upsample(7), upsample(8)),
        "ranks_several": tuple(
            stated(one(tfl.TopKV2Op, x(2, n), 1, element=["float32", "int32"]), -1, 1)
            for n in (1, 4)
        ),
        "integers_are_not_clamped": tuple(
            one(tfl.AddOp, *[x(1, 4, 4, of="int32")] * 2, fused_activation_function=activation)
            for activation in ("RELU", "NONE")
        ),
        "sums_plainly": tuple(one(tfl.CumsumOp, x(1, 4, 6), 1, exclusive=e) for e in (True, False)),
        "channels_fill_their_slices": tuple(one(tfl.ReverseV2Op, x(2, n), [1]) for n in (6, 8)),
        "update_lines_up": (update(x(2, 4, 6), x(1, 3, 5), start), plain_update),
        "gathers_without_batch": (gather(x(3, 4, 6), x(3, of="int32"), batch_dims=1), plain_gather),
        "bias_goes_with_constant_weights": (dense(x(4, 6), x(5, 6), c(5)), dense(x(4, 6), x(5, 6))),
        "spare_lanes_are_finite": (normalised(3), normalised(4)),
        "spare_lanes_cannot_win": tuple(
            one(tfl.ArgMaxOp, x(32, n), 1, element="int32") for n in (3, 4)
        ),
        "whole_floats_are_counted": (parity(4096), parity(1024)),
        "floor_does_not_vanish": (log_above(1e-10), log_above(1e-3)),
        "padding_is_finite": (pad_rows(-np.inf), pad_rows(-2.0)),
        "merged_padding_is_neutral": (
            pooled_after([(0, 0), (1, 1), (1, 1), (0, 0)]),
            pooled_after([(0, 0), (1, 1), (1, 1), (0, 4)]),
        ),
        "transposed_bias_is_constant": (biased_upsample(x(5)), biased_upsample(c(5))),
        "scalar_survives_float": (hashed(2**24 + 1), hashed(2**24 + 2)),
        **{
            name: (make()[0], stated(make()[0], *safe))
            for name, (make, safe) in value_cases().items()
        },
        "indices_line_up": (one_hot(1, 4, 6), one_hot(4, 1, 6)),
    }
