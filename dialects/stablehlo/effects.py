"""Which of the ops that JAX emits do nothing but compute their results."""

from __future__ import annotations

from xdsl.dialects.builtin import DenseResourceAttr, TensorType, TupleType
from xdsl.ir import Operation

from xtac.dialects.constants import is_mutable
from xtac.dialects.construction import operands_of
from xtac.dialects.effects import is_pure
from xtac.dialects.open import op_name
from xtac.dialects.stablehlo.ops import CustomCallOp

# Left out: collectives, transfers, `rng`, and what steers XLA, such as `optimization_barrier`.
_STABLEHLO = """
    after_all batch_norm_grad batch_norm_inference batch_norm_training broadcast case cholesky
    count_leading_zeros create_token dot dynamic_broadcast_in_dim dynamic_conv dynamic_gather
    dynamic_iota dynamic_pad dynamic_reshape einsum get_dimension_size get_tuple_element if
    is_finite map partition_id popcnt real_dynamic_slice reduce reduce_precision reduce_window
    round_nearest_afz scatter select_and_scatter set_dimension_size sort torch_index_select
    triangular_solve tuple unary_einsum uniform_dequantize uniform_quantize while
"""
_COMPUTING = frozenset(f"stablehlo.{name}" for name in _STABLEHLO.split())
_CONTROL_FLOW = ("stablehlo.case", "stablehlo.if", "stablehlo.while")


def only_computes(op: Operation) -> bool:
    """As `is_pure`, and also true of undeclared ops, and of ops whose regions only compute."""
    if is_pure(op):
        return True
    if isinstance(op, CustomCallOp):  # Its buffers and tokens stand for state.
        types = (*op.operand_types, *op.result_types)
        return not op.has_side_effect and all(isinstance(t, TensorType | TupleType) for t in types)
    name = op_name(op)
    if name not in _COMPUTING and not name.startswith("chlo."):
        return False
    if any(map(is_mutable, operands_of(op) + op.results)):
        return False
    inner = (x for region in op.regions for block in region.blocks for x in block.ops)
    return all(op_name(x) == "stablehlo.return" or only_computes(x) for x in inner)


def is_closed(op: Operation) -> bool:
    """Say whether XLA and LiteRT need the regions of `op` to use no value from outside."""
    return op.name.startswith("stablehlo.") and op.name not in _CONTROL_FLOW


def lacks_data(op: Operation) -> bool:
    """Say whether `op` is a constant that was printed without its data, and so equals no other."""
    return isinstance(op.get_attr_or_prop("value"), DenseResourceAttr)
