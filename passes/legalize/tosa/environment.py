"""The profiles, extensions and level that a program keeps to, and what each op needs of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Operation

from xtac.dialects.tensors import facts
from xtac.dialects.tosa import TosaOp
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.legalize.tosa.ops import INT48, mode

PROFILES = ("pro_int", "pro_fp")
EXTENSIONS = ("int16", "int4", "fft", "variable", "controlflow", "doubleround", "dynamic")


@dataclass(frozen=True)
class Level:
    rank: int
    window: int
    """The most that a kernel may span, and the longest stride."""
    enlargement: int
    size_bits: int
    """A tensor's bytes are counted in this many."""
    nesting: int
    operands: int


LEVELS = {
    "8k": Level(6, 8192, 256, 31, 6, 64),
    "none": Level(32, 2**31 - 1, 2048, 63, 256, 256),
}

_Needs: TypeAlias = dict[str, tuple[str, ...]]
_INT, _FP, _EITHER = ("pro_int",), ("pro_fp",), PROFILES
_FLOATS: _Needs = {"float16": _FP, "float32": _FP}
_INTEGERS: _Needs = {"int8": _INT, "int16": _INT, "int32": _INT}
_NARROW: _Needs = {"int8": _INT, "int16": ("int16",)}
_STORED = {"bool": _EITHER, **_INTEGERS, **_FLOATS}
_FAMILIES: dict[str, _Needs] = {
    "argmax avg_pool2d max_pool2d clamp resize matmul": _NARROW | _FLOATS,
    "conv2d conv3d depthwise_conv2d transpose_conv2d": _NARROW | _FLOATS,
    "ceil cos erf exp floor log pow reciprocal reduce_product rsqrt sigmoid sin tanh": _FLOATS,
    "rfft2d": {"float32": ("fft",)},
    "add sub": {"int32": _EITHER, **_FLOATS},
    "mul": {**_INTEGERS, "int32": _EITHER, **_FLOATS},
    "intdiv": {"int32": _EITHER},
    "abs equal greater greater_equal maximum minimum reduce_sum": {"int32": _INT, **_FLOATS},
    "clz": {"int32": _INT},
    "arithmetic_right_shift bitwise_and bitwise_not bitwise_or bitwise_xor": _INTEGERS,
    "logical_left_shift logical_right_shift": dict.fromkeys(_INTEGERS, _EITHER),
    "logical_and logical_not logical_or logical_xor reduce_all reduce_any": {"bool": _EITHER},
    "gather negate reduce_max reduce_min": _INTEGERS | _FLOATS,
    "table": _NARROW,
    "rescale": {**_INTEGERS, "uint8": _INT, INT48: ("int16",)},
    "pad reshape reverse select slice tile transpose": _STORED,
    "concat": {**_STORED, "int16": ()},
    "const identity": {**_STORED, **dict.fromkeys(_INTEGERS, _EITHER), INT48: ("int16",)},
    "cond_if while_loop": {},
    "variable_read variable_write": {"int8": _INT, **_FLOATS},
}
_NEEDS = {name: kinds for names, kinds in _FAMILIES.items() for name in names.split()}
"""For each op and kind of data, the profiles or extensions of which it needs one."""


@dataclass(frozen=True)
class Environment:
    features: frozenset[str] = frozenset(PROFILES + EXTENSIONS)
    """Profiles and extensions."""
    level_name: str = "none"

    @classmethod
    def named(cls, words: Iterable[str]) -> Environment:
        """Without a profile among the words there are both, and with only a level, everything."""
        given, known = {word.lower() for word in words}, (*PROFILES, *EXTENSIONS, *LEVELS)
        if unknown := sorted(given.difference(known)):
            choices = ", ".join(known)
            message = f"TOSA has no profile, extension or level '{unknown[0]}' that xtac uses"
            raise CompileError(f"{message}; the choices are {choices}")
        if len(levels := given.intersection(LEVELS)) > 1:
            raise CompileError("a TOSA program has one level; give 8k or none")
        features = frozenset(given - levels) or cls.features
        if features.isdisjoint(PROFILES):
            features = features.union(PROFILES)
        for extension, profile in _EXTENDED.items():
            if extension in features and profile not in features:
                raise CompileError(f"TOSA's extension {extension} needs the profile {profile}")
        return cls(features, levels.pop() if levels else cls.level_name)

    @property
    def level(self) -> Level:
        return LEVELS[self.level_name]

    @property
    def profiles(self) -> list[str]:
        return [name for name in PROFILES if name in self.features]

    @property
    def extensions(self) -> list[str]:
        return [name for name in EXTENSIONS if name in self.features]

    def breach(self, op: Operation) -> str | None:
        """Say why a TOSA op is not allowed here."""
        if not isinstance(op, TosaOp) or op.short_name in ("const_shape", "variable", "yield"):
            return None
        for what, choices in _needs(op):
            if not choices:
                return f"TOSA has no {what}"
            if self.features.isdisjoint(choices):
                return f"{what} needs {' or '.join(choices)}"
        for what, actual, most in self._measures(op):
            if actual > most:
                return f"{what} is at most {most} at level {self.level_name}; it is {actual}"
        return None

    def _measures(self, op: TosaOp) -> Iterator[tuple[str, int, int]]:
        level = self.level
        for found in map(facts, (*op.operands, *op.results)):
            yield "a rank", len(found.shape or ()), level.rank
            yield "a tensor's size in bytes", found.byte_size, 2**level.size_bits - 1
        yield "the number of operands", max(len(op.operands), len(op.results)), level.operands
        for name in ("kernel", "stride", "pad", "out_pad"):
            yield f"a {name}", max(_numbers(op, name), default=0), level.window
        if "conv" in op.short_name or op.short_name == "rfft2d":
            shape = facts(op.operands["conv" in op.short_name]).shape or ()
            taps = shape[:2] if op.short_name == "depthwise_conv2d" else shape[1:]
            spans = zip(taps, _numbers(op, "dilation") or (1, 1), strict=False)
            yield "a kernel", max(n * gap for n, gap in spans), level.window


_EXTENDED = {"int16": "pro_int", "int4": "pro_int", "doubleround": "pro_int", "fft": "pro_fp"}


def _numbers(op: Operation, name: str) -> tuple[int, ...]:
    found = op.properties.get(name)
    return tuple(found.get_values()) if isinstance(found, DenseArrayBase) else ()


def _needs(op: TosaOp) -> Iterator[tuple[str, tuple[str, ...]]]:
    name = op.short_name
    if op.regions:
        yield name, ("controlflow",)
        return
    kind = facts((*op.operands, *op.results)[name == "select"]).kind
    if name == "cast":
        kinds = kind, facts(op.results[0]).kind
        is_float = not _FLOATS.keys().isdisjoint(kinds)
        exists = _STORED.keys() >= set(kinds) and not (is_float and "bool" in kinds)
        yield "cast from {} to {}".format(*kinds), (_FP if is_float else _INT) * exists
        return
    yield f"{name} of {kind}", _NEEDS[name].get(kind, ())
    if name.startswith("variable"):
        yield "a variable", ("variable",)
    if op.properties.get("rounding_mode") is mode("rounding_mode", "DOUBLE_ROUND"):
        yield "rounding twice", ("doubleround",)
