"""The declared `tf` ops that have no gradient rule, each with the reason."""

from __future__ import annotations

from xtac.dialects.gradients.step import gradient, gradients
from xtac.dialects.semantics import NoGradient, Refusal
from xtac.dialects.tf import control, tpu, variables

_ZERO = {
    "its result is constant between jumps": "Ceil Floor FloorDiv Rint Round Sign TruncateDiv",
    "its results are integers, booleans or strings": """
        All Any ApproximateEqual ArgMax ArgMin AsString BitwiseAnd BitwiseOr BitwiseXor
        BroadcastArgs BroadcastGradientArgs Bucketize ConcatOffset Equal Greater GreaterEqual Invert
        InvertPermutation IsFinite IsInf IsNan LeftShift Less LessEqual LogicalAnd LogicalNot
        LogicalOr Multinomial NotEqual RandomUniformInt Rank RightShift Shape ShapeN
        Size StatelessMultinomial StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg
        StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatelessRandomUniformInt
        StatelessRandomUniformIntV2 StringFormat StringJoin StringLength StringLower
        StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringUpper Where
        XlaReplicaId""",
    "its results do not depend on the values of a float operand": """
        Const OnesLike RandomStandardNormal RandomUniform StatelessRandomNormal
        StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformV2
        StatelessTruncatedNormal StatelessTruncatedNormalV2 StringToNumber TensorListReserve
        Timestamp TruncatedNormal ZerosLike""",
    "it has no results": "Assert NoOp PrintV2",
    "that is its purpose": "StopGradient",
}

_REFUSED = {
    "it reinterprets bits": "Bitcast",
    "it is there to forbid that": "PreventGradient",
    "the shape of its result depends on the data": "Range Unique",
    "its derivative needs a special function that has no kernel": """
        Digamma Lgamma RandomGamma StatelessRandomGammaV2 StatelessRandomGammaV3""",
    "matrix factorisations are not differentiated": "Cholesky MatrixInverse MatrixTriangularSolve",
    "tensor lists are not differentiated": """
        EmptyTensorList TensorListConcatV2 TensorListElementShape TensorListFromTensor
        TensorListGather TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack
        TensorListResize TensorListScatter TensorListScatterIntoExistingList TensorListScatterV2
        TensorListSetItem TensorListSplit TensorListStack""",
    "it serves the gradient of a branch; differentiate the function that it came from twice": """
        FakeParam OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone""",
    "its cotangent would have to cross replicas": """
        AllToAll CollectivePermute CrossReplicaSum XlaAllReduce""",
    "the order that it chose is not kept": "RandomShuffle",
    "it is a fused gradient; differentiate the function that it came from twice": """
        AvgPool3DGrad AvgPoolGrad EluGrad FusedBatchNormGrad FusedBatchNormGradV2
        FusedBatchNormGradV3 LeakyReluGrad MaxPool3DGrad MaxPoolGrad ReciprocalGrad RsqrtGrad
        SeluGrad SoftplusGrad SoftsignGrad SqrtGrad StridedSliceGrad""",
    "it is XLA's form of another op; differentiate the program that has that op": """
        XlaConvV2 XlaDotV2 XlaDynamicSlice XlaDynamicUpdateSlice""",
    "no rule is built in for this rare op; a plugin may add one": """
        Angle Concat Conv3D Cumprod Diag DiagPart DynamicStitch Erfinv LinSpace
        TensorScatterMax TensorScatterMin TensorStridedSliceUpdate UnsortedSegmentProd""",
}

_COPIES = (variables.IdentityOp, variables.IdentityNOp, variables.CastOp)

for _kind, _table in ((NoGradient, _ZERO), (Refusal, _REFUSED)):
    for _reason, _names in _table.items():
        gradient(" ".join(f"tf.{name}" for name in _names.split()))(_kind(_reason))

for _family, _reason in (
    (control, "only calls, counted loops and two-way branches are differentiated"),
    (tpu, "it places work on devices; differentiate the program before it is replicated"),
    (variables, "a variable is only followed through whole reads and assignments"),
):
    gradients.register(*(op for op in _family.OPS if op not in _COPIES))(Refusal(_reason))
