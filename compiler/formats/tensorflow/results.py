"""The results of TensorFlow's ops, which a graph does not state.

A SavedModel describes most of its ops itself, and a GraphDef none.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from xtac.compiler.formats.tensorflow.messages import kind_of
from xtac.dialects.tensors import KINDS

_MOST_RESULTS = 1 << 16

# A result is `name:type=default*count`. The type is a kind, or an attribute with one or several;
# the count is an attribute. Any other op has one result, whose type is in one of `_USUAL`.
_USUAL = ("dtype", "Tout", "out_type", "output_type", "T")
_NO_RESULTS = re.compile(
    r"Resource(Sparse)?Apply.*|ResourceScatter.*|Assign.*VariableOp|InitializeTable.*"
    r"|LookupTable(Import|Insert|Remove).*"
)
_RESULTS = {
    "": """Assert ControlTrigger DestroyResourceOp DisableCopyOnRead MergeV2Checkpoints NoOp PrintV2
        ResourceStridedSliceAssign RngSkip SaveV2 TPUCompileSucceededAssert TPUReplicateMetadata
        TPUReshardVariables TensorArrayCloseV3 WriteFile _Retval""",
    "bool": """All Any ApproximateEqual Equal Greater GreaterEqual InTopK InTopKV2 IsFinite IsInf
        IsNan IsVariableInitialized Less LessEqual LogicalAnd LogicalNot LogicalOr LoopCond NotEqual
        OptionalHasValue RegexFullMatch StaticRegexFullMatch ToBool VarIsInitializedOp""",
    "int32": """Bucketize NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 Rank
        StatelessRandomGetAlg StringLength TensorArraySizeV3 TensorListLength XlaReplicaId""",
    "int64": """LookupTableSize LookupTableSizeV2 RngReadAndSkip StringToHashBucket
        StringToHashBucketFast StringToHashBucketStrong Where""",
    "float32": """AdjustContrast CropAndResize FakeQuantWithMinMaxArgs
        FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel
        ResizeArea ResizeBicubic ResizeBilinear ScaleAndTranslate TensorArrayScatterV3
        TensorArraySplitV3 TensorArrayWriteV3""",
    "float64": "Timestamp",
    "string": """AsString ReadFile ReduceJoin RegexReplace ShardedFilename StaticRegexReplace
        StringFormat StringJoin StringLower StringStrip StringUpper Substr TPUCompilationResult
        UnicodeEncode""",
    "resource": "HashTableV2 MutableHashTableOfTensorsV2 MutableHashTableV2 VarHandleOp",
    "variant": """EmptyTensorList OptionalFromValue OptionalNone TensorListConcatLists
        TensorListFromTensor TensorListPushBack TensorListReserve TensorListResize TensorListScatter
        TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem TensorListSplit""",
    "DstT": "Cast",
    "T*N": "XlaVariadicReduce",
    "T*num": "Unpack",
    "T*num_partitions": "DynamicPartition",
    "T*num_replicas": "TPUReplicatedOutput",
    "T*num_split": "Split SplitV",
    "T*num_splits": "TPUPartitionedOutput TPUPartitionedOutputV2",
    "T=complex64": "Conj",
    "T=float32": """AdjustContrastv2 AdjustHue AdjustSaturation HSVToRGB LRN LRNGrad LeakyRelu
        LeakyReluGrad MaxPool MaxPool3DGrad MaxPoolGrad MaxPoolGradV2 MaxPoolV2 NextAfter
        RGBToHSV""",
    "T=int32": "BroadcastArgs InvertPermutation",
    "Tcomplex=complex64": "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D RFFT RFFT2D RFFT3D",
    "Tidx=int32": "Range UnravelIndex",
    "Tout=complex64": "Complex",
    "Tout=float32": "Angle ComplexAbs Imag Real",
    "Tparams": "Gather GatherNd GatherV2",
    "Treal=float32": "IRFFT IRFFT2D IRFFT3D",
    "Tresults": "TPUExecute TPUExecuteAndUpdateVariables XlaLaunch XlaLaunchV2",
    "dtype=float32": """StatelessRandomNormal StatelessRandomNormalV2 StatelessRandomUniform
        StatelessRandomUniformV2 StatelessTruncatedNormal StatelessTruncatedNormalV2""",
    "dtype=int32": "HistogramFixedWidth",
    "dtype=int64": "RandomPoissonV2 StatelessRandomBinomial",
    "dtype=uint64": "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2",
    "dtypes": "RestoreV2",
    "element_dtype": "TensorListGather TensorListGetItem TensorListStack",
    "out_type=float32": "StringToNumber",
    "out_type=int32": "LowerBound Shape Size UpperBound VariableShape",
    "out_type=int32*N": "ShapeN",
    "output_dtype=int64": "Multinomial StatelessMultinomial",
    "output_type=int64": "ArgMax ArgMin",
    "output_types": "OptionalGetValue",
    "preferred_element_type": "XlaConvV2 XlaDotV2",
    "shape_type": "TensorListElementShape",
    "shape_type=int32*N": "ConcatOffset",
    "type": "Bitcast",
    "backprops_wrt_input:float32 backprop_wrt_min:float32 backprop_wrt_max:float32": (
        "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient"
    ),
    "d_values:T d_default_value:T": "SparseFillEmptyRowsGrad",
    "decoded_indices:int64 decoded_values:int64 decoded_shape:int64 log_probability:T=float32": (
        "CTCGreedyDecoder"
    ),
    "e:T v:T": "SelfAdjointEigV2",
    "handle:resource flow:float32": "TensorArrayV3",
    "indices:int64 values:string shape:int64": "StringSplit StringSplitV2",
    "key:uint64 counter:uint64": "StatelessRandomGetKeyCounter",
    "key:uint64 counter:uint64 alg:int32": "StatelessRandomGetKeyCounterAlg",
    "keys:Tkeys values:Tvalues": "LookupTableExport LookupTableExportV2",
    "loss:T backprop:T": "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits",
    "ngrams:string ngrams_splits:Tsplits=int64": "StringNGrams",
    "nmsed_boxes:float32 nmsed_scores:float32 nmsed_classes:float32 valid_detections:int32": (
        "CombinedNonMaxSuppression"
    ),
    "out:T idx:out_idx=int32": "ListDiff",
    "output:T argmax:Targmax=int64": "MaxPoolWithArgmax",
    "output:T sorted_unique_indices:Tidx=int32": (
        "SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2 SparseSegmentSumGradV2"
    ),
    "output:T value_index:int32": "Merge RefMerge",
    "output_false:T output_true:T": "RefSwitch Switch",
    "output_handle:variant tensor:element_dtype": "TensorListPopBack",
    "output_indices:int64 output_shape:int64": "SparseReshape",
    "output_indices:int64 output_values:T": "SparseReorder",
    "output_indices:int64 output_values:T empty_row_indicator:bool reverse_index_map:int64": (
        "SparseFillEmptyRows"
    ),
    "output_indices:int64 output_values:int64 output_shape:int64": "SparseCrossHashed",
    "output_indices:int64 output_values:out_type output_shape:int64": "SparseCross",
    "output_key:uint64 output:dtype=uint64": "XlaRngBitGenerator",
    "output_nested_splits:Tsplits=int64*OUTPUT_RAGGED_RANK output_dense_values:Tvalues": (
        "RaggedGather"
    ),
    "q:T r:T": "Qr",
    "r0:T=int32 r1:T=int32": "BroadcastGradientArgs",
    "row_splits:Tsplits=int64 char_values:int32": "UnicodeDecode",
    "rt_nested_splits:Tsplits=int64 rt_dense_values:T=int32": "RaggedRange",
    "s:T u:T v:T": "Svd",
    "selected_indices:int32 selected_scores:T=float32 valid_outputs:int32": "NonMaxSuppressionV5",
    "selected_indices:int32 valid_outputs:int32": "NonMaxSuppressionV4",
    "sign:T log_abs_determinant:T": "LogMatrixDeterminant",
    "sparse_indices:int64 sparse_values:T sparse_dense_shape:int64": "RaggedTensorToSparse",
    "tensor:element_dtype lengths:int64": "TensorListConcat TensorListConcatV2",
    "value:dtype lengths:int64": "TensorArrayConcatV3",
    "values:T indices:index_type=int32": "TopKV2",
    "x_backprop:T scale_backprop:T offset_backprop:T reserve_space_3:T reserve_space_4:T": (
        "FusedBatchNormGrad"
    ),
    "x_backprop:T scale_backprop:U offset_backprop:U reserve_space_3:U reserve_space_4:U": (
        "FusedBatchNormGradV2"
    ),
    "x_backprop:T scale_backprop:U offset_backprop:U reserve_space_4:U reserve_space_5:U": (
        "FusedBatchNormGradV3"
    ),
    "y:T batch_mean:T batch_variance:T reserve_space_1:T reserve_space_2:T": "FusedBatchNorm",
    "y:T batch_mean:U batch_variance:U reserve_space_1:U reserve_space_2:U": "FusedBatchNormV2",
    "y:T batch_mean:U batch_variance:U reserve_space_1:U reserve_space_2:U reserve_space_3:U": (
        "FusedBatchNormV3"
    ),
    "y:T idx:out_idx=int32": "Unique UniqueV2",
    "y:T idx:out_idx=int32 count:out_idx=int32": "UniqueWithCounts UniqueWithCountsV2",
}


class Result(NamedTuple):
    """One result of an op, or a list of them."""

    name: str
    type: str
    default: str = ""
    times: str = ""

    def kinds(self, attributes: Mapping[str, Any]) -> list[str]:
        """Raises `ValueError`."""
        given = attributes.get(self.type, self.default or None)
        given = (
            self.type if self.type in KINDS or self.type.startswith(("qint", "quint")) else given
        )
        kinds = given if isinstance(given, list) else [given]
        count = attributes.get(self.times) if self.times else 1
        if not all(isinstance(kind, str) for kind in kinds):
            raise ValueError(f"it needs a type as the attribute '{self.type}'")
        if not isinstance(count, int) or not 0 <= count <= _MOST_RESULTS:
            raise ValueError(f"it needs a count as the attribute '{self.times}'")
        return kinds * count


def _parsed(text: str) -> list[Result]:
    return [Result(*parts) for parts in re.findall(r"(?:(\w+):)?(\w+)=?(\w*)\*?(\w*)", text)]


_LISTED = {op: _parsed(text) for text, ops in _RESULTS.items() for op in ops.split()}


def known_results(op: str, attributes: Mapping[str, Any]) -> list[Result] | None:
    """Return None if nothing tells the type."""
    if op in _LISTED or _NO_RESULTS.fullmatch(op):
        return _LISTED.get(op, [])
    return next(([Result("", name)] for name in _USUAL if name in attributes), None)


def described_results(op_def: Any) -> list[Result]:
    return [
        Result(x.name, x.type_attr or x.type_list_attr or kind_of(x.type), "", x.number_attr)
        for x in op_def.output_arg
    ]
