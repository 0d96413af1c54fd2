"""The flags that choose a part of a SavedModel or a GraphDef."""

from __future__ import annotations

import argparse


def add_selection(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--signature", metavar="KEY", help="take this signature of a SavedModel")
    for side in ("input", "output"):
        group.add_argument(
            f"--{side}-node",
            action="extend",
            default=[],
            type=lambda text: [name.strip() for name in text.split(",") if name.strip()],
            metavar="NAME",
            help=f"an {side} of a GraphDef, as in node or node:1; may be repeated",
        )
