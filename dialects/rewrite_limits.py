"""The sizes that rewrites cut ops down to, or pad them up to. A target states its own."""

from __future__ import annotations

from dataclasses import dataclass

_LEAST = {"largest_rank": 4, "most_joined": 2, "most_copies": 2, "longest_arg_max": 2}
"""Below these, and below 1 for the others, a rule could not make an op any smaller."""


@dataclass(frozen=True, kw_only=True)
class RewriteLimits:
    """They refuse no op. Each default is that of the built-in target that has such a limit."""

    largest_rank: int = 4
    """Of a transpose, and of the table of a GATHER."""
    lanes: int = 4
    """The device holds channels in groups of this many."""
    longest_axis: int = 1 << 16
    """Of a transpose. Also the rows of a SOFTMAX."""
    longest_mean: int = 1 << 12
    """The elements along one axis of a MEAN."""
    longest_arg_max: int = 127
    largest_resize_step: int = 8
    """The factor of one nearest-neighbour resize. Only powers of 2 are used."""
    most_taps: int = 25
    """Of a depthwise filter."""
    most_joined: int = 4
    """The operands of a concatenation that is made in groups."""
    most_copies: int = 8
    """The operands of a concatenation that repeats one tensor."""
    shortest_loop: int = 16
    """The elements that an inner loop needs to run at full speed."""
    cache_bytes: int = 1 << 20
    most_copied_weights: int = 1 << 28
    """The bytes that unrolling one loop may cost, on a device that holds weights for each op."""
    working_bytes: int = 1 << 40
    """What the tensors inside one cure may take at once. Beyond that, it works in pieces."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is not int or value < self.least(name):
                wanted = f"a whole number of at least {self.least(name)}"
                raise ValueError(f"{name} must be {wanted}; it is {value!r}")

    @staticmethod
    def least(name: str) -> int:
        return _LEAST.get(name, 1)


DEFAULT_LIMITS = RewriteLimits()
