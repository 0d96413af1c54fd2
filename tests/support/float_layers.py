"""Float layers with seeded weights, for the tests of the rules for speed."""

from support.graphs import noise
from xtac.dialects import tfl
from xtac.dialects.tensors import facts


def _parameters(b, shape, weights, bias):
    weights = noise(shape, "float32", sum(shape)) if weights is None else weights
    return b.constant(weights, "float32"), b.constant(bias * noise(shape[0], "float32", 1))


def dense(b, x, count, weights=None, bias=1, **options):
    operands = _parameters(b, (count, facts(x).shape[-1]), weights, bias)
    return b.op(tfl.FullyConnectedOp, x, *operands, **{"keep_num_dims": True, **options})


def conv(b, x, count, window=(1, 1), weights=None, bias=1, **options):
    operands = _parameters(b, (count, *window, facts(x).shape[-1]), weights, bias)
    return b.op(tfl.Conv2DOp, x, *operands, **{"padding": "SAME", **options})


def halved(b, x):
    """A result of arithmetic, as the tensors inside a model are."""
    return b.op(tfl.MulOp, x, b.constant(0.5))
