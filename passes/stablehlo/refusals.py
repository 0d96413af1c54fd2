"""What keeps a StableHLO program from running by itself. No op of one can fall back on the host."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.dialects.construction import all_ops
from xtac.dialects.open import op_name
from xtac.dialects.stablehlo.effects import lacks_data
from xtac.dialects.stablehlo.ops import CustomCallOp
from xtac.dialects.symbols import functions_of

PARTITIONS = "mhlo.num_partitions"
"""On a module, and on the call that launches it: the devices over which XLA splits it."""

DIALECTS = ("stablehlo.", "chlo.", "mhlo.", "sdy.")
_STRUCTURE = ("builtin.", "func.", "shape.", "tensor.", "arith.")
_TRANSFERS = {f"stablehlo.{name}" for name in ("infeed", "outfeed", "recv", "send")}
_CALLBACK = re.compile(r"xla_\w*python_\w+_callback\w*|tf\.call_tf_function")
_KERNELS = {
    "cpu": re.compile(r"lapack_|cpu_"),
    "gpu": re.compile(r"(cu|hip)(solver|sparse|blas|dnn)?_|__(gpu|cudnn)\$|mosaic_gpu|triton_"),
    "tpu": re.compile(r"tpu_"),
}


def is_stablehlo(module: ModuleOp) -> bool:
    """Say whether the functions of `module` are StableHLO, rather than TensorFlow's or LiteRT's."""
    names = {op_name(op) for function in functions_of(module).values() for op in all_ops(function)}
    if any(name.startswith(("tf.", "tf_", "tfl.")) for name in names):
        return False
    return PARTITIONS in module.attributes or any(name.startswith(DIALECTS) for name in names)


@dataclass(frozen=True)
class Refusal:
    op: Operation
    rule: str
    actual: str

    @property
    def message(self) -> str:
        return f"'{op_name(self.op)}' cannot run: {self.actual}"


def refusals(module: ModuleOp, platform: str) -> Iterator[Refusal]:
    for op in all_ops(module):
        if found := _broken_rule(op, platform):
            yield Refusal(op, *found)


def _broken_rule(op: Operation, platform: str) -> tuple[str, str] | None:
    name = op_name(op)
    if not name.startswith(DIALECTS + _STRUCTURE):
        return "the program is all StableHLO", "it is of another dialect than the rest"
    if lacks_data(op):
        advice = "print the program again, without eliding large constants"
        return "each constant has its data", f"its data was left out; {advice}"
    if name in _TRANSFERS:
        advice = "pass the data as an argument or a result"
        return (
            "data crosses only as arguments and results",
            f"nothing is at its other end; {advice}",
        )
    if not isinstance(op, CustomCallOp):
        return None
    target = op.call_target_name
    if _CALLBACK.fullmatch(target):
        advice = "lower it without jax.debug.print, pure_callback and their like"
        actual = f"{target} calls a Python function, which the text does not hold; {advice}"
        return "nothing calls back into Python", actual
    home = next((name for name, kernels in _KERNELS.items() if kernels.match(target)), platform)
    if home != platform:
        advice = f"lower the function for a {platform.upper()} alone"
        return "each kernel is for this device", f"{target} is for a {home.upper()}; {advice}"
    return None
