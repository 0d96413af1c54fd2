"""Cost profiles: what each kernel costs on one machine, and their JSON form."""

from __future__ import annotations

import dataclasses
import json
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from xtac.targets.target import Target

VERSION = 1


class Amounts(NamedTuple):
    """What one call of a kernel does; or, as rates, the microseconds for one of each."""

    call: float = 0
    step: float = 0
    """A turn of the innermost loop: a multiplication, an element or a byte."""
    row: float = 0
    """A start of the innermost loop."""
    output: float = 0
    weight: float = 0
    """An element of weights that is fetched or repacked."""
    far_byte: float = 0
    """A byte beyond those that fit in a core's cache."""


class Work(NamedTuple):
    """`kernels` are the names under which a profile may have the rates, most exact first."""

    kernels: tuple[str, ...]
    amounts: Amounts
    spilled_bytes: int = 0
    """Those of its activations that fit no cache, which every kernel pays for alike."""


MEMORY = "memory"
"""The entry of a profile whose `step` is the price of a spilled byte."""

Rates: TypeAlias = Mapping[str, Amounts]

_UNKNOWN = Amounts(call=0.3, step=1e-3)
"""A guess for a kernel that calibration has no sample of."""


def microseconds(work: Work, rates: Rates) -> float:
    found = next((rates[kernel] for kernel in work.kernels if kernel in rates), _UNKNOWN)
    total: float = sum(map(operator.mul, found, work.amounts))
    if work.spilled_bytes and MEMORY in rates:
        total += rates[MEMORY].step * work.spilled_bytes
    return total


class ProfileError(ValueError):
    """A mistake in a profile. The message names the key, and what was expected."""


@dataclass(frozen=True)
class Profile:
    target: str
    stack: str
    machine: str
    per_partition: float
    device: Rates
    host: Rates
    threads: int = 1
    """Those that the kernels ran on. The file leaves out a 1."""

    def to_json(self) -> str:
        """One kernel a line, so that two profiles can be compared with diff."""

        def table(rates: Rates) -> str:
            lines = []
            for kernel, amounts in sorted(rates.items()):
                used = {k: float(f"{v:.3g}") for k, v in amounts._asdict().items() if v}
                lines.append(f"    {json.dumps(kernel)}: {json.dumps(used)}")
            return "{\n" + ",\n".join(lines) + "\n  }"

        head = {"version": VERSION, "target": self.target, "stack": self.stack}
        head |= {"machine": self.machine, "per_partition": round(self.per_partition, 3)}
        head |= {"threads": self.threads} if self.threads > 1 else {}
        fields = {key: json.dumps(value) for key, value in head.items()}
        fields |= {"device": table(self.device), "host": table(self.host)}
        return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in fields.items()) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Profile:
        """Raises `ProfileError`."""
        try:
            data = _object(json.loads(text), "a profile")
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ProfileError(f"expected a profile in JSON: {error}") from None
        if type(data.get("version")) is not int or data["version"] != VERSION:
            raise _mistake("version", f"{VERSION}, as xtac calibrate writes", data.get("version"))
        _check_keys(data, "", ["version", *(field.name for field in dataclasses.fields(cls))])
        for key in ("target", "stack", "machine"):
            if not isinstance(data.get(key), str):
                raise _mistake(key, "a string", data.get(key))
        if type(threads := data.get("threads", 1)) is not int or threads < 1:
            raise _mistake("threads", "a whole number, from 1", threads)
        return cls(
            *(data["target"], data["stack"], data["machine"]),
            _time(data.get("per_partition"), "per_partition"),
            _rates(data.get("device"), "device"),
            _rates(data.get("host"), "host"),
            threads,
        )


def _mistake(key: str, expected: str, found: object) -> ProfileError:
    actual = "missing" if found is None else f"{json.dumps(found):.60}"
    return ProfileError(f"{key}: expected {expected}; it is {actual}")


def _object(found: object, key: str) -> dict[str, Any]:
    if not isinstance(found, dict):
        raise _mistake(key, "an object", found)
    return found


def _check_keys(data: Iterable[str], prefix: str, known: Iterable[str]) -> None:
    for key in data:
        if key not in known:
            raise ProfileError(f"{prefix}{key}: unknown key; expected one of {', '.join(known)}")


def _time(found: object, key: str) -> float:
    if isinstance(found, bool) or not isinstance(found, int | float) or not 0 <= found < 1e9:
        raise _mistake(key, "a number of microseconds, from 0 to 1e9", found)
    return float(found)


def _rates(found: object, side: str) -> Rates:
    rates = {}
    for kernel, entry in _object(found, side).items():
        key = f"{side}.{kernel}"
        _check_keys(_object(entry, key), f"{key}.", Amounts._fields)
        times = (_time(entry.get(name, 0), f"{key}.{name}") for name in Amounts._fields)
        rates[kernel] = Amounts(*times)
    return rates


class ProfiledTarget(Target):
    """A target whose costs come from a profile. Those that it ships with are estimates."""

    profile: Profile

    def with_profile(self, profile: Profile) -> Self:
        """Return a copy with measured costs, and its own for the kernels that were not measured."""
        if profile.target != self.profile.target:
            raise _mistake("target", json.dumps(self.profile.target), profile.target)
        device = {**self.profile.device, **profile.device}
        host = {**self.profile.host, **profile.host}
        return self.changed(
            profile=dataclasses.replace(profile, device=device, host=host),
            costs=dataclasses.replace(
                self.costs, per_partition=profile.per_partition, measured=True
            ),
            host_costs=dataclasses.replace(self.host_costs, measured=True),
            cost_spread=1.0,
            thread_cost=0.0,
        )
