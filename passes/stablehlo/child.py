"""A script that has jaxlib read the module on standard input, and print it in the generic form.

Any arguments after `refine` are the static types of the arguments of `@main`. A failure is a JSON
list on standard output: the message, and the file, line and column if there are any.
"""

from __future__ import annotations

import json
import re
import sys
from importlib import import_module
from typing import Any

_POSITION = re.compile(rb'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|.)")


def _native(name: str) -> Any:
    """The Python classes of the ops take as long again to import, and are not needed."""
    return import_module(f"jaxlib.mlir._mlir_libs.{name}")


def _context(ir: Any) -> Any:
    context, upstream = ir.Context(), ir.DialectRegistry()
    _native("_jax_mlir_ext").register_dialects(upstream)
    context.append_dialect_registry(upstream)
    for name in ("_stablehlo", "_chlo", "_sdy"):
        _native(name).register_dialect(context)
    _native("_mlirHlo").register_mhlo_dialect(context)
    context.load_all_available_dialects()
    context.allow_unregistered_dialects = True  # xtac's own parser judges those.
    return context


def _refined(ir: Any, module: Any, types: list[str]) -> Any:
    if types:
        _native("_stablehlo").register_stablehlo_passes()
        pipeline = f"builtin.module(stablehlo-refine-arguments{{types='{','.join(types)}'}})"
        import_module("jaxlib.mlir.passmanager").PassManager.parse(pipeline).run(module.operation)
    text = module.operation.get_asm(binary=True, enable_debug_info=True)
    refine = import_module("jaxlib._jax").mlir.refine_polymorphic_shapes
    return ir.Module.parse(refine(text, enable_shardy=b"sdy." in text))


def _failure(diagnostic: Any) -> list[object]:
    found = _POSITION.search(str(diagnostic.location).encode())
    if not found:
        return [diagnostic.message]
    file = _ESCAPE.sub(lambda m: bytes.fromhex(m[1].decode()) if m[1][1:] else m[1], found[1])
    return [diagnostic.message, file.decode(errors="surrogateescape"), int(found[2]), int(found[3])]


def main(arguments: list[str]) -> int:
    ir = import_module("jaxlib.mlir.ir")
    with _context(ir):
        try:
            module = ir.Module.parse(sys.stdin.buffer.read())
            if arguments:
                module = _refined(ir, module, arguments[1:])
        except (ir.MLIRError, RuntimeError, ValueError) as error:
            diagnostics = getattr(error, "error_diagnostics", ())
            print(json.dumps(_failure(diagnostics[0]) if diagnostics else [str(error)]))
            return 2
        options = {"print_generic_op_form": True, "enable_debug_info": True}
        sys.stdout.buffer.write(module.operation.get_asm(binary=True, **options))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
