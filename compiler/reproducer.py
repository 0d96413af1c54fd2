"""A file that makes a failure happen again: the input, with the pipeline in MLIR's own form."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from xtac.compiler.files import PathLike, replacing
from xtac.compiler.formats import write_mlir
from xtac.compiler.mlir.lexer import quote
from xtac.compiler.mlir.parser import MlirParser
from xtac.compiler.mlir.printer import PrintOptions
from xtac.compiler.pass_manager import PassManager
from xtac.compiler.registry import DialectRegistry
from xtac.passes.diagnostics import CompileError, Place

VERSION = 1


def write_reproducer(path: PathLike, module: ModuleOp, manager: PassManager) -> None:
    footer = (
        "\n{-#\n  external_resources: {\n    mlir_reproducer: {\n"
        f"      pipeline: {quote(str(manager))},\n"
        f"      verify_each: {str(manager.verify_each).lower()}\n"
        f'    }},\n    xtac: {{\n      version: "{VERSION}"\n    }}\n  }}\n#-}}\n'
    )
    with replacing(path) as stream:
        write_mlir(module, stream, PrintOptions(debuginfo=True))
        stream.write(footer.encode())


def read_reproducer(text: str, file: str, registry: DialectRegistry) -> PassManager:
    """Return the pipeline that a reproducer names."""
    resources = MlirParser(registry.context(), text, file).parse_file_metadata()
    sections = resources.get("external_resources")
    sections = sections if isinstance(sections, dict) else {}
    found, own = sections.get("mlir_reproducer"), sections.get("xtac")
    if not isinstance(found, dict) or not isinstance(found.get("pipeline"), str):
        raise CompileError("this is no reproducer: it has no mlir_reproducer pipeline", Place(file))
    if isinstance(own, dict) and own.get("version") != str(VERSION):
        message = (
            f"it has version {own.get('version')}, and this xtac reads {VERSION}; upgrade xtac"
        )
        raise CompileError(message, Place(file))
    manager = PassManager.parse(found["pipeline"], registry)
    manager.verify_each = found.get("verify_each") is not False
    return manager
