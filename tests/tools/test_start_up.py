"""Dataclasses whose methods are compiled late behave as any others."""

import subprocess
import sys

PROBE = """
import copy, inspect
from dataclasses import FrozenInstanceError, dataclass, field, replace

@dataclass(frozen=True, order=True)
class Point:
    x: int
    y: tuple = field(default_factory=tuple)

class Child(Point): ...

@dataclass(slots=True)
class Loose:
    z: int = 1

print(Child(1) == Child(1), Point(1) < Point(2), hash(Point(1)) == hash((1, ())), Child(2))
print(replace(Point(1), x=3), copy.copy(Loose()), Loose.__hash__, inspect.signature(Point))
try:
    Point(1).x = 2
except FrozenInstanceError as error:
    print(error)
"""


def test_values_that_hash_natively_still_go_by_identity():
    probe = """
from xtac.tools.start_up import *; hash_values_natively()
from xdsl.dialects import builtin, test
a, b = test.TestOp(result_types=[builtin.i1] * 2).results
assert a == a and a != b and len({a, b, a}) == 2 and type(a).__hash__ is object.__hash__
"""
    subprocess.run([sys.executable, "-c", probe], check=True)


def test_deferred_methods_agree_with_plain_ones():
    deferring = "from xtac.tools.start_up import *; defer_dataclass_methods()\n"
    plain, deferred = (
        subprocess.check_output([sys.executable, "-c", start + PROBE], text=True)
        for start in ("", deferring)
    )
    assert plain == deferred and plain.startswith("True True True Child(x=2, y=())")
