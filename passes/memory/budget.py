"""A budget of memory, as the user writes it."""

from __future__ import annotations

import re

LEAST = "min"

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?:([kKM])(?:i?B)?|B)?")
_UNITS = {None: 1, "k": 1 << 10, "K": 1 << 10, "M": 1 << 20}


def parse_budget(text: str) -> int | None:
    """Return the bytes, or None for `min`. Raises `ValueError`."""
    if text == LEAST:
        return None
    found = _SIZE.fullmatch(text)
    if not found or ("." in found[1] and not found[2]):
        raise ValueError(f"expected bytes, as in 40000, 256k or 1.5M, or {LEAST}; got '{text}'")
    return int(float(found[1]) * _UNITS[found[2]])
