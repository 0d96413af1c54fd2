"""The ops that give a region, or a function, to a device."""

from __future__ import annotations

from typing import ClassVar

from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

from xtac.dialects.tf.control import Call
from xtac.dialects.tf.op import FUNCTION, STRING, Count, TfOp, at_least, check_same_types, yielded
from xtac.dialects.tf.syntax import Terminator


class ReturnOp(Terminator):
    name = "tf_device.return"


class Enclosing(TfOp):
    """Runs each of its regions once. Its results are theirs, one region after the other."""

    operand_count = 0
    region_count: ClassVar[Count] = 1
    terminator = ReturnOp

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def check(self) -> None:
        if any(region.block.args for region in self.regions):
            raise VerifyException("requires its regions to have no arguments")
        given = [value for region in self.regions for value in yielded(region.block)]
        check_same_types(f"'{ReturnOp.name}'", given, self.results)


class ClusterOp(Enclosing):
    """Ops that are compiled together."""

    name = "tf_device.cluster"


class LaunchOp(Enclosing):
    """Ops that run on one device."""

    name = "tf_device.launch"
    required = {"device": STRING}


class ParallelExecuteOp(Enclosing):
    """Regions that may run at the same time."""

    name = "tf_device.parallel_execute"
    region_count = at_least(1)


class ClusterFuncOp(Call):
    """A cluster whose ops are in a function."""

    name = "tf_device.cluster_func"
    function_names = ("func",)
    required = {"func": FUNCTION}


class LaunchFuncOp(Call):
    name = "tf_device.launch_func"
    function_names = ("func",)
    required = {"device": STRING, "func": FUNCTION}
