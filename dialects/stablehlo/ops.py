"""The StableHLO ops that are builtin operators of .tflite."""

from __future__ import annotations

from functools import partial
from typing import Self

from xdsl.dialects.builtin import MemRefType, StringAttr, TupleType
from xdsl.parser import Parser
from xdsl.printer import Printer

from xtac.dialects.semantics import Unknown, ranked_shape, shape_rules
from xtac.dialects.stablehlo import attributes as a
from xtac.dialects.stablehlo.options import Grouped, config, flags, long, longs, pairs, precisions
from xtac.dialects.tensors import DYNAMIC, Shape
from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.control import Opaque, RegionOp, Terminator
from xtac.dialects.tfl.op import LiteOp, Operand, Operands, Result, Results
from xtac.dialects.tfl.reductions import window_positions

_ANY_VALUE = (*LiteOp.value_types, a.TokenType, TupleType, MemRefType)


class HloOp(LiteOp):
    dialect = "stablehlo"


class OneResult(HloOp):
    output = Result()


class Unary(OneResult):
    input = Operand()


class Binary(OneResult):
    lhs = Operand()
    rhs = Operand()


class ReturnOp(Terminator, op="return", builtin=""):
    dialect = "stablehlo"
    value_types = _ANY_VALUE


class HloRegionOp(RegionOp):
    dialect = "stablehlo"
    terminator = ReturnOp
    outputs = Results()


class Computation(HloRegionOp):
    inputs = Operands()


# fmt: off
class AbsOp(Unary, op="abs"): ...
class CbrtOp(Unary, op="cbrt"): ...
class ConvertOp(Unary, op="convert"): ...
class CosineOp(Unary, op="cosine"): ...
class ExponentialOp(Unary, op="exponential"): ...
class FloorOp(Unary, op="floor"): ...
class LogOp(Unary, op="log"): ...
class LogisticOp(Unary, op="logistic"): ...
class NegateOp(Unary, op="negate"): ...
class ReshapeOp(Unary, op="reshape"): ...
class RsqrtOp(Unary, op="rsqrt"): ...
class TanhOp(Unary, op="tanh"): ...

class AddOp(Binary, op="add"): ...
class AndOp(Binary, op="and"): ...
class DivideOp(Binary, op="divide"): ...
class MaximumOp(Binary, op="maximum"): ...
class MinimumOp(Binary, op="minimum"): ...
class MultiplyOp(Binary, op="multiply"): ...
class OrOp(Binary, op="or"): ...
class PowerOp(Binary, op="power"): ...
class RemainderOp(Binary, op="remainder"): ...
class ShiftLeftOp(Binary, op="shift_left", table="StablehloShiftLeft"): ...
class SubtractOp(Binary, op="subtract"): ...
# fmt: on


class ClampOp(OneResult, op="clamp"):
    min = Operand()
    input = Operand()
    max = Operand()


class SelectOp(OneResult, op="select"):
    pred = Operand()
    on_true = Operand()
    on_false = Operand()


class CompareOp(Binary, op="compare", table="StablehloCompare"):
    comparison_direction = o.choice(
        "EQ", "NE", "GE", "GT", "LE", "LT", spelling=a.ComparisonDirectionAttr, wire="I"
    )
    compare_type = o.choice(
        "NOTYPE",
        "FLOAT",
        "TOTALORDER",
        "SIGNED",
        "UNSIGNED",
        spelling=a.ComparisonTypeAttr,
        wire="I",
    ).optional()


class BroadcastInDimOp(Unary, op="broadcast_in_dim", table="StablehloBroadcastInDim"):
    broadcast_dimensions = longs()


class TransposeOp(Unary, op="transpose", table="StablehloTranspose"):
    permutation = longs()


class SliceOp(Unary, op="slice", table="StablehloSlice"):
    start_indices = longs()
    limit_indices = longs()
    strides = longs()


class DynamicSliceOp(Unary, op="dynamic_slice", table="StablehloDynamicSlice"):
    start_indices = Operands()
    slice_sizes = longs()


class DynamicUpdateSliceOp(Unary, op="dynamic_update_slice"):
    update = Operand()
    start_indices = Operands()


class PadOp(Unary, op="pad", table="StablehloPad"):
    padding_value = Operand()
    edge_padding_low = longs()
    edge_padding_high = longs()
    interior_padding = longs()


class ConcatenateOp(OneResult, op="concatenate", table="StablehloConcatenate"):
    inputs = Operands()
    dimension = long()


class IotaOp(OneResult, op="iota", table="StablehloIota"):
    iota_dimension = long()


class RngBitGeneratorOp(Unary, op="rng_bit_generator", table="StablehloRngBitGenerator"):
    bits = Result()
    rng_algorithm = o.choice(
        "DEFAULT", "PHILOX", "THREE_FRY", spelling=a.RngAlgorithmAttr
    ).stored_as("algorithm")


_gather = partial(Grouped, a.GatherDimensions, "dimension_numbers")
_scatter = partial(Grouped, a.ScatterDimensions, "scatter_dimension_numbers")
_dot = partial(Grouped, a.DotDimensions, "dot_dimension_numbers")
_conv = partial(Grouped, a.ConvDimensions, "dimension_numbers")


