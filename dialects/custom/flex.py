"""Flex ops as ops of the `tf` dialect. Importing this gives them its kernels and shape rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import StringAttr, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation

from xtac.dialects import tfl
from xtac.dialects.custom.node_def import options_for, read_attributes
from xtac.dialects.custom.stand_ins import StandIns, misfits_as_unknown
from xtac.dialects.semantics import Unknown, kernels, shape_rules
from xtac.dialects.tensors import Shape, Value
from xtac.dialects.tf import DECLARED
from xtac.dialects.tf.kernels import definitions
from xtac.dialects.tf.kernels.definition import Definition
from xtac.dialects.tf.kernels.tensor import Emitter, emitting
from xtac.dialects.tfl.attributes import ConstBytesAttr
from xtac.dialects.tfl.flex import PREFIX, flex_name

# A definition is XLA's, so the ops that read a computed index are not here: TensorFlow raises on a
# bad one, where XLA clamps it.
_FAMILIES = {
    "curves": """Abs Acos Acosh Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh Digamma Elu Erf Erfc Exp
        Expm1 Floor Inv LeakyRelu Lgamma Log Log1p Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu
        Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Tan Tanh""",
    "arithmetic": """Add AddN AddV2 BiasAdd ClipByValue Div DivNoNan Maximum Minimum Mod Mul
        MulNoNan Pow RealDiv SquaredDifference Sub TruncateDiv TruncateMod Xdivy Xlog1py Xlogy""",
    "logic": """ApproximateEqual Bucketize Cast Equal Greater GreaterEqual IsFinite IsInf IsNan Less
        LessEqual LogicalAnd LogicalNot LogicalOr LowerBound NotEqual Select SelectV2 UpperBound""",
    "reductions": """All Any Cumprod Cumsum EuclideanNorm L2Loss LogSoftmax Max Mean Min Prod
        Softmax Sum""",
    "movement": """BatchToSpaceND BroadcastTo ConcatV2 DepthToSpace Diag DiagPart EnsureShape
        ExpandDims Identity MatrixBandPart MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3 MirrorPad
        Pack Pad PadV2 Reshape ReverseV2 Roll SpaceToBatchND SpaceToDepth Split SplitV Squeeze
        StridedSlice TensorStridedSliceUpdate Tile Transpose Unpack""",
    "layers": """AvgPool AvgPool3D BatchMatMul BatchMatMulV2 BatchMatMulV3 Conv2D Conv3D
        DepthwiseConv2dNative Einsum ExtractImagePatches FusedBatchNormV3 MatMul MaxPool
        MaxPool3D""",
    "complex numbers": """Angle Complex ComplexAbs Conj ConjugateTranspose Imag Real FFT FFT2D FFT3D
        IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D RFFT RFFT2D RFFT3D""",
}
TENSOR_OPS = frozenset(" ".join(_FAMILIES.values()).split())
"""The ops on tensors whose definitions do what TensorFlow's CPU kernels do."""
POINTWISE_OPS = frozenset(f"{_FAMILIES['curves']} {_FAMILIES['arithmetic']}".split())
"""No length decides what these do."""
LIST_OPS = frozenset(
    {"EmptyTensorList"}
    | {
        f"TensorList{name}"
        for name in ("FromTensor", "GetItem", "Length", "PushBack", "Reserve", "SetItem", "Stack")
    }
)


def as_tf_op(op: tfl.CustomOp) -> Operation:
    """Return the `tf` op that a Flex op holds, in no block and on operands of its own."""
    name = flex_name(op)
    if name not in TENSOR_OPS | LIST_OPS:
        raise Unknown(f"xtac has no builtin form of TensorFlow's {name}")
    kind = DECLARED.get(f"tf.{name}") or UnregisteredOp.with_name(f"tf.{name}")
    return kind.create(
        operands=Block(arg_types=op.operand_types).args,
        result_types=op.result_types,
        properties=read_attributes(name, op.custom_option),
    )


def flex_op(
    name: str, operands: Sequence[Value], results: Sequence[Attribute], **attributes: Any
) -> tfl.CustomOp:
    """Return a Flex op for these kernels. TensorFlow would want its types as attributes too."""
    properties = {
        "custom_code": StringAttr(PREFIX + name),
        "custom_option": ConstBytesAttr(options_for(name, attributes)),
    }
    return tfl.CustomOp.create(operands=operands, result_types=results, properties=properties)


def definition_of(op: tfl.CustomOp) -> Definition:
    return definitions[f"tf.{flex_name(op)}"]


def _keys(names: frozenset[str]) -> list[str]:
    return [f"{tfl.CustomOp.name}:{PREFIX}{name}" for name in names]


@kernels.register(*_keys(TENSOR_OPS | LIST_OPS))
def _kernel(op: tfl.CustomOp, *operands: Any) -> list[Any]:
    """A list is no array, so `evaluate` cannot pass one on."""
    given = (np.asarray(x) if isinstance(x, np.generic) else x for x in operands)
    with misfits_as_unknown():
        return definition_of(op).kernel(as_tf_op(op), *given)


@shape_rules.register(*_keys(TENSOR_OPS))
def _shapes(op: tfl.CustomOp) -> list[Shape]:
    tf_op, given = as_tf_op(op), StandIns(op.operands)
    with misfits_as_unknown(is_dynamic=given.is_dynamic), emitting(Emitter()):
        runs = [definition_of(op)(tf_op, operands) for operands in given.runs]
    return [given.shape(tensors) for tensors in zip(*runs, strict=True)]
