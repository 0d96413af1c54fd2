"""Vela's accelerator configurations and memory modes, in the numbers that decide time and SRAM."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


class Bus(NamedTuple):
    """The way to one memory."""

    bytes_a_cycle: float
    burst: int
    """A shorter run of bytes takes as long as this many."""
    latency: int


class System(NamedTuple):
    """Vela's default system for a family of NPUs."""

    name: str
    mhz: int
    sram: Bus
    external: Bus
    """Flash or DRAM."""


class Rates(NamedTuple):
    """The cycles that the output unit takes for an element."""

    plain: float
    multiply: float
    add: float
    wide: float
    """With 32-bit operands."""


class Accelerator(NamedTuple):
    family: str
    macs: int
    unit: tuple[int, int, int]
    """The rows, columns and channels that one step of the multipliers works on."""
    banks: int
    """KiB inside the NPU, for the operands and sums of two blocks."""
    granule: int
    """Banks are dealt out in groups of this many."""
    rates: Rates


class Mode(Enum):
    """Where the weights and the arena are. The values end the names of targets."""

    SRAM_ONLY = "sram-only"
    SHARED_SRAM = "shared-sram"
    """Weights are in flash or DRAM, and the arena is in the SRAM."""
    DEDICATED_SRAM = "dedicated-sram"
    """Both are in DRAM, and the SRAM is the NPU's cache."""


DEFAULT_MACS, DEFAULT_CACHE = 256, 384 << 10
CACHES = (256 << 10, DEFAULT_CACHE, 512 << 10)

_SYSTEMS = {
    "u55": System("Ethos_U55_High_End_Embedded", 500, Bus(8, 32, 32), Bus(1, 128, 64)),
    "u65": System("Ethos_U65_Client_Server", 1000, Bus(16, 32, 32), Bus(12, 128, 500)),
    # Its ports are wider, but it can only have so many transfers under way.
    "u85": System("Ethos_U85_SYS_DRAM_Mid", 1000, Bus(20, 64, 32), Bus(5.5, 128, 500)),
}

ACCELERATORS = (
    Accelerator("u55", 32, (1, 1, 4), 14, 2, Rates(2, 3, 6, 3)),
    Accelerator("u55", 64, (1, 1, 8), 14, 2, Rates(1, 1.5, 3, 1.5)),
    Accelerator("u55", 128, (1, 2, 8), 20, 4, Rates(0.5, 0.75, 1.5, 1.25)),
    Accelerator("u55", 256, (2, 2, 8), 44, 8, Rates(0.25, 0.375, 0.75, 1.125)),
    Accelerator("u65", 256, (2, 2, 8), 44, 8, Rates(0.25, 0.375, 0.75, 1.125)),
    Accelerator("u65", 512, (2, 2, 16), 88, 16, Rates(0.125, 0.1875, 0.375, 0.5625)),
    Accelerator("u85", 128, (1, 2, 8), 24, 2, Rates(0.5, 0.5, 0.5, 1)),
    Accelerator("u85", 256, (2, 2, 8), 48, 2, Rates(0.25, 0.25, 0.25, 0.5)),
    Accelerator("u85", 512, (2, 2, 16), 80, 2, Rates(0.125, 0.125, 0.125, 0.25)),
    Accelerator("u85", 1024, (2, 2, 32), 144, 2, Rates(0.0625, 0.125, 0.125, 0.25)),
    Accelerator("u85", 2048, (2, 2, 64), 288, 2, Rates(0.03125, 0.0625, 0.0625, 0.125)),
)


@dataclass(frozen=True)
class Npu:
    """One accelerator in one memory mode."""

    accelerator: Accelerator
    mode: Mode
    cache: int = DEFAULT_CACHE
    """The bytes of a dedicated SRAM."""

    @staticmethod
    def usual(accelerator: Accelerator) -> Npu:
        """Return it in the mode that Vela takes if it is told none."""
        is_u55 = accelerator.family == "u55"
        return Npu(accelerator, Mode.SHARED_SRAM if is_u55 else Mode.DEDICATED_SRAM)

    @property
    def system(self) -> System:
        return _SYSTEMS[self.accelerator.family]

    @property
    def is_u85(self) -> bool:
        return self.accelerator.family == "u85"

    @property
    def weights_bus(self) -> Bus:
        return self.system.sram if self.mode is Mode.SRAM_ONLY else self.system.external

    @property
    def flags(self) -> list[str]:
        """What Vela has to be told."""
        accelerator = self.accelerator
        flags = ["--accelerator-config", f"ethos-{accelerator.family}-{accelerator.macs}"]
        if self == Npu.usual(accelerator):
            return flags
        mode = self.mode.name.title()
        mode += f"_{self.cache >> 10}KB" * (self.mode is Mode.DEDICATED_SRAM)
        system = ["--config", "Arm/vela.ini", "--system-config", self.system.name]
        return [*flags, *system, "--memory-mode", mode]
