"""The StableHLO ops that legalization makes, and that no .tflite file can hold."""

from __future__ import annotations

from xtac.dialects.stablehlo.attributes import FftTypeAttr
from xtac.dialects.stablehlo.ops import Binary, Computation, HloOp, OneResult, Unary
from xtac.dialects.stablehlo.options import long, longs, pairs
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.op import Operands, Results
from xtac.dialects.typed_constants import TypedConstant


# fmt: off
class BitcastConvertOp(Unary, op="bitcast_convert", builtin=""): ...
class CeilOp(Unary, op="ceil", builtin=""): ...
class ExpM1Op(Unary, op="exponential_minus_one", builtin=""): ...
class ImagOp(Unary, op="imag", builtin=""): ...
class Log1pOp(Unary, op="log_plus_one", builtin=""): ...
class NotOp(Unary, op="not", builtin=""): ...
class RealOp(Unary, op="real", builtin=""): ...
class RoundNearestEvenOp(Unary, op="round_nearest_even", builtin=""): ...
class SignOp(Unary, op="sign", builtin=""): ...
class SineOp(Unary, op="sine", builtin=""): ...
class SqrtOp(Unary, op="sqrt", builtin=""): ...
class TanOp(Unary, op="tan", builtin=""): ...

class Atan2Op(Binary, op="atan2", builtin=""): ...
class ComplexOp(Binary, op="complex", builtin=""): ...
class ShiftRightArithmeticOp(Binary, op="shift_right_arithmetic", builtin=""): ...
class ShiftRightLogicalOp(Binary, op="shift_right_logical", builtin=""): ...
class XorOp(Binary, op="xor", builtin=""): ...

class ReplicaIdOp(OneResult, op="replica_id", builtin=""): ...
# fmt: on


class ConstantOp(OneResult, TypedConstant, op="constant", builtin=""):
    property_names = frozenset({"value"})


class ReverseOp(Unary, op="reverse", builtin=""):
    dimensions = longs()


class FftOp(Unary, op="fft", builtin=""):
    fft_type = o.choice("FFT", "IFFT", "RFFT", "IRFFT", spelling=FftTypeAttr)
    fft_length = longs()


class SelectAndScatterOp(Computation, op="select_and_scatter", builtin=""):
    window_dimensions = longs().optional()
    window_strides = longs().optional()
    padding = pairs().optional()
    select = o.region()
    scatter = o.region()


class AllReduceOp(Computation, op="all_reduce", builtin=""):
    replica_groups = pairs()
    computation = o.region()


class AllGatherOp(HloOp, op="all_gather", builtin=""):
    inputs = Operands()
    outputs = Results()
    all_gather_dim = long()
    replica_groups = pairs()
