"""What xtac makes of the models that the Ethos-U55 refuses, judged by Vela and LiteRT."""

import numpy as np
import pytest

from support.ethos_u_families import FAMILIES
from support.graphs import run, to_tflite
from support.reference import ask_vela
from xtac import compiler
from xtac.targets.ethos_u import U55, U65, U85

pytestmark = pytest.mark.conformance


@pytest.fixture(autouse=True)
def at_any_cost(monkeypatch):
    """Some members have only a cure that is too slow or too large, and that must be right too."""
    monkeypatch.setattr(type(U55), "bounds_cures", False)


def faults(target, family, seeds, folder):
    """Return, by seed, how members of a family fall short of being whole and the same."""
    found, results = {}, []
    source, result = folder / "in.tflite", folder / "out.tflite"
    for seed in seeds:
        source.write_bytes(to_tflite(FAMILIES[family](seed)))
        compiler.compile(source, target.name, result, verify=False)
        results.append(result.read_bytes())
        for before, after in zip(run(source.read_bytes()), run(results[-1]), strict=True):
            error = np.abs(before.astype(np.int64) - after)
            if error.max() > (before.itemsize <= 2) or error.mean() > 0.01:
                found[seed] = f"off by up to {error.max()}, and {error.mean():.3f} on average"
    for seed, answer in zip(seeds, ask_vela(target, results, folder), strict=True):
        if answer.get("on_host") != []:
            found[seed] = answer.get("on_host") or answer["error"]
    return found


@pytest.mark.parametrize("family", FAMILIES)
def test_a_few_of_each_family_become_whole(family, tmp_path):
    assert not faults(U55, family, range(2), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("target", [U55, U65, U85], ids=lambda target: target.name)
def test_each_family_becomes_whole(target, family, tmp_path):
    assert not faults(target, family, range(2, 30 if target is U55 else 8), tmp_path)
