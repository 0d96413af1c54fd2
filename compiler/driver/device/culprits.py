"""Finding the first op of a model with which the accelerator goes wrong, by bisection."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from xdsl.ir import Operation

from xtac.compiler.driver.device.cuts import Cuts, Piece
from xtac.compiler.driver.device.reference import on_cpu
from xtac.compiler.runtime.accelerator import Accelerator, DeviceRun
from xtac.compiler.runtime.children import Call, Outcome
from xtac.compiler.runtime.model_files import as_scratch_file
from xtac.dialects.tensors import Array, Value
from xtac.passes.framework.diagnostics import CompileError
from xtac.targets.placement import Placement


def regions_of(placements: Sequence[Placement], *, with_host: bool) -> list[Cuts]:
    """Return where to look: in the partitions first, and then among all the ops."""
    found = [Cuts(x.function, x.partition_of) for x in placements]
    partial_ones = [x for x in placements if x.left_on_host and with_host]
    return found + [Cuts(x.function, x.verdicts) for x in partial_ones]


def _first(regions: Iterable[Cuts], is_bad: Callable[[Cuts, int], bool]) -> Operation | None:
    """Return the step that is bad with those before it, which are not without it."""
    for cuts in regions:
        try:
            if cuts.steps and is_bad(cuts, len(cuts.steps)):
                counts = range(1, len(cuts.steps))
                return cuts.steps[bisect_left(counts, True, key=partial(is_bad, cuts))]
        except CompileError:  # It cannot be cut there, as between the uses of a variable.
            continue
    return None


def first_on_loading(
    gpu: Accelerator, regions: Iterable[Cuts], is_bad: Callable[[DeviceRun], bool]
) -> Operation | None:
    def loads_badly(cuts: Cuts, count: int) -> bool:
        with as_scratch_file(cuts.head(count).module) as path:
            return is_bad(gpu.run(path))

    return _first(regions, loads_badly)


def first_on_running(
    gpu: Accelerator,
    regions: Iterable[Cuts],
    arguments: Mapping[Value, Array],
    is_bad: Callable[[Mapping[Value, Array]], bool],
) -> Operation | None:
    """`is_bad` sees the function's results.

    The CPU finishes what the GPU began, so an op is blamed only if its error reaches an output.
    An inner tensor may be far off and do no harm, as a mask of -1e9 is in float16.
    """
    entering: dict[Cuts, dict[Value, Array]] = {}

    def runs_badly(cuts: Cuts, count: int) -> bool:
        if cuts not in entering:
            if is_bad(_run_on_cpu(cuts.tail(0), arguments)):
                raise CompileError("the call depends on the state that others left")
            computed = [x for x in cuts.head(len(cuts.steps)).inputs if x not in arguments]
            found = _run_on_cpu(cuts.giving(computed), arguments) if computed else {}
            entering[cuts] = {**arguments, **found}
        head, known = cuts.head(count), entering[cuts]
        outcome = _run(head, known, lambda path, calls: gpu.run(path, calls).outcome)
        if outcome.error:
            return True
        tail, known = cuts.tail(count), known | head.results(outcome.results[0])
        outcome = _run(tail, known, on_cpu)  # It may raise on an index that the GPU got wrong.
        return bool(outcome.error) or is_bad(tail.results(outcome.results[0]))

    return _first(regions, runs_badly)


def _run(
    piece: Piece, known: Mapping[Value, Array], run: Callable[[str, list[Call]], Outcome]
) -> Outcome:
    if any(x not in known for x in piece.inputs):
        raise CompileError("a tensor cannot pass from one model to another")
    with as_scratch_file(piece.module) as path:
        return run(path, [piece.call(known)])


def _run_on_cpu(piece: Piece, known: Mapping[Value, Array]) -> dict[Value, Array]:
    if (outcome := _run(piece, known, on_cpu)).error:
        raise CompileError(outcome.error)
    return piece.results(outcome.results[0])
