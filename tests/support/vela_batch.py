"""Ask Vela about many models, importing it once. Run by the judge's interpreter.

Standard input has a JSON list of [path, flags]. Standard output gets a list of answers.
"""

import csv
import hashlib
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from ethosu.vela import vela

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "shared" / "tools"))
from judge import read_ops


def ask(model, flags):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        if (child := os.fork()) == 0:  # Vela can abort or hang.
            signal.alarm(60)
            with log.open("w") as sink:
                os.dup2(sink.fileno(), 1)
                os.dup2(sink.fileno(), 2)
            try:
                vela.main([model, *flags, "--output-dir", folder])
            except Exception as error:
                print(error, flush=True)
            finally:
                os._exit(0)
        _, status = os.waitpid(child, 0)
        compiled = next(Path(folder).glob("*_vela.tflite"), None)
        if compiled is None:
            return {"error": f"{log.read_text(errors='replace')[-300:]}(status {status})"}
        names = [op.name for op in read_ops(compiled)]
        on_host = [name for name in names if name != "ethos-u"]
        rows = (
            csv.DictReader(x.read_text().splitlines()) for x in Path(folder).glob("*_summary_*")
        )
        summary = next(next(rows))
        return {
            "cycles": float(summary["cycles_total"]),
            "sram": float(summary["sram_memory_used"]) * 1024,
            "accepted": len(read_ops(Path(model))) - len(on_host),
            "partitions": len(names) - len(on_host),
            "on_host": on_host,
            "digest": hashlib.sha256(compiled.read_bytes()).hexdigest(),
        }


if __name__ == "__main__":
    json.dump([ask(*question) for question in json.load(sys.stdin)], sys.stdout)
