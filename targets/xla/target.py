"""Which `tf` ops may be in a cluster."""

from __future__ import annotations

from xdsl.ir import Operation

from xtac.dialects.open import op_name
from xtac.dialects.tensors import facts
from xtac.targets.target import Target


def _has_legalization(op: Operation) -> str | None:
    # `xtac targets` loads every target, and should not wait for the kernels.
    from xtac.dialects.tf.kernels import definitions
    from xtac.dialects.tf.kernels.evaluator import TERMINATORS, handlers

    name = op_name(op)
    if name in definitions:
        return definitions[name].host_only or None
    return None if name in handlers or name in TERMINATORS else f"none is defined for {name}"


class XlaTarget(Target):
    """Takes a TensorFlow program, not a .tflite model. `platform` is JAX's name for the device."""

    def __init__(self, name: str, platform: str, *refused_kinds: str) -> None:
        device = platform.upper()
        description = f"TensorFlow programs, as StableHLO for XLA on {device}s"
        super().__init__(name, description, stack="jaxlib 0.10", device=device, rewrites=())
        self.platform = platform
        kinds = ("string", *refused_kinds)
        self.requires("the op has a legalization to StableHLO")(_has_legalization)

        @self.requires(f"no tensor is of {' or '.join(kinds)}")
        def has_known_types(op: Operation) -> str | None:
            found = (facts(value).kind for value in (*op.operands, *op.results))
            return next((f"it has a tensor of {kind}" for kind in found if kind in kinds), None)


CPU = XlaTarget("xla-cpu", "cpu")
GPU = XlaTarget("xla-gpu", "gpu")
TPU = XlaTarget("tpu", "tpu", "complex128")
