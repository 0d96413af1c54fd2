"""Measuring what XNNPACK's and LiteRT's kernels cost on this machine."""

from __future__ import annotations

import io
import itertools
import os
import platform
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from xtac.compiler.driver.timing.calibration_ops import filling, samples
from xtac.compiler.driver.timing.settings import check_threads
from xtac.compiler.files.local import PathLike, replacing
from xtac.compiler.files.outputs import check_ending
from xtac.compiler.formats.tflite.exporter import export_tflite
from xtac.compiler.runtime.children import Call, Child
from xtac.dialects import tfl
from xtac.dialects.semantics import Unknown
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import Value, dims, facts, numpy_dtype, tensor_type
from xtac.dialects.tfl.builder import Builder
from xtac.passes.framework.diagnostics import CompileError
from xtac.targets.partitioning import operators
from xtac.targets.profiles import MEMORY, Amounts, Profile, Rates, Work, microseconds
from xtac.targets.target import Answer
from xtac.targets.xnnpack import TARGET
from xtac.targets.xnnpack.work import device_work, host_work

_WORKER = os.path.join(os.path.dirname(__file__), "calibration_worker.py")
_ROUNDS = 2
_LEAST_CALL = 0.05
"""No op is free, though a fit to noisy times may say so."""
_NOISE = 1.0
"""Times below about this many microseconds say little."""

Progress: TypeAlias = Callable[[int, int], object]
_Latency: TypeAlias = Callable[[ModuleOp, bool], float]


class Timing(NamedTuple):
    delegated: bool
    work: Work
    microseconds: float


def calibrate(
    output: PathLike, *, threads: int = 1, progress: Progress = lambda done, total: None
) -> Profile:
    """Measure this machine's costs on so many threads, and write them to `output`, a .json file.

    `progress` gets the number of ops that are timed, and the total. Raises `CompileError`.
    """
    check_threads(threads)
    check_ending(output, [".json"])
    with replacing(output) as stream:  # Opened first, so that a bad path costs no work.
        profile = measure(threads, progress)
        stream.write(profile.to_json().encode())
    return profile


def measure(threads: int = 1, progress: Progress = lambda done, total: None) -> Profile:
    """Other load comes and goes over seconds, so each op counts with its fastest of the rounds."""
    ops = [*samples()]
    fastest: dict[tuple[int, bool], Timing] = {}
    child = Child(_WORKER)
    try:
        latency = partial(_latency, child, threads)
        idle, per_partition = _overheads(latency)
        for done, (number, sample) in enumerate([*enumerate(ops)] * _ROUNDS, 1):
            for timing in _timings(sample.build(), latency, idle, per_partition):
                key = number, timing.delegated
                fastest[key] = min(timing, fastest.get(key, timing))
            progress(done, len(ops) * _ROUNDS)
    finally:
        child.end()
    timings = fastest.values()
    device, host = (fit([t for t in timings if t.delegated == side]) for side in (True, False))
    stack = f"ai-edge-litert {version('ai-edge-litert')}"
    machine = f"{platform.system()} {platform.machine()}"
    return Profile(TARGET.name, stack, machine, per_partition, device, host, threads)


def _overheads(latency: _Latency) -> tuple[float, float]:
    """Return the microseconds that any call takes, and those that each partition adds."""
    split, grouped = ([tfl.NegOp, tfl.SignOp] * 32, [tfl.NegOp] * 32 + [tfl.SignOp] * 32)
    try:
        extra = latency(_chain(split), True) - latency(_chain(grouped), True)
        return latency(_chain([tfl.NegOp]), False), max(extra / 31, _LEAST_CALL)
    except Unknown as unknown:
        raise CompileError(f"cannot calibrate: LiteRT does not run here: {unknown}") from None


def _timings(
    module: ModuleOp, latency: _Latency, idle: float, per_partition: float
) -> Iterator[Timing]:
    op = operators(_main(module))[-1]
    is_taken = TARGET.verdict(op).answer is Answer.TAKES
    for delegated in (False, True)[: 1 + is_taken]:
        with suppress(Unknown):  # There is no kernel for this type, or it aborts.
            spent = latency(module, delegated) - idle - per_partition * delegated
            yield Timing(delegated, device_work(op) if delegated else host_work(op), max(spent, 0))


def _chain(kinds: Sequence[type[tfl.LiteOp]]) -> ModuleOp:
    type = tensor_type("float32", (1,))
    block = Block(arg_types=[type])
    x: Value = block.args[0]
    for kind in kinds:
        x = Builder(block.add_op).op(kind, x)
    block.add_op(func.ReturnOp(x))
    return ModuleOp([func.FuncOp("main", ([type], [type]), Region(block))])


def _main(module: ModuleOp) -> func.FuncOp:
    function = main_function(module)
    assert function is not None
    return function


def _latency(child: Child, threads: int, module: ModuleOp, delegated: bool) -> float:
    """Return the microseconds of a call. Raises `Unknown`."""
    export_tflite(module, stream := io.BytesIO())
    arguments = enumerate(_main(module).body.block.args)
    inputs = {str(n): filling(dims(x), numpy_dtype(facts(x).kind)) for n, x in arguments}
    settings = {"content": stream.getvalue(), "delegates": delegated, "threads": threads}
    child.start("", [Call(None, inputs)], **settings)
    if (outcome := child.outcome()).error:
        raise Unknown(outcome.error)
    return float(outcome.results[0]["time"])


def fit(timings: Sequence[Timing]) -> Rates:
    """Return the rates of each kernel, with the least relative error and none negative."""
    by_kernel = defaultdict(list)
    for timing in timings:
        if timing.work.kernels and not timing.work.spilled_bytes:
            by_kernel[timing.work.kernels[0]].append(timing)
    rates = {kernel: _fit_kernel(found) for kernel, found in by_kernel.items()}
    if large := [timing for timing in timings if timing.work.spilled_bytes]:
        extra = sum(timing.microseconds - microseconds(timing.work, rates) for timing in large)
        spilled = sum(timing.work.spilled_bytes for timing in large)
        rates[MEMORY] = Amounts(step=max(extra / spilled, 0))
    return rates


def _fit_kernel(timings: Sequence[Timing]) -> Amounts:
    times = np.array([timing.microseconds for timing in timings])
    amounts = (
        np.array([timing.work.amounts for timing in timings], float) / (times + _NOISE)[:, None]
    )
    wanted = times / (times + _NOISE)
    best, least = np.zeros(amounts.shape[1]), np.inf
    # With so few rates, trying every subset is the simplest way to keep them from going negative.
    extras = [i for i in range(2, amounts.shape[1]) if amounts[:, i].any()]
    for count, first in itertools.product(range(len(extras) + 1), ([0, 1], [1], [0])):
        for chosen in itertools.combinations(extras, count):
            columns = [*first, *chosen]
            rates = np.linalg.lstsq(amounts[:, columns], wanted)[0]
            error = np.square(amounts[:, columns] @ rates - wanted).sum()
            if rates.min() >= 0 and error < least * 0.99:
                best, least = np.zeros_like(best), error
                best[columns] = rates
    return Amounts(max(float(best[0]), _LEAST_CALL), *best[1:].tolist())
