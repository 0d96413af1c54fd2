"""The report as one HTML page that needs no other file.

The page holds the JSON report, and its script builds everything from that as text nodes. So no
name from a model is ever read as markup.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

from xtac.compiler.report.json_report import to_json

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("layout.js", "graph.js", "table.js", "memory.js", "page.js")


def to_html(report: Mapping[str, Any]) -> str:
    page, style, *scripts = (
        (_PAGE / name).read_text("utf-8") for name in ("page.html", "page.css", *_SCRIPTS)
    )
    script = "\n".join(['"use strict";', *scripts])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = to_json(report).replace("<", "\\u003c")  # Only "<" can end a script element.
    return Template(page).substitute(style=style, script=script, digest=digest, report=data)
