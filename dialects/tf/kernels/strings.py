"""Ops on strings, which are arrays of `bytes` objects. Only the host has them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from xtac.dialects.tf.kernels import movement as m
from xtac.dialects.tf.kernels.definition import defines
from xtac.dialects.tf.kernels.fingerprint import fingerprint, sip_hash
from xtac.dialects.tf.kernels.tensor import DType, Tensor, apply

STRING = np.dtype(object)

_on_strings = partial(defines, host_only="no device has strings")


def _each(function: Callable[..., Any], xs: Sequence[Tensor], dtype: DType = STRING) -> Tensor:
    shape = np.broadcast_shapes(*(x.shape for x in xs))

    def compute(*arrays: Any) -> Any:
        columns = (np.broadcast_to(array, shape).ravel().tolist() for array in arrays)
        return np.array([function(*row) for row in zip(*columns, strict=True)], dtype).reshape(
            shape
        )

    return apply("host", compute, xs, shape, dtype)


def encoded(text: str | bytes) -> bytes:
    return text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text


@_on_strings("AsString")
def as_string(
    x: Tensor,
    *,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
) -> Tensor:
    if x.dtype.kind == "b":
        return _each(lambda truth: b"true" if truth else b"false", [x])
    letter = (
        "s"
        if x.dtype == STRING
        else "d"
        if x.is_integer
        else "g"
        if shortest
        else "e"
        if scientific
        else "f"
    )
    digits = f".{precision}" if precision >= 0 else ""
    form = f"%{fill}{width if width >= 0 else ''}{digits}{letter}".encode()
    return _each(lambda number: form % number, [x])


@_on_strings("StringToNumber")
def to_number(x: Tensor, *, dtype: DType) -> Tensor:
    def parse(text: bytes) -> float:
        try:
            return int(text) if dtype.kind in "iu" else float(text)
        except ValueError:
            raise ValueError(f"{text!r} is not a number of the type {dtype.name}") from None

    return _each(parse, [x], dtype)


@_on_strings("StringToHashBucketFast")
def hash_bucket(x: Tensor, *, num_buckets: int, dtype: DType) -> Tensor:
    return _each(lambda text: fingerprint(text) % num_buckets, [x], dtype)


@_on_strings("StringToHashBucketStrong")
def keyed_bucket(x: Tensor, *, num_buckets: int, key: Sequence[int], dtype: DType) -> Tensor:
    return _each(lambda text: sip_hash(text, *key) % num_buckets, [x], dtype)


@_on_strings("StringJoin")
def join(*xs: Tensor, separator: str = "") -> Tensor:
    return _each(lambda *parts: encoded(separator).join(parts), xs)


@_on_strings("ReduceJoin")
def reduce_join(x: Tensor, axes: Tensor, *, keep_dims: bool = False, separator: str = "") -> Tensor:
    gone = [x.axis(axis) for axis in reversed(axes.ints())]
    kept = [axis for axis in range(x.rank) if axis not in gone]
    shape = [1 if i in gone else n for i, n in enumerate(x.shape) if keep_dims or i in kept]

    def compute(a: Any) -> Any:
        rows = a.reshape(int(np.prod(shape)), -1)
        return np.array([encoded(separator).join(row) for row in rows], STRING).reshape(shape)

    return apply("host", compute, [m.transpose(x, kept + gone)], shape)


@_on_strings("StringLength")
def length(x: Tensor, *, dtype: DType, unit: str = "BYTE") -> Tensor:
    return _each(lambda s: len(s if unit == "BYTE" else s.decode(errors="replace")), [x], dtype)


@_on_strings("Substr")
def substring(x: Tensor, start: Tensor, size: Tensor, *, unit: str = "BYTE") -> Tensor:
    def cut(data: bytes, at: int, n: int) -> bytes:
        text = data if unit == "BYTE" else data.decode("utf-8", "surrogateescape")
        return encoded(text[at:][: n if n >= 0 else None])

    return _each(cut, [x, start, size])


def _regex(pattern: str) -> Any:
    """TensorFlow's patterns are RE2's, and many mean something else to Python's `re`."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(encoded(pattern), options)
    except re2.error as error:
        raise ValueError(f"the pattern is invalid: {os.fsdecode(error.args[0])}") from None


@_on_strings("StaticRegexReplace")
def regex_replace(x: Tensor, *, pattern: str, rewrite: str, replace_global: bool = True) -> Tensor:
    """An empty match counts neither where another ends, nor within a character."""
    regex, parts = _regex(pattern), re.split(rb"(?s)\\(.?)", encoded(rewrite))
    if not all(x == b"\\" or (x.isdigit() and int(x) <= regex.groups) for x in parts[1::2]):
        raise ValueError(f"each \\ in the rewrite needs a group's number or a \\; it is {rewrite}")

    def replaced(text: bytes) -> bytes:
        pieces, end = list[bytes](), 0
        for found in islice(regex.finditer(text), None if replace_global else 1):
            start = found.start()
            is_within = b"\x80" <= text[start : start + 1] < b"\xc0"
            if found[0] or not (is_within or (pieces and start == end)):
                pieces.append(text[end:start])
                for i, part in enumerate(parts):
                    pieces.append(found[int(part)] or b"" if i % 2 and part.isdigit() else part)
                end = found.end()
        return b"".join([*pieces, text[end:]])

    return _each(replaced, [x])


@_on_strings("StaticRegexFullMatch")
def regex_match(x: Tensor, *, pattern: str, dtype: DType) -> Tensor:
    regex = _regex(pattern)
    return _each(lambda text: regex.fullmatch(text) is not None, [x], dtype)


def _cased(name: str, method: str) -> None:
    @_on_strings(name)
    def cased(x: Tensor, *, encoding: str = "") -> Tensor:
        return _each(lambda s: encoded(getattr(s.decode() if encoding else s, method)()), [x])


_cased("StringLower", "lower")
_cased("StringUpper", "upper")
_on_strings("StringStrip")(lambda x: _each(bytes.strip, [x]))


def summary(array: Any, most: int = 3) -> str:
    """Return a tensor as `tf.print` shows it, with `most` elements at each end of an axis."""
    if not array.ndim:
        item = array.item()
        if isinstance(item, bytes):
            return item.decode(errors="replace")
        return f"{item:d}" if isinstance(item, int) else f"{item:.9g}"
    rows = [
        summary(array[i, ...], most)
        for i in range(len(array))
        if most < 0 or not most <= i < len(array) - most
    ]
    rows[most:most] = ["..."] * (len(rows) < len(array))
    return f"[{' '.join(rows)}]"


@_on_strings("StringFormat")
def format_string(
    *xs: Tensor, template: str = "%s", placeholder: str = "%s", summarize: int = 3
) -> Tensor:
    first, *rest = template.split(placeholder)

    def compute(*arrays: Any) -> Any:
        parts = (summary(array, summarize) + text for array, text in zip(arrays, rest, strict=True))
        return np.array(encoded(first + "".join(parts)), STRING)

    return apply("host", compute, xs, (), STRING)
