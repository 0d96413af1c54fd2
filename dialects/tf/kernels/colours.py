"""Colour spaces, and the adjustments of images that are made in them. The last axis is colour."""

from __future__ import annotations

from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.elementwise import absolute, floor, maximum, minimum
from xtac.dialects.tf.kernels.shapes import pack, unpack
from xtac.dialects.tf.kernels.sums import reduce
from xtac.dialects.tf.kernels.tensor import Tensor, convert, where, widened


def _unit(x: Tensor) -> Tensor:
    return minimum(maximum(x, 0), 1)


def _hsv(rgb: Tensor) -> list[Tensor]:
    r, g, b = unpack(widened(rgb), axis=-1)
    value = maximum(maximum(r, g), b)
    spread = value - minimum(minimum(r, g), b)
    sixths = where(g.equals(value), (b - r) / spread + 2, (r - g) / spread + 4)
    hue = where(spread > 0, where(r.equals(value), (g - b) / spread, sixths) / 6, 0)
    return [where(hue < 0, hue + 1, hue), where(value > 0, spread / value, 0), value]


def _rgb(hue: Tensor, saturation: Tensor, value: Tensor) -> Tensor:
    sixths = hue * 6
    pure = absolute(sixths - 3) - 1, 2 - absolute(sixths - 2), 2 - absolute(sixths - 4)
    return pack(*((1 - saturation + saturation * _unit(x)) * value for x in pure), axis=-1)


defines("RGBToHSV")(lambda x: convert(pack(*_hsv(x), axis=-1), x.dtype))
defines("HSVToRGB")(lambda x: convert(_rgb(*unpack(widened(x), axis=-1)), x.dtype))


@defines("AdjustHue")
def adjust_hue(x: Tensor, delta: Tensor) -> Tensor:
    """The least and the greatest channel keep their values, also where those are negative."""
    hue, wide = _hsv(x)[0], widened(x)
    hue = hue + convert(delta, hue.dtype)
    low, high = (reduce(end, wide, [-1], keep=True) for end in ("minimum", "maximum"))
    one = hue.zeros_like() + 1
    return convert(low + (high - low) * _rgb(hue - floor(hue), one, one), x.dtype)


@defines("AdjustSaturation")
def adjust_saturation(x: Tensor, factor: Tensor) -> Tensor:
    hue, saturation, value = _hsv(x)
    return convert(_rgb(hue, _unit(saturation * convert(factor, hue.dtype)), value), x.dtype)


@defines("AdjustContrastv2")
def adjust_contrast(x: Tensor, factor: Tensor) -> Tensor:
    wide = widened(x)
    mean = reduce("add", wide, [-3, -2], keep=True) / (x.shape[-3] * x.shape[-2])
    return convert((wide - mean) * convert(factor, wide.dtype) + mean, x.dtype)
