"""Gradients of matrix products, and of normalisations along the last axis."""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation

from xtac.dialects.gradients.step import Step, expansion, gradient, option_of
from xtac.dialects.semantics import Unknown
from xtac.dialects.terms.term import Term, matmul, where


def _rows(x: Term) -> Term:
    return x.reshape([-1, x.shape[-1]]) if x.size else x.reshape([0, x.shape[-1]])


def _product(g: Term, a: Term, b: Term, adj_a: bool, adj_b: bool, wrt: int) -> Term:
    """Return the cotangent of one factor of `matmul(a, b, adj_a, adj_b)`."""
    if wrt == 0:
        return matmul(b, g, adj_b, True) if adj_a else matmul(g, b, False, not adj_b)
    if b.rank == 2 and not adj_a:  # One product, rather than one for each of the batch and a sum.
        a, g = _rows(a), _rows(g)
    return matmul(g, a, True, adj_a) if adj_b else matmul(a, g, not adj_a, False)


@gradient("tfl.batch_matmul tf.BatchMatMul tf.BatchMatMulV2 tf.BatchMatMulV3")
def _batch_matmul(step: Step) -> Term:
    a, b = step.operands
    return _product(step.g, a, b, bool(step.option("adj_x")), bool(step.option("adj_y")), step.wrt)


@gradient("tf.MatMul")
def _matmul(step: Step) -> Term:
    """MatMul transposes without conjugating, and a transpose is the adjoint of the conjugate."""
    flags = bool(step.option("transpose_a")), bool(step.option("transpose_b"))
    a, b = (x.conj() if flag else x for x, flag in zip(step.operands, flags, strict=True))
    cotangent = _product(step.g, a, b, *flags, step.wrt)
    return cotangent.conj() if flags[step.wrt] else cotangent


@gradient("tfl.fully_connected")
def _fully_connected(step: Step) -> Term:
    if step.option("weights_format") != "DEFAULT":
        raise Unknown("the weights are shuffled")
    g, (x, weights, *_) = _rows(step.g), step.operands
    if step.wrt == 0:
        return matmul(g, weights).reshape(x.shape)
    if step.wrt == 1:
        return matmul(g, x.reshape([-1, weights.shape[1]]), adj_x=True)
    return g.sum(0).reshape(step.x.shape)


@gradient("tfl.softmax tf.Softmax")
def _softmax(step: Step) -> Term:
    g, y, beta = step.g, step.y, step.option("beta", 1)
    cotangent = (g - (g * y).sum(-1, keep_dims=True)) * y
    return cotangent if beta == 1 else cotangent * beta


@gradient("tfl.log_softmax tf.LogSoftmax")
def _log_softmax(step: Step) -> Term:
    return step.g - step.y.exp() * step.g.sum(-1, keep_dims=True)


@gradient("tf.SoftmaxCrossEntropyWithLogits tf.SparseSoftmaxCrossEntropyWithLogits")
def _cross_entropy(step: Step) -> Term:
    """The second result is softmax(logits) - labels. Each row of labels is taken to sum to 1."""
    logits, g, second = step.operands[0], step.g.reshape([-1, 1]), step.given[1]
    if step.wrt == 1:
        cotangent = g * -logits.log_softmax()
        return cotangent if second is None else cotangent - second
    cotangent = g * step.results[1]
    if second is None:
        return cotangent
    chances = logits.softmax()
    return cotangent + (second - (second * chances).sum(-1, keep_dims=True)) * chances


@gradient("tfl.l2_normalization")
def _l2_normalization(step: Step) -> Term:
    """LiteRT divides by the norm, or by 1e-6 if that is more."""
    g, y = step.g, step.y
    squares = (step.x * step.x).sum(-1, keep_dims=True)
    along = where(squares > 1e-12, (g * y).sum(-1, keep_dims=True), 0)
    return (g - y * along) * squares.maximum(1e-12).rsqrt()


@expansion("tfl.local_response_normalization tf.LRN")
def _local_response(op: Operation, x: Term) -> Term:
    radius = option_of(op, "radius", option_of(op, "depth_radius", 5))
    bias, alpha, beta = (
        float(option_of(op, *pair)) for pair in (("bias", 1), ("alpha", 1), ("beta", 0.5))
    )
    channels = np.arange(x.shape[-1])
    band = abs(channels[:, None] - channels) <= radius
    return x * (((x * x) @ x.like(band)) * alpha + bias) ** -beta
