"""Floats written as MLIR writes them, so that existing CHECK lines match."""

import math
import struct
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from xdsl.dialects.builtin import AnyFloat

# The decimal digits that identify every value of a type, by its width in bits.
_DIGITS = {64: 17, 32: 9, 16: 5, 8: 3}
_MOST_PADDING_ZEROS = 3


def format_float(value: float, type: AnyFloat) -> str:
    """Return a literal that reads back as exactly `value`."""
    return _format(struct.pack("<d", value), type)  # Bytes, because 0.0 == -0.0 as a key.


@lru_cache(maxsize=4096)
def _format(packed: bytes, type: AnyFloat) -> str:
    (value,) = struct.unpack("<d", packed)
    if math.isfinite(value):
        mantissa, exponent = f"{_rounded(value, 6):.6e}".split("e")
        short = f"{mantissa}e{int(exponent) if value else 0:+03}"
        if _reads_back(float(short), value, type):
            return short
        text = _all_digits(value, _DIGITS.get(type.bitwidth, 17))
        if "." in text:
            return text
    return "0x" + type.pack([value])[::-1].hex().upper()


def _reads_back(read: float, value: float, type: AnyFloat) -> bool:
    try:
        return type.unpack(type.pack([read]), 1)[0] == value
    except OverflowError:
        return False


def _rounded(value: float, precision: int) -> Decimal:
    """MLIR first cuts digits off, judging their number by the bits, and rounds what is left."""
    sign, digits, exponent = Decimal(value).as_tuple()
    whole = int("".join(map(str, digits)))
    cut = max(whole.bit_length() - (precision * 196 + 58) // 59, 0) * 59 // 196
    kept = Decimal((sign, digits[: len(digits) - cut], int(exponent) + cut))
    return kept.normalize(Context(precision, ROUND_HALF_UP))


def _all_digits(value: float, precision: int) -> str:
    rounded = _rounded(value, precision)
    digits = len(rounded.as_tuple().digits)
    power = rounded.adjusted()
    if -_MOST_PADDING_ZEROS <= power < min(digits + _MOST_PADDING_ZEROS, precision):
        return f"{rounded:f}"
    return f"{rounded:.{max(digits - 1, 1)}E}"
