"""Complex tensors of a model, as operands and results of formulas."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_mutable
from xtac.dialects.semantics import Unknown, ranked_shape
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tf.kernels.tensor import Tensor
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.formulas.complex_numbers import Complex, as_complex, magnitude
from xtac.passes.rewrites.formulas.lowering import lowered

_T = TypeVar("_T")

_DEEPEST = 8
_MOVE_ONE_TENSOR = (
    *(tfl.Reshaping, tfl.TransposeOp, tfl.SliceOp, tfl.StridedSliceOp, tfl.GatherOp),
    *(tfl.BroadcastToOp, tfl.TileOp, tfl.PadOp, tfl.ReverseV2Op),
)


def _joined(b: Builder, real: Value, imaginary: Value) -> Value:
    """LiteRT has no op that makes a complex number, but it is stored as its two parts."""
    shape = ranked_shape(real)
    pairs = b.op(tfl.PackOp, real, imaginary, axis=len(shape), values_count=2)
    return b.op(tfl.BitcastOp, pairs, element="complex64", shape=shape)


def _known_parts(b: Builder, x: Value, depth: int = 0) -> list[Value] | None:
    """Return the parts of `x` as real arithmetic on what it is made of, if that can be done.

    An imaginary part that is zero is left out.
    """
    if (array := constant_array(x)) is not None:
        return [b.constant(part) for part in (array.real, array.imag)[: 1 + array.imag.any()]]
    op = x.owner
    if not isinstance(op, tfl.LiteOp) or depth > _DEEPEST or any(map(is_mutable, op.operands)):
        return None
    if isinstance(op, tfl.CastOp) and facts(op.input).kind == "float32":
        return [op.input]
    if isinstance(op, tfl.BitcastOp) and isinstance(pack := op.input.owner, tfl.PackOp):
        is_pair = facts(op.input).kind == "float32" and pack.axis in (-1, len(ranked_shape(x)))
        return list(pack.operands) if is_pair and len(pack.operands) == 2 else None
    if isinstance(op, tfl.MulOp) and op.fused_activation_function == "NONE":
        return _on_parts(b, lambda u, v: [u * v], op.operands, depth + 1)[0]
    if isinstance(op, _MOVE_ONE_TENSOR) and (parts := _known_parts(b, op.operands[0], depth + 1)):
        like = {"element": "float32", "shapes": [facts(x).shape]}
        return [b.like(op, part, *op.operands[1:], **like)[0] for part in parts]
    return None


def _parts(b: Builder, x: Value, depth: int) -> list[Value]:
    found = _known_parts(b, x, depth)
    return found or [b.op(kind, x, element="float32") for kind in (tfl.RealOp, tfl.ImagOp)]


def _on_parts(
    b: Builder, formula: Callable[..., Sequence[Tensor]], operands: Sequence[Value], depth: int
) -> list[list[Value]]:
    """Return each result of `formula` alone, or else as its two parts."""
    are_complex = [facts(x).kind == "complex64" for x in operands]
    split = [_parts(b, x, depth) if c else [x] for x, c in zip(operands, are_complex, strict=True)]
    counts: list[int] = []

    def on_reals(*reals: Tensor) -> list[Tensor]:
        pairs = zip(_grouped(reals, [*map(len, split)]), are_complex, strict=True)
        given = [Complex(xs[0], xs[1] if xs[1:] else None) if c else xs[0] for xs, c in pairs]
        results = [
            [as_complex(y).real, as_complex(y).imaginary] if y.dtype.kind == "c" else [y]
            for y in formula(*given)
        ]
        counts[:] = map(len, results)
        return [part for parts in results for part in parts]

    made = lowered(b, on_reals, [part for parts in split for part in parts])
    return list(_grouped(made, counts))


def _grouped(items: Sequence[_T], counts: Sequence[int]) -> Iterator[list[_T]]:
    rest = iter(items)
    return ([next(rest) for _ in range(count)] for count in counts)


def lowered_with_complex(
    b: Builder, formula: Callable[..., Sequence[Tensor]], operands: Sequence[Value]
) -> list[Value]:
    """As `lowered`, where operands and results may be complex64."""
    results = _on_parts(b, formula, operands, 0)
    return [_joined(b, *parts) if parts[1:] else parts[0] for parts in results]


def part_of(op: tfl.Unary, b: Builder) -> Value:
    """Return the result of a REAL, an IMAG or a COMPLEX_ABS. Raises `Unknown`."""
    if not _known_parts(b, op.input):
        raise Unknown("its operand is not made from real numbers")

    def part(x: Complex) -> list[Tensor]:
        if isinstance(op, tfl.ComplexAbsOp):
            return [magnitude(x)]
        return [x.real if isinstance(op, tfl.RealOp) else x.imaginary]

    return lowered_with_complex(b, part, [op.input])[0]
