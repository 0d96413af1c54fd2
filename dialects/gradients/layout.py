"""Gradients of the ops that rearrange, join, split or repeat elements."""

from __future__ import annotations

import numpy as np

from xtac.dialects.gradients.step import Step, gradient
from xtac.dialects.terms.term import Term, concatenate, stack


def pairs(amounts: Term) -> list[tuple[int, int]]:
    flat = amounts.ints()
    return list(zip(flat[::2], flat[1::2], strict=True))


@gradient("tfl.reshape tfl.expand_dims tfl.squeeze tf.Reshape tf.ExpandDims tf.Squeeze")
@gradient("stablehlo.reshape")
def _reshape(step: Step) -> Term:
    return step.g.reshape(step.x.shape)


@gradient("tfl.transpose tf.Transpose")
def _transpose(step: Step) -> Term:
    return step.g.transpose(np.argsort([*map(step.x.axis, step.operands[1].ints())]).tolist())


@gradient("tf.ConjugateTranspose")
def _conjugate_transpose(step: Step) -> Term:
    return _transpose(step).conj()


@gradient("tfl.broadcast_to tfl.fill tf.BroadcastTo tf.Fill")
def _broadcast(step: Step) -> Term:
    return step.g.sum_to(step.x.shape)


@gradient("tfl.tile tf.Tile")
def _tile(step: Step) -> Term:
    g = step.g
    for axis, n in enumerate(step.x.shape):
        if g.shape[axis] != n:
            g = g.reshape(g.resized(axis, g.shape[axis] // n, n)).sum(axis)
    return g


@gradient("tfl.reverse_v2 tf.ReverseV2")
def _reverse(step: Step) -> Term:
    g = step.g
    for axis in step.operands[1].ints():
        g = g.reverse(axis)
    return g


@gradient("tf.Roll")
def _roll(step: Step) -> Term:
    _, shift, axes = step.operands
    return step.graph.emit("Roll", [step.g, -shift, axes], step.x.shape)


@gradient("tfl.reverse_sequence tf.ReverseSequence")
def _reverse_sequence(step: Step) -> Term:
    axes = {name: step.option(name, 0) for name in ("seq_dim", "batch_dim")}
    return step.graph.emit("ReverseSequence", [step.g, step.operands[1]], step.x.shape, **axes)


@gradient("tfl.pad tfl.padv2 tf.Pad tf.PadV2")
def _pad(step: Step) -> Term:
    inside = step.g.pad([(-before, -after) for before, after in pairs(step.operands[1])])
    return (step.g.sum() - inside.sum()).reshape(step.x.shape) if step.wrt else inside


@gradient("tfl.mirror_pad tf.MirrorPad")
def _mirror_pad(step: Step) -> Term:
    """Fold each border back onto the elements that it reflects."""
    g, edge = step.g, int(step.option("mode") == "REFLECT")
    for axis, (before, after) in enumerate(pairs(step.operands[1])):
        n = step.x.shape[axis]
        total = g.along(axis, slice(before, before + n))
        if before:
            border = g.along(axis, slice(before)).reverse(axis)
            total += border.pad_along(axis, edge, n - before - edge)
        if after:
            border = g.along(axis, slice(before + n, None)).reverse(axis)
            total += border.pad_along(axis, n - after - edge, edge)
        g = total
    return g


@gradient("tfl.dilate")
def _dilate(step: Step) -> Term:
    inside = step.g[tuple(slice(None, None, k) for k in step.operands[1].ints())]
    return (step.g.sum() - inside.sum()).reshape(step.x.shape) if step.wrt else inside


@gradient("tfl.space_to_depth tfl.depth_to_space tf.SpaceToDepth tf.DepthToSpace")
def _depth_move(step: Step) -> Term:
    inverse = "DepthToSpace" if step.y.shape[1:3] < step.x.shape[1:3] else "SpaceToDepth"
    options = {
        name: step.option(name) for name in ("block_size", "data_format") if step.option(name)
    }
    if options.get("data_format") == "NCHW":
        inverse = "DepthToSpace" if step.y.shape[1] > step.x.shape[1] else "SpaceToDepth"
    return step.graph.emit(inverse, [step.g], step.x.shape, **options)


@gradient("tfl.space_to_batch_nd tf.SpaceToBatchND")
def _space_to_batch(step: Step) -> Term:
    return step.graph.emit("BatchToSpaceND", [step.g, *step.operands[1:]], step.x.shape)


@gradient("tfl.batch_to_space_nd tf.BatchToSpaceND")
def _batch_to_space(step: Step) -> Term:
    return step.graph.emit("SpaceToBatchND", [step.g, *step.operands[1:]], step.x.shape)


@gradient("tfl.concatenation tf.ConcatV2")
def _concatenation(step: Step) -> Term:
    axis = step.option("axis")
    axis = step.operands[-1].ints()[0] if axis is None else axis
    start = sum(x.shape[axis] for x in step.operands[: step.wrt])
    return step.g.along(axis, slice(start, start + step.x.shape[axis]))


@gradient("tfl.pack tf.Pack")
def _pack(step: Step) -> Term:
    return step.g.along(step.option("axis", 0), step.wrt)


@gradient("tfl.unpack tf.Unpack")
def _unpack(step: Step) -> Term:
    return stack([*map(step.cotangent, range(len(step.results)))], step.option("axis", 0))


@gradient("tfl.split tfl.split_v tf.Split tf.SplitV")
def _split(step: Step) -> Term:
    axis = step.operands[0 if step.wrt else 2].ints()[0]
    return concatenate([*map(step.cotangent, range(len(step.results)))], axis)
