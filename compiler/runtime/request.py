"""What a runner is asked to do."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from xtac.compiler.registry.dialect_registry import DialectRegistry
from xtac.dialects.tensors import Array
from xtac.passes.framework.diagnostics import CompileError, Diagnostic

_T = TypeVar("_T")


@dataclass(frozen=True)
class Task:
    """The place of this process among those that run one program."""

    coordinator: str
    """HOST:PORT, at which the other tasks reach task 0."""
    index: int
    count: int
    timeout: int = 10
    """The seconds of silence after which a task counts as dead."""
    listen: str = ""
    """HOST:PORT, at which task 0 listens, if that is not `coordinator`. The others ignore it."""


@dataclass(frozen=True)
class Request:
    """What to run. For a folder, `program` is the path of the file that describes it."""

    program: str
    inputs: Mapping[str, Array]
    signature: str | None
    registry: DialectRegistry
    contents: memoryview | None = None
    """Of a file, which may be a stream that cannot be read again."""
    steps: int = 1
    task: Task | None = None
    report: Callable[[Diagnostic], None] | None = None
    dump: Sequence[str] = ()
    """Patterns for the names of tensors to return too."""
    state: Mapping[str, Array] = field(default_factory=dict)
    """The values that variables start from."""
    keep_state: Callable[[Mapping[str, Array]], None] | None = None
    """Is given their last values."""


Runner: TypeAlias = Callable[[Request], dict[str, Array]]
"""Returns the arrays `out<i>`, and `final<i>` for each argument that is a variable."""


def chosen_entry(entries: Mapping[str | None, _T], signature: str | None) -> _T:
    if signature not in entries:
        keys = ", ".join(f"'{key}'" for key in entries if key is not None) or "none"
        raise CompileError(f"it has no signature '{signature}'; it has {keys}")
    return entries[signature]
