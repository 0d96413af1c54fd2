"""Our check of a function refuses what xDSL's does."""

import pytest
from xdsl.dialects import builtin, func
from xdsl.utils.exceptions import DiagnosticException

from support.graphs import build, tensor
from xtac.dialects import tfl
from xtac.passes.framework.diagnostics import CompileError
from xtac.passes.framework.verifier import verify


def reads_from_outside(module, function):
    outside = tfl.NoValueOp.create(result_types=[tensor(2)])
    module.body.block.insert_op_before(outside, function)
    function.body.block.first_op.operands = outside.results


def misstates_its_arguments(module, function):
    function.function_type = builtin.FunctionType.from_lists([tensor(3)], [tensor(2)])


def has_no_name(module, function):
    del function.properties["sym_name"]


@pytest.mark.parametrize("damage", [reads_from_outside, misstates_its_arguments, has_no_name])
def test_a_damaged_function(damage):
    module = build(lambda b, x: b.op(tfl.AbsOp, x), tensor(2))
    (function,) = module.ops
    assert type(function) is func.FuncOp
    verify(function)
    damage(module, function)
    with pytest.raises(DiagnosticException):
        function.verify_()
    with pytest.raises(CompileError):
        verify(function)


def loses_its_callee(module, callee):
    module.body.block.erase_op(callee)


def has_its_callee_renamed(module, callee):
    callee.sym_name = builtin.StringAttr("other")


def has_its_callee_replaced(module, callee):
    module.body.block.erase_op(callee)
    module.body.block.add_op(func.FuncOp.external("callee", [tensor(2)], [tensor(3)]))


@pytest.mark.parametrize(
    "damage", [loses_its_callee, has_its_callee_renamed, has_its_callee_replaced]
)
def test_a_call_that_was_valid(damage):
    module = build(lambda b, x: b.op(tfl.AbsOp, x), tensor(2))
    (main,) = module.ops
    call = func.CallOp("callee", main.args, [tensor(2)])
    main.body.block.insert_op_before(call, main.body.block.last_op)
    module.body.block.add_op(callee := func.FuncOp.external("callee", [tensor(2)], [tensor(2)]))
    verify(module)
    damage(module, callee)
    with pytest.raises(DiagnosticException):
        call.verify_()
    with pytest.raises(CompileError):
        verify(module)
