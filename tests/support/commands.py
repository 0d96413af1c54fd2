"""Running the installed command lines."""

import io
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module

from support.reference import BIN
from xtac.tools.console import Console
from xtac.tools.xtac import flag_parser


def command(name, *arguments, **options):
    line = [BIN / name, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)


def xtac(*arguments, **options):
    return command("xtac", *arguments, **options)


def xtac_opt(*arguments, **options):
    return command("xtac-opt", *arguments, **options)


def in_process(*arguments):
    """Return the status and both streams of `xtac`, with no new process. Errors are raised."""
    flags = flag_parser().parse_args(list(map(str, arguments)))
    module, _, name = flags.function.partition(":")
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = getattr(import_module(f"xtac.tools.{module}"), name)(flags, Console())
    return status, out.getvalue(), err.getvalue()
