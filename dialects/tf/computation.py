"""The ops that compute on tensors. Clustering needs only to know whether they have effects."""

from __future__ import annotations

from xtac.dialects.tf.op import ANYTHING, PURE, Effect, TfOp, family


class PureOp(TfOp):
    traits = PURE


class StatefulOp(TfOp):
    effect = Effect.STATE


class StatelessDraw(PureOp):
    """A random op whose seed is an operand."""


class StatefulDraw(StatefulOp):
    """A random op whose seeds are attributes."""

    result_count = 1


class ConstOp(PureOp):
    name = "tf.Const"
    operand_count = 0
    result_count = 1
    required = {"value": ANYTHING}


class NoOp(PureOp):
    """Only the order of an executor graph gives it a purpose."""

    name = "tf.NoOp"
    operand_count = 0
    result_count = 0


class ShapeOp(PureOp):
    name = "tf.Shape"
    operand_count = 1
    result_count = 1


class CrossEntropy(PureOp):
    operand_count = 2
    result_count = 2

    def result_groups(self) -> list[tuple[str, int]]:
        return [("loss", 1), ("backprop", len(self.results) - 1)]


# Pure ops with one result, by their number of operands.
_FIXED = {
    1: """Abs Acos Acosh Angle AsString Asin Asinh Atan Atanh AvgPool AvgPool3D BiasAddGrad Bitcast
        Bucketize Ceil Cholesky ComplexAbs Conj Cos Cosh DepthToSpace Diag DiagPart Digamma Elu
        EnsureShape Erf Erfc Erfinv Exp Expm1 Floor Imag Inv Invert InvertPermutation IsFinite IsInf
        IsNan L2Loss LRN LeakyRelu Lgamma Log Log1p LogSoftmax LogicalNot MatrixDiag MatrixInverse
        MaxPool MaxPool3D Neg OnesLike PreventGradient Rank Real Reciprocal Relu Relu6 Rint Round
        Rsqrt Selu Sigmoid Sign Sin Sinh Size Snapshot Softmax Softplus Softsign SpaceToDepth Sqrt
        Square Squeeze StopGradient StringLength StringLower StringToHashBucket
        StringToHashBucketFast StringToHashBucketStrong StringToNumber StringUpper Tan Tanh Where
        ZerosLike""",
    2: """Add AddV2 All Any ApproximateEqual ArgMax ArgMin Atan2 AvgPool3DGrad AvgPoolGrad
        BatchMatMul BatchMatMulV2 BatchMatMulV3 BiasAdd BitwiseAnd BitwiseOr BitwiseXor
        BroadcastArgs BroadcastTo Complex ConjugateTranspose Conv2D Conv3D Cumprod Cumsum
        DepthwiseConv2dNative Div DivNoNan EluGrad Equal ExpandDims Fill FloorDiv FloorMod Gather
        GatherNd Greater GreaterEqual LeakyReluGrad LeftShift Less LessEqual LogicalAnd LogicalOr
        MatMul MatrixTriangularSolve Max Maximum Mean Min Minimum MirrorPad Mod Mul MulNoNan
        NotEqual Pad Pow Prod RealDiv ReciprocalGrad Relu6Grad ReluGrad Reshape ResizeBilinear
        ResizeNearestNeighbor ReverseSequence ReverseV2 RightShift RsqrtGrad SeluGrad SigmoidGrad
        SoftplusGrad SoftsignGrad SqrtGrad SquaredDifference Sub Sum TanhGrad TensorListFromTensor
        TensorListReserve TensorListStack Tile Transpose TruncateDiv TruncateMod Xdivy XlaDotV2
        Xlog1py Xlogy""",
    3: """BatchToSpaceND ClipByValue Conv2DBackpropFilter Conv2DBackpropInput
        DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput GatherV2 LinSpace
        MatrixBandPart MaxPool3DGrad MaxPoolGrad PadV2 Range Roll ScatterNd Select SelectV2 Slice
        SpaceToBatchND TensorListGetItem TensorListSetItem TensorScatterAdd TensorScatterMax
        TensorScatterMin TensorScatterSub TensorScatterUpdate UnsortedSegmentMax UnsortedSegmentMin
        UnsortedSegmentProd UnsortedSegmentSum XlaDynamicSlice XlaDynamicUpdateSlice""",
    4: "OneHot StridedSlice",
    5: "StridedSliceGrad TensorStridedSliceUpdate",
    7: "XlaConvV2",
}
_OTHER_PURE = """AddN BroadcastGradientArgs Concat ConcatOffset ConcatV2 DynamicStitch Einsum
    FusedBatchNorm FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2
    FusedBatchNormV3 Pack ShapeN Split SplitV StringFormat StringJoin TopKV2 Unique Unpack"""
_CONTAINERS = """EmptyTensorList FakeParam OptionalFromValue OptionalGetValue OptionalHasValue
    OptionalNone TensorListConcatV2 TensorListElementShape TensorListGather TensorListLength
    TensorListPopBack TensorListPushBack TensorListResize TensorListScatter
    TensorListScatterIntoExistingList TensorListScatterV2 TensorListSplit"""
_CROSS_ENTROPIES = "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits"

# Replicas must meet at collectives in the same order, so those count as having state.
_STATEFUL = """AllToAll Assert CheckNumerics CollectivePermute CrossReplicaSum PrintV2
    Timestamp XlaAllReduce XlaReplicaId"""
_STATEFUL_DRAWS = """Multinomial RandomGamma RandomShuffle RandomStandardNormal RandomUniform
    RandomUniformInt TruncatedNormal"""
_STATELESS_DRAWS = {
    2: """StatelessRandomNormal StatelessRandomUniform StatelessRandomUniformFullInt
        StatelessTruncatedNormal""",
    3: "StatelessMultinomial StatelessRandomGammaV2",
    4: """StatelessRandomNormalV2 StatelessRandomUniformFullIntV2 StatelessRandomUniformInt
        StatelessRandomUniformV2 StatelessTruncatedNormalV2""",
    5: "StatelessRandomGammaV3",
    6: "StatelessRandomUniformIntV2",
}

OPS: tuple[type[TfOp], ...] = (
    ConstOp,
    NoOp,
    ShapeOp,
    *(
        op
        for base, table in ((PureOp, _FIXED), (StatelessDraw, _STATELESS_DRAWS))
        for count, names in table.items()
        for op in family(base, names, operand_count=count, result_count=1)
    ),
    *family(StatelessDraw, "StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg"),
    *family(StatefulDraw, _STATEFUL_DRAWS),
    *family(PureOp, _OTHER_PURE),
    *family(PureOp, _CONTAINERS),
    *family(CrossEntropy, _CROSS_ENTROPIES),
    *family(StatefulOp, _STATEFUL),
)
