"""Work grows no faster than the input. It is counted in calls; `make bench` takes the times."""

import cProfile
import gc
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from support.float_layers import dense
from support.graphs import build, quantized, tensor
from xtac import compiler
from xtac.compiler.verification.adapters import adapted
from xtac.dialects import tfl
from xtac.dialects.symbols import functions_of, main_function
from xtac.passes.analysis.callers import Callers
from xtac.passes.interface import edges
from xtac.passes.interface.ports import interfaces_of
from xtac.passes.interface.record import add_to_record
from xtac.passes.interface.state import expose_state
from xtac.passes.rewrites.reasoning.reuse import some_readers
from xtac.passes.tac.function_memory import FunctionMemory
from xtac.targets.ethos_u import U55
from xtac.targets.partitioning import operators
from xtac.targets.xnnpack import TARGET as XNNPACK


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")


@pytest.fixture(autouse=True)
def no_collections():
    """The calls that one makes would be counted, at whatever moment it comes."""
    gc.disable()
    yield
    gc.enable()


def model(kind, size, int8=False):
    return import_module("synthetic").make_module(kind, size, int8=int8)


def calls(work, *arguments, **options):
    with cProfile.Profile() as profile:
        work(*arguments, **options)
    found = Counter()
    for entry in profile.getstats():
        found[getattr(entry.code, "co_qualname", entry.code)] += entry.callcount
    return found


def squares(count, step):
    """Return the functions whose calls have a square in them. Others grow by equal amounts."""
    count(3 * step)  # This imports, and fills the caches.
    small, middle, large = (count(times * step) for times in (1, 2, 3))
    return {f for f in large if large[f] - 2 * middle[f] + small[f] >= step**2}


def test_a_square_is_found():
    def pairs(size):
        return [divmod(i, k + 1) for i in range(size) for k in range(i)]

    assert squares(lambda size: calls(pairs, size), 4) == {"<built-in method builtins.divmod>"}


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("signatures", "litert-gpu"),
        ("stateful-signatures", "ethos-u55"),
        ("subgraphs", "litert-gpu"),
        ("loops", "litert-gpu"),
        ("inputs", "litert-gpu"),
    ],
)
def test_compiling(tmp_path, kind, target):
    def count(size):
        compiler.save(model(kind, size, "ethos" in target), path := tmp_path / f"{size}.tflite")
        return calls(compiler.compile, path, target, tmp_path / "out.tflite", verify=False)

    assert not squares(count, 3)


def test_joining_many_narrow_layers(tmp_path):
    size = 20
    module = build(lambda b, x: [dense(b, x, 3) for _ in range(size)], tensor(256, 64))
    compiler.save(module, path := tmp_path / "in.tflite")
    found = calls(compiler.compile, path, "xnnpack", tmp_path / "out.tflite", verify=False)
    assert 0 < found["Builder.slice"] <= 4 * 6 * size  # Four for each attempt, six attempts deep.


def test_changing_many_inputs():
    def count(size):
        def body(b, *xs):
            return [b.op(tfl.TanhOp, b.dequantize(x)) for x in xs]

        module = build(body, *[tensor(4, of=quantized())] * size)
        ports = interfaces_of(module)[0].ports("input")
        return calls(lambda: [edges.make(port, "convert") for port in ports])

    assert not squares(count, 4)


def test_exposing_many_variables_and_hiding_them_again():
    def there_and_back(module, first):
        add_to_record(module, changes := expose_state(module, XNNPACK))
        assert len(changes) == 2 * (len(main_function(module).args) - 1) > 0
        assert len(main_function(adapted(module, first)).args) == 1

    assert not squares(lambda n: calls(there_and_back, model("states", n), model("states", n)), 4)


def test_measuring_each_of_many_loop_bodies(tmp_path):
    def count(size):
        compiler.save(model("long-loops", size, int8=True), path := tmp_path / f"{size}.tflite")
        module = compiler.load(path)
        memory = FunctionMemory(U55.memory, module, Callers(module))
        return calls(lambda: [memory.during(f) for f in functions_of(module).values()])

    assert not squares(count, 3)


@pytest.mark.parametrize("kind", ["tf-functions", "tf-variables", "tf-clusters"])
def test_lowering_for_xla(tmp_path, kind):
    def count(size):
        (path := tmp_path / f"{size}.mlir").write_text(
            import_module("programs").PROGRAMS[kind](size)
        )
        return calls(compiler.check, path, "xla-cpu")

    assert not squares(count, 4)


@pytest.mark.parametrize(
    ("kind", "name", "work"),
    [
        ("high-rank", "add", U55.op_cost),
        ("results", "add", U55.op_cost),
        ("differences", "squared_difference", lambda op: some_readers(op.rhs)),
        ("accesses", "read_variable", XNNPACK.verdict),
    ],
)
def test_an_op_among_many_neighbours(kind, name, work):
    def count(size):
        ops = operators(main_function(model(kind, size, int8=True)))
        op = next(op for op in reversed(ops) if op.name == f"tfl.{name}")
        work(op)
        return calls(work, op).total()

    assert count(140) == count(200)
