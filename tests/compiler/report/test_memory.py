"""The arena and the flash in `check`, the summary and the JSON."""

import json

import pytest

from support.arena_cases import CASES
from support.arena_judge import in_arena
from support.commands import in_process
from support.graphs import to_tflite


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "in.tflite").write_bytes(to_tflite(CASES["ADD-float"]()))
    return path


def row(text, title):
    (line,) = (line for line in text.splitlines() if line.strip().startswith(title))
    return [int(word) for word in line.split() if word.isdigit()]


def test_check_gives_the_arena_the_flash_and_the_peak(model):
    found, text = in_arena(model.read_bytes()), in_process("check", model, "-t", "micro")[1]
    assert row(text, "arena (bytes)") == [found.arena]
    assert row(text, "tensors and scratch") == [found.planned]
    assert row(text, "flash") == [model.stat().st_size]
    assert "peak: 5184 bytes, at ADD" in text and "to start" not in text
    memory = json.loads(in_process("check", model, "-t", "micro", "--json")[1])["memory"]
    assert memory["bytes"] == memory["bytes_to_start"] == sum(memory["parts"].values())
    assert [held["bytes"] for held in memory["at_peak"]] == [1728] * 3
    assert memory["steps"][memory["peak_step"]]["bytes"] == found.planned


def test_what_it_takes_to_start_is_shown_where_that_is_more(model):
    model.write_bytes(to_tflite(CASES["many-small-tensors-float"]()))
    text = in_process("check", model, "-t", "micro")[1]
    (used,), (least,) = row(text, "arena (bytes)"), row(text, "arena to start")
    assert not in_arena(model.read_bytes(), used) and in_arena(model.read_bytes(), least)


def test_compile_gives_both_before_and_after(model, tmp_path):
    result, report = tmp_path / "out.tflite", tmp_path / "r.json"
    flags = ["-o", result, "--after", "tfl-plan-arena", "--no-verify", "--report", report]
    text = in_process("compile", model, "-t", "micro", *flags)[1]
    files = [model.read_bytes(), result.read_bytes()]
    assert row(text, "arena (bytes)") == [in_arena(file).arena for file in files]
    assert row(text, "flash") == list(map(len, files))
    stages = (json.loads(report.read_text())[stage]["memory"] for stage in ("before", "after"))
    assert [(x["has_offline_plan"], x["steps"][0]["bytes"]) for x in stages] == [
        (False, 3 * 1728),
        (True, 2 * 1728),
    ]


def test_only_a_target_with_a_memory_has_its_columns(model):
    lines = in_process("check", model, "-t", "micro", "-t", "xnnpack")[1].splitlines()
    assert "RAM" in lines[0] and " 6.1 kB " in lines[1] and " kB" not in lines[2]
    assert "RAM" not in in_process("check", model, "-t", "gpu", "-t", "xnnpack")[1]
    assert json.loads(in_process("check", model, "-t", "gpu", "--json")[1])["memory"] is None
