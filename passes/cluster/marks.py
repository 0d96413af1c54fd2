"""The attributes by which a program asks for compilation: their spellings, and their checks."""

from __future__ import annotations

import re
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xtac.dialects.tf.attributes import COMPILE_DEVICE_TYPE, DEVICE, REPLICATION_INFO, flag, text
from xtac.dialects.tf.control import PartitionedCallOp
from xtac.dialects.tf.tpu import ReplicatedInputOp, ReplicatedOutputOp
from xtac.dialects.tf_device import ClusterFuncOp, ClusterOp
from xtac.passes.cluster.calls import Functions
from xtac.passes.framework.context import Pass, PassContext
from xtac.passes.framework.diagnostics import op_error

_MUST_COMPILE = "_XlaMustCompile"
_DEVICE_TYPES = ("", "CPU", "GPU", "TPU")


def check_marks(op: Operation) -> None:
    """Raise a `CompileError` if the marks of `op` do not go together."""
    kind = op.attributes.get(COMPILE_DEVICE_TYPE)
    is_replicated = REPLICATION_INFO in op.attributes
    if kind is not None and not (isinstance(kind, StringAttr) and kind.data in _DEVICE_TYPES):
        shown = kind.data if isinstance(kind, StringAttr) else kind
        raise op_error(
            op, f"has invalid '{COMPILE_DEVICE_TYPE}' value '{shown}'; it must be CPU, GPU or TPU"
        )
    if kind is None if is_replicated else text(op, COMPILE_DEVICE_TYPE) == "TPU":
        raise op_error(
            op,
            f"is expected to have either both or none of '{REPLICATION_INFO}' and "
            f"'{COMPILE_DEVICE_TYPE}' attributes",
        )
    if is_replicated and not text(op, REPLICATION_INFO):
        raise op_error(op, f"has an empty '{REPLICATION_INFO}' attribute")


def is_for_tpu(op: Operation) -> bool:
    return text(op, COMPILE_DEVICE_TYPE) == "TPU"


def asks_for_jit(op: Operation) -> bool:
    """Say whether a call or a function has `jit_compile`. One for a TPU does not count."""
    if COMPILE_DEVICE_TYPE in op.attributes:
        return not is_for_tpu(op)
    return flag(op, _MUST_COMPILE) or flag(op, f"tf.{_MUST_COMPILE}")


@dataclass(frozen=True)
class CanonicalizeMarks(Pass):
    """Respell `_tpu_replicate` and `_XlaMustCompile`, which `tf.function` writes.

    They become `_replication_info` and `_xla_compile_device_type`.
    """

    name = "tf-canonicalize-compile-and-replicate-attributes"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        functions = Functions(module)
        for op in module.walk():
            if (name := op.attributes.pop("_tpu_replicate", None)) is not None:
                op.attributes |= {REPLICATION_INFO: name, COMPILE_DEVICE_TYPE: StringAttr("TPU")}
            is_asked = False
            if isinstance(op, PartitionedCallOp):
                is_asked = _must_compile(functions.called_by(op)[0])
            elif isinstance(op, FuncOp):
                is_asked = _must_compile(op) and not functions.references[op]
            if flag(op, _MUST_COMPILE, is_asked):
                kind = re.search("CPU|GPU", text(op, DEVICE))
                op.attributes.setdefault(COMPILE_DEVICE_TYPE, StringAttr(kind[0] if kind else ""))
            op.attributes.pop(_MUST_COMPILE, None)


def _must_compile(function: FuncOp) -> bool:
    return flag(function, f"tf.{_MUST_COMPILE}")


@dataclass(frozen=True)
class VerifyClustering(Pass):
    """Fail if an op that is marked for a TPU cluster was left outside one."""

    name = "tf-verify-clustering"

    def run(self, ctx: PassContext, module: ModuleOp) -> None:
        for op in module.walk():
            if isinstance(op, ReplicatedInputOp | ReplicatedOutputOp):
                raise op_error(op, "belongs to no cluster")
            if REPLICATION_INFO in op.attributes and not isinstance(op, ClusterOp | ClusterFuncOp):
                raise op_error(
                    op,
                    f"is marked for the cluster '{text(op, REPLICATION_INFO)}', which was not "
                    "formed; each cluster needs a 'tf.TPUReplicateMetadata' of its name",
                )
