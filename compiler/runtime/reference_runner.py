"""A runner for the child process, with LiteRT's reference kernels in place of its fast ones."""

from __future__ import annotations

from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from xtac.compiler.runtime.worker import invoke as invoke


def load(path: str, delegates: bool) -> Any:
    return Interpreter(path, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