class GatherOp(Unary, op="gather", table="StablehloGather"):
    start_indices = Operand()
    offset_dims = _gather(is_list=True)
    collapsed_slice_dims = _gather(is_list=True)
    start_index_map = _gather(is_list=True)
    index_vector_dim = _gather(is_list=False)
    slice_sizes = longs()
    indices_are_sorted = o.boolean().optional()


class ScatterOp(Computation, op="scatter", table="StablehloScatter"):
    indices_are_sorted = o.boolean().optional()
    update_window_dims = _scatter(is_list=True)
    inserted_window_dims = _scatter(is_list=True)
    scatter_dims_to_operand_dims = _scatter(is_list=True)
    index_vector_dim = _scatter(is_list=False)
    unique_indices = o.boolean().optional()
    update_computation_subgraph_index = o.region()


class DotGeneralOp(Binary, op="dot_general", table="StablehloDotGeneral"):
    lhs_batching_dimensions = _dot(is_list=True)
    rhs_batching_dimensions = _dot(is_list=True)
    lhs_contracting_dimensions = _dot(is_list=True)
    rhs_contracting_dimensions = _dot(is_list=True)
    precision_config = precisions()


class ConvolutionOp(Binary, op="convolution", table="StablehloConvolution"):
    window_strides = longs().extra()
    padding = pairs().extra()
    lhs_dilation = longs().extra()
    rhs_dilation = longs().extra()
    window_reversal = flags().extra()
    input_batch_dimension = _conv(is_list=False)
    input_feature_dimension = _conv(is_list=False)
    input_spatial_dimensions = _conv(is_list=True)
    kernel_input_feature_dimension = _conv(is_list=False)
    kernel_output_feature_dimension = _conv(is_list=False)
    kernel_spatial_dimensions = _conv(is_list=True)
    output_batch_dimension = _conv(is_list=False)
    output_feature_dimension = _conv(is_list=False)
    output_spatial_dimensions = _conv(is_list=True)
    feature_group_count = long()
    batch_group_count = long()
    precision_config = precisions()


class ReduceOp(Computation, op="reduce", table="StablehloReduce"):
    dimensions = longs()
    body_subgraph_index = o.region()


class ReduceWindowOp(Computation, op="reduce_window", table="StablehloReduceWindow"):
    window_dimensions = longs()
    window_strides = longs().extra()
    base_dilations = longs().extra()
    window_dilations = longs().extra()
    padding = pairs().extra()
    body_subgraph_index = o.region()


@shape_rules.register(ReduceWindowOp)
def _reduce_window_shape(op: ReduceWindowOp) -> list[Shape]:
    shape = ranked_shape(op.inputs[0])
    ones = (1,) * len(shape)
    steps, ends = op.base_dilations or ones, op.padding or (0, 0) * len(shape)
    if (len(steps), len(ends)) != (len(shape), 2 * len(shape)):
        raise Unknown("it does not have a step and two amounts for each axis")
    padded = tuple(
        n if n == DYNAMIC else max((n - 1) * step + 1 + before + after, 0)
        for n, step, before, after in zip(shape, steps, ends[::2], ends[1::2], strict=True)
    )
    window = op.window_dimensions, op.window_strides or ones, op.window_dilations or ones
    return [window_positions(padded, *window)] * (len(op.inputs) // 2)


class SortOp(Computation, op="sort", table="StablehloSort"):
    dimension = long().implying(-1)
    is_stable = o.boolean().optional()
    comparator_subgraph_index = o.region()


class WhileOp(Computation, op="while", table="StablehloWhile"):
    value_types = _ANY_VALUE
    cond_subgraph_index = o.region()
    body_subgraph_index = o.region()


class CaseOp(HloRegionOp, op="case", table="StablehloCase"):
    value_types = _ANY_VALUE
    captures = True
    index = Operand()
    branch_subgraph_indices = o.region("[i")


class CustomCallOp(Opaque, op="custom_call", table="StablehloCustomCall"):
    dialect = "stablehlo"
    value_types = _ANY_VALUE
    call_target_name = o.text()
    has_side_effect = o.boolean().optional()
    backend_config = config()
    api_version = o.integer().optional()
    called_computations = o.many(o.function()).optional()
    custom_attributes = o.raw_bytes().extra()


class CompositeOp(Opaque, op="composite", table="StableHLOComposite"):
    """A named operation, with a function that computes it from simpler ones.

    `composite_attributes` is the dictionary; `encoded_attributes` is its form in the file.
    """

    dialect = "stablehlo"
    value_types = _ANY_VALUE
    property_names = frozenset({"composite_attributes"})
    composite_name = o.text().spelled("name").stored_as("name")
    decomposition = o.function().stored_as("decomposition_subgraph_index")
    encoded_attributes = (
        o.raw_bytes().extra().spelled("xtac.encoded_attributes").stored_as("composite_attributes")
    )
    composite_attributes_format = o.integer(wire="b").extra()
    version = o.integer().extra()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = StringAttr(parser.parse_str_literal())
        start = parser.pos
        names = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict() | {"name": name}
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        operands = parser.resolve_operands(names or [], type.inputs.data, start)
        return cls.create(operands=operands, result_types=type.outputs.data, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_string_literal(self.composite_name)
        printer.print_string(" " * bool(self.operands))
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.properties | self.attributes, reserved_attr_names=["name"])
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)
