"""The command `xtac calibrate`."""

from __future__ import annotations

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterator

from xtac.compiler.driver.timing import calibration
from xtac.compiler.files.local import STANDARD_STREAM
from xtac.tools.console import Console, printable


@contextlib.contextmanager
def _progress() -> Iterator[calibration.Progress]:
    """Yield what shows the progress: a bar on a terminal, and otherwise a line for each tenth."""
    if not sys.stderr.isatty():

        def log(done: int, total: int) -> None:
            if 10 * done // total > 10 * (done - 1) // total:
                print(f"timed {done} of {total} ops", file=sys.stderr)

        yield log
        return
    from rich.console import Console as Terminal
    from rich.progress import Progress

    with Progress(console=Terminal(stderr=True), transient=True) as bar:
        task = bar.add_task("Timing ops", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def calibrate(flags: Namespace, console: Console) -> int:
    with _progress() as progress:
        profile = calibration.calibrate(flags.output, threads=flags.threads, progress=progress)
    if flags.output != STANDARD_STREAM:
        kernels = f"{len(profile.device)} kernels of XNNPACK and {len(profile.host)} of LiteRT"
        print(printable(f"{flags.output}: {kernels}, measured with {profile.stack}"))
        print(
            printable(f"use it with: xtac compile MODEL -t xnnpack --profile {flags.output} -o OUT")
        )
    return 0
