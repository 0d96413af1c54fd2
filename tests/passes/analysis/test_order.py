"""`comes_before` agrees with xDSL's walk, while ops come and go."""

import random

import pytest
from xdsl.ir import Block

from xtac.dialects import tfl
from xtac.dialects.construction import insert_before
from xtac.passes.analysis.order import comes_before, keeping_order


@pytest.mark.parametrize("seed", range(4))
def test_order_through_edits(seed):
    rng = random.Random(seed)
    blocks = [Block([tfl.NoValueOp.create() for _ in range(12)]) for _ in range(2)]
    erased = []
    with keeping_order():
        for _ in range(300):
            block = blocks[rng.random() < 0.05]
            op, edit = rng.choice([*block.ops]), rng.random()
            if edit < 0.4:
                insert_before(op, tfl.NoValueOp.create())
            elif edit < 0.7 and op.next_op:
                erased.append((op.next_op, block.detach_op(op)))
            elif erased:  # An undo puts an op back where it was.
                insert_before(*erased.pop())
            first, second = rng.choices([*block.ops], k=2)
            assert comes_before(first, second) == first.is_before_in_block(second)
        assert not comes_before(*(block.first_op for block in blocks))
