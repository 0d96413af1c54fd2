"""A script that has XLA compile the module on standard input for a CPU, and prints any refusal."""

from __future__ import annotations

import sys

from xtac.compiler.runtime.xla.devices import Devices, first_line, load_kernels, partitions_of


def main() -> int:
    text = sys.stdin.buffer.read().decode()
    load_kernels(text)
    try:
        Devices("cpu", partitions_of(text)).compile(text, 1)
    except RuntimeError as error:
        print(first_line(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
