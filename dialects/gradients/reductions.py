"""Gradients of the ops that combine or rank the elements along axes."""

from __future__ import annotations

from xtac.dialects.gradients.indexing import scattered, ungathered
from xtac.dialects.gradients.step import Step, gradient
from xtac.dialects.terms.term import Term, where


def _kept(step: Step) -> tuple[Term, Term, list[int]]:
    """Return the cotangent and the result with the reduced axes kept, and those axes."""
    axes = step.x.axes(step.operands[1].ints())
    shape = [1 if axis in axes else n for axis, n in enumerate(step.x.shape)]
    return step.g.reshape(shape), step.y.reshape(shape), axes


def shared_among_ties(g: Term, y: Term, x: Term, axes: list[int]) -> Term:
    """Divide `g` evenly among the elements of `x` that equal their extreme, `y`."""
    chosen = x.equals(y)
    return where(chosen, g / chosen.cast(g.kind).sum(axes, keep_dims=True), 0)


@gradient("tfl.sum tf.Sum")
def _sum(step: Step) -> Term:
    return _kept(step)[0].broadcast_to(step.x.shape)


@gradient("tfl.mean tf.Mean")
def _mean(step: Step) -> Term:
    return (_kept(step)[0] * (step.y.size / max(step.x.size, 1))).broadcast_to(step.x.shape)


@gradient("tfl.reduce_max tfl.reduce_min tf.Max tf.Min")
def _extreme(step: Step) -> Term:
    g, y, axes = _kept(step)
    return shared_among_ties(g, y, step.x, axes)


@gradient("tfl.reduce_prod tf.Prod")
def _product(step: Step) -> Term:
    """The product of all the others, which y / x is not where an element is zero."""
    g, _, axes = _kept(step)
    is_zero = step.x.equals(0)
    factors, zeros = where(is_zero, 1, step.x), is_zero.cast("int32")
    others = factors.reduce("Prod", axes, keep_dims=True) / factors
    return g * where(zeros.sum(axes, keep_dims=True).equals(zeros), others.conj(), 0)


@gradient("tf.L2Loss")
def _l2_loss(step: Step) -> Term:
    return step.g * step.x


@gradient("tfl.cumsum tf.Cumsum")
def _cumsum(step: Step) -> Term:
    return step.graph.emit(
        "Cumsum",
        [step.g, step.operands[1]],
        step.x.shape,
        exclusive=bool(step.option("exclusive")),
        reverse=not step.option("reverse"),
    )


@gradient("tfl.topk_v2 tf.TopKV2")
def _top_k(step: Step) -> Term:
    last = step.x.rank - 1
    return ungathered(step.g, step.results[1], step.x.shape, last, batch_dims=last)


def _of_segments(per_segment: Term, step: Step) -> Term:
    """Give each element its segment's value, or zero if a negative id drops it."""
    ids = step.operands[1]
    kept = (ids >= 0).reshape(ids.shape + (1,) * (step.x.rank - ids.rank))
    return where(kept, per_segment.gather(ids.maximum(0)), 0)


@gradient("tfl.segment_sum tfl.unsorted_segment_sum tf.UnsortedSegmentSum")
def _segment_sum(step: Step) -> Term:
    return _of_segments(step.g, step)


@gradient("tfl.unsorted_segment_max tfl.unsorted_segment_min")
@gradient("tf.UnsortedSegmentMax tf.UnsortedSegmentMin")
def _segment_extreme(step: Step) -> Term:
    x, ids = step.operands[:2]
    chosen = x.equals(_of_segments(step.y, step))
    chosen &= (ids >= 0).reshape(ids.shape + (1,) * (x.rank - ids.rank))
    ties = scattered(ids.maximum(0).reshape([-1, 1]), chosen.cast(x.kind), step.y.shape)
    return where(chosen, _of_segments(step.g / ties.maximum(1), step), 0)
