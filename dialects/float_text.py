"""Floats written as MLIR writes them, so that existing CHECK lines match."""

import math
from decimal import ROUND_HALF_UP, Context, Decimal

from xdsl.dialects.builtin import AnyFloat

# The decimal digits that identify every value of a type, by its width in bits.
_DIGITS = {64: 17, 32: 9, 16: 5, 8: 3}
_CONTEXTS = {digits: Context(digits, ROUND_HALF_UP) for digits in (6, *_DIGITS.values())}
_MOST_PADDING_ZEROS = 3


def format_float(value: float, type: AnyFloat) -> str:
    """Return a literal that reads back as exactly `value`."""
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
    numerator, denominator = abs(value).as_integer_ratio()
    places = denominator.bit_length() - 1
    whole = numerator * 5**places
    cut = max(whole.bit_length() - (precision * 196 + 58) // 59, 0) * 59 // 196
    sign = "-" if math.copysign(1, value) < 0 else ""
    return Decimal(f"{sign}{whole // 10**cut}e{cut - places}").normalize(_CONTEXTS[precision])


def _all_digits(value: float, precision: int) -> str:
    rounded = _rounded(value, precision)
    digits = len(rounded.as_tuple().digits)
    power = rounded.adjusted()
    if -_MOST_PADDING_ZEROS <= power < min(digits + _MOST_PADDING_ZEROS, precision):
        return f"{rounded:f}"
    return f"{rounded:.{max(digits - 1, 1)}E}"
