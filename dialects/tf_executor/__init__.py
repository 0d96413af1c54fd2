"""The `tf_executor` dialect: a TensorFlow graph, whose order is given by its edges alone."""

from xdsl.ir import Dialect

from xtac.dialects.tf_executor import dataflow
from xtac.dialects.tf_executor.graph import ControlType, FetchOp, GraphOp, IslandOp, YieldOp

TfExecutor = Dialect(
    "tf_executor",
    [GraphOp, IslandOp, FetchOp, YieldOp, *dataflow.OPS],
    [ControlType, dataflow.TokenType],
)

__all__ = ["ControlType", "FetchOp", "GraphOp", "IslandOp", "TfExecutor", "YieldOp"]
