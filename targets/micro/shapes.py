"""Shapes as TFLite Micro has them. It takes each from the file, and infers none."""

from __future__ import annotations

import math

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Block, Operation

from xtac.dialects import tfl
from xtac.dialects.constants import is_tensor_source
from xtac.dialects.notes import notes
from xtac.dialects.semantics import Unknown, infer_shapes
from xtac.dialects.tensors import (
    Shape,
    Value,
    all_tensors,
    describe_shape,
    dims,
    facts,
    shapes_agree,
    tensor_type,
)
from xtac.dialects.tfl.detection import detection_shapes

_SIZE_THEIR_RESULTS = (
    *(tfl.GatherOp, tfl.GatherNdOp, tfl.DepthToSpaceOp, tfl.SpaceToDepthOp, tfl.L2Pool2DOp),
    *(tfl.BatchMatMulOp, tfl.EmbeddingLookupOp),
)
"""These may write another shape into a result, which keeps the bytes that the file gives it."""


def stored_shape(value: Value) -> Shape:
    """Return the lengths that the file has, also for the axes that it marks as dynamic."""
    stored = None if facts(value).is_static else notes(value).get("shape")
    return tuple(n.value.data for n in stored) if isinstance(stored, ArrayAttr) else dims(value)


def misfit(op: Operation) -> str | None:
    """Say how the file's shape of a result differs from the one that LiteRT would work out."""
    if op.regions or isinstance(op, tfl.Reshaping):  # That one copies bytes, whatever their shape.
        return None
    if all(facts(x).is_static for x in all_tensors(op)):
        return None
    stored = [stored_shape(result) for result in op.results]
    for shape, wanted in zip(stored, detection_shapes(op) or _inferred(op), strict=False):
        is_enough = isinstance(op, _SIZE_THEIR_RESULTS) and math.prod(shape) == math.prod(wanted)
        if not (is_enough or shapes_agree(shape, wanted)):
            return f"it has {describe_shape(shape)}, for {describe_shape(wanted)}"
    return None


def _inferred(op: Operation) -> list[Shape]:
    def as_stored(value: Value) -> Value:
        if isinstance(value.owner, Operation) and is_tensor_source(value.owner):
            return value
        return Block(arg_types=[tensor_type(facts(value).element, stored_shape(value))]).args[0]

    twin = op.create(
        operands=[*map(as_stored, op.operands)],
        result_types=[tensor_type(facts(x).element, stored_shape(x)) for x in op.results],
        properties=op.properties,
        attributes=op.attributes,
    )
    try:
        return list(infer_shapes(twin))
    except Unknown:
        return []
    finally:
        twin.drop_all_references()
