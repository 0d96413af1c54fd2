"""The `--input-shape` flags: as a pass takes them, and as a message suggests them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument

from xtac.dialects.tensors import DYNAMIC, Shape, held_type, type_facts
from xtac.passes.inputs.named_inputs import named_inputs

_MOST_FLAGS = 4


def shape_entries(shapes: Mapping[str, Sequence[int]] | None) -> tuple[str, ...]:
    """Return the shapes of inputs as `tfl-infer-shapes` takes them."""
    return tuple(f"{name}={'x'.join(map(str, shape))}" for name, shape in (shapes or {}).items())


def input_shape_flags(
    function: FuncOp, type_of: Callable[[BlockArgument], Attribute] = attrgetter("type")
) -> str:
    """Return the flags that fix the dynamic inputs of a function. A variable's is its value's."""
    flags = []
    for names, argument in named_inputs(function):
        type = type_of(argument)
        found = type_facts(held_type(type) or type)
        shape = None if found.kind == "resource" else found.shape
        if shape is None or DYNAMIC in shape:
            flags.append(
                f"--input-shape {names[0]}={'SHAPE' if shape is None else _example(shape)}"
            )
    more = len(flags) - _MOST_FLAGS
    return " ".join(flags[:_MOST_FLAGS]) + (f" and {more} more" if more > 0 else "")


def _example(shape: Shape) -> str:
    """A dynamic batch is most likely 1. Any other length is for the user to fill in."""
    return ",".join(str(n) if n != DYNAMIC else "N" if i else "1" for i, n in enumerate(shape))
