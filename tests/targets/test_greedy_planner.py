"""The planner's tree of steps agrees with the plain way."""

import random
import sys

import pytest

from xtac.targets.memory.greedy import greedy_offsets
from xtac.targets.memory.model import UNPLACED, Buffer


def plain_offsets(buffers):
    order = sorted(
        range(len(buffers)), key=lambda i: (buffers[i].offset == UNPLACED, -buffers[i].size, -i)
    )
    offsets = {}
    for i in order:
        x = buffers[i]
        met = [
            (at, at + buffers[k].size)
            for k, at in offsets.items()
            if buffers[k].first <= x.last and x.first <= buffers[k].last
        ]
        starts = (0, *(end for _, end in met))
        free = (at for at in starts if all(end <= at or at + x.size <= low for low, end in met))
        offsets[i] = min(free) if x.offset == UNPLACED else x.offset
    return [offsets[i] for i in range(len(buffers))]


@pytest.mark.parametrize("last", [-2, -1, 0, 1, 2, 5, 6, 14, 100])
def test_offsets(last):
    rng = random.Random(last)
    for count in range(30):
        buffers = [
            Buffer(
                16 * rng.choice([0, 1, 1, 2, 3, 10]),
                *sorted(rng.randint(-2, last) for _ in range(2)),
                offset=rng.choice([UNPLACED] * 5 + [16 * rng.randrange(20)]),
            )
            for _ in range(count)
        ]
        assert greedy_offsets(buffers) == plain_offsets(buffers)


def test_a_buffer_does_not_meet_all_that_are_in_use():
    def lines(count):
        events, before = [], sys.gettrace()

        def trace(frame, event, argument):
            events.append(event)
            return trace

        sys.settrace(trace)
        try:
            greedy_offsets([Buffer(16, step, count) for step in range(count)])
        finally:
            sys.settrace(before)
        return len(events)

    assert lines(1000) < 20 * lines(100)  # A square would take nearly 100 times as many.
