"""How a user asks for measurements. It is apart from them, which take long to import."""

from __future__ import annotations

from dataclasses import dataclass

from xtac.passes.framework.diagnostics import CompileError

_MOST_THREADS = 1024
_USUAL_BUDGET = 120.0


def check_threads(threads: object) -> None:
    if type(threads) is not int or not 1 <= threads <= _MOST_THREADS:
        raise CompileError(f"--threads must be from 1 to {_MOST_THREADS}; it is {threads!r}")


@dataclass(frozen=True)
class TuneSettings:
    threads: int | None
    """None for those of the target's profile."""
    budget: float
    """The seconds after which no further alternative is tried."""


def tune_settings(tune: bool, threads: int | None, budget: float | None) -> TuneSettings | None:
    """Return None unless `tune` is set. Raises `CompileError`."""
    for flag, value in (("--threads", threads), ("--tune-budget", budget)):
        if value is not None and not tune:
            raise CompileError(f"{flag} says how to time alternatives, so it needs --tune")
    if threads is not None:
        check_threads(threads)
    if budget is not None and not budget >= 0:
        raise CompileError(f"--tune-budget must be 0 or more seconds; it is {budget:g}")
    return TuneSettings(threads, _USUAL_BUDGET if budget is None else budget) if tune else None
