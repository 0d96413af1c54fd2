"""Whatever goes wrong, the old output survives, and no file or process is left behind."""

import os
import resource
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.commands import xtac, xtac_opt
from support.graphs import to_tflite
from support.reference import BIN, ROOT
from xtac.compiler import load

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and /dev/full")
MODEL = to_tflite(runpy.run_path(ROOT / "examples" / "make_model.py")["make_module"]())
COMPILE = ["compile", "in.tflite", "-t", "gpu", "-o", "out.tflite"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    work = tmp_path / "work"
    for made in (work, tmp_path / "temporary"):
        made.mkdir()
    (work / "in.tflite").write_bytes(MODEL)
    (work / "out.tflite").write_bytes(b"old")
    monkeypatch.chdir(work)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    return tmp_path


def leftovers(folder):
    found = {str(path.relative_to(folder)) for path in folder.glob("*/*") if path.suffix != ".pyc"}
    return found - {"work/in.tflite", "work/out.tflite"}


def assert_untouched(folder):
    assert Path("out.tflite").read_bytes() == b"old"
    assert not leftovers(folder)


def plugin(folder, text):
    (folder / "plugin.py").write_text(f"import os, time\ndef xtac_init_plugin(registry):\n{text}")
    return ["--plugin", folder / "plugin.py"]


def wait_for(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError("it never happened")


@pytest.mark.parametrize("flags", [[], ["--no-verify"]])
def test_a_full_disk(folder, flags):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "yes"}  # Python would write it cut.
    done = xtac(*COMPILE, *flags, preexec_fn=little_room, env=environment)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "error: cannot write it: File too large" in line
    assert_untouched(folder)


def test_a_full_device_for_standard_output(folder):
    with open("/dev/full", "w") as full:
        line = [BIN / "xtac", "check", "in.tflite", "-t", "gpu"]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "in.tflite: error: No space left on device\n")


@pytest.fixture
def heeded(ending):
    """A background job ignores SIGINT, `nohup` ignores SIGHUP, and children inherit both."""
    is_ignored = signal.getsignal(ending) == signal.SIG_IGN
    if is_ignored:
        signal.signal(ending, lambda number, frame: None)
    yield
    if is_ignored:
        signal.signal(ending, signal.SIG_IGN)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_the_middle_of_writing(folder, ending, heeded):
    stall = f"""
    from xtac.compiler.formats.tflite import exporter
    def write_bytes(stream, data):
        stream.write(data), stream.flush(), os.kill(os.getpid(), {int(ending)}), time.sleep(60)
    exporter.write_bytes = write_bytes
    """
    done = xtac(*COMPILE, "--no-verify", *plugin(folder, stall))
    assert (done.returncode, done.stderr) in [(128 + ending, ""), (-ending, "")]
    assert_untouched(folder)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_while_the_runtime_hangs(folder, ending, heeded):
    worker = folder / "worker.py"
    real = ROOT / "compiler" / "runtime" / "worker.py"
    worker.write_text(
        "import os, runpy, time\n"
        f"hang = lambda job: (os.mkdir(f'{folder}/pid-{{os.getpid()}}'), time.sleep(600))\n"
        f"runpy.run_path({str(real)!r})['serve'](hang)"
    )
    swap = f"    from xtac.compiler.runtime import children; children._WORKER = {str(worker)!r}"
    # In float32 the first job is for both children.
    line = [BIN / "xtac", *COMPILE, "--precision=fp32", *plugin(folder, swap)]
    with subprocess.Popen(line, stderr=subprocess.PIPE) as parent:
        wait_for(lambda: len(list(folder.glob("pid-*"))) == 2)
        parent.send_signal(ending)
        assert parent.communicate()[1] == b""

    def is_running(marker):
        status = Path("/proc", marker.name.removeprefix("pid-"), "stat")
        try:
            return ") Z " not in status.read_text()
        except OSError:
            return False

    wait_for(lambda: not any(map(is_running, folder.glob("pid-*"))))
    assert_untouched(folder)


def test_the_output_may_be_the_mapped_input(folder):
    Path("in.tflite").write_bytes(MODEL + bytes(1 << 17))  # Small files are read, not mapped.
    assert xtac(*COMPILE).returncode == 0
    assert xtac(*COMPILE[:-1], "in.tflite").returncode == 0
    assert Path("in.tflite").read_bytes() == Path("out.tflite").read_bytes()
    assert not leftovers(folder)


def test_a_closed_pipe(folder):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([BIN / "xtac-opt", "in.tflite"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


@pytest.mark.parametrize("output", ["/proc/out.tflite", "missing/out.tflite", "."])
def test_a_place_that_cannot_be_written(folder, output):
    done = xtac(*COMPILE[:-1], output)
    assert done.returncode == 1
    assert done.stderr.startswith(f"{output}: error: cannot write it: ")
    assert_untouched(folder)


def test_a_bug_prints_one_line_and_writes_a_reproducer(folder):
    bug = "    from xtac.compiler.driver import compile_job; compile_job.place_subgraphs = None"
    done = xtac(*COMPILE, *plugin(folder, bug))
    (line,) = done.stderr.splitlines()
    (report,) = (folder / "temporary").iterdir()
    assert done.returncode == 1
    assert line.endswith(f"which is a bug; {report} has a reproducer")
    assert "TypeError" in (report / "traceback.txt").read_text()
    os.remove("in.tflite")
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    again = subprocess.run(["sh", report / "run.sh"], capture_output=True, env=environment)
    assert b"TypeError: 'NoneType' object is not callable" in again.stderr
    assert Path("out.tflite").read_bytes() == b"old"


def test_names_from_a_model_choose_no_path(folder):
    Path("in.mlir").write_text('func.func @"../../escape/\\00"() { return }')
    flags = ["--pass-pipeline=func.func(cse)", "--mlir-print-ir-tree-dir=dumps", "-o", "o.tflite"]
    assert xtac_opt("in.mlir", *flags).returncode == 0
    assert leftovers(folder) == {"work/in.mlir", "work/dumps", "work/o.tflite"}
    assert [path.name for path in sorted(folder.iterdir())] == ["temporary", "work"]
    assert list(Path("dumps").rglob("*.mlir"))
    assert load("o.tflite").body.block.first_op.sym_name.data == "../../escape/\0"
