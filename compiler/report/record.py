"""What a compilation did, by either route, and what a check of several models found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from xtac.compiler.report.coverage import Coverage
from xtac.passes.framework.diagnostics import Diagnostic
from xtac.passes.tac.attributes import AppliedRewrite

if TYPE_CHECKING:
    from xtac.compiler.verification.verifier import Verification
    from xtac.passes.interface.record import InterfaceChange


@dataclass(frozen=True)
class Trial:
    """An alternative, timed in turns with the best model so far."""

    alternative: str
    time_us: float
    best_us: float
    kept: bool


@dataclass(frozen=True)
class Tuning:
    """What tuning measured. The times are None if nothing could be timed, and `detail` says why."""

    detail: str
    input_us: float | None = None
    result_us: float | None = None
    trials: tuple[Trial, ...] = ()
    forced: tuple[str, ...] = ()
    """The rewrites that the costs passed over, and that were measured to be faster."""
    untried: tuple[str, ...] = ()
    """The alternatives for which no time or no trial was left."""
    threads: int | None = None
    """Those that LiteRT was timed on."""


@dataclass(frozen=True)
class Culprit:
    """The first op with which the accelerator goes wrong. `index` is its place in its subgraph."""

    op: str
    index: int
    name: str
    subgraph: str
    is_predicted: bool
    """Whether the target says that it fails or miscomputes."""


@dataclass(frozen=True)
class DeviceVerification:
    """What this machine's GPU accelerator, or TFLite Micro's wheel, did with a result."""

    status: Literal["same", "different", "unverified"]
    detail: str
    adapter: str
    precision: str
    """What a GPU computed in. Empty for TFLite Micro."""
    lacks_float16: bool = False
    """Whether that is float32 only because the driver has no float16."""
    error: float | None = None
    culprit: Culprit | None = None
    takes_more: bool = False
    """Whether it took more ops than predicted, which harms nothing."""

    @property
    def place(self) -> str:
        return "the GPU" if self.precision else self.adapter


@dataclass(frozen=True)
class Compilation:
    """What `compile` did."""

    before: Coverage
    after: Coverage
    input_size: int
    output_size: int
    """In bytes, as is `input_size`. It is 0 unless a .tflite went to a file."""
    rewrites: tuple[AppliedRewrite, ...]
    verification: Verification | None
    """None if it was switched off."""
    pipeline: str
    """Text with which `xtac-opt --pass-pipeline` gives the same result."""
    diagnostics: tuple[Diagnostic, ...]
    tuning: Tuning | None = None
    """None unless it was asked for."""
    passes: tuple[str, ...] = ()
    """The names of the user's and the target's passes whose work is in the result, in order."""
    models: Mapping[str, Compilation] = field(default_factory=dict, hash=False)
    """Of a bundle, the same for each of its models. Only these have a usable `pipeline`."""
    interface: tuple[InterfaceChange, ...] = ()
    """What the app must change. It is empty unless that was allowed."""
    on_device: DeviceVerification | None = None
    """None unless it was asked for. A bundle has that of its worst model."""
    next_command: tuple[str, ...] = ()
    """What takes the output on to the device, for a target that has a compiler of its own."""


@dataclass(frozen=True)
class Row:
    """What `check` found of one model on one target, or the error that stopped it."""

    model: str
    target: str
    found: Coverage | Diagnostic

    @property
    def is_whole(self) -> bool:
        return isinstance(self.found, Coverage) and self.found.is_whole
