"""Fitting arrays, as people save them, to the inputs of a program."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias, TypeVar

import numpy as np

from xtac.compiler.files.local import PathLike
from xtac.dialects.tensors import (
    DYNAMIC,
    XLA_KINDS,
    Array,
    Shape,
    bits,
    describe_shape,
    numpy_dtype,
    shapes_agree,
)
from xtac.passes.framework.diagnostics import CompileError

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any] | Array | PathLike
"""Arrays by name, arrays in order, the first array alone, or an .npz or .npy file."""

_Key = TypeVar("_Key")
_RESULT = re.compile(r"(out|final)\d*")
_UNNAMED = re.compile(r"arr_(\d+)")


@dataclass(frozen=True)
class Parameter:
    """An input of a program. `names` are all that it may be given as, `arg<i>` first."""

    names: tuple[str, ...]
    kind: str
    shape: Shape | None

    def __str__(self) -> str:
        also = f" or '{self.names[1]}'" if self.names[1:] else ""
        return f"{self.names[0]}{also} ({describe_shape(self.shape)} of {self.kind})"


class Layout(IntEnum):
    """How an array can stand for an input of 1x8x3, from the plainest reading to the boldest."""

    EXACT = 0  # 1x8x3
    UNBATCHED = 1  # 8x3
    STACKED = 2  # Nx1x8x3
    BATCHED = 3  # Nx8x3


@dataclass(frozen=True)
class Samples:
    """What one given array holds: arrays of the parameter's own type and shape."""

    key: str
    layout: Layout
    arrays: list[Array]


