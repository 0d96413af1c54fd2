"""`xtac run`."""

from __future__ import annotations

import sys
from argparse import Namespace

from xtac.compiler import running
from xtac.compiler.files import STANDARD_STREAM
from xtac.compiler.modules import display_name
from xtac.compiler.verification.entries import read_inputs
from xtac.dialects.tensors import describe_shape, dtype_kind
from xtac.tools.commands import registry_for
from xtac.tools.console import Console


def run(flags: Namespace, console: Console) -> int:
    console.file = display_name(flags.program)
    inputs = read_inputs(flags.inputs) if flags.inputs else {}
    results = running.run(
        flags.program, inputs, signature=flags.signature, registry=registry_for(flags)
    )
    running.write_arrays(flags.output, results)
    stream = sys.stderr if flags.output == STANDARD_STREAM else sys.stdout
    for name, array in results.items():
        print(f"{name}: {describe_shape(array.shape)} of {dtype_kind(array.dtype)}", file=stream)
    return 0
