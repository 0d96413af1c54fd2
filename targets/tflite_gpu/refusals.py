"""What the delegate leaves to the CPU.

The source is `IsSupported` and `GetOpsToReplace` in model_builder.cc, and gpu_compatibility.cc.
"""

from __future__ import annotations

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation

from xtac.dialects import tfl
from xtac.dialects.construction import operands_of
from xtac.dialects.tensors import Value, dims, facts, rank
from xtac.dialects.tfl.mediapipe import TRANSPOSE_CONV
from xtac.dialects.tfl.versions import op_version
from xtac.targets.litert_gpu import arithmetic, common, layers, movement
from xtac.targets.litert_gpu.dynamic import is_known_on_loading
from xtac.targets.litert_gpu.operands import is_constant, is_runtime, shown
from xtac.targets.litert_gpu.portable import NEWEST_TRANSPOSE
from xtac.targets.litert_gpu.repeats import by_form
from xtac.targets.target import Answer
from xtac.targets.tflite_gpu.target import TARGET

_REFUSES = Answer.REFUSES
_ANY = 1 << 30
_NEWEST_VERSIONS = {
    1: "CUMSUM DENSIFY GATHER ONE_HOT PRELU RESHAPE SELECT SELECT_V2",
    2: """ABS ADD ADD_N AVERAGE_POOL_2D CONCATENATION COS DIV ELU EQUAL EXP FLOOR FLOOR_DIV
        FLOOR_MOD GELU GREATER GREATER_EQUAL LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGISTIC
        MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD NEG NOT_EQUAL PAD PADV2 POW QUANTIZE RELU RELU6
        RELU_0_TO_1 RELU_N1_TO_1 RSQRT SIGN SIN SLICE SOFTMAX SPACE_TO_DEPTH SQRT SQUARE
        SQUARED_DIFFERENCE SUB TANH""",
    3: "DEQUANTIZE MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
    4: "LSTM STRIDED_SLICE",
    6: "CONV_2D DEPTHWISE_CONV_2D",
    9: "FULLY_CONNECTED",
    _ANY: """BATCH_MATMUL CAST CUSTOM DEPTH_TO_SPACE HARD_SWISH MEAN PACK REDUCE_MAX REDUCE_MIN
        REDUCE_PROD SPLIT SPLIT_V SUM TILE UNPACK""",
}
_NEWEST = {name: version for version, names in _NEWEST_VERSIONS.items() for name in names.split()}
_NEWEST["TRANSPOSE"] = NEWEST_TRANSPOSE
_CUSTOM_OPS = (TRANSPOSE_CONV, "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "Resampler")

_FLOATS = ("float32", "float16")
_REALS = (*_FLOATS, "int8", "uint8")
_READ_BOOL = (tfl.CastOp, tfl.Select, tfl.LogicalAndOp)
_READ_INT32 = (tfl.CastOp, tfl.OneHotOp, tfl.GatherOp)
_MAKE_BOOL = (tfl.CastOp, tfl.Comparison, tfl.LogicalAndOp)


@TARGET.requires("the delegate's source has a parser for the op")
@by_form
def has_a_parser(op: Operation) -> str | None:
    known = isinstance(op, tfl.LiteOp) and op.declaration.builtin in _NEWEST
    return None if known else f"{tfl.builtin_name(op)} has none"


@TARGET.requires("a custom op is one that the delegate knows", tfl.CustomOp)
def custom_op_has_a_parser(op: tfl.CustomOp) -> str | None:
    return None if op.custom_code in _CUSTOM_OPS else f"{op.custom_code} is not"


TARGET.shares(common.rank_at_most_4, _REFUSES)


@TARGET.requires("tensors computed at run time have a type that the op may have", tfl.LiteOp)
def kinds_are_allowed(op: tfl.LiteOp) -> str | None:
    def is_allowed(value: Value, is_read: bool) -> bool:
        kind = facts(value).kind
        if kind == "bool":
            return isinstance(op, _READ_BOOL if is_read else _MAKE_BOOL)
        if kind == "int32":
            return isinstance(op, _READ_INT32 if is_read else tfl.CastOp)
        return kind in _REALS

    others = [value for value in operands_of(op) if not is_allowed(value, True)]
    others += [value for value in op.results if not is_allowed(value, False)]
    late = (value for value in others if is_runtime(value) and not is_known_on_loading(value))
    return next((f"one is {facts(value).kind}" for value in late), None)


@TARGET.requires("the op's version is no newer than its parser", tfl.LiteOp)
@by_form
def version_is_parsed(op: tfl.LiteOp) -> str | None:
    version, newest = op_version(op), _NEWEST[op.declaration.builtin]
    return f"it is {version}, and the parser is {newest}" if version > newest else None


TARGET.shares(
    common.data_is_computed,
    _REFUSES,
    *(tfl.Convolution, tfl.TransposeConvOp, tfl.FullyConnectedOp, tfl.Pool, tfl.Resize),
    *(tfl.Reduction, tfl.ReshapeOp, tfl.TransposeOp, tfl.TileOp, tfl.Padding, tfl.CastOp),
    *(tfl.SpaceToDepthOp, tfl.DepthToSpaceOp, tfl.QuantizeOp, tfl.HardSwishOp, tfl.AbsOp),
    *(tfl.CosOp, tfl.EluOp, tfl.ExpOp, tfl.FloorOp, tfl.GeluOp, tfl.LogOp, tfl.LogisticOp),
    *(tfl.NegOp, tfl.RsqrtOp, tfl.SignOp, tfl.SinOp, tfl.SqrtOp, tfl.SquareOp, tfl.TanhOp),
)
TARGET.shares(
    common.parameters_are_constant,
    _REFUSES,
    *(tfl.Reduction, tfl.CumsumOp, tfl.Resize, tfl.ReshapeOp, tfl.TransposeOp, tfl.TileOp),
    tfl.Padding,
)
TARGET.shares(arithmetic.axes_are_int32, _REFUSES, tfl.Reduction, tfl.CumsumOp)
TARGET.shares(arithmetic.adds_two, _REFUSES)
TARGET.shares(arithmetic.choices_do_not_broadcast, _REFUSES)
TARGET.shares(layers.two_runtime_operands, _REFUSES)
TARGET.shares(layers.multiplier_is_true, _REFUSES)
TARGET.shares(layers.beta_is_1, _REFUSES)
TARGET.shares(movement.pads_an_image, _REFUSES)
TARGET.shares(movement.reflects, _REFUSES)
TARGET.shares(movement.blocks_are_not_trivial, _REFUSES)
TARGET.shares(movement.keeps_its_axes, _REFUSES)
TARGET.shares(movement.indices_are_a_vector, _REFUSES)
TARGET.shares(movement.hot_axis_is_last, _REFUSES)


def _readers(value: Value) -> list[Operation]:
    return [use.operation for use in value.uses if type(use.operation) is not ReturnOp]


@TARGET.requires("a comparison has one reader, which casts or selects floats", tfl.Comparison)
def comparison_leads_to_floats(op: tfl.Comparison) -> str | None:
    if len(readers := _readers(op.output)) != 1:
        return f"it has {len(readers)}"
    (reader,) = readers
    if isinstance(reader, tfl.CastOp | tfl.Select) and facts(reader.output).kind in _FLOATS:
        return None
    return f"it is read by {tfl.builtin_name(reader)}"


@TARGET.requires("CAST is between floats and bool, or among float32 and int32", tfl.CastOp)
@by_form
def cast_is_known(op: tfl.CastOp) -> str | None:
    kinds = given, made = facts(op.input).kind, facts(op.output).kind
    if {*kinds} <= {"float32", "int32"} or ("bool" in kinds and {*kinds} & {*_FLOATS}):
        return None
    return f"it is from {given} to {made}"


@TARGET.requires("a CAST of bool is the one reader of an op, and has one itself", tfl.CastOp)
def cast_of_bool_is_in_a_chain(op: tfl.CastOp) -> str | None:
    if facts(op.input).kind != "bool":
        return None
    if not isinstance(op.input.owner, Operation):
        return "it reads an input"
    for value, role in ((op.input, "operand"), (op.output, "result")):
        if (count := len(_readers(value))) != 1:
            return f"its {role} has {count} readers"
    return None


@TARGET.requires(
    "ADD and MUL have operands of one rank, but for a vector, or beside one image",
    *(tfl.AddOp, tfl.MulOp),
)
@by_form
def ranks_broadcast(op: tfl.Arithmetic) -> str | None:
    short, long = sorted(map(dims, op.operands), key=len)
    if len(short) < 2 or len(short) == len(long):
        return None
    if len(long) == 4:
        is_image = long[0] == 1 and (len(short) == 3 or short == (1, 1))
        if is_image or short == (long[0], long[3]):
            return None
    return f"they are {shown(op.lhs)} and {shown(op.rhs)}"


@TARGET.requires("a sliced tensor has 3 or 4 dimensions", tfl.SliceOp, tfl.StridedSliceOp)
@by_form
def slices_an_image(op: tfl.SliceOp | tfl.StridedSliceOp) -> str | None:
    return None if rank(op.input) in (3, 4) else f"rank is {rank(op.input)}"


@TARGET.requires("a choice of a SELECT that is computed is not a matrix", tfl.Select)
@by_form
def choices_are_not_matrices(op: tfl.Select) -> str | None:
    matrices = (x for x in (op.x, op.y) if rank(x) == 2 and not is_constant(x))
    return next((f"one is {shown(x)}" for x in matrices), None)


@TARGET.requires("the condition of SELECT broadcasts from its last axis", tfl.SelectOp)
@by_form
def condition_broadcasts(op: tfl.SelectOp) -> str | None:
    pairs = zip(dims(op.condition)[::-1], dims(op.output)[::-1], strict=False)
    if all(n in (1, wanted) for n, wanted in pairs):
        return None
    return f"it is {shown(op.condition)}, and the result is {shown(op.output)}"


@TARGET.requires("CUMSUM adds floats", tfl.CumsumOp)
@by_form
def sums_floats(op: tfl.CumsumOp) -> str | None:
    return None if (kind := facts(op.input).kind) in _FLOATS else f"they are {kind}"


@TARGET.requires("ONE_HOT marks one row of indices with float32 constants", tfl.OneHotOp)
@by_form
def marks_one_row(op: tfl.OneHotOp) -> str | None:
    if any(n != 1 for n in dims(op.indices)[:-1]):
        return f"the indices are {shown(op.indices)}"
    marks = op.operands[2:]
    fits = all(is_constant(x) and facts(x).kind == "float32" for x in marks)
    return None if fits else "a mark is computed, or of another type"


@TARGET.requires("the weights of FULLY_CONNECTED are not shuffled", tfl.FullyConnectedOp)
@by_form
def weights_are_in_order(op: tfl.FullyConnectedOp) -> str | None:
    return None if op.weights_format == "DEFAULT" else f"they are {op.weights_format}"


@TARGET.requires("the activation of LSTM is TANH", tfl.LSTMOp, tfl.BasicLSTMOp)
@by_form
def lstm_has_tanh(op: tfl.LSTMOp | tfl.BasicLSTMOp) -> str | None:
    activation = op.fused_activation_function
    return None if activation == "TANH" else f"it is {activation}"


@TARGET.requires("a basic LSTM does not clip", tfl.BasicLSTMOp)
@by_form
def basic_lstm_does_not_clip(op: tfl.BasicLSTMOp) -> str | None:
    clip = op.cell_clip or op.proj_clip
    return f"it clips at {clip:g}" if clip else None
