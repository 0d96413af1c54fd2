"""For each rule of litert-gpu on quantized models, one that breaks it and one that keeps it."""

import numpy as np

from support.graphs import build, tensor
from support.quantized_models import (
    WIDE,
    added,
    convolution,
    dense,
    in_blocks,
    lookup,
    stored,
    widened,
)
from xtac.dialects import tfl


def _cast_to(element, body):
    """The judge has no 16-bit buffers, so casts lead to the stored values and back."""

    def whole(b, x):
        q = b.cast(b.op(tfl.RoundOp, b.op(tfl.MulOp, x, b.constant(10_000.0))), element)
        return b.cast(body(b, q), "float32")

    return build(whole, tensor(1, 2, 4, 4))


def _with_ones(b, q):
    return b.concatenation([q, b.constant(np.ones((1, 1, 4, 4)), WIDE)], 1)


def _with_itself(b, q):
    return b.concatenation([q, b.transpose(q, (0, 1, 3, 2))], 1)


def _combined(kind, element):
    return _cast_to(WIDE, lambda b, q: b.op(kind, q, b.transpose(q, (0, 1, 3, 2)), element=element))


def quantized_cases():
    image, plain_lookup = (1, 6, 6, 8), lookup(stored(6, 8, bits=4))
    return {
        "dequantized_constant_converts": tuple(
            added(widened(1, 2, 4, 4, bits=n, axis=None), 1, 2, 4, 4) for n in (16, 8)
        ),
        "wide_constant_is_not_read": (_cast_to(WIDE, _with_ones), _cast_to(WIDE, _with_itself)),
        "lookup_is_computed": (lookup(stored(6, 8), picks=[3, 1]), plain_lookup),
        "table_has_no_blocks": (lookup(stored(6, 64, make=in_blocks)), plain_lookup),
        "blocks_are_int4": tuple(
            dense(stored(8, 64, make=in_blocks, bits=n), 2, 64) for n in (2, 4)
        ),
        "filter_converts": tuple(convolution(stored(8, 3, 3, 8, bits=n), *image) for n in (2, 4)),
        "table_has_row_scales": (lookup(stored(6, 8, axis=None)), plain_lookup),
        "rows_fill_bytes": (lookup(stored(6, 7, bits=4)), plain_lookup),
        "quantized_product_keeps_axes": tuple(
            dense(stored(8, 8), 1, 4, 8, residual=True, keep_num_dims=k) for k in (False, True)
        ),
        "quantized_point_filter_is_plain": tuple(
            convolution(stored(8, 1, 1, 8), *image, stride_h=n, stride_w=n) for n in (2, 1)
        ),
        "hybrid_filter_is_signed": tuple(
            convolution(stored(8, 3, 3, 8, axis=None, signed=s), *image) for s in (False, True)
        ),
        "wide_values_are_not_scaled": (
            _combined(tfl.MulOp, WIDE),
            _combined(tfl.MaximumOp, WIDE),
        ),
    }
