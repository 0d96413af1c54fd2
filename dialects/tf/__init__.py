"""The `tf` dialect: TensorFlow's ops. One that is not declared may have any side effect."""

from xtac.dialects.open import OpenDialect
from xtac.dialects.tf import computation, control, tpu, variables
from xtac.dialects.tf.op import TfOp

DECLARED: dict[str, type[TfOp]] = {
    op.name: op for family in (computation, control, tpu, variables) for op in family.OPS
}

TF = OpenDialect("tf", list(DECLARED.values()))
