"""xtac-translate: Target Aware Conversion, with the flags of TensorFlow's tac-translate."""

from __future__ import annotations

import argparse
import sys
from typing import NoReturn

from xtac.tools import __version__
from xtac.tools.console import Console, finish, spare_blas_threads
from xtac.tools.opt_flags import parse_flags


def flag_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xtac-translate",
        description="Place a model's ops on several devices. A flag may have one dash or two.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("input", nargs="?", default="-", metavar="IN", help="a .tflite or .mlir file, a URL, or -")
    add("-o", "--output", default="-", metavar="OUT")
    add("--device-specs", default="", metavar="GPU,NNAPI", help="devices, in order of preference")
    add("--input-mlir", action="store_true", help="has no effect: the content tells the format")
    add("--output-mlir", action="store_true", help="write MLIR text, and not a .tflite model")
    add(
        "--inline-subgraphs",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="without it, MLIR output keeps every view, with its cost",
    )
    add("--export-runtime-metadata", action="store_true", help="write an .rtmeta file beside OUT")
    add("--pin", action="append", default=[], metavar="PATTERN=DEVICE", help="pin ops by name")
    add("--filter", default="", metavar="FILE", help="pins, in TAC's filter format")
    add("--allow-inexact", action="store_true", help="let outputs move by 5%%, as in float views")
    add("--inputs", metavar="IN.npz", help="verify on these, not on seeded inputs")
    add("--no-verify", action="store_true", help="do not run the two models")
    add("--plugin", action="append", default=[], help="a Python file with xtac_init_plugin")
    add("--version", action="version", version=f"xtac {__version__}")
    return parser


def main() -> NoReturn:
    parser = flag_parser()
    flags, unknown = parse_flags(parser, sys.argv[1:])
    if unknown:
        parser.error(f"unknown flag '{unknown[0][0]}'")
    specs = tuple(filter(None, map(str.strip, flags.device_specs.split(","))))
    if not specs:
        parser.error("give the devices, as in -device-specs=GPU")
    if flags.export_runtime_metadata and flags.output == "-":
        parser.error("-export-runtime-metadata writes beside the output, so it needs -o FILE")

    def run(console: Console) -> int:
        from xtac.compiler.driver.translate_pipeline import TranslatePipeline
        from xtac.compiler.driver.translation import translate
        from xtac.compiler.files.local import display_name
        from xtac.tools.commands import registry_for

        console.file = display_name(flags.input)
        pipeline = TranslatePipeline(
            specs,
            flags.inline_subgraphs,
            pins=tuple(flags.pin),
            filter=flags.filter,
            allow_inexact=flags.allow_inexact,
        )
        diagnostics = translate(
            registry_for(flags),
            flags.input,
            flags.output,
            pipeline,
            as_mlir=flags.output_mlir,
            with_metadata=flags.export_runtime_metadata,
            verify=not flags.no_verify,
            inputs=flags.inputs,
            plugins=flags.plugin,
        )
        for diagnostic in diagnostics:
            console.show(diagnostic)
        return 0

    spare_blas_threads()
    finish(run)
