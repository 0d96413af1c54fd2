"""The flags of xtac-opt, which are spelled as mlir-opt's, with one dash or two."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from xtac.tools import __version__
from xtac.tools.selection_flags import add_selection

_SWITCHES = {
    "input and output": {
        "split-input-file": "treat the parts between lines `// -----` as separate inputs",
        "verify-diagnostics": "check the diagnostics against expected-error and its kin",
        "allow-unregistered-dialect": "accept ops, types and attributes of unknown dialects",
        "mlir-print-op-generic": "print every op in the generic form",
        "mlir-print-debuginfo": "print locations",
        "mlir-print-local-scope": "print locations in place, not as aliases",
    },
    "debugging": {
        "mlir-print-ir-before-all": "print the IR before each pass",
        "mlir-print-ir-after-all": "print the IR after each pass",
        "mlir-print-ir-after-change": "print it after a pass only if the pass changed it",
        "mlir-print-ir-after-failure": "print it after a pass only if the pass failed",
        "mlir-print-ir-module-scope": "print the whole module around nested passes too",
        "verify-numerics": "run the module after each pass, and stop at one that changes a result",
        "mlir-timing": "report the time of each pass",
        "mlir-pass-statistics": "report the counters of each pass",
        "dump-pass-pipeline": "print the pipeline before running it",
        "run-reproducer": "run the pipeline that the input names",
        "mlir-disable-threading": "accepted for scripts; passes always run on one thread",
    },
    "information": {
        "list-passes": "list the passes and pipelines, with their options",
        "show-dialects": "list the dialects",
    },
}
_VALUES = {
    "passes": {
        "pass-pipeline": ("TEXT", "the pipeline, such as 'builtin.module(func.func(cse))'"),
    },
    "debugging": {
        "mlir-print-ir-tree-dir": ("DIR", "write the printed IR to a tree of files instead"),
        "mlir-pass-pipeline-crash-reproducer": ("FILE", "on a failure, write a reproducer"),
        "verify-numerics-inputs": ("IN.npz", "verify numerics on these, not on seeded inputs"),
        "statistics-json": ("FILE", "write counters, gauges and timings as JSON"),
    },
}
_LISTS = {
    "passes": {
        "load-pass-plugin": ("PLUGIN", "a Python file or module with xtac_init_plugin(registry)"),
        "load-dialect-plugin": ("PLUGIN", "the same"),
    },
    "debugging": {
        "mlir-print-ir-before": ("PASS,...", "print the IR before these passes"),
        "mlir-print-ir-after": ("PASS,...", "print the IR after these passes"),
    },
}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


def flag_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xtac-opt",
        usage="xtac-opt [IN] [--PASS[=OPTIONS]]... [-o OUT] [flags]",
        description="Run passes on MLIR text or a .tflite model. Each pass is a flag too, as in "
        "--tfl-target-annotation='device-specs=litert-gpu'; --list-passes lists them.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"xtac-opt {__version__}")
    groups = {title: parser.add_argument_group(title) for title in ("passes", *_SWITCHES)}
    files = groups["input and output"]
    files.add_argument("input", nargs="?", default="-", metavar="IN", help="a file, a URL or -")
    files.add_argument("-o", dest="output", default="-", metavar="OUT", help="by its ending")
    add_selection(files)
    files.add_argument(
        "--mlir-elide-elementsattrs-if-larger",
        type=int,
        metavar="N",
        help="leave out the data of constants with more than N elements",
    )
    groups["passes"].add_argument(
        "--verify-each",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="verify the IR after each pass",
    )
    for title, switches in _SWITCHES.items():
        for name, text in switches.items():
            groups[title].add_argument(f"--{name}", action="store_true", help=text)
    for table, action in ((_VALUES, "store"), (_LISTS, "append")):
        for title, flags in table.items():
            for name, (metavar, text) in flags.items():
                groups[title].add_argument(f"--{name}", action=action, metavar=metavar, help=text)
    return parser


def parse_flags(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> tuple[argparse.Namespace, list[tuple[str, str]]]:
    """Return xtac-opt's own flags, and the others in order, as (pass, options)."""
    actions = {name.lstrip("-"): a for a in parser._actions for name in a.option_strings}
    own: list[str] = []
    passes: list[tuple[str, str]] = []
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.lstrip("-").partition("=")
        flag = f"-{name}" if len(name) == 1 else f"--{name}"
        if argument == "--":
            own += [argument, *rest]
        elif argument == "-" or not argument.startswith("-"):
            own.append(argument)
        elif name not in actions:
            passes.append((name, value))
        elif actions[name].nargs != 0:
            given = value if equals else next(rest, None)
            own += [flag] if given is None else [f"{flag}={given}"]
        elif equals and value.lower() not in _TRUTH:
            parser.error(f"{flag} is true or false; it cannot be '{value}'")
        elif not equals or _TRUTH[value.lower()]:
            own.append(flag)
        elif f"no-{name}" in actions:
            own.append(f"--no-{name}")
    return parser.parse_args(own), passes
