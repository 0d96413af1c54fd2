"""Fail if a source folder imports one that is built on it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ("dialects", "targets", "passes", "compiler", "tools")


def imported_modules(source: Path) -> Iterator[tuple[int, str]]:
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (node.module or "")
            yield from ((node.lineno, f"{start}.{alias.name}") for alias in node.names)


def violations(root: Path) -> Iterator[str]:
    for index, layer in enumerate(LAYERS):
        forbidden = tuple(f"xtac.{name}." for name in LAYERS[index + 1 :])
        for source in sorted((root / layer).rglob("*.py")):
            for line, module in imported_modules(source):
                if f"{module}.".startswith((*forbidden, ".")):
                    yield f"{source.relative_to(root)}:{line}: {layer} may not import {module}"


if __name__ == "__main__":
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
    sys.exit("\n".join(violations(root)) or 0)
