"""Integers of fewer than 8 bits, which are bytes to xtac's users and types of their own to XLA."""

from __future__ import annotations

import numpy as np
from xdsl.ir import BlockArgument

from xtac.compiler.runtime.xla.devices import jax_module
from xtac.dialects.tensors import Value, facts
from xtac.dialects.tf.kernels.tensor import Tensor, constant
from xtac.passes.framework.diagnostics import CompileError

_NAMES = {"int2": "int2", "int4": "int4", "ui2": "uint2", "uint4": "uint4"}


def narrowed(x: Tensor, value: Value) -> Tensor:
    """Return `x` as XLA takes it for `value`. Raises `CompileError` if that would change it."""
    name = _NAMES.get(facts(value).kind)
    if name is None or x.dtype.name == name:
        return x
    array = x.known()
    narrow = array.astype(getattr(jax_module("ml_dtypes"), name))
    if (changed := narrow.astype(array.dtype) != array).any():
        what = f"the input 'arg{value.index}'" if isinstance(value, BlockArgument) else "an input"
        raise CompileError(f"{what} is of {name}, which cannot hold {array[changed].flat[0]}")
    return constant(narrow)


def widened(x: Tensor) -> Tensor:
    if x.dtype.name not in _NAMES.values():
        return x
    return constant(x.known(), np.dtype(np.uint8 if x.dtype.name.startswith("u") else np.int8))
