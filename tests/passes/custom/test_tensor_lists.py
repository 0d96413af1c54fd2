"""Lists as tensors, through loops."""

import numpy as np
import pytest

from support.custom_cases import LIST, custom_codes, flex, legalized, scan
from support.graphs import build, evaluate_module, noise, tensor, to_tflite
from support.oracle import Refused, Runner
from support.rules import assert_same
from xtac.dialects.construction import clone_op

SCANS = {
    "static": {},
    "with room to spare": {"room": 5},
    "of a dynamic batch": {"batch": -1},
    "that grows": {"room": 0, "resize_if_index_out_of_bounds": True},
    "that is pushed to": {"writes": "TensorListPushBack"},
    "of a dynamic batch, that is pushed to": {"batch": -1, "writes": "TensorListPushBack"},
}


def inputs_for(batch):
    return [noise((3, batch, 4), np.float32), noise((batch, 4), np.float32, 1)]


@pytest.mark.parametrize("name", SCANS)
def test_a_list_is_a_tensor(name):
    original = scan(**SCANS[name])
    module = clone_op(original)
    assert (legalized(module), custom_codes(module)) == ([], [])
    result = Runner(module)
    for batch in (2, 1, 5) if "batch" in SCANS[name] else (2,):
        assert_same(evaluate_module(original, *inputs_for(batch)), result(inputs_for(batch)))


def test_a_write_past_the_end_still_raises():
    legalized(module := scan(room=2))
    assert "out of bounds" in Runner(module)(inputs_for(2))


def test_a_smaller_batch_raises_where_the_items_are_static():
    legalized(module := scan(), "xnnpack")
    assert isinstance(Runner(module)(inputs_for(1)), Refused)


def _written(b, *items):
    made = flex(b, "TensorListReserve", -1, len(items), to=LIST)
    for index, item in enumerate(items):
        made = flex(b, "TensorListSetItem", made, index, item, to=LIST)
    return made


def _first(b, *items):
    return flex(b, "TensorListGetItem", _written(b, *items), 0, -1, to=items[0].type)


def _popped(b, x):
    return flex(b, "TensorListPopBack", _written(b, x), -1, to=x.type)


@pytest.mark.parametrize(
    ("reason", "body", "shapes"),
    [
        ("its list is an input or an output", _written, [(2,)]),
        ("its items differ in shape: 2, 3", _first, [(2,), (3,)]),
        ("its items may differ in a dynamic length", _first, [(-1,), (-1,)]),
        ("FlexTensorListPopBack has no form", _popped, [(2,)]),
    ],
)
def test_a_list_stays_with_a_reason(reason, body, shapes):
    module = build(body, *(tensor(*shape) for shape in shapes))
    before, warnings = to_tflite(module), legalized(module)
    assert warnings and all(reason in warning for warning in warnings)
    assert to_tflite(module) == before
