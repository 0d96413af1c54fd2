"""Calibration's fit and its child process. The times themselves are not checked."""

import pytest

from xtac.compiler.driver.timing import calibration
from xtac.compiler.driver.timing.calibration import Timing, calibrate, fit
from xtac.compiler.driver.timing.calibration_ops import INT8, Sample, Tensor
from xtac.dialects import tfl
from xtac.passes.framework.diagnostics import CompileError
from xtac.targets.profiles import Amounts, Profile, Work, microseconds

SIZES = [Amounts(1, steps, rows) for steps in (10, 1e4, 1e6) for rows in (1, 1e3, 1e5)]


def fitted(time):
    return fit([Timing(True, Work(("k",), amounts), time(amounts)) for amounts in SIZES])


def test_the_fit_recovers_rates():
    rates = fitted(lambda amounts: 0.5 + 0.002 * amounts.step + 0.01 * amounts.row)
    assert rates["k"] == pytest.approx(Amounts(0.5, 0.002, 0.01))
    assert microseconds(Work(("unknown", "k"), Amounts(1, 1000)), rates) == pytest.approx(2.5)


def test_no_rate_is_negative():
    assert min(fitted(lambda amounts: 200 + amounts.step - amounts.row / 1000)["k"]) >= 0


def test_calibration_reports_progress_and_outlives_a_crash(tmp_path, monkeypatch):
    ops = [
        Sample(tfl.NegOp, [Tensor((64,))]),
        Sample(tfl.AbsOp, [Tensor((13,))]),
        Sample(tfl.SignOp, [Tensor((64,))]),
        Sample(tfl.SinOp, [Tensor((64,), INT8)]),  # Nothing has a kernel for it.
    ]

    class Crashing(calibration.Child):
        def start(self, model, calls, **settings):
            assert settings["threads"] == 2
            if calls[0].inputs["0"].size == 13 and settings["delegates"]:
                self._process.kill()
            super().start(model, calls, **settings)

    monkeypatch.setattr(calibration, "samples", lambda: ops)
    monkeypatch.setattr(calibration, "Child", Crashing)
    seen, path = [], tmp_path / "profile.json"
    calibrate(path, threads=2, progress=lambda done, total: seen.append((done, total)))
    assert seen == [(done, 8) for done in range(1, 9)]
    profile = Profile.from_json(path.read_text())
    assert (profile.target, profile.threads) == ("xnnpack", 2)
    assert set(profile.device) == {"NEG float32"}
    assert set(profile.host) == {"NEG float32", "ABS float32", "SIGN float32"}


def test_a_runtime_that_runs_nothing_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_WORKER", str(tmp_path / "missing.py"))
    with pytest.raises(CompileError, match="cannot calibrate"):
        calibrate(tmp_path / "profile.json")
    assert not list(tmp_path.iterdir())


def test_memory_is_priced_by_what_the_kernels_rates_leave_over():
    small = [Timing(True, Work(("k",), amounts), 1 + 0.002 * amounts.step) for amounts in SIZES]
    large = Timing(True, Work(("k",), Amounts(1, 1e7), 10**8), 1 + 2e4 + 5e3)
    rates = fit([*small, large])
    assert rates["k"] == pytest.approx(Amounts(1, 0.002), abs=1e-9)
    assert rates["memory"].step == pytest.approx(5e-5)
    assert microseconds(large.work, rates) == pytest.approx(large.microseconds)
