"""The formats that are made from a .tflite model: its placement, its partitions, a C++ header."""

from contextlib import AbstractContextManager
from typing import IO

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.formats import Exporter, Writer
from xtac.passes.framework.context import PassContext


def _write_rtmeta(ctx: PassContext, module: ModuleOp, stream: IO[bytes]) -> None:
    from xtac.compiler.formats.exporters.runtime_metadata import write_runtime_metadata

    write_runtime_metadata(ctx, module, stream)


def _write_tosa(ctx: PassContext, module: ModuleOp, stream: IO[bytes]) -> None:
    from xtac.compiler.formats.exporters.tosa import write_tosa

    write_tosa(ctx, module, stream)


def _open_partitions(path: str) -> AbstractContextManager[Writer]:
    from xtac.compiler.formats.exporters.partitions import open_partitions

    return open_partitions(path, PARTITIONS_EXPORTER.names)


def _open_header(path: str) -> AbstractContextManager[Writer]:
    from xtac.compiler.formats.exporters.cpp_header import open_header

    return open_header(path)


def _open_source(path: str) -> AbstractContextManager[Writer]:
    from xtac.compiler.formats.exporters.micro_source import open_source

    return open_source(path)


RTMETA_EXPORTER = Exporter("rtmeta", (".rtmeta",), _write_rtmeta)
PARTITIONS_EXPORTER = Exporter(
    "partitions",
    (".parts", ".parts/"),
    open=_open_partitions,
    names=r"plan\.json|(partition_\d+_[a-z0-9-]*|partitions_with_state)\.tflite",
)
HEADER_EXPORTER = Exporter("cpp-header", (".h", ".hpp"), open=_open_header)
SOURCE_EXPORTER = Exporter("micro-source", (".cc", ".cpp"), open=_open_source)
TOSA_EXPORTER = Exporter("tosa", (".tosa",), _write_tosa)
