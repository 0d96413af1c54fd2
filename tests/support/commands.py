"""Running the installed command lines."""

import subprocess

from support.reference import BIN


def command(name, *arguments, **options):
    line = [BIN / name, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)


def xtac(*arguments, **options):
    return command("xtac", *arguments, **options)


def xtac_opt(*arguments, **options):
    return command("xtac-opt", *arguments, **options)
