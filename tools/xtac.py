"""xtac: the command line's flags. The commands themselves are loaded once one is chosen."""

from __future__ import annotations

import argparse
import re
from importlib import import_module
from typing import NoReturn

from xtac.tools import __version__
from xtac.tools.console import Console, finish, spare_blas_threads
from xtac.tools.selection_flags import add_selection


def _input_shape(text: str) -> tuple[str, tuple[int, ...]]:
    found = re.fullmatch(r"(.+)=\s*[\[(]?([\d\s,x]*)[\])]?", text, re.DOTALL)
    if found is None:
        raise argparse.ArgumentTypeError(f"expected NAME=1,224,224,3; got '{text}'")
    return found[1], tuple(map(int, re.findall(r"\d+", found[2])))


def _input_range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = text.rpartition("=")
    try:
        low, high = map(float, ends.strip("[]() ").split(","))
    except ValueError:
        name = ""
    if not name:
        raise argparse.ArgumentTypeError(f"expected NAME=LOW,HIGH, as in image=0,255; got '{text}'")
    return name, (low, high)


def _budget(text: str) -> str:
    from xtac.passes.memory.budget import parse_budget

    try:
        parse_budget(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _add_input_range(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--input-range",
        action="append",
        default=[],
        type=_input_range,
        metavar="NAME=LOW,HIGH",
        help="state what values an input takes",
    )


def _add_model_and_target(command: argparse.ArgumentParser, *, several: bool = False) -> None:
    text = "a .tflite, .mlir, .task, .litertlm or .pb file, a SavedModel, a URL, or -"
    command.add_argument("model", nargs="+" if several else None, metavar="MODEL", help=text)
    text = "`xtac targets` lists them; or a .toml file" + "; may be repeated" * several
    action = "append" if several else "store"
    command.add_argument("-t", "--target", action=action, required=True, help=text)
    command.add_argument("--profile", default="", metavar="FILE", help="costs from xtac calibrate")
    _add_precision_and_ranges(command)
    add_selection(command.add_argument_group("for an XLA target"))


def _add_precision_and_ranges(command: argparse.ArgumentParser) -> None:
    text = "the floats that the device computes in; for a GPU, fp16 unless this says otherwise"
    command.add_argument(
        "--precision", default="", type=str.lower, choices=("fp16", "fp32"), help=text
    )
    _add_input_range(command)


def _add_input_shape(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--input-shape",
        action="append",
        default=[],
        type=_input_shape,
        metavar="NAME=1,224,224,3",
        help="fix the shape of an input",
    )


def _add_grad_flags(grad: argparse.ArgumentParser) -> None:
    grad.add_argument("model", metavar="MODEL", help="a .tflite or .mlir file, a URL, or -")
    grad.add_argument("-o", "--output", required=True, metavar="OUT")
    for flag, text in (
        ("--wrt", "by the weights and inputs with names like '*dense*', and not the float inputs"),
        ("--of", "of the outputs with such names, and not all the float ones"),
    ):
        grad.add_argument(flag, action="append", default=[], metavar="PATTERN", help=text)
    _add_input_shape(grad)
    grad.add_argument("--signature", metavar="KEY", help="of this, and not the main subgraph")
    for flag, text in (
        ("--forward", "take tangents of the inputs, and give those of the outputs"),
        ("--keep-outputs", "give the model's own outputs too, last"),
        ("--weights-as-inputs", "take the chosen weights as the last inputs"),
    ):
        grad.add_argument(flag, action="store_true", help=text)


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 1 << 31:
        raise argparse.ArgumentTypeError(f"expected a number from 1; got '{text}'")
    return int(text)


def _add_step_flags(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--steps", type=_count, default=1, metavar="N", help="call it N times")
    group.add_argument("--state", metavar="IN.npz", help="start from these values of variables")
    group.add_argument("--save-state", metavar="OUT.npz", help="gets what the variables then hold")
    group.add_argument("--tasks", type=_count, metavar="N", help="N processes share the replicas")
    group.add_argument("--task", type=int, metavar="I", help="which of those this is, from 0")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where the others reach task 0")
    text = "where task 0 listens, if not at --coordinator, as behind NAT"
    group.add_argument("--listen", metavar="HOST:PORT", help=text)
    text = "a task that is silent for so long is dead (10)"
    group.add_argument("--task-timeout", type=_count, default=10, metavar="SECONDS", help=text)


def _add_comparison(command: argparse.ArgumentParser) -> None:
    command.add_argument("--allow-inexact", action="store_true", help="let outputs move by 5%%")
    command.add_argument("--inputs", metavar="IN.npz", help="verify on these too")


def flag_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xtac", description="Fit a model to the hardware that will run it."
    )
    parser.add_argument("--version", action="version", version=f"xtac {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, text: str, function: str) -> argparse.ArgumentParser:
        """`function` is "module:name" in this package, and takes the flags and a console."""
        added = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        added.set_defaults(function=function)
        added.add_argument(
            "--plugin",
            "--load-pass-plugin",
            "--load-dialect-plugin",
            action="append",
            default=[],
            help="a Python file or module with xtac_init_plugin(registry)",
        )
        return added

    compile = command("compile", "rewrite a model so that a target takes it", "commands:compile")
    _add_model_and_target(compile)
    compile.add_argument("-o", "--output", required=True, metavar="OUT")
    _add_input_shape(compile)
    _add_comparison(compile)
    text = "change inputs and outputs where the target gains, and say what the app must do"
    compile.add_argument("--allow-interface-change", action="store_true", help=text)
    text = "fit the arena or the SRAM into bytes, as in 256k (k is 1024) or 1M; or min"
    compile.add_argument("--max-memory", type=_budget, metavar="SIZE", help=text)
    compile.add_argument(
        "--pin",
        action="append",
        default=[],
        metavar="PATTERN=DEVICE",
        help="pin the ops whose name has this regular expression; @PATTERN is for functions",
    )
    compile.add_argument(
        "--filter", default="", metavar="FILE", help="pins, in TAC's filter format"
    )
    for when in ("before", "after"):
        text = f"run these passes {when} fitting, as in 'cse,my-pass{{size=2}}'"
        compile.add_argument(f"--{when}", action="append", default=[], metavar="PASSES", help=text)
    text = "run this instead: the text of --print-pipeline, edited"
    compile.add_argument("--pass-pipeline", metavar="TEXT", help=text)
    compile.add_argument("--no-verify", action="store_true", help="do not run the two models")
    text = "also run the result on this machine's GPU accelerator; exit 1 if it goes wrong there"
    compile.add_argument("--verify-on-device", action="store_true", help=text)
    compile.add_argument(
        "--also",
        action="append",
        default=[],
        metavar="OUT",
        help="write the result here too, in the format of its ending: .rtmeta, .parts, .h",
    )
    compile.add_argument("--tune", action="store_true", help="time alternatives; keep the fastest")
    text = "time them on this many threads; by default 1, or those of the --profile"
    compile.add_argument("--threads", type=int, metavar="N", help=text)
    text = "begin no further alternative after this long; by default 120"
    compile.add_argument("--tune-budget", type=float, metavar="SECONDS", help=text)
    compile.add_argument("--report", metavar="FILE", help="write a report, as .json or .html")
    compile.add_argument("--print-pipeline", action="store_true", help="for xtac-opt to repeat")
    compile.add_argument("--require-whole", action="store_true", help="exit 1 if an op is left")

    check = command("check", "say what a target takes now, and why not the rest", "commands:check")
    _add_model_and_target(check, several=True)
    _add_input_shape(check)
    check.add_argument("--inputs", metavar="IN.npz", help="see if these overflow float16 too")
    check.add_argument("--json", action="store_true", help="print JSON")
    check.add_argument("--require-whole", action="store_true", help="exit 1 if an op is left")

    verify = command("verify", "say whether two models compute the same", "commands:verify")
    verify.add_argument("first", metavar="A")
    verify.add_argument("second", metavar="B")
    text = "hold B to what compile promises for this target: its precision, and resizing"
    verify.add_argument("-t", "--target", default="", help=text)
    _add_precision_and_ranges(verify)
    _add_comparison(verify)

    run = command("run", "call a model or an exported program once", "run:run")
    run.add_argument("program", metavar="PROGRAM", help="a model, or a folder that compile wrote")
    run.add_argument("--inputs", metavar="IN.npz", help="an .npz or .npy file of the inputs")
    run.add_argument("-o", "--output", required=True, metavar="OUT.npz", help="gets the outputs")
    run.add_argument("--signature", metavar="KEY", help="call this, and not the main subgraph")
    run.add_argument("--numpy", action="store_true", help="use the NumPy kernels")
    run.add_argument(
        "--dump",
        action="append",
        default=[],
        metavar="PATTERN",
        help="write the tensors with names like '*conv*' too; implies --numpy",
    )
    _add_step_flags(run.add_argument_group("for a TensorFlow program"))

    _add_grad_flags(command("grad", "make a model that computes a model's gradient", "grad:grad"))

    calibrate = command("calibrate", "measure XNNPACK's costs here", "calibrate:calibrate")
    calibrate.add_argument("-o", "--output", default="xtac-profile.json", metavar="PROFILE")
    text = "time the ops on this many threads"
    calibrate.add_argument("--threads", type=int, default=1, metavar="N", help=text)

    reduce = command("reduce", "shrink an input for as long as a test holds", "reduce:reduce")
    reduce.add_argument("model", metavar="MODEL", help="a .tflite or .mlir file, a URL, or -")
    reduce.add_argument("-o", "--output", required=True, metavar="OUT")
    text = "a shell command that exits with 0 if the file {} is still interesting"
    reduce.add_argument("--test", required=True, metavar="COMMAND", help=text)

    command("targets", "list the targets", "commands:targets")
    return parser


def main() -> NoReturn:
    flags = flag_parser().parse_args()

    def run(console: Console) -> int:
        module, _, name = flags.function.partition(":")
        if module == "commands":  # Others compute with NumPy, or run the user's commands.
            spare_blas_threads()
        status: int = getattr(import_module(f"xtac.tools.{module}"), name)(flags, console)
        return status

    finish(run)
