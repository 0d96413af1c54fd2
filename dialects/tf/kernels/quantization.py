"""Fake quantization: rounding floats to the steps that integers would have, for training."""

from __future__ import annotations

from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import floor, maximum, minimum
from xtac.dialects.tf.kernels.sums import reduce
from xtac.dialects.tf.kernels.tensor import Tensor, constant, where


def _nudged(low: Tensor, high: Tensor, bits: int, narrow: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the range, moved so that 0 is one of its steps, and the step."""
    first, last = int(narrow), (1 << bits) - 1
    step = (high - low) / (last - first)
    zero = minimum(maximum(floor(first - low / step + 0.5), first), last)
    return (first - zero) * step, (last - zero) * step, step


@defines("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def rounded(
    x: Tensor, least: Tensor, most: Tensor, *, num_bits: int = 8, narrow_range: bool = False
) -> Tensor:
    low, high, step = _nudged(least, most, num_bits, narrow_range)
    y = floor((maximum(minimum(x, high), low) - low) / step + 0.5) * step + low
    return where(least.equals(0) & most.equals(0), 0, y)


@defines("FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient")
def gradients(
    dy: Tensor,
    x: Tensor,
    least: Tensor,
    most: Tensor,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> list[Tensor]:
    """What lies beyond an end of the range goes to that end. A range of [0, 0] has no ends."""
    low, high, _ = _nudged(least, most, num_bits, narrow_range)
    beyond, axes = (x < low, x > high), range(x.rank - least.rank)
    ends = [reduce("add", where(side, dy, 0), axes) for side in beyond]
    return [where(beyond[0] | beyond[1], 0, dy), *ends]


@defines("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient")
def with_fixed_range(
    *xs: Tensor, min: float = -6, max: float = 6, num_bits: int = 8, narrow_range: bool = False
) -> Tensor:
    given = [*xs, *(constant(end, xs[0].dtype) for end in (min, max))]
    if len(xs) == 1:
        return rounded(*given, num_bits=num_bits, narrow_range=narrow_range)
    return gradients(*given, num_bits=num_bits, narrow_range=narrow_range)[0]
