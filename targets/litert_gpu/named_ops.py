"""The rules on custom ops and composites, which the accelerator knows by name."""

from __future__ import annotations

from xtac.dialects import tfl
from xtac.dialects.stablehlo import CompositeOp
from xtac.dialects.tfl.flex import NO_FLEX_OP, needs_tensorflow
from xtac.dialects.tfl.mediapipe import TRANSPOSE_CONV
from xtac.targets.litert_gpu.target import TARGET
from xtac.targets.target import Answer

_CUSTOM_OPS = frozenset(
    {TRANSPOSE_CONV, "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "Resampler"}
    | {
        f"custom_call.{name}"
        for name in (
            *("GroupNorm", "LayerNorm", "RmsNorm", "PixelShuffle"),
            *("absolute_positional_embedding", "rotary_positional_embedding"),
        )
    }
)
_CRASHING = frozenset({"odml.group_norm", "odml.rms_norm", "odml.scaled_dot_product_attention"})
_COMPOSITES = _CRASHING | {
    *("odml.cache_update", "odml.rope", "odml.runtime_bmm", "odml.sdpa_transposed", "odml.swiglu"),
    "custom_call.rotary_positional_embedding",
}


TARGET.requires(NO_FLEX_OP, tfl.CustomOp, stops_loading=True)(needs_tensorflow)


@TARGET.requires("a custom op is one that the accelerator knows", tfl.CustomOp)
def custom_op_is_known(op: tfl.CustomOp) -> str | None:
    return None if op.custom_code in _CUSTOM_OPS else f"{op.custom_code} is not"


@TARGET.requires("a composite is one that the accelerator knows", CompositeOp)
def composite_is_known(op: CompositeOp) -> str | None:
    return None if op.composite_name in _COMPOSITES else f"{op.composite_name} is not"


@TARGET.requires(
    "a composite is not normalisation or attention", CompositeOp, otherwise=Answer.FAILS_LATE
)
def composite_does_not_crash(op: CompositeOp) -> str | None:
    return f"{op.composite_name} crashes it" if op.composite_name in _CRASHING else None
