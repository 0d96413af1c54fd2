"""A size that is kept up agrees with one that is counted anew."""

import random

from support.graphs import build, tensor
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.dialects.tfl.builder import Builder
from xtac.passes.rewrites.reasoning.file_size import FileSize


def test_size_through_edits():
    rng, module = random.Random(0), build(lambda b, x: b.op(tfl.AbsOp, x), tensor(2))
    function, size, sizes = main_function(module), FileSize(module), set()
    block, spare = function.body.block, []
    b = Builder(lambda op: block.insert_op_before(op, block.first_op))
    for _ in range(100):
        if spare and rng.random() < 0.4:
            op = block.detach_op(spare.pop(rng.randrange(len(spare))))
        else:  # Equal constants count once, for as long as one of them is left.
            spare.append(op := b.constant([0.0] * rng.randint(1, 4), "float32").op)
        size.changed([rng.choice([op, function])])
        if rng.random() < 0.5:
            sizes.add(size.total())
            assert size.total() == FileSize(module).total()
    assert len(sizes) > 3
