"""A model as C++ for TFLite Micro: its bytes, the size of its arena, and a resolver for its ops.

No text from the model appears in either file.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xtac.compiler.files.local import read_file, replacing, rewritten
from xtac.compiler.formats import Writer
from xtac.compiler.formats.tflite.exporter import export_tflite
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.dialects import tfl
from xtac.dialects.notes import op_label
from xtac.dialects.symbols import functions_of
from xtac.passes.framework.context import PassContext
from xtac.passes.framework.diagnostics import CompileError, Place
from xtac.passes.framework.urls import is_remote, local_path
from xtac.passes.tac import attributes as tac
from xtac.targets.memory.arena import ARENA
from xtac.targets.micro import TARGET
from xtac.targets.micro.kernels import NPU_PROGRAM, kernel_of
from xtac.targets.partitioning import operators
from xtac.targets.target import Answer, Target

_MARK = "// Written by xtac, which replaces this file only while it starts with this line.\n"
_BYTES_IN_A_LINE = 16
_BYTES_AT_ONCE = 1 << 20
_BEFORE_VELA = (
    "the C++ source leaves the NPU idle, since Vela has not compiled this model; write a .tflite, "
    "run Vela on it, and then xtac-opt VELA.tflite -o model.cc"
)

_HEADER = """{mark}#pragma once

#include <cstddef>

#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

namespace xtac {{
namespace {space} {{

// For tflite::GetModel.
constexpr std::size_t kModelSize = {size};
alignas(16) extern const unsigned char kModel[kModelSize];

// Enough for the reference kernels, in a buffer that is aligned to 16 bytes. Optimized kernels can
// ask for more scratch; MicroInterpreter::arena_used_bytes() says what yours take.
constexpr std::size_t kArenaSize = {arena};

// If it is not 0, give the interpreter a MicroResourceVariables with room for this many.
constexpr int kResourceVariables = {variables};
{needs}
using OpResolver = tflite::MicroMutableOpResolver<{capacity}>;
TfLiteStatus RegisterOps(OpResolver& resolver);

}}  // namespace {space}
}}  // namespace xtac
"""
_NEEDS_AN_NPU = """
// The model has a program for an Ethos-U. Build TFLite Micro with CO_PROCESSOR=ethos_u, call
// ethosu_init() first, and put the model and the arena in memory that the NPU reaches.
"""
_NEEDS_KERNELS = """
// The resolver has room for {count} custom op(s) that TFLite Micro lacks: call AddCustom for each.
"""
_START = """// Written by xtac.
#include "{header}"

namespace xtac {{
namespace {space} {{

TfLiteStatus RegisterOps(OpResolver& {parameter}) {{
{calls}  return kTfLiteOk;
}}

alignas(16) const unsigned char kModel[kModelSize] = {{
"""
_END = "}};\n\n}}  // namespace {space}\n}}  // namespace xtac\n"


@contextmanager
def open_source(path: str) -> Iterator[Writer]:
    """`kws.cc` comes with `kws_data.h`, so that a folder can hold several models."""
    header = f"{path.rpartition('.')[0]}_data.h"
    name = os.path.basename(header)
    if re.search(r'["\\\x00-\x1f]|\?\?', name):
        raise CompileError("an #include cannot name a file with such characters", Place(path))
    _require_ours(header)
    with replacing(path) as source, replacing(header) as declarations:
        yield partial(_write, source, declarations, name)
        _require_ours(header)  # It may have been another output of this command.


def _require_ours(header: str) -> None:
    try:
        start = bytes(read_file(header)[: len(_MARK) - 1])
    except CompileError:
        if is_remote(header) or not os.path.lexists(local_path(header)):
            return
        raise
    if start != _MARK[:-1].encode():
        message = "xtac did not write this file, so it does not replace it; move it away"
        raise CompileError(message, Place(header))


def namespace(header: str) -> str:
    """person-detect_data.h gives person_detect_data. With that ending, no name is a keyword."""
    spelled = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in header.removesuffix(".h"))
    name = "_".join(re.findall("[A-Za-z0-9]+", spelled))
    return f"model_{name}" if name[0].isdigit() else name


def _write(
    source: IO[bytes], declarations: IO[bytes], header: str, ctx: PassContext, module: ModuleOp
) -> None:
    space = namespace(header)
    with rewritten(partial(export_tflite, module)) as contents:
        stored = import_tflite(contents)  # TFLite Micro resolves every op of every subgraph.
        ops = [op for function in functions_of(stored).values() for op in operators(function)]
        methods = sorted({kernel.method for kernel in map(kernel_of, ops) if kernel})
        customs = {op.custom_code: op for op in ops if isinstance(op, tfl.CustomOp)}
        unknown = sum(not kernel_of(op) for op in customs.values())
        variables = {(x.container, x.shared_name) for x in ops if isinstance(x, tfl.VarHandleOp)}
        _warn(ctx, tac.runtime_target(ctx, module), ops)
        needs = _NEEDS_AN_NPU * (NPU_PROGRAM in customs)
        needs += _NEEDS_KERNELS.format(count=unknown) * bool(unknown)
        text = _HEADER.format(
            mark=_MARK,
            space=space,
            size=len(contents),
            arena=ARENA.measure(stored).total,
            variables=len(variables),
            needs=needs,
            capacity=max(len(methods) + unknown, 1),
        )
        declarations.write(text.encode())
        calls = "".join(f"  TF_LITE_ENSURE_STATUS(resolver.{name}());\n" for name in methods)
        parameter = "resolver" * bool(methods)
        start = _START.format(header=header, space=space, parameter=parameter, calls=calls)
        source.write(os.fsencode(start))
        _write_numbers(source, contents)
    source.write(_END.format(space=space).encode())


def _warn(ctx: PassContext, target: Target | None, ops: list[Operation]) -> None:
    """Say why the source would not do on a board. For `micro`, the compilation has said so."""
    programs = {op for op in ops if isinstance(op, tfl.CustomOp) and op.custom_code == NPU_PROGRAM}
    if target and target.host and not programs:
        ctx.emit("warning", _BEFORE_VELA)
    verdicts = ((op, TARGET.verdict(op)) for op in ops if op not in programs)
    op, verdict = next(
        (pair for pair in verdicts if pair[1].answer is not Answer.TAKES), (None, None)
    )
    if op and verdict and not (target and target.name == TARGET.name):
        effect = "does not start" if verdict.stops_loading else "is wrong"
        message = f"on TFLite Micro the C++ source {effect}: {verdict.reason}; compile for micro"
        ctx.emit("warning", message, Place(op=op_label(op)))


def _write_numbers(stream: IO[bytes], contents: memoryview) -> None:
    """Numbers, since the compilers of many boards limit the length of a string."""
    spellings = np.array([b"0x%02x," % n for n in range(256)])
    width = _BYTES_IN_A_LINE * spellings.itemsize
    for start in range(0, len(contents), _BYTES_AT_ONCE):
        text = spellings[
            np.frombuffer(contents[start : start + _BYTES_AT_ONCE], np.uint8)
        ].tobytes()
        stream.write(b"".join(text[at : at + width] + b"\n" for at in range(0, len(text), width)))
