"""The rules on MediaPipe's pools, which pass each other the places of their maxima."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.tensors import dims
from xtac.dialects.tfl.mediapipe import POOL, UNPOOL, pool_options, pool_sweeps
from xtac.targets.target import Answer
from xtac.targets.xnnpack.target import xnnpack


@xnnpack.requires(
    "MediaPipe's pools tile the image and have no activation, and its unpooling is VALID",
    tfl.CustomOp,
)
def pool_is_plain(op: tfl.CustomOp) -> str | None:
    if op.custom_code not in (POOL, UNPOOL):
        return None
    options = pool_options(op)
    if options.sizes != options.strides:
        return f"its windows are {options.sizes}, and move by {options.strides}"
    if op.custom_code == UNPOOL and options.padding != "VALID":
        return f"it is {options.padding}"
    return None if options.activation == "NONE" else f"it has {options.activation}"


@xnnpack.requires("the places of a pool are read", tfl.CustomOp, otherwise=Answer.FAILS_LATE)
def places_are_read(op: tfl.CustomOp) -> str | None:
    return "nothing does" if op.custom_code == POOL and not op.results[1].first_use else None


@xnnpack.requires(
    "places only go from a pool that starts inside the image to its unpooling",
    tfl.CustomOp,
    otherwise=Answer.MISCOMPUTES,
)
def places_stay_inside(op: tfl.CustomOp) -> str | None:
    """It holds a place as an integer in a float's bits, and counts down the columns."""
    if op.custom_code not in (POOL, UNPOOL):
        return None
    places = (op.results if op.custom_code == POOL else op.operands)[1]
    pool = places.owner
    if not isinstance(pool, tfl.CustomOp) or pool.custom_code != POOL or pool_is_plain(pool):
        return "they come from elsewhere"
    if any(sweep.before for sweep in pool_sweeps(pool, dims(pool.operands[0]))):
        return "its first window starts in the padding"
    for reader in (use.operation for use in places.uses):
        if not isinstance(reader, tfl.CustomOp) or reader.custom_code != UNPOOL:
            return f"{tfl.builtin_name(reader)} reads them"
        if pool_is_plain(reader) or pool_options(reader).sizes != pool_options(pool).sizes:
            return "an unpooling of another kind reads them"
    return None
