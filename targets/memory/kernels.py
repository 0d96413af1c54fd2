"""What each of TFLite Micro's reference kernels takes from the arena, on a 64-bit machine.

The numbers are the sizes of the kernels' structs. tests/conformance/test_arena.py checks each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_mutable
from xtac.dialects.tensors import Value, bits, dims, facts, is_absent, rank, scales

_Sizes: TypeAlias = tuple[Sequence[int], Sequence[int]]


class Needs(NamedTuple):
    options: int
    """The struct that the op's options are parsed into."""
    kept: Sequence[int]
    """Each buffer that its Init and Prepare keep for as long as the interpreter lives."""
    scratch: Sequence[int]
    """Each buffer that it has only while it runs."""


def _by_name(sizes: dict[int, str]) -> dict[str, int]:
    return {name: size for size, names in sizes.items() for name in names.split()}


_REDUCTIONS = "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL"
_OPTIONS = _by_name(
    {
        1: _REDUCTIONS,
        2: "CUMSUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        3: "BATCH_MATMUL",
        4: "ARG_MAX ARG_MIN CALL_ONCE DEPTH_TO_SPACE DIV L2_NORMALIZATION LEAKY_RELU MIRROR_PAD "
        "MUL SHAPE SOFTMAX SPACE_TO_DEPTH SPLIT SPLIT_V",
        8: "ADD CAST CONCATENATION GATHER IF PACK SUB UNPACK WHILE",
        12: "SVDF",
        16: "UNIDIRECTIONAL_SEQUENCE_LSTM VAR_HANDLE",
        20: "TRANSPOSE_CONV",
        24: "STRIDED_SLICE",
        28: "CONV_2D DEPTHWISE_CONV_2D",
        32: "FULLY_CONNECTED",
        36: "RESHAPE SQUEEZE",
        40: "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    }
)
_STATE = _by_name(
    {
        1: "SELECT_V2",
        4: "ASSIGN_VARIABLE L2_NORMALIZATION SPACE_TO_BATCH_ND VAR_HANDLE SignalPCAN",
        8: "CALL_ONCE IF RELU6 WHILE CIRCULAR_BUFFER SignalEnergy SignalFilterBankLog SignalWindow",
        12: "ethos-u",
        16: "EMBEDDING_LOOKUP LOGISTIC TANH",
        20: "HARD_SWISH MIRROR_PAD",
        24: "LEAKY_RELU",
        28: "ABS DIV PRELU RELU RSQRT",
        32: "AVERAGE_POOL_2D BATCH_MATMUL DEQUANTIZE EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL "
        "MAX_POOL_2D NOT_EQUAL QUANTIZE SignalDelay SignalIrfft SignalOverlapAdd",
        36: "MUL SVDF",
        40: "SignalFramer",
        44: _REDUCTIONS,
        48: "SignalRfft",
        52: "SUB",
        56: "PAD PADV2 SignalFilterBankSpectralSubtraction SignalStacker",
        60: "ADD",
        64: "SignalFilterBank",
        72: "FULLY_CONNECTED",
        80: "CONCATENATION CONV_2D DEPTHWISE_CONV_2D SOFTMAX",
        84: "STRIDED_SLICE",
        88: "TRANSPOSE_CONV",
        112: "SQUARED_DIFFERENCE TFLite_Detection_PostProcess",
        256: "ELU",
        688: "UNIDIRECTIONAL_SEQUENCE_LSTM",
    }
)
_INT8_STATE = {"ADD_N": 40, "CUMSUM": 36, "LOG_SOFTMAX": 40}
_more: dict[str, Callable[[Any], _Sizes]] = {}


def needs(op: Operation) -> Needs:
    """An op with no kernel needs nothing. A return stands for a RESHAPE that copies a result."""
    name = "RESHAPE" if type(op) is ReturnOp else tfl.builtin_name(op)
    kept: Sequence[int] = ()
    scratch: Sequence[int] = ()
    if name in _more:
        try:
            kept, scratch = _more[name](op)
        except (IndexError, ZeroDivisionError):  # The kernel refuses such operands.
            kept = ()
    if name in _STATE:
        kept = (_STATE[name], *kept)
    elif name in _INT8_STATE and facts(op.results[0]).kind == "int8":
        kept = (_INT8_STATE[name], *kept)
    return Needs(_OPTIONS.get(name, 0), kept, scratch)


def options_alignment(size: int) -> int:
    """Return the alignment of the options of this size: they hold flags, numbers or a pointer."""
    return 1 if size < 4 else 8 if size in (16, 32) else 4


def described_tensors(op: Operation) -> list[Value]:
    """Return the tensors that the op's Prepare has descriptions of, at most. Each is temporary."""
    tensors = [x for x in (*op.operands, *op.results) if not is_absent(x)]
    is_twice = isinstance(op, tfl.Conv2DOp | tfl.DepthwiseConv2DOp | tfl.TransposeConvOp)
    if is_twice or tfl.builtin_name(op) in _REDUCTIONS.split():
        return tensors * 2
    return tensors + tensors[:1]


def _kernel(names: str) -> Callable[[Callable[[Any], _Sizes]], None]:
    """Register what a kernel takes besides its state: what it keeps, and its scratch."""
    return lambda sizes: _more.update(dict.fromkeys(names.split(), sizes))


def _width(value: Value) -> int:
    return bits(facts(value).kind) // 8


def _shape_copy(value: Value) -> int:
    return 4 + 4 * rank(value)


def _unpacked(filter: Value) -> list[int]:
    return [facts(filter).size] if facts(filter).kind == "int4" else []


@_kernel("CONV_2D DEPTHWISE_CONV_2D")
def _convolution(op: tfl.Conv2DOp) -> _Sizes:
    """A multiplier and a shift for each channel, even in floats."""
    channels = dims(op.filter)[0 if type(op) is tfl.Conv2DOp else 3]
    return [4 * channels] * 2, _unpacked(op.filter)


@_kernel("TRANSPOSE_CONV")
def _transposed(op: tfl.TransposeConvOp) -> _Sizes:
    width = {"int8": 4, "int16": 8}.get(facts(op.input).kind)
    sums = [width * facts(op.results[0]).size] if width else []
    widened = [8 * facts(op.bias).size] if width == 8 and facts(op.bias).kind == "int16" else []
    return [4 * dims(op.weights)[0]] * 2, sums + widened


@_kernel("FULLY_CONNECTED")
def _fully_connected(op: tfl.FullyConnectedOp) -> _Sizes:
    channels = len(scales(op.filter))
    is_per_channel = channels > 1 and facts(op.input).kind != "float32"
    return [4 * channels] * 2 * is_per_channel, _unpacked(op.filter)


@_kernel("BATCH_MATMUL")
def _product(op: tfl.BatchMatMulOp) -> _Sizes:
    """It wants the rows of x and the columns of y, and keeps room to transpose either for good."""
    kept = [28] if facts(op.x).kind in ("int8", "int16") else []
    for side in [op.x] * op.adj_x + [op.y] * (not op.adj_y):
        kept += [24, _shape_copy(side), facts(side).byte_size]
    return [*kept, _shape_copy(op.results[0])], ()


@_kernel("DEPTH_TO_SPACE EMBEDDING_LOOKUP GATHER GATHER_ND L2_POOL_2D SPACE_TO_DEPTH")
def _reshaping(op: Operation) -> _Sizes:
    return [_shape_copy(op.results[0])], ()


@_kernel(_REDUCTIONS)
def _reduction(op: tfl.LiteOp) -> _Sizes:
    x, axes = op.operands[:2]
    has_sums = isinstance(op, tfl.MeanOp | tfl.SumOp) and facts(x).kind in ("int8", "int16")
    return (), [*[4 * facts(op.results[0]).size] * has_sums, 4 * rank(x), 4 * facts(axes).size]


@_kernel("ADD_N")
def _pointers(op: Operation) -> _Sizes:
    return (), [8 * len(op.operands)]


@_kernel("ethos-u")
def _npu_addresses(op: Operation) -> _Sizes:
    return (), [8 * (len(op.operands) + len(op.results))] * 2


@_kernel("TFLM_DECODE")
def _decoders(op: Operation) -> _Sizes:
    """At most: a decoder for each result, and the zero points that one for pruning keeps."""
    channels = [len(scales(x)) for x in op.results]
    return [8 * len(channels), *[80] * len(channels), *(n for n in channels if n > 1)], ()


@_kernel("MIRROR_PAD")
def _strides(op: tfl.MirrorPadOp) -> _Sizes:
    return (), [4 * rank(op.input)] * 2


@_kernel("SOFTMAX")
def _tables(op: tfl.SoftmaxOp) -> _Sizes:
    return [1026] * 2 * (facts(op.input).kind == "int16"), ()


@_kernel("SVDF")
def _svdf(op: tfl.SVDFOp) -> _Sizes:
    filters = 4 * dims(op.input)[0] * dims(op.feature_weights)[0]
    return (), [filters, filters // op.rank] if facts(op.input).kind == "int8" else [filters]


@_kernel("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(op: tfl.UnidirectionalSequenceLSTMOp) -> _Sizes:
    """Text may give a constant for a state. The file then has a variable tensor as well."""
    states = op.input_activation_state, op.input_cell_state
    made = [size for x in states if not is_mutable(x) for size in (24, facts(x).byte_size)]
    return made, [facts(states[0]).size * _width(states[1])] * 4


def _option(op: tfl.CustomOp, name: str) -> int:
    from flatbuffers import flexbuffers

    try:
        return max(int(flexbuffers.GetRoot(bytes(op.custom_option)).AsMap[name].AsInt), 0)
    except Exception:  # The library has no error of its own for bytes that are no flexbuffer.
        return 0


@_kernel("TFLite_Detection_PostProcess")
def _detections(op: tfl.CustomOp) -> _Sizes:
    boxes, scores = dims(op.operands[0])[1], dims(op.operands[1])
    most, classes = _option(op, "max_detections"), _option(op, "num_classes")
    rows = [1, 1, most, most, 1, most, max(classes, most), min(boxes, most)]
    return (), [boxes, 16 * boxes, 4 * scores[1] * scores[2], *(4 * boxes * n for n in rows)]


def _ring(samples: int) -> int:
    return 40 + 4 * samples


def _for_each_signal(op: Operation, size: int, *, axes: int = 1, lists: int = 2) -> list[int]:
    """Return lists of pointers, and a buffer for each signal. One has the last `axes` axes."""
    count = facts(op.operands[0]).size
    for length in dims(op.operands[0])[-axes:]:
        count //= length
    return [*[8 * count] * lists, count * (size + -size % 16)]


@_kernel("SignalDelay")
def _delay(op: tfl.CustomOp) -> _Sizes:
    return _for_each_signal(op, _ring(dims(op.operands[0])[-1] + _option(op, "delay_length"))), ()


@_kernel("SignalFramer")
def _framer(op: tfl.CustomOp) -> _Sizes:
    size, step = _option(op, "frame_size"), _option(op, "frame_step")
    return _for_each_signal(op, _ring(size + -size % step)), ()


@_kernel("SignalOverlapAdd")
def _overlap_add(op: tfl.CustomOp) -> _Sizes:
    frame = dims(op.operands[0])[-1] * _width(op.operands[0])
    return _for_each_signal(op, frame, axes=2, lists=1), ()


@_kernel("SignalStacker")
def _stacker(op: tfl.CustomOp) -> _Sizes:
    frames = 1 + _option(op, "stacker_left_context") + _option(op, "stacker_right_context")
    return [_ring(frames * _option(op, "num_channels"))], ()


@_kernel("SignalFilterBank")
def _filter_bank(op: tfl.CustomOp) -> _Sizes:
    return [8 * (_option(op, "num_channels") + 1)], ()


@_kernel("SignalFilterBankSpectralSubtraction")
def _noise_estimate(op: tfl.CustomOp) -> _Sizes:
    return [4 * _option(op, "num_channels")], ()


@_kernel("SignalRfft SignalIrfft")
def _spectrum(op: tfl.CustomOp) -> _Sizes:
    """KISS FFT's state: its twiddles and a work area, in complex numbers."""
    length, width = _option(op, "fft_length"), _width(op.operands[0])
    state = 288 + 2 * width * (length // 2 + length // 2 * 3 // 2)
    if op.custom_code == "SignalRfft":
        return [state], [length * width]
    return [state + 16 * (facts(op.operands[0]).kind == "float32")], ()
