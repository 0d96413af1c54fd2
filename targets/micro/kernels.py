"""TFLite Micro's kernels: the types of their data, and their names in an op resolver."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.tfl.detection import POST_PROCESS

NPU_PROGRAM = "ethos-u"
"""The custom op that Vela writes. Only a build for an Ethos-U has its kernel."""


class Kernel(NamedTuple):
    method: str
    kinds: tuple[str, ...] = ()
    """Of the data. With none, the kernel only copies bytes, or has a rule of its own."""


# The names are those of the resolver's methods, less "Add".
_BY_KINDS = {
    "": """AssignVariable BroadcastTo CallOnce If ReadVariable Reshape Shape Squeeze VarHandle
        While""",
    "bool": "LogicalAnd LogicalNot LogicalOr ReduceAll",
    "float32": "Ceil Cos Exp Floor FloorDiv FloorMod L2Pool2D Log Neg Round Sin Sqrt Square",
    "float32 int8": """AddN ArgMax ArgMin BatchToSpaceNd CumSum DepthToSpace Elu EmbeddingLookup
        Gather GatherNd HardSwish L2Normalization LogSoftmax MirrorPad ReduceMax ReduceMin
        ResizeBilinear SpaceToBatchNd SpaceToDepth Svdf""",
    "float32 int8 int16": """Abs AveragePool2D BatchMatMul Conv2D DepthwiseConv2D ExpandDims
        FullyConnected LeakyRelu Logistic MaxPool2D Mean Prelu Relu Relu6 ResizeNearestNeighbor
        Rsqrt SelectV2 Softmax Sum Tanh Transpose TransposeConv UnidirectionalSequenceLSTM""",
    "float32 int8 int32": "Div Fill",
    "float32 int8 int32 int64": "GreaterEqual Less LessEqual ZerosLike",
    "float32 int8 int32 int64 bool": "Equal NotEqual",
    "float32 int8 int16 int32": """Add DynamicUpdateSlice Mul Pad PadV2 Split SplitV
        SquaredDifference Sub Unpack""",
    "float32 int8 int16 int32 bool": "Slice StridedSlice",
    "float32 int8 int16 int32 int64": "Greater Maximum Minimum Pack",
    "float32 int8 int16 int32 int64 bool": "Concatenation",
    "float32 int8 int16 int32 uint32 bool": "Cast",
    "float32 int8 uint8 int16 int32": "Quantize",
    "float32 int8 uint8 int16 int32 int64 bool": "ReverseV2",
    "int8 uint8 int16": "Dequantize",
    "int32 int64": "BroadcastArgs",
}
_BUILTINS = {
    name.upper(): Kernel(f"Add{name}", tuple(kinds.split()))
    for kinds, names in _BY_KINDS.items()
    for name in names.split()
}
_SIGNAL = """Delay Energy FftAutoScale FilterBank FilterBankLog FilterBankSpectralSubtraction
    FilterBankSquareRoot Framer Irfft OverlapAdd PCAN Rfft Stacker Window"""
_CUSTOM = {
    "CIRCULAR_BUFFER": Kernel("AddCircularBuffer"),
    "TFLM_DECODE": Kernel("AddDecode"),
    POST_PROCESS: Kernel("AddDetectionPostprocess"),
    NPU_PROGRAM: Kernel("AddEthosU"),
    **{f"Signal{name}": Kernel(f"Add{name}") for name in _SIGNAL.split()},
}


def kernel_of(op: Operation) -> Kernel | None:
    if isinstance(op, tfl.CustomOp):
        return _CUSTOM.get(op.custom_code)
    return _BUILTINS.get(tfl.builtin_name(op).replace("_", ""))
