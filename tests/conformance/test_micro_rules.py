"""The micro target's rules and cures against TFLite Micro's wheel."""

import numpy as np
import pytest

from support.micro_cases import cases, fit
from support.micro_forms import ELEMENTS, forms
from support.micro_judge import agree, answer, inputs_of, on_litert, on_micro
from support.reference import shared_models
from support.resort_cases import CASES as CURES
from support.rules import REGISTRY
from xtac.compiler import check, load
from xtac.dialects import tfl
from xtac.targets.micro import TARGET
from xtac.targets.target import Answer

pytestmark = pytest.mark.conformance

CASES = cases()
RULES = {rule.check.__name__: rule for rule in TARGET.rules}
_LONGEST_CALL = 20e6
"""Microseconds, by the target's estimate."""


def predicted(module):
    causes = check(module, "micro").causes
    if any(cause.stops_loading for cause in causes):
        return Answer.FAILS_LATE
    return Answer.MISCOMPUTES if causes else Answer.TAKES


@pytest.mark.parametrize("name", RULES)
def test_the_wheel_agrees_on_both_sides_of_a_rule(name):
    assert [*map(answer, CASES[name])] == [RULES[name].otherwise, Answer.TAKES]


@pytest.mark.slow
@pytest.mark.parametrize("name", CURES)
def test_a_cured_model_is_right_on_the_wheel(name):
    rule, make = CURES[name]
    is_inexact, module = REGISTRY.rewrites[rule].inexact, make()
    inputs = inputs_of(module)
    if rule in ("power-is-exponential", "curve-is-lookup"):
        inputs = [abs(array) for array in inputs]
    wanted = on_litert(module, inputs)
    got = on_micro(fit(module, allow_inexact=is_inexact), inputs)
    assert agree(wanted, got, *((0.05, 13) if is_inexact else (1e-4, 1)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", forms("float32"), ids=lambda kind: kind.name)
def test_each_kernel_takes_the_types_that_are_predicted(kind):
    """What LiteRT does not run is no model, and arithmetic in 8 or 16 bits has scales."""
    is_arithmetic = not issubclass(kind, tfl.Movement | tfl.CastOp)
    names = ELEMENTS.keys() - ({"int8", "uint8", "int16"} if is_arithmetic else set())
    modules = {name: forms(ELEMENTS[name])[kind]() for name in names}
    differing = (name for name, x in modules.items() if answer(x) is not predicted(x))
    assert [name for name in differing if on_litert(modules[name]) is not None] == []


@pytest.mark.slow
def test_a_published_model_starts_if_that_is_predicted():
    wrong = []
    for path in shared_models():
        module = load(path)
        if (found := check(module, "micro")).cost < _LONGEST_CALL:
            starts = not any(cause.stops_loading for cause in found.causes)
            inputs = inputs_of(module)
            # RSQRT raises on a negative number.
            tried = (on_micro(module, x) for x in (inputs, [*map(np.ones_like, inputs)]))
            wrong += [path.name] * (starts != any(got is not None for got in tried))
    assert not wrong
