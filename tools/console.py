"""What the command lines share: diagnostics on a terminal, and how a run ends."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from xtac.passes.framework.diagnostics import Diagnostic

_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_SOURCE_LINE = 200
_COLOURS = {"error": "1;31", "warning": "1;35", "remark": "1;34", "note": "1;30"}


def printable(text: str) -> str:
    """Escape what would control a terminal, since names in a model can hold anything."""
    # A byte that is not UTF-8 is held as a surrogate from U+DC80, and is shown as that byte.
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1].replace("udc", "x"), text)


class Console:
    """Prints diagnostics to standard error. `file` is the input, for those that name none."""

    def __init__(self, file: str = "") -> None:
        self.file = file
        self.text: str | None = None
        """The input's text, if it is text. It may be a stream, so it cannot be read again."""

    def show(self, diagnostic: Diagnostic) -> None:
        place = diagnostic.place
        where = str(place) if place.file or not place.op else f"{self.file}: {place}".lstrip(": ")
        severity: str = diagnostic.severity
        if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
            severity = f"\x1b[{_COLOURS[severity]}m{severity}\x1b[0m"
        parts = (printable(where), severity, printable(diagnostic.message))
        print(": ".join(filter(None, parts)), file=sys.stderr)
        if place.line and place.file == self.file and self.text is not None:
            self._show_source(self.text, place.line, place.column)
        for note in diagnostic.notes:
            self.show(note)

    @staticmethod
    def _show_source(text: str, number: int, column: int) -> None:
        lines = text.split("\n", number)
        if number > len(lines):
            return
        line = lines[number - 1]
        start = max(0, column - _WIDEST_SOURCE_LINE // 2) * (len(line) > _WIDEST_SOURCE_LINE)
        lead = re.sub(r"[^\t]", " ", printable(line[start : column - 1]))
        print(f"{printable(line[start : start + _WIDEST_SOURCE_LINE])}\n{lead}^", file=sys.stderr)


def spare_blas_threads() -> None:
    """Call this before NumPy is imported, which takes half as long again with a thread a core."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def finish(command: Callable[[Console], int]) -> NoReturn:
    """Run a command, and end the process with its status. Nothing ends in a traceback."""
    import gc
    import signal

    gc.disable()  # A run is short, and the IR is one large cycle that is never garbage.
    for name in ("SIGTERM", "SIGHUP"):  # Unwinding removes temporary files and ends children.
        if signal.getsignal(ending := getattr(signal, name, signal.SIGTERM)) != signal.SIG_IGN:
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    console = Console()
    try:
        status = command(console)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + 13
    except KeyboardInterrupt:
        status = 128 + 2
    except Exception as error:
        status = 1
        _explain(error, console)
    gc.freeze()  # Otherwise the interpreter walks the whole IR once more on its way out.
    sys.exit(status)


def _explain(error: Exception, console: Console) -> None:
    from xtac.passes.framework.blame import PluginError, blame, mistake, raised_in_plugin
    from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
    from xtac.targets.target import TargetError

    if isinstance(error, TargetError) and isinstance(error.__cause__, PluginError):
        error = error.__cause__
    if isinstance(error, PluginError) and os.environ.get("XTAC_TRACEBACK"):
        raise error
    if isinstance(error, CompileError):
        if not getattr(error, "reported", False):
            console.show(error.diagnostic)
        return
    if os.environ.get("XTAC_TRACEBACK"):
        raise error
    if isinstance(error, TargetError):
        console.show(Diagnostic("error", str(error), notes=blame(error)))
        return
    if not isinstance(error, MemoryError) and (found := raised_in_plugin(error)):
        console.show(mistake(*found, f"{type(error).__name__}: {error}").diagnostic)
        return
    if isinstance(error, MemoryError | OSError):
        message = getattr(error, "strerror", None) or "there is not enough memory"
    else:
        from xtac.compiler.report.bug_report import write_bug_report

        folder = write_bug_report(error, sys.argv, console.text)
        message = f"xtac failed with {error!r}, which is a bug"
        message += f"; {folder} has a reproducer" if folder else "; XTAC_TRACEBACK=1 shows where"
    console.show(Diagnostic("error", message, Place(console.file)))
