"""The target that a name such as `ethos-u55-128` or `ethos-u65-512-shared-sram` stands for."""

from __future__ import annotations

import re
from functools import cache

from xtac.targets.ethos_u.devices import U55, U65, U85, EthosU
from xtac.targets.ethos_u.hardware import (
    ACCELERATORS,
    CACHES,
    DEFAULT_CACHE,
    DEFAULT_MACS,
    Mode,
    Npu,
)

_NAME = re.compile(r"(ethos-u[568]5)(?:-([0-9]{1,9}))?(?:-(.+))?")
_MODES = {mode.value: (mode, DEFAULT_CACHE) for mode in Mode} | {
    f"{Mode.DEDICATED_SRAM.value}-{size >> 10}kb": (Mode.DEDICATED_SRAM, size) for size in CACHES
}


@cache
def target_named(name: str) -> EthosU | None:
    """Return None if it names no Ethos-U. Raises `ValueError` if Vela lacks the configuration."""
    found = _NAME.fullmatch(name.replace("_", "-"))
    if not found:
        return None
    base = next(target for target in (U55, U65, U85) if target.name == found[1])
    sizes = {x.macs: x for x in ACCELERATORS if x.family == base.npu.accelerator.family}
    accelerator = sizes.get(int(found[2] or DEFAULT_MACS))
    if accelerator is None:
        raise ValueError(f"the MACs of {base.name} are one of {', '.join(map(str, sizes))}")
    # The U55 cannot write to its external memory.
    modes = {k: v for k, v in _MODES.items() if base is not U55 or v[0] is not Mode.DEDICATED_SRAM}
    if found[3] and found[3] not in modes:
        raise ValueError(f"the memory modes of {base.name} are {', '.join(modes)}")
    npu = Npu(accelerator, *modes[found[3]]) if found[3] else Npu.usual(accelerator)
    return base.configured(found[0], npu)
