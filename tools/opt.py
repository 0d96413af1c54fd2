"""xtac-opt: run passes on a file, with mlir-opt's conventions."""

from __future__ import annotations

import sys
from typing import NoReturn

from xtac.tools.console import Console, finish, spare_blas_threads
from xtac.tools.opt_flags import flag_parser, parse_flags


def main() -> NoReturn:
    parser = flag_parser()
    flags, passes = parse_flags(parser, sys.argv[1:])

    def run(console: Console) -> int:
        from xtac.tools.opt_run import OptRun  # After the flags, so that --help imports no xDSL.

        return OptRun(parser, flags, console).run(passes)

    spare_blas_threads()
    finish(run)
