"""Cutting strings into words, n-grams and characters, as the layers for text do."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import TensorFacts, numpy_dtype
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.strings import STRING, encoded
from xtac.dialects.tf.kernels.tensor import INT32, DType, Tensor, constant

_on_text = partial(defines, host_only="no device has strings")
_INT64 = np.dtype(np.int64)
_REPLACEMENT = 0xFFFD


def _items(rows: Sequence[Sequence[Any]], dtype: DType = STRING) -> Tensor:
    return constant(np.array([item for row in rows for item in row], dtype))


def _splits(rows: Sequence[Sequence[Any]], dtype: DType) -> Tensor:
    return constant([*accumulate(map(len, rows), initial=0)], dtype)


def _rows(values: Tensor, splits: Tensor) -> list[list[Any]]:
    return [values.known()[start:end].tolist() for start, end in pairwise(splits.ints())]


def _sparse(rows: Sequence[Sequence[bytes]]) -> list[Tensor]:
    places = np.reshape([(i, j) for i, row in enumerate(rows) for j in range(len(row))], (-1, 2))
    shape = len(rows), max(map(len, rows), default=0)
    return [constant(places, _INT64), _items(rows), constant(shape, _INT64)]


@_on_text("StringSplitV2")
def split(texts: Tensor, separator: Tensor, *, maxsplit: int = -1) -> list[Tensor]:
    """With no separator, what follows the last cut is an item, even if it is empty."""
    at = separator.known().item() or None
    rows = [text.split(at, maxsplit) if maxsplit else [text] for text in texts.known()]
    return _sparse([row + [b""] * (not at and 0 < maxsplit == len(row)) for row in rows])


@_on_text("StringSplit")
def split_at_any(texts: Tensor, delimiters: Tensor, *, skip_empty: bool = True) -> list[Tensor]:
    """With no delimiter, each byte is an item."""
    at = delimiters.known().item()
    pattern = re.compile(b"[%s]" % re.escape(at) if at else b"")
    rows = (pattern.split(text) if text else [] for text in texts.known())
    return _sparse([[x for x in row if x or (at and not skip_empty)] for row in rows])


@_on_text("StringNGrams")
def n_grams(
    words: Tensor,
    splits: Tensor,
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Tensor]:
    def joined(row: list[bytes], width: int) -> list[bytes]:
        pads = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        padded = [encoded(left_pad)] * pads + row + [encoded(right_pad)] * pads
        starts = range(len(padded) - width + 1)
        return [encoded(separator).join(padded[i : i + width]) for i in starts]

    def of_row(row: list[bytes]) -> list[bytes]:
        found = [gram for width in ngram_widths for gram in joined(row, width)]
        is_short = preserve_short_sequences and row and not found
        return joined(row, len(row) + 2 * pad_width) if is_short else found

    rows = [of_row(row) if words.size else [] for row in _rows(words, splits)]
    return [_items(rows), _splits(rows, splits.dtype)]


def _codec(encoding: str) -> str:
    if encoding.upper() not in ("UTF-8", "UTF8", "UTF-16-BE", "UTF-32-BE"):
        raise Unknown(f"the encoding must be UTF-8, UTF-16-BE or UTF-32-BE; it is {encoding}")
    return encoding


@_on_text("UnicodeDecode")
def decode(
    texts: Tensor,
    *,
    input_encoding: str,
    result_type: TensorFacts,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
) -> list[Tensor]:
    if replacement_char != _REPLACEMENT or replace_control_characters:
        raise Unknown("only U+FFFD can replace, and only what is invalid")
    rows = [[*map(ord, x.decode(_codec(input_encoding), errors))] for x in texts.known().flat]
    return [_splits(rows, numpy_dtype(result_type.kind)), _items(rows, INT32)]


@_on_text("UnicodeEncode")
def encode(
    codes: Tensor,
    splits: Tensor,
    *,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
) -> Tensor:
    def character(code: int) -> str:
        if 0 <= code < 0xD800 or 0xDFFF < code < 0x110000:
            return chr(code)
        if errors == "strict":
            raise ValueError(f"{code} is no character")
        return chr(replacement_char) if errors == "replace" else ""

    texts = ("".join(map(character, row)) for row in _rows(codes, splits))
    return _items([[text.encode(_codec(output_encoding)) for text in texts]])
