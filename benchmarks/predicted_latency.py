"""Compare the predicted XNNPACK latency of a suite's models with the measured one.

    python benchmarks/predicted_latency.py ../shared/models/suite.tsv [--profile FILE]

Without a profile it calibrates first. It fails if the median error is over 25%.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from xnnpack_suite import rows, with_inputs

from xtac.compiler.driver.timing.calibration import measure
from xtac.compiler.files.local import read_file
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.dialects.symbols import main_function
from xtac.targets.placement import Placement
from xtac.targets.profiles import Profile
from xtac.targets.xnnpack import TARGET

MOST_ERROR = 0.25


def measured_microseconds(model: Path) -> float:
    """The median processor time of a call, on one thread."""
    interpreter = with_inputs(model)
    times: list[float] = []
    while len(times) < 8 or sum(times) < 0.5:
        start = time.thread_time()
        interpreter.invoke()
        times.append(time.thread_time() - start)
    return 1e6 * statistics.median(times[1:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("--profile", type=Path)
    args = parser.parse_args()
    profile = Profile.from_json(args.profile.read_bytes()) if args.profile else measure()
    target = TARGET.with_profile(profile)
    errors = []
    print(f"{'model':48}{'measured ms':>12}{'predicted ms':>14}{'error':>8}")
    for model, _ in rows(args.suite):
        function = main_function(import_tflite(read_file(model)))
        assert function is not None
        predicted = Placement(target, function).cost
        measured = measured_microseconds(model)
        errors.append(predicted / measured - 1)
        print(f"{model.name:48}{measured / 1e3:12.2f}{predicted / 1e3:14.2f}{errors[-1]:+8.0%}")
    median = statistics.median(map(abs, errors))
    print(f"median error {median:.1%}, worst {max(map(abs, errors)):.1%}")
    return int(median > MOST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