@dataclass(frozen=True)
class Binding:
    """For each call, the arrays that were given, by the position of their parameter."""

    calls: list[dict[int, Array]]
    layout: Layout

    def joined(self, results: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
        """Return the results of the calls, put together as their inputs were."""
        if self.layout < Layout.STACKED:
            return dict(results[0])
        joined = {}
        for name in dict.fromkeys(name for result in results for name in result):
            shapes = {np.shape(result[name]) if name in result else None for result in results}
            if len(shapes) > 1:
                raise CompileError(
                    f"the samples give '{name}' different shapes, so it cannot be stacked; "
                    "run them one at a time"
                )
            array = np.stack([result[name] for result in results])
            is_batch = self.layout is Layout.BATCHED and array.shape[1:2] == (1,)
            joined[name] = array[:, 0] if is_batch else array
        return joined


def named(inputs: Inputs | None, *, may_be_empty: bool = False) -> dict[str, Any]:
    """Return the arrays by name. Those that have none are `arr_<i>`, as `numpy.savez` has it."""
    if inputs is None or isinstance(inputs, Mapping):
        return dict(inputs or {})
    if isinstance(inputs, str | os.PathLike):
        from xtac.compiler.files.arrays import read_arrays

        return read_arrays(inputs, may_be_empty=may_be_empty)
    arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
    return {f"arr_{i}": array for i, array in enumerate(arrays)}


def bind(parameters: Sequence[Parameter], given: Mapping[str, Any]) -> Binding:
    """Return the calls of a program that needs all of its inputs."""
    keys = match(parameters, given)
    return binding_of({i: fit(key, given[key], parameters[i]) for i, key in keys.items()})


def bind_each(
    signatures: Mapping[_Key, Sequence[Parameter]], given: Mapping[str, Any]
) -> dict[_Key, Binding]:
    """Return the calls of each signature, with those of its inputs that are given.

    Signatures may share a name but not a shape. An array then goes to those that it fits most
    plainly. Of two arrays for one input, the one whose name fewer signatures share is taken.
    """
    owners = {
        key: {s: i for s, ps in signatures.items() if (i := _owner(ps, key)) is not None}
        for key in given
    }
    found: dict[_Key, dict[int, Samples]] = {signature: {} for signature in signatures}
    for key in sorted(given, key=lambda key: len(owners[key])):
        if not owners[key]:
            if _RESULT.fullmatch(key):
                continue
            names = dict.fromkeys(
                name for ps in signatures.values() for p in ps for name in p.names
            )
            known = ", ".join(names) or "none"
            raise CompileError(f"the inputs have an array '{key}'; the model's are {known}")
        fits: dict[_Key, Samples] = {}
        failures = []
        for signature, i in owners[key].items():
            try:
                if i in found[signature]:
                    raise _given_twice(found[signature][i].key, key)
                fits[signature] = fit(key, given[key], signatures[signature][i])
            except CompileError as error:
                failures.append(error.diagnostic.message)
        if not fits:
            raise CompileError("; or, for another signature, ".join(dict.fromkeys(failures)))
        plainest = min(samples.layout for samples in fits.values())
        for signature, samples in fits.items():
            if samples.layout is plainest:
                found[signature][owners[key][signature]] = samples
    return {signature: binding_of(samples) for signature, samples in found.items()}


def binding_of(given: Mapping[int, Samples]) -> Binding:
    """An input that has one sample is the same in every call."""
    several = [samples for samples in given.values() if len(samples.arrays) > 1]
    count = len(several[0].arrays) if several else 1
    for other in several:
        if len(other.arrays) != count:
            raise CompileError(
                f"the inputs must have as many samples as each other; '{several[0].key}' has "
                f"{count} and '{other.key}' has {len(other.arrays)}"
            )
    calls = [
        {i: given[i].arrays[n % len(given[i].arrays)] for i in sorted(given)} for n in range(count)
    ]
    return Binding(calls, max((s.layout for s in given.values()), default=Layout.EXACT))


def match(
    parameters: Sequence[Parameter], given: Iterable[str], optional: Container[int] = ()
) -> dict[int, str]:
    """Return the name under which each position is given. Results among the names are ignored."""
    expected = f"expected {', '.join(map(str, parameters)) or 'none'}"
    keys: dict[int, str] = {}
    for key in given:
        if (i := _owner(parameters, key)) is None:
            if not _RESULT.fullmatch(key):
                raise CompileError(f"it has no input '{key}'; {expected}")
        elif keys.setdefault(i, key) != key:
            raise _given_twice(keys[i], key)
    for i, parameter in enumerate(parameters):
        if i not in keys and i not in optional:
            raise CompileError(f"the input {parameter.names[0]} is not given; {expected}")
    return keys


def _given_twice(first: str, second: str) -> CompileError:
    return CompileError(f"one input is given twice, as '{first}' and as '{second}'")


def _owner(parameters: Sequence[Parameter], key: str) -> int | None:
    """`arg<i>` always means position i, even if another input has a tensor of that name."""
    firsts = [i for i, p in enumerate(parameters) if p.names[:1] == (key,)]
    if found := firsts or [i for i, p in enumerate(parameters) if key in p.names]:
        return found[0]
    return _owner(parameters, f"arg{unnamed[1]}") if (unnamed := _UNNAMED.fullmatch(key)) else None


def as_array(key: str, value: Any) -> Array:
    """Return a NumPy array in the machine's byte order, with any text as bytes."""
    try:
        array = np.asarray(value)
        if array.dtype.hasobject and all(isinstance(x, str | bytes) for x in array.flat):
            texts = [x.encode() if isinstance(x, str) else x for x in array.flat]
            array = np.array(texts, bytes).reshape(array.shape)
        array = np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array
    except (ValueError, TypeError, RuntimeError) as error:
        raise CompileError(f"the input '{key}' must be an array: {error}") from None
    if array.dtype == np.dtype("V2"):  # An .npz file has no name for bfloat16.
        return array.view(numpy_dtype("bfloat16"))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def fit(key: str, value: Any, parameter: Parameter) -> Samples:
    array = _converted(key, as_array(key, value), parameter.kind)
    layout = _layout(array.shape, parameter.shape)
    if layout is None:
        raise CompileError(
            f"the input '{key}' must have the shape {describe_shape(parameter.shape)}; "
            f"it has {describe_shape(array.shape)}"
        )
    leading = {
        Layout.EXACT: (None,),
        Layout.UNBATCHED: (None, None),
        Layout.BATCHED: np.s_[:, None],
    }
    stack = array[leading.get(layout, ())]
    return Samples(key, layout, [np.asarray(x, stack.dtype, order="C") for x in stack])


def _layout(given: Shape, wanted: Shape | None) -> Layout | None:
    if wanted is None or shapes_agree(given, wanted):
        return Layout.EXACT
    if wanted[:1] in ((1,), (DYNAMIC,)) and shapes_agree(given, wanted[1:]):
        return Layout.UNBATCHED
    if given and given[0]:
        if shapes_agree(given[1:], wanted):
            return Layout.STACKED
        if shapes_agree((1, *given[1:]), wanted):
            return Layout.BATCHED
    return None


def _converted(key: str, array: Array, kind: str) -> Array:
    """A float may be rounded to a narrower float. No other value may change."""

    def refusal(cause: str = "") -> CompileError:
        given = "string" if array.dtype.kind == "S" else array.dtype
        return CompileError(f"the input '{key}' must be of {kind}; it is of {given}{cause}")

    if kind == "string" and array.dtype.kind == "S":
        return array
    if not bits(kind) and kind not in XLA_KINDS:
        raise refusal()
    if array.dtype == (wanted := numpy_dtype(kind)):
        return array
    if array.dtype == np.dtype("V1") and wanted.itemsize == 1 and "float" in wanted.name:
        return array.view(wanted)  # An .npz file has no name for a float of one byte.
    if narrow := re.fullmatch(r"(u?)i(?:nt)?([24])", kind if array.dtype == np.dtype("V1") else ""):
        spare = 8 - int(narrow[2])  # Nor for an integer of fewer bits.
        return np.asarray(array.view(wanted) << spare >> spare)
    if re.fullmatch(r"u?int[24]", array.dtype.name):
        array = array.astype(np.int8)
    is_float = "float" in array.dtype.name or (array.dtype.kind == wanted.kind == "c")
    if not is_float and array.dtype.kind not in "iub":
        raise refusal()
    if wanted.kind in "iu" and wanted.itemsize <= 2:
        # These may mean real numbers or stored ones, and whole values do not tell which.
        if is_float:
            raise refusal(
                "; give the integers that the model reads, which for a quantized input are "
                "round(x / scale) + zero_point"
            )
        if (array.dtype.name, kind) == ("uint8", "int8"):
            raise refusal("; a quantized input usually takes pixels as x - 128")
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
        if is_float and wanted.kind not in "iub":
            changed = np.isfinite(array) & ~np.isfinite(converted)
        else:
            changed = (converted.real.astype(array.dtype) != array) | (converted != array)
    if changed.any():
        raise refusal(f", and {kind} cannot hold its value {array[changed].flat[0]}")
    return converted
