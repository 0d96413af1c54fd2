"""What each tensor can hold, as an analysis.

Targets and the builder know nothing of passes, and simply call `range_of`. Within `serving`, their
questions go to the analysis too.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from xtac.dialects.ranges import Range
from xtac.dialects.tensors import Value
from xtac.dialects.tfl.range_analysis import range_of, remembering_ranges
from xtac.passes.analysis.order import keeping_order
from xtac.passes.framework.context import PassContext


class Ranges:
    """`ctx.analysis(Ranges)` works out the range of a tensor when it is first asked for."""

    def __init__(self) -> None:
        self._known: dict[Value, Range] = {}

    def of(self, value: Value) -> Range:
        with self.serving():
            return range_of(value)

    def serving(self) -> AbstractContextManager[None]:
        return remembering_ranges(self._known)


@contextmanager
def applying_rules(ctx: PassContext) -> Iterator[None]:
    """Serve ranges to a block that rewrites. A rule is an equation, so they hold throughout.

    They start afresh, since the rules may see other lengths than the last analysis did. Nothing
    is left afterwards: the new ops may bound a tensor more or less tightly than the old ones.
    """
    ctx.analyses.drop()
    try:
        with ctx.analysis(Ranges).serving(), keeping_order():
            yield
    finally:
        ctx.analyses.drop()
