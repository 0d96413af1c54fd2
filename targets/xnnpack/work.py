"""Which kernel runs an op, in XNNPACK or in LiteRT itself, and how much it has to do.

The amounts follow the kernels' loops: a short innermost loop is dear, and a matrix product works
on whole tiles. A profile gives the price of each amount.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_ints
from xtac.dialects.construction import operands_of
from xtac.dialects.stablehlo.ops import ReduceWindowOp
from xtac.dialects.tensors import Shape, Value, bits, dims, facts
from xtac.targets.costs import bytes_moved, multiplies
from xtac.targets.profiles import Amounts, Work
from xtac.targets.xnnpack.tensors import FLOATS, data_tensors, is_static, is_unpacking, kind

CACHE_BYTES = 1 << 20
_SHARED_CACHE_BYTES = 8 << 20
DEPTHWISE_TAPS = (4, 9, 25)
"""The filter sizes that have a kernel. A smaller filter is padded; a larger one has none."""
_CLAMPS = (tfl.ReluOp, tfl.Relu6Op, tfl.Relu1Op)
_WEIGHTED = (tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.BatchMatMulOp)
_COPIES = (tfl.SliceOp, tfl.StridedSliceOp, tfl.ConcatenationOp, tfl.SplitOp, tfl.SplitVOp)
_STACKS = (tfl.PackOp, tfl.UnpackOp, tfl.Padding, tfl.TileOp, tfl.BroadcastToOp, tfl.Lookup)
_FREE = Work(("free",), Amounts())


def device_work(op: Operation) -> Work:
    return _FREE if _is_absorbed(op) else _work(op, delegated=True)


def clamp_work(op: Operation) -> Work:
    """Return the second pass that XNNPACK makes for the fused activation of arithmetic."""
    if not isinstance(op, tfl.Arithmetic) or op.fused_activation_function == "NONE":
        return _FREE
    found = facts(op.output)
    kernel = f"{op.fused_activation_function} float32"
    # On 8-bit values it is a lookup, as TANH is.
    kernels = (kernel,) if found.kind in FLOATS else ("TANH int8",)
    return Work(kernels, Amounts(1, found.size, far_byte=max(2 * found.byte_size - CACHE_BYTES, 0)))


def host_work(op: Operation) -> Work:
    # Expanded weights are kept after the first call.
    return _FREE if is_unpacking(op) else _work(op, delegated=False)


def _is_absorbed(op: Operation) -> bool:
    """Say whether XNNPACK does `op` as it loads the model, or as part of a neighbour."""
    if isinstance(op, _CLAMPS):
        return isinstance(op.input.owner, (*_WEIGHTED[:3], tfl.Pool)) and op.input.has_one_use()
    if type(op) is tfl.ReshapeOp:  # In place, unless either tensor has to outlive the other.
        source, reader = op.input.owner, op.output.get_user_of_unique_use()
        is_private = isinstance(source, Operation) and op.input.has_one_use()
        # A lookup stays on the host, and the tensors that cross over have buffers of their own.
        is_inside = not isinstance(source, tfl.Lookup) and not isinstance(reader, ReturnOp)
        return is_private and is_inside and reader is not None
    if type(op) is tfl.SquareOp:
        return isinstance(op.output.get_user_of_unique_use(), tfl.MeanOp | tfl.SumOp)
    if type(op) is tfl.PadOp:
        amounts, reader = constant_ints(op.padding) or (), op.output.get_user_of_unique_use()
        is_border = len(amounts) == 8 and not any(amounts[:2] + amounts[6:])
        return is_border and isinstance(reader, tfl.Convolution)
    return type(op) is tfl.VarHandleOp or is_unpacking(op)


def _work(op: Operation, *, delegated: bool) -> Work:
    moved = bytes_moved(op)
    far = max(moved - CACHE_BYTES, 0)
    spilled = max(moved - _SHARED_CACHE_BYTES, 0)
    if spilled and isinstance(op, _WEIGHTED) and is_static(operands_of(op)[1]):
        spilled = max(spilled - facts(operands_of(op)[1]).byte_size, 0)
    tensors = data_tensors(op) if isinstance(op, tfl.LiteOp) and operands_of(op) else op.results
    if not tensors:
        return Work((), Amounts(1))
    try:
        if isinstance(op, _WEIGHTED):
            family, amounts = _product(op, delegated)
            data, weights = kind(tensors[0]), kind(operands_of(op)[1])
            type = "hybrid" if data in FLOATS and weights not in FLOATS else data
            kernels = (f"{family} {type}", f"{family} {_class(data)}")
            return Work(kernels, amounts._replace(far_byte=far), spilled)
        form, amounts = _loops(op, tensors)
    except (IndexError, ValueError, ZeroDivisionError):  # The shapes are unknown, or do not fit.
        return Work((), Amounts(1, moved / 8 + multiplies(op), far_byte=far), spilled)
    name = op.declaration.builtin if isinstance(op, tfl.LiteOp) else op.name
    if isinstance(op, tfl.DynamicUpdateSliceOp):  # Its time goes into one copy of the operand.
        name = "RESHAPE"
    data = kind(tensors[-1 if isinstance(op, tfl.Select) else 0])
    kernels = (f"{name}{form} {data}", f"{name}{form} {_class(data)}")
    return Work((*kernels, f"{name}{form} float32"), amounts._replace(far_byte=far), spilled)


def _class(kind: str) -> str:
    """Return the type whose kernels are most like those of `kind`."""
    return "int8" if bits(kind) <= 8 or kind == "int16" else "float32"


def _padded(length: int, tile: int) -> int:
    return -(-length // tile) * tile


def _product(op: Operation, delegated: bool) -> tuple[str, Amounts]:
    """Every form is `groups` products of [rows, taps * depth] by [taps * depth, columns]."""
    weights, result = dims(operands_of(op)[1]), dims(op.results[0])
    family, groups, taps, stored = "matmul", 1, 1.0, prod(weights)
    if isinstance(op, tfl.FullyConnectedOp):
        columns, depth = weights
    elif isinstance(op, tfl.BatchMatMulOp):
        depth, columns = weights[-2:][:: -1 if op.adj_y else 1]
        family = "matmul" if delegated and is_static(op.y) else "batch matmul"
        stored += 4 * op.adj_x * facts(op.x).size
    elif isinstance(op, tfl.TransposeConvOp):
        family, columns, depth = "transposed convolution", weights[0], weights[3]
        taps = -(-weights[1] // op.stride_h) * -(-weights[2] // op.stride_w)
        if delegated:  # Each phase has only its own taps.
            taps = weights[1] * weights[2] / (op.stride_h * op.stride_w)
    else:
        assert isinstance(op, tfl.Convolution)
        depth = weights[3] if isinstance(op, tfl.Conv2DOp) else 1
        groups = max(dims(op.input)[3] // depth, 1)
        columns, taps = result[3] // groups, weights[1] * weights[2]
        family = "convolution" if taps > 1 or not delegated else family
        if not delegated and groups > 1:
            family = "grouped convolution" if isinstance(op, tfl.Conv2DOp) else "depthwise"
            family += " multiplied" * (family == "depthwise" and columns > 1)
            return family, Amounts(1, prod(result) * taps * depth, prod(result[:3]) * taps)
        if delegated and depth == columns == 1 and taps <= DEPTHWISE_TAPS[-1]:
            tile, pixels = next(n for n in DEPTHWISE_TAPS if n >= taps), prod(result[:3])
            return f"depthwise {tile}", Amounts(1, pixels * _padded(groups, 8), pixels, 0, stored)
        family = "grouped convolution" if groups > 1 else family
    rows = prod(result) // columns
    if not delegated:
        steps = rows * taps * depth * columns
        return family, Amounts(1, steps, rows * taps * depth, prod(result), stored)
    is_float = kind(operands_of(op)[1]) in FLOATS
    wide, deep = (
        (_padded(columns, 16), depth) if is_float else (_padded(columns, 8), _padded(depth, 8))
    )
    return family, Amounts(1, rows * wide * taps * deep, rows * wide * taps, rows * wide, stored)


def _loops(op: Operation, tensors: Sequence[Value]) -> tuple[str, Amounts]:
    """Return what to add to the op's name to tell its kernels apart, and the amounts."""
    source, result = dims(tensors[0]), dims(tensors[-1])
    size = sum(facts(value).size for value in op.results) or prod(source)
    if isinstance(op, tfl.Binary | tfl.Select):
        shapes = [dims(value) for value in operands_of(op)]
        if all(other == result or prod(other) == 1 for other in shapes):
            # A select's time depends on how its branches are predicted, and hardly on its form.
            is_plain = isinstance(op, tfl.Select) or all(other == result for other in shapes)
            return "" if is_plain else " scalar", Amounts(1, size)
        return " broadcast", Amounts(1, size, size / _run(result, shapes))
    if isinstance(op, tfl.Reduction | tfl.ArgReduction):
        axes = {axis % len(source) for axis in constant_ints(operands_of(op)[1]) or ()}
        kept = tuple(1 if axis in axes else n for axis, n in enumerate(source))
        last = max((axis for axis, n in enumerate(source) if n > 1), default=0)
        form = " inner" if last in axes else " outer"
        return form, Amounts(1, prod(source), prod(source) / _run(source, [kept]), size)
    if isinstance(op, tfl.Pool):
        taps = op.filter_height * op.filter_width
        return "", Amounts(1, size * taps, size * taps / result[3], size)
    if isinstance(op, ReduceWindowOp):
        return "", Amounts(1, size * prod(op.window_dimensions))
    if isinstance(op, tfl.ReduceWindowOp):
        return "", Amounts(1, size * prod(constant_ints(op.window_shape) or ()))
    if isinstance(op, tfl.TransposeOp):
        run = _unmoved_run(source, constant_ints(op.perm) or ())
        if run > 1:
            return " rows", Amounts(1, size, size / run)
        shortest = min(next((n for n in reversed(s) if n > 1), 1) for s in (source, result))
        return "", Amounts(1, size, size / shortest)
    if isinstance(op, tfl.StridedSliceOp) and (constant_ints(op.strides) or (1,))[-1] != 1:
        return "", Amounts(1, size, size)
    if isinstance(op, (*_COPIES, *_STACKS)):
        # LiteRT's own kernels mostly go by the last axis, however much more is in one piece.
        return "", Amounts(1, size, size / _shared_run(source, result, op), size / result[-1])
    if isinstance(op, tfl.SoftmaxOp):  # A row waits for a last, partial vector of the one before.
        rows = size / result[-1]
        return "", Amounts(1, size, rows, rows * bool(result[-1] % 16))
    if isinstance(op, tfl.Normalization | tfl.Resize | tfl.SpaceToDepthOp | tfl.DepthToSpaceOp):
        block = getattr(op, "block_size", 1)
        return "", Amounts(1, size, size / min(source[-1], result[-1]) / block)
    return "", Amounts(1, 0 if isinstance(op, tfl.ShapeQuery) else size)


def _run(whole: Shape, parts: Sequence[Shape]) -> int:
    """Return how many of the last elements of `whole` have every part broadcast in one way."""
    run, pattern = 1, None
    for back, length in enumerate(reversed(whole), 1):
        if length > 1:
            here = [back <= len(part) and part[-back] > 1 for part in parts]
            if pattern not in (None, here):
                break
            run, pattern = run * length, here
    return run


def _unmoved_run(source: Shape, perm: Sequence[int]) -> int:
    """Return how many of the last elements a transpose keeps together."""
    order = [axis % len(source) for axis in perm if source[axis] > 1]
    run = 1
    for moved, original in zip(reversed(order), sorted(order, reverse=True), strict=True):
        if moved != original:
            break
        run *= source[moved]
    return run


def _shared_run(source: Shape, result: Shape, op: Operation) -> int:
    """Return how many elements a copy moves at once: up to the last axis that changes."""
    run = 1
    for before, after in zip(reversed(source), reversed(result), strict=False):
        if before != after:
            return run if isinstance(op, tfl.Lookup) else run * min(before, after)
        run *= before
    return run
