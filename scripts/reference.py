"""Write docs/reference/ from the code."""

from __future__ import annotations

import inspect
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from xdsl.ir import Operation

from xtac.compiler import DialectRegistry
from xtac.compiler.formats.tflite.operators import OPS
from xtac.compiler.registry import descriptions
from xtac.compiler.registry.builtin import builtin_registry
from xtac.dialects import tfl
from xtac.dialects.tfl.op import Operand, Operands, Result, Results
from xtac.dialects.tfl.options import Meaning
from xtac.passes.rewrites import Rule, Use
from xtac.targets.target import SupportRule

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
BUILTINS = tomllib.loads(Path(__file__).with_name("builtins.toml").read_text(encoding="utf-8"))
_KERNEL_RULES = {
    "litert-gpu": "the op has a GPU kernel",
    "xnnpack": "it has a kernel for the op",
    "ethos-u55": "the op is one that Vela compiles",
    "ethos-u85": "the op is one that Vela compiles",
}
"""For each target, the support rule that refuses an op for its kind alone."""
_MOST_OPS_NAMED = 12
_TRIED = {
    Use.CURE: "refused ops",
    Use.RESORT: "ops with no fallback",
    Use.SPEED: "all ops",
    Use.CANONICAL: "all ops; `canonicalize`",
    Use.PROTECT: "ops in float16",
    Use.FIRST: "all ops, first",
}


def table(heading: str, rows: Iterable[Iterable[str]]) -> Iterator[str]:
    yield f"\n| {heading} |\n{'|---' * (heading.count('|') + 1)}|"
    for row in rows:
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"


def op_names(classes: tuple[type[Operation], ...]) -> str:
    if Operation in classes or tfl.LiteOp in classes:
        return "all"
    names = sorted({op.declaration.builtin for op in OPS if issubclass(op, classes)})
    others = len(names) - _MOST_OPS_NAMED
    return ", ".join(names[:_MOST_OPS_NAMED]) + f" and {others} more" * (others > 0)


def passes(registry: DialectRegistry) -> Iterator[str]:
    for name, cls in sorted(registry.passes.items()):
        yield f"\n## {name}\n\n{inspect.cleandoc(cls.__doc__ or '')}"
        rows = [
            (f"`{o.name}`", o.type, "required" if o.default is None else f"`{o.default}`", o.text)
            for o in descriptions.options(cls)
        ]
        yield from table("Option | Type | Default | Meaning", rows) if rows else ()
    yield "\n## Pipelines"
    pipelines = sorted(registry.pipelines.items())
    yield from table(
        "Name | Does | Passes",
        ((f"`{name}`", p.summary, f"`{p.text.replace(',', ', ')}`") for name, p in pipelines),
    )


def rewrites(registry: DialectRegistry) -> Iterator[str]:
    families: defaultdict[str, list[Rule]] = defaultdict(list)
    for rule in registry.rewrites.values():
        summary = inspect.getdoc(inspect.getmodule(rule.function)) or ""
        families[" ".join(summary.partition("\n\n")[0].split())].append(rule)
    for summary, rules in families.items():
        yield f"\n## {rules[0].function.__module__.rpartition('.')[2]}\n\n{summary}"
        rows = [
            (
                f"`{rule.name}`",
                f"`{rule.equation.replace('`', '')}`",
                op_names(rule.ops),
                rule.kind.value,
                _TRIED[rule.use],
            )
            for rule in rules
        ]
        yield from table("Rule | Equation | Ops | Kind | Tried on", rows)


def targets(registry: DialectRegistry) -> Iterator[str]:
    def row(rule: SupportRule) -> tuple[str, ...]:
        return rule.text, op_names(rule.ops), rule.otherwise.value

    seen: dict[tuple[tuple[str, ...], ...], str] = {}
    for name, target in registry.targets.items():
        yield (
            f"\n## {name}\n\n{target.description}" + f" ({target.stack})" * bool(target.stack) + "."
        )
        rows = tuple(map(row, target.rules))
        if rows and seen.setdefault(rows, name) != name:
            yield f"\nIts rules are those of {seen[rows]}."
        elif rows:
            yield from table("Requirement | Ops | Otherwise the stack", rows)


def ops(registry: DialectRegistry) -> Iterator[str]:
    def slots(op: type[tfl.LiteOp], one: type, many: type) -> str:
        members = {k: v for cls in reversed(op.__mro__) for k, v in vars(cls).items()}
        return ", ".join(
            name + ("..." if isinstance(slot, many) else "?" * getattr(slot, "optional", 0))
            for name, slot in members.items()
            if isinstance(slot, (one, many))
        )

    def options(op: type[tfl.LiteOp]) -> str:
        hidden = (Meaning.REGION, Meaning.RETIRED)
        return ", ".join(k for k, v in op.declaration.options.items() if v.meaning not in hidden)

    yield "\nThe operators of a `.tflite` file. An operand with `?` may be absent."
    yield from table(
        "Op | Class | Builtin | Operands | Results | Options",
        (
            (
                f"`{op.name}`",
                f"`{op.__name__}`",
                op.declaration.builtin,
                slots(op, Operand, Operands),
                slots(op, Result, Results),
                options(op),
            )
            for op in sorted(OPS, key=lambda op: (op.dialect != "tfl", op.name))
        ),
    )


class RefusedBuiltin(NamedTuple):
    targets: list[str]
    rules: list[str]
    reasons: list[str]


def refused_builtins(registry: DialectRegistry) -> dict[str, RefusedBuiltin]:
    checks = {
        name: next(rule.check for rule in registry.targets[name].rules if rule.text == text)
        for name, text in _KERNEL_RULES.items()
    }
    rules = [registry.rewrites[name] for name in sorted(BUILTINS["decompositions"].split())]
    found = {
        op.declaration.builtin: RefusedBuiltin(
            [name for name, check in checks.items() if check(op.create())],
            [rule.name for rule in rules if issubclass(op, rule.ops)],
            [
                " ".join(reason["text"].split())
                for reason in BUILTINS["reasons"]
                if op.declaration.builtin in reason["builtins"].split()
            ],
        )
        for op in OPS
    }
    return {name: row for name, row in sorted(found.items()) if row.targets}


def builtins(registry: DialectRegistry) -> Iterator[str]:
    yield (
        "\nThe builtins that a target has no kernel for, with the [rules](rewrites.md) that replace"
        "\neach by other ops, or the reason why there is none. A rule's equation says what it"
        "\nholds for, and it is used only if the target takes what it makes. A target may also"
        "\n[refuse](targets.md) an op for its types, shapes or options. CUSTOM and"
        "\nSTABLEHLO_COMPOSITE go by their names, and a few of those are taken."
    )
    yield from table(
        "Builtin | No kernel on | Rules, or why there is none",
        (
            (name, ", ".join(targets), ", ".join(f"`{rule}`" for rule in rules) + " ".join(reasons))
            for name, (targets, rules, reasons) in refused_builtins(registry).items()
        ),
    )


def pages() -> dict[Path, str]:
    registry = builtin_registry()
    return {
        FOLDER / f"{page.__name__}.md": "\n".join(
            [f"# {page.__name__.capitalize()}\n\nGenerated by `make docs`.", *page(registry), ""]
        )
        for page in (passes, rewrites, targets, ops, builtins)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
