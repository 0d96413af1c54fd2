"""Ops that make tensors, tell their shapes, or rearrange them whole."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, TensorFacts
from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import conjugate
from xtac.dialects.tf.kernels.forms import Filler
from xtac.dialects.tf.kernels.tensor import (
    INT32,
    DType,
    Tensor,
    broadcast,
    broadcast_in_dim,
    constant,
    convert,
    full,
    where,
)

IDENTITIES = "Identity IdentityN Snapshot StopGradient PreventGradient XlaSharding DeepCopy"
IDENTITIES += " EnsureShape GuaranteeConst PlaceholderWithDefault DebugGradientIdentity"
IDENTITIES += " XlaOptimizationBarrier"

defines(IDENTITIES)(lambda *xs: list(xs))
defines("NoOp ControlTrigger")(lambda: None)
defines("ZerosLike")(lambda x: x.zeros_like())
defines("OnesLike")(lambda x: full(x.shape, 1, x.dtype))
defines("Fill")(lambda shape, value: broadcast(value, shape.ints()))
defines("BroadcastTo")(lambda x, shape: broadcast(x, shape.ints()))
defines("Rank")(lambda x: constant(x.rank, INT32))
defines("Transpose")(lambda x, order: m.transpose(x, [x.axis(axis) for axis in order.ints()]))
defines("ConjugateTranspose")(lambda x, order: m.transpose(conjugate(x), order.ints()))
defines("ReverseV2")(lambda x, axes: m.reverse(x, [x.axis(axis) for axis in axes.ints()]))
defines("ConcatV2")(lambda *xs: m.concatenate(xs[:-1], xs[0].axis(xs[-1].item())))
defines("Concat")(lambda axis, *xs: m.concatenate(xs, xs[0].axis(axis.item())))


@defines("Const")
def const(*, value: Array) -> Tensor:
    if not isinstance(value, np.ndarray):
        raise Unknown("its value is not a dense tensor")
    return constant(value)


@defines("Empty")
def empty(shape: Tensor, *, dtype: DType) -> Tensor:
    return full(shape.ints(), 0, dtype)


@defines("FakeParam")
def fake_param(*, result_type: TensorFacts, dtype: DType | None) -> Tensor:
    return Filler(tuple(max(n, 0) for n in result_type.shape or ()), dtype or INT32)


@defines("Shape ShapeN")
def shapes_of(*xs: Tensor, dtype: DType) -> list[Tensor]:
    return [constant(x.shape if isinstance(x, Tensor) else (), dtype) for x in xs]  # Or a list.


@defines("Size")
def size_of(x: Tensor, *, dtype: DType) -> Tensor:
    return constant(x.size, dtype)


@defines("ToBool")
def to_bool(x: Tensor) -> Tensor:
    return x.differs(0) if not x.rank else constant(x.size > 0)


@defines("BroadcastArgs")
def broadcast_args(x: Tensor, y: Tensor) -> Tensor:
    return constant(np.broadcast_shapes(tuple(x.ints()), tuple(y.ints())), x.dtype)


@defines("BroadcastGradientArgs")
def broadcast_gradient_args(x: Tensor, y: Tensor) -> list[Tensor]:
    """Gives, for each of two shapes, the axes over which its gradient must be summed."""
    rank = max(x.size, y.size)
    shapes = [[1] * (rank - t.size) + t.ints() for t in (x, y)]
    differ = shapes[0] != shapes[1]
    return [constant([i for i, n in enumerate(s) if n == 1 and differ], x.dtype) for s in shapes]


@defines("ConcatOffset")
def concat_offset(dimension: Tensor, *shapes: Tensor) -> list[Tensor]:
    unit = np.eye(shapes[0].size, dtype=int)[dimension.item()]
    starts = accumulate((s.ints()[dimension.item()] for s in shapes[:-1]), initial=0)
    return [constant(unit * start, shapes[0].dtype) for start in starts]


@defines("Range")
def arange(start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    first, last, delta = (t.known().item() for t in (start, limit, step))
    length = (
        len(range(first, last, delta)) if start.is_integer else math.ceil((last - first) / delta)
    )
    return start + m.iota([length], 0, start.dtype) * step


@defines("LinSpace")
def linspace(start: Tensor, stop: Tensor, number: Tensor) -> Tensor:
    n = number.item()
    return start + m.iota([n], 0, start.dtype) * ((stop - start) / max(n - 1, 1))


def _completed(lengths: Sequence[int], rest: int) -> list[int]:
    return [rest if n == -1 else n for n in lengths]


@defines("Reshape")
def reshape(x: Tensor, shape: Tensor) -> Tensor:
    given = math.prod(n for n in shape.ints() if n != -1)
    return m.reshape(x, _completed(shape.ints(), x.size // max(given, 1)))


@defines("ExpandDims")
def expand_dims(x: Tensor, axis: Tensor) -> Tensor:
    return m.expand(x, axis.item() % (x.rank + 1))


@defines("Squeeze")
def squeeze(x: Tensor, *, squeeze_dims: Sequence[int] = ()) -> Tensor:
    gone = [x.axis(axis) for axis in squeeze_dims] or [i for i, n in enumerate(x.shape) if n == 1]
    return m.reshape(x, [n for i, n in enumerate(x.shape) if i not in gone])


@defines("Pack")
def pack(*xs: Tensor, axis: int = 0) -> Tensor:
    axis %= xs[0].rank + 1
    packed = m.concatenate([m.expand(x, axis) for x in xs], axis)
    if packed.rank == 1:
        packed.parts = xs
    return packed


@defines("Unpack")
def unpack(x: Tensor, *, axis: int = 0) -> list[Tensor]:
    axis = x.axis(axis)
    return [
        squeeze(m.section(x, axis, i, i + 1), squeeze_dims=[axis]) for i in range(x.shape[axis])
    ]


def _split(x: Tensor, axis: int, lengths: Sequence[int]) -> list[Tensor]:
    if sum(lengths) != x.shape[axis]:
        raise ValueError(f"cannot split axis {axis} of {x} into {list(lengths)}")
    return [m.section(x, axis, *ends) for ends in pairwise(accumulate(lengths, initial=0))]


@defines("Split")
def split(dimension: Tensor, x: Tensor, *, result_count: int) -> list[Tensor]:
    axis = x.axis(dimension.item())
    return _split(x, axis, [x.shape[axis] // result_count] * result_count)


@defines("SplitV")
def split_v(x: Tensor, lengths: Tensor, dimension: Tensor) -> list[Tensor]:
    axis = x.axis(dimension.item())
    return _split(x, axis, _completed(lengths.ints(), x.shape[axis] - sum(lengths.ints()) - 1))


@defines("Tile")
def tile(x: Tensor, multiples: Tensor) -> Tensor:
    pairs = list(zip(multiples.ints(), x.shape, strict=True))
    spread = broadcast_in_dim(x, [n for pair in pairs for n in pair], range(1, 2 * x.rank, 2))
    return m.reshape(spread, [times * n for times, n in pairs])


def _pairs(padding: Tensor) -> list[tuple[int, int]]:
    flat = padding.ints()
    return list(zip(flat[::2], flat[1::2], strict=True))


@defines("Pad PadV2")
def pad(x: Tensor, padding: Tensor, value: Tensor | None = None) -> Tensor:
    return m.pad(x, _pairs(padding), value)


@defines("XlaPad")
def xla_pad(x: Tensor, value: Tensor, low: Tensor, high: Tensor, gaps: Tensor) -> Tensor:
    return m.pad(x, list(zip(low.ints(), high.ints(), strict=True)), value, gaps.ints())


@defines("MirrorPad")
def mirror_pad(x: Tensor, padding: Tensor, *, mode: str) -> Tensor:
    skip = int(mode == "REFLECT")
    for axis, (low, high) in enumerate(_pairs(padding)):
        end = x.shape[axis] - skip
        before, after = m.section(x, axis, skip, skip + low), m.section(x, axis, end - high, end)
        x = m.concatenate([m.reverse(before, [axis]), x, m.reverse(after, [axis])], axis)
    return x


@defines("MirrorPadGrad")
def mirror_pad_grad(dy: Tensor, padding: Tensor, *, mode: str) -> Tensor:
    skip = int(mode == "REFLECT")
    for axis, (low, high) in enumerate(_pairs(padding)):
        n = dy.shape[axis] - low - high
        before, middle, after = _split(dy, axis, [low, n, high])
        for edge, ends in ((before, (skip, n - skip - low)), (after, (n - skip - high, skip))):
            around = [ends if i == axis else (0, 0) for i in range(dy.rank)]
            middle = middle + m.pad(m.reverse(edge, [axis]), around) if edge.size else middle
        dy = middle
    return dy


@defines("OneHot")
def one_hot(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int = -1) -> Tensor:
    axis %= indices.rank + 1
    shape = (*indices.shape[:axis], depth.item(), *indices.shape[axis:])
    indices = convert(indices, INT32) if indices.dtype.itemsize < 4 else indices
    return where(m.iota(shape, axis, indices.dtype).equals(m.expand(indices, axis)), on, off)


@defines("SpaceToDepth")
def space_to_depth(x: Tensor, *, block_size: int, data_format: str = "NHWC") -> Tensor:
    axis, k = data_format.index("C"), block_size
    n, h, w, c = (x := m.move_axis(x, axis, 3)).shape
    blocks = m.transpose(m.reshape(x, (n, h // k, k, w // k, k, c)), (0, 1, 3, 2, 4, 5))
    return m.move_axis(m.reshape(blocks, (n, h // k, w // k, k * k * c)), 3, axis)


@defines("DepthToSpace")
def depth_to_space(x: Tensor, *, block_size: int, data_format: str = "NHWC") -> Tensor:
    axis, k = data_format.index("C"), block_size
    n, h, w, c = (x := m.move_axis(x, axis, 3)).shape
    blocks = m.transpose(m.reshape(x, (n, h, w, k, k, c // k**2)), (0, 1, 3, 2, 4, 5))
    return m.move_axis(m.reshape(blocks, (n, h * k, w * k, c // k**2)), 3, axis)


def _blocks_first(spatial: int, rank: int) -> list[int]:
    """From (batch, length, block, length, block, ..., rest) to (blocks, batch, lengths, rest)."""
    end = 2 * spatial + 1
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank)]


@defines("SpaceToBatchND")
def space_to_batch(x: Tensor, block: Tensor, padding: Tensor) -> Tensor:
    ks, rest = block.ints(), x.shape[block.size + 1 :]
    x = m.pad(x, [(0, 0), *_pairs(padding), *[(0, 0)] * len(rest)])
    lengths = [n // k for n, k in zip(x.shape[1:], ks, strict=False)]
    x = m.reshape(
        x, (x.shape[0], *(n for pair in zip(lengths, ks, strict=True) for n in pair), *rest)
    )
    shape = (x.shape[0] * math.prod(ks), *lengths, *rest)
    return m.reshape(m.transpose(x, _blocks_first(len(ks), x.rank)), shape)


@defines("BatchToSpaceND")
def batch_to_space(x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    ks, rest = block.ints(), x.shape[block.size + 1 :]
    batch = x.shape[0] // math.prod(ks)
    shape = (batch, *(n * k for n, k in zip(x.shape[1:], ks, strict=False)), *rest)
    x = m.reshape(x, (*ks, batch, *x.shape[1:]))
    x = m.reshape(m.transpose(x, np.argsort(_blocks_first(len(ks), x.rank)).tolist()), shape)
    return m.pad(x, [(0, 0), *((-a, -b) for a, b in _pairs(crops)), *[(0, 0)] * len(rest)])
