import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import build, quantized, run, tensor
from support.rules import apply_rule, assert_preserves, op_names, seeded
from xtac.dialects import tfl
from xtac.dialects.tensors import facts
from xtac.passes.rewrites.simplify.moves import moves_are_one_transpose


def corner(b, x, row, column):
    bounds = map(b.ints, ([0, row, column, 0], [0] * 4, [1, 2, 2, 1]))
    return b.op(tfl.StridedSliceOp, x, *bounds, begin_mask=9, end_mask=15)


def merged_patches(b, x, corners=((0, 0), (1, 0), (0, 1), (1, 1))):
    return b.concatenation([corner(b, x, *at) for at in corners], 3)


def there_and_back(b, x):
    y = b.reshape(b.transpose(x, [0, 3, 1, 2]), (facts(x).shape[0], 3, 24))
    return b.transpose(b.op(tfl.AbsOp, y), [0, 2, 1])


def sliced_twice(b, x):
    return b.slice(b.transpose(b.slice(x, [0, 1, 0, 0], [2, 3, 6, 3]), [0, 2, 1, 3]), *BOX)


BOX = [1, 2, 1, 0], [1, 3, 2, 3]


@pytest.mark.parametrize(
    ("body", "batch", "of", "left"),
    [
        (merged_patches, 1, "float32", ["transpose"]),
        (merged_patches, -1, quantized(), ["transpose"]),
        (there_and_back, -1, "float32", ["abs"]),
        (sliced_twice, 2, "int32", ["slice", "transpose"]),
    ],
)
def test_moves_become_one(body, batch, of, left):
    module = build(body, tensor(batch, 4, 6, 3, of=of))
    assert_preserves(moves_are_one_transpose, module, share=0)
    assert [name for name in op_names(module) if name != "reshape"] == left


shapes = st.sampled_from([(2, 3, 4), (4, 6, 1), (6, 2, 2), (3, 8, 1), (2, 2, 6)])


@seeded
@given(st.lists(st.tuples(shapes, st.permutations(range(3))), min_size=2, max_size=3))
def test_any_transposes_keep_their_places(steps):
    def body(b, x):
        for shape, perm in steps:
            x = b.op(tfl.TransposeOp, b.reshape(x, shape), b.ints(perm))
        return b.op(tfl.NegOp, x)

    module = build(body, tensor(24))
    (before,) = run(module)
    apply_rule(moves_are_one_transpose, module)
    assert np.array_equal(before, run(module)[0])


def rolled(b, x):
    parts = b.slice(x, [0, 1, 0, 0], [1, 3, 6, 3]), b.slice(x, [0] * 4, [1, 1, 6, 3])
    return b.concatenation(parts, 1)


def shared(b, x):
    y = b.transpose(x, [0, 3, 1, 2])
    return [y, b.transpose(b.reshape(y, (3, 24)), [1, 0])]


NO_TRANSPOSE = "the elements are not in the order of a transpose"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (rolled, NO_TRANSPOSE),
        (lambda b, x: merged_patches(b, x, [(0, 0), (0, 0)]), NO_TRANSPOSE),
        (lambda b, x: merged_patches(b, x, [(0, 0), (1, 1), (0, 1), (1, 0)]), NO_TRANSPOSE),
        (shared, "no other move comes before it"),
        (
            lambda b, x: b.transpose(b.slice(x, [0] * 4, [1, 2, 3, 2]), [0, 3, 2, 1]),
            "it would take as many moves",
        ),
    ],
)
def test_declines(body, reason):
    assert apply_rule(moves_are_one_transpose, build(body, tensor(1, 4, 6, 3))) == reason
