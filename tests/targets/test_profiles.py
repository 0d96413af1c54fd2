"""The profile format, and applying a profile."""

import json

import pytest

from support.graphs import build, tensor
from xtac.dialects import tfl
from xtac.dialects.symbols import main_function
from xtac.targets.placement import Placement
from xtac.targets.profiles import Amounts, Profile, ProfileError
from xtac.targets.xnnpack import TARGET

PROFILE = Profile("xnnpack", "a stack", "a machine", 7.0, {"NEG float32": Amounts(2, 0.5)}, {})


def cost(target, kind):
    return Placement(target, main_function(build(lambda b, x: b.op(kind, x), tensor(100)))).cost


def test_round_trip():
    assert Profile.from_json(PROFILE.to_json()) == PROFILE


def test_a_profile_gives_a_measured_copy():
    before = cost(TARGET, tfl.NegOp)
    measured = TARGET.with_profile(PROFILE)
    assert measured.costs.measured
    assert cost(measured, tfl.NegOp) == 7 + 2 + 0.5 * 100
    assert cost(measured, tfl.SignOp) == cost(TARGET, tfl.SignOp)
    assert (TARGET.costs.measured, cost(TARGET, tfl.NegOp)) == (False, before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threads": 0}, "threads: expected a whole number, from 1; it is 0"),
        ({"version": 2}, "version: expected 1, as xtac calibrate writes; it is 2"),
        ({"version": None}, "version: expected 1, as xtac calibrate writes; it is missing"),
        ({"target": "tpu"}, 'target: expected "xnnpack"; it is "tpu"'),
        ({"stack": 3}, "stack: expected a string; it is 3"),
        ({"hosts": {}}, "hosts: unknown key; expected one of version, target, stack"),
        ({"host": []}, "host: expected an object; it is []"),
        ({"host": {"k": 1}}, "host.k: expected an object; it is 1"),
        ({"host": {"k": {"steps": 1}}}, "host.k.steps: unknown key; expected one of call, step"),
        ({"device": {"k": {"row": -1}}}, "device.k.row: expected a number of microseconds"),
        ({"per_partition": float("nan")}, "per_partition: expected a number of microseconds"),
        ({"per_partition": True}, "per_partition: expected a number of microseconds"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(ProfileError) as raised:
        TARGET.with_profile(Profile.from_json(json.dumps(json.loads(PROFILE.to_json()) | change)))
    assert str(raised.value).startswith(message)


@pytest.mark.parametrize("text", [b"", b"{", b"\xff\xfe\x00", b"[]"])
def test_other_files(text):
    with pytest.raises(ProfileError, match="a profile"):
        Profile.from_json(text)
