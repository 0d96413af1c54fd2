"""The ops that make, read and write variables."""

from __future__ import annotations

from typing import ClassVar

from xdsl.utils.exceptions import VerifyException

from xtac.dialects.tf.attributes import text
from xtac.dialects.tf.op import (
    INTEGER,
    PURE,
    STRING,
    Count,
    Effect,
    TfOp,
    at_least,
    family,
    is_resource,
)

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The name by which TensorFlow asks for a variable that nothing else can name."""


class VarHandleOp(TfOp):
    name = "tf.VarHandleOp"
    operand_count = 0
    result_count = 1
    optional = {"container": STRING, "shared_name": STRING}

    @property
    def shared_name(self) -> tuple[str, str] | None:
        """What every handle of this variable is called; None if this op makes a new variable."""
        name = text(self, "shared_name")
        return None if name == _ANONYMOUS else (text(self, "container"), name)


class VariableOp(TfOp):
    """An op whose first operand is a variable."""

    operand_count: ClassVar[Count] = at_least(1)
    effect = Effect.WRITES

    def check(self) -> None:
        if not is_resource(self.operands[0]):
            raise VerifyException(
                f"requires a resource as operand #0; it has {self.operands[0].type}"
            )


class VariableQuery(VariableOp):
    effect = Effect.READS
    operand_count = 1
    result_count = 1


class ReadVariableOp(VariableQuery):
    name = "tf.ReadVariableOp"


class VarIsInitializedOp(VariableQuery):
    name = "tf.VarIsInitializedOp"


class VariableShapeOp(VariableQuery):
    name = "tf.VariableShape"


class ResourceGatherOp(VariableQuery):
    name = "tf.ResourceGather"
    operand_count = 2
    optional = {"batch_dims": INTEGER, "validate_indices": INTEGER}


class ResourceGatherNdOp(VariableQuery):
    name = "tf.ResourceGatherNd"
    operand_count = 2


class AssignVariableOp(VariableOp):
    name = "tf.AssignVariableOp"
    operand_count = 2
    result_count = 0
    optional = {"validate_shape": INTEGER}


class DestroyResourceOp(VariableOp):
    name = "tf.DestroyResourceOp"
    operand_count = 1
    result_count = 0


class RngReadAndSkipOp(VariableOp):
    name = "tf.RngReadAndSkip"
    operand_count = 3
    result_count = 1


class IdentityOp(TfOp):
    name = "tf.Identity"
    traits = PURE
    operand_count = 1
    result_count = 1


class IdentityNOp(TfOp):
    name = "tf.IdentityN"
    traits = PURE

    def check(self) -> None:
        if len(self.operands) != len(self.results):
            raise VerifyException(
                f"requires a result for each of its {len(self.operands)} operands; "
                f"it has {len(self.results)}"
            )


class CastOp(IdentityOp):
    """Converts elements. If it keeps their type, it only changes what is known of the shape."""

    name = "tf.Cast"
    optional = {"Truncate": INTEGER}


# Ops that update variables in place, by their number of operands.
_UPDATES = {
    2: "AssignAddVariableOp AssignSubVariableOp",
    3: """ResourceApplyGradientDescent ResourceScatterAdd ResourceScatterDiv ResourceScatterMax
        ResourceScatterMin ResourceScatterMul ResourceScatterNdAdd ResourceScatterNdMax
        ResourceScatterNdMin ResourceScatterNdSub ResourceScatterNdUpdate ResourceScatterSub
        ResourceScatterUpdate""",
    4: "ResourceApplyAdagrad",
    5: """ResourceApplyAdagradV2 ResourceApplyKerasMomentum ResourceApplyMomentum
        ResourceApplyProximalGradientDescent ResourceStridedSliceAssign""",
    6: "ResourceApplyProximalAdagrad",
    7: "ResourceApplyAdadelta",
    8: "ResourceApplyFtrl ResourceApplyRMSProp",
    9: "ResourceApplyAdaMax ResourceApplyCenteredRMSProp ResourceApplyFtrlV2",
    10: "ResourceApplyAdam",
    11: "ResourceApplyAdamWithAmsgrad",
}

OPS: tuple[type[TfOp], ...] = (
    VarHandleOp,
    ReadVariableOp,
    VarIsInitializedOp,
    VariableShapeOp,
    ResourceGatherOp,
    ResourceGatherNdOp,
    AssignVariableOp,
    DestroyResourceOp,
    RngReadAndSkipOp,
    IdentityOp,
    IdentityNOp,
    CastOp,
    *(
        op
        for count, names in _UPDATES.items()
        for op in family(VariableOp, names, operand_count=count, result_count=0)
    ),
)
