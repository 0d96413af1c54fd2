"""The `tf_device` dialect: which ops run where, and how many times."""

from xdsl.ir import Dialect

from xtac.dialects.tf_device.regions import (
    ClusterFuncOp,
    ClusterOp,
    LaunchFuncOp,
    LaunchOp,
    ParallelExecuteOp,
    ReturnOp,
)
from xtac.dialects.tf_device.replicate import ReplicateOp

TfDevice = Dialect(
    "tf_device",
    [ClusterFuncOp, ClusterOp, LaunchFuncOp, LaunchOp, ParallelExecuteOp, ReplicateOp, ReturnOp],
)

__all__ = [
    "ClusterFuncOp",
    "ClusterOp",
    "LaunchFuncOp",
    "LaunchOp",
    "ParallelExecuteOp",
    "ReplicateOp",
    "ReturnOp",
    "TfDevice",
]
