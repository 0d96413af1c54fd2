"""The questions that are asked of every op have short cuts, which agree with the plain way."""

import pytest
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr, UnitAttr
from xdsl.ir import Block

from xtac.dialects import tfl
from xtac.dialects.notes import RESULT_NOTES, has_note, notes
from xtac.dialects.semantics import OpRegistry, Unknown
from xtac.dialects.tensors import facts, tensor_type, type_facts

TYPE = tensor_type("float32", [2, 3])
SLOT = DictionaryAttr({"name": StringAttr("x"), "slot": UnitAttr()})


def tanh():
    return tfl.TanhOp.create(operands=Block(arg_types=[TYPE]).args, result_types=[TYPE])


@pytest.mark.parametrize(
    "held", [None, SLOT, *map(ArrayAttr, ([], [StringAttr("slot")], [UnitAttr()], [SLOT]))]
)
def test_has_note(held):
    op = tanh()
    op.attributes |= {} if held is None else {RESULT_NOTES: held}
    for value in (op.input, op.output):
        for key in ("slot", "is_variable"):
            assert has_note(value, key) == (key in notes(value))
    assert has_note(op.output, "slot") == (held == ArrayAttr([SLOT]))


def test_the_facts_of_a_value_are_those_of_its_type():
    (x,) = Block(arg_types=[tensor_type("int8", [7, 11, 13])]).args
    assert facts(x).byte_size == 1001
    assert facts(x) is type_facts(x.type)


def test_a_later_entry_for_an_op_replaces_that_of_its_family():
    entries, op = OpRegistry("rule", {}), tanh()
    with pytest.raises(Unknown):
        entries[op]
    entries.register(tfl.LiteOp)("any")
    assert entries[op] == "any"
    entries.register(tfl.TanhOp)("own")
    assert entries[op] == "own"
