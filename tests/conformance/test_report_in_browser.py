"""The HTML report in Chromium, driven through its DevTools pipe with real clicks and keys."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest

from support.placed_models import AWKWARD_NAMES, awkward_model
from support.reference import BIN, SHARED

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
pytestmark = [
    pytest.mark.conformance,
    pytest.mark.skipif(not BROWSER, reason="no chromium is on PATH; install Debian's package"),
]

_FLAGS = [
    "--headless",
    "--no-sandbox",  # The sandbox does not start as root, which is how containers run.
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
    "--window-size=1400,1100",
]


class Page:
    def __init__(self, browser):
        self._browser, self._unread, self._session = browser, b"", {}
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Network", "Page"):
            self.send(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            more = os.read(self._browser.stdout.fileno(), 1 << 20)
            assert more, "the browser ended"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]

    def send(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self._session}
        self._browser.stdin.write(json.dumps(message).encode() + b"\0")
        self._browser.stdin.flush()
        while "id" not in (answer := self._receive()):
            pass
        assert "result" in answer, answer
        return answer["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def value(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")

    def click(self, selector, offset="[box.width / 2, box.height / 2]"):
        x, y = self.value(f"""{{
            const found = document.querySelector({selector!r});
            found.scrollIntoView({{block: "nearest"}});
            const box = found.getBoundingClientRect(), [x, y] = {offset};
            [box.left + x, box.top + y] }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def search(self, text):
        self.click("#search")
        self.value("document.activeElement.select()")
        self.send("Input.insertText", text=text)

    def on_canvas(self, stage, index):
        """Return the expression for where an op is drawn."""
        return f"""(({{left, top, scale}}, {{x, y}}) => [left + x * scale, top + y * scale])
                   (views.{stage}, views.{stage}.layout.points[{index}])"""

    def colour_of(self, stage, index):
        return self.value(f"""{{
            const [x, y] = {self.on_canvas(stage, index)}, inset = 66 * views.{stage}.scale;
            const pen = views.{stage}.canvas.getContext("2d");
            pen.getImageData(x - inset, y, 1, 1).data.slice(0, 3)
               .reduce((text, n) => text + n.toString(16).padStart(2, "0"), "#") }}""")

    def assert_quiet(self):
        """No error, no refused resource, and no request but that for the page."""
        assert not self.heard("Runtime.exceptionThrown") + self.heard("Log.entryAdded")
        assert len(self.heard("Network.requestWillBeSent")) == 1


@contextlib.contextmanager
def browser_page(folder):
    # The browser reads descriptor 3 and writes descriptor 4.
    shell = ["timeout", "600", "sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"]
    command = [*shell, BROWSER, *_FLAGS, f"--user-data-dir={folder}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
        try:
            yield Page(browser)
        finally:
            browser.terminate()


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with browser_page(tmp_path_factory.mktemp("browser")) as page:
        yield page


def show(page, folder, model, target):
    """Open the page for a model, and return the report that it holds."""
    flags = ["-t", target, "-o", "out.tflite", "--no-verify", "--report", "r.html"]
    subprocess.run([BIN / "xtac", "compile", model, *flags], cwd=folder, check=True)
    page.open(folder / "r.html")
    return json.loads(page.texts("#report")[0])


def test_names_stay_text(page, tmp_path):
    model = tmp_path / "<b>&amp;.tflite"
    model.write_bytes(awkward_model())
    show(page, tmp_path, model, "ethos-u55")
    assert page.texts("#ops td:nth-child(3)") == [
        AWKWARD_NAMES[0],
        '*/ #error "x" \\\\x0a??/',
        r"../../up/\x1b[2J\x07\u202eevil\x0d\x0a",
        AWKWARD_NAMES[3].replace("\u2028", r"\u2028"),
        r"bad\xff\xc3",
    ]
    assert set(page.texts("#memory td:first-child")) & set(page.texts("#ops td:nth-child(3)"))
    page.search("<IMG")
    page.click("#ops tr[data-index]")
    assert page.texts("#details > .name") == AWKWARD_NAMES[:1]
    assert page.value("document.title") == "<b>&amp;.tflite on ethos-u55"
    assert page.value("document.images.length") == 0
    page.assert_quiet()


def test_the_graphs_show_where_an_op_ran_before_and_after(page, tmp_path):
    report = show(page, tmp_path, SHARED / "models/generated/shufflenet.tflite", "gpu")
    index = report["before"]["refused"][0]["index"]
    refused, device = (
        page.value(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        for name in ("refused", "device")
    )
    assert (page.colour_of("before", index), page.colour_of("after", index)) == (refused, device)
    page.click("#before canvas", page.on_canvas("before", index))
    assert report["before"]["refused"][0]["reason"] in page.texts("#details dd")
    assert page.texts("#ops tr[aria-selected=true] td")[0] == str(index)
    assert page.value("byId('memory-section').hidden")
    page.assert_quiet()


def test_a_model_of_six_thousand_ops_can_be_searched_sorted_and_scrolled(page, tmp_path):
    ops = show(page, tmp_path, SHARED / "models/public/visqol/lattice.tflite", "xnnpack")
    ops = ops["after"]["graph"]
    assert len(ops) > 5000 and len(page.texts("#ops tr")) < 60
    assert page.value("new Set(views.after.layout.points.map(p => p.x + ',' + p.y)).size") == len(
        ops
    )
    page.value("byId('scroller').scrollTop = 1e9; byId('scroller').onscroll()")
    assert page.texts("#ops td:first-child")[-1] == str(len(ops) - 1)
    page.click("#ops th:last-child button")
    slowest = max(range(len(ops)), key=lambda i: ops[i]["cost_us"])
    assert page.texts("#ops td:first-child")[0] == str(slowest)
    name = max((op["name"] for op in ops), key=len)
    page.search(name)
    assert page.texts("#count") == [f"{sum(op['name'] == name for op in ops)} of {len(ops):,} ops"]
    page.assert_quiet()


def test_a_model_with_no_ops_has_a_page(page, tmp_path):
    (tmp_path / "m.mlir").write_text(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    )
    show(page, tmp_path, "m.mlir", "gpu")
    assert page.texts("#count") == ["0 of 0 ops"]
    page.assert_quiet()


def test_each_signature_is_counted_listed_and_named(page, tmp_path):
    show(page, tmp_path, SHARED / "reported/gpu_second_signature.tflite", "gpu")
    headline = "5 ops of 5 will run on the CPU. 1 op will fail or miscompute on the GPU."
    assert page.texts("#headline") == [headline]  # The WHERE stops the whole model from loading.
    assert page.texts("#ops td:first-child") == list("01012")
    assert page.texts("#ops td:nth-child(2)") == [
        f"signature '{key}'" for key in ["encode"] * 2 + ["locate"] * 3
    ]
    page.click("#causes button")
    assert page.texts("#details h3")[0].startswith("WHERE")
    assert "signature 'locate'" in page.texts("#details dd")
    heights = page.value("views.after.layout.points.map(p => p.y)")
    assert max(heights[:2]) < min(heights[2:])
    page.assert_quiet()


def test_memory_is_drawn_over_the_ops_with_the_tensors_at_the_peak(page, tmp_path):
    report = show(page, tmp_path, SHARED / "models/public/tiny/vww_96_int8.tflite", "micro")
    memory = report["before"]["memory"]
    peak, count = memory["peak_step"], len(memory["steps"])
    assert page.texts("#memory-before td:first-child") == [x["name"] for x in memory["at_peak"]]
    boxes = page.value("""[...document.querySelectorAll("#memory-before svg, #memory-before rect")]
        .map((found) => found.getBoundingClientRect().toJSON())""")
    chart, *marks = boxes
    across = (peak + 0.5) / count
    assert all(
        box["left"] < chart["left"] + across * chart["width"] < box["right"] for box in marks
    )
    scales = [box["height"] / x["bytes"] for box, x in zip(marks, memory["at_peak"], strict=True)]
    assert len(scales) > 1 and scales == pytest.approx([scales[0]] * len(scales), rel=0.05)
    page.click("#memory-before svg", f"[box.width * {across}, box.height / 2]")
    assert page.texts("#details > .name") == [memory["steps"][peak]["name"]]
    page.assert_quiet()
