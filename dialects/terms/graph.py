"""A block that terms add their ops to. A subclass spells those ops in one dialect."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Operation

from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, constant_elements
from xtac.dialects.effects import is_pure
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import Array, Shape, Value, facts, is_absent, numpy_dtype, tensor_type
from xtac.dialects.terms.term import Term
from xtac.dialects.tfl.evaluation import evaluate

_SMALL = 1024
"""The elements up to which a result is folded even if it is larger than its operands."""

_DECODERS = (tfl.DequantizeOp, tfl.DensifyOp)


def stored_form(value: Value) -> list[Value]:
    """Return `value`, then each value that it is decoded from: the last is what a file holds."""
    chain = [value]
    while isinstance(owner := chain[-1].owner, _DECODERS):
        chain.append(owner.input)
    return chain


def is_constant(value: Value) -> bool:
    stored = stored_form(value)[-1]
    return constant_elements(stored) is not None or tfl.sparse_constant(stored) is not None


class Graph(ABC):
    """Ops are asked for under TensorFlow's names, which `tfl` has a counterpart for."""

    def __init__(self) -> None:
        self.block = Block()
        self.location: LocationAttr | None = None
        self.locate: Callable[[], LocationAttr | None] = lambda: None
        """Gives the location of a new op while `location` is None."""
        self.variables: set[Value] = set()
        """Constants that are to be differentiated, so nothing may be computed from them early."""
        self._constants: dict[Hashable, Term] = {}
        self._made: dict[Hashable, Term] | None = None

    @abstractmethod
    def _constant(self, array: Array, kind: str) -> Operation: ...

    @abstractmethod
    def _emit(
        self, name: str, operands: list[Term], shape: Shape, kind: str, options: dict[str, Any]
    ) -> Term: ...

    def argument(self, type: Attribute) -> Term:
        return Term(self, self.block.insert_arg(type, len(self.block.args)))

    def insert(self, op: Operation) -> list[Term]:
        if (location := self.location or self.locate()) is not None:
            op.location = location
        self.block.add_op(op)
        return [Term(self, result) for result in op.results]

    @contextmanager
    def simplifying(self) -> Iterator[None]:
        """Meanwhile, fold constants and make no op twice. Traced code is left as it is written."""
        before, self._made = self._made, {}
        try:
            yield
        finally:
            self._made = before

    def constant(self, values: ArrayLike, kind: str) -> Term:
        array = np.asarray(values).astype(numpy_dtype(kind), copy=False)
        if array.size > _SMALL or array.dtype.hasobject:
            return self.insert(self._constant(array, kind))[0]
        key = (kind, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.insert(self._constant(array, kind))[0]
        return self._constants[key]

    def variable(self, values: ArrayLike, kind: str) -> Term:
        """Return a constant of its own, that gradients can be taken with respect to."""
        term = self.insert(self._constant(np.asarray(values, numpy_dtype(kind)), kind))[0]
        self.variables.add(term.value)
        return term

    def ints(self, values: ArrayLike) -> Term:
        return self.constant(values, "int32")

    def zeros(self, shape: Sequence[int], kind: str) -> Term:
        if 0 in shape:
            return self.constant(np.zeros(shape), kind)
        return self.constant(0, kind).broadcast_to(shape)

    def _is_known(self, value: Value) -> bool:
        return is_constant(value) and self.variables.isdisjoint(stored_form(value))

    def known(self, value: Value) -> Array | None:
        """Return the elements of `value` if it is a constant, or is decoded from one."""
        if not self._is_known(value):
            return None
        *decoded, stored = stored_form(value)
        sparse = tfl.sparse_constant(stored)
        array = sparse.densified() if sparse else constant_array(stored)
        for step in reversed(decoded):
            assert isinstance(step.owner, Operation)
            array = evaluate(step.owner, [array])[0]
        return array

    def emit(
        self,
        name: str,
        operands: Sequence[Term],
        shape: Sequence[int],
        kind: str | None = None,
        **options: Any,
    ) -> Term:
        """Add an op with one result, by default of the first operand's element type."""
        if any(operand.graph is not self for operand in operands):
            raise Unknown("a tensor of one trace is used in another")
        shape, kind = tuple(shape), kind or operands[0].kind
        if self._made is None:
            return self._emit(name, list(operands), shape, kind, options)
        key = (name, *(x.value for x in operands), shape, kind, *options.items())
        if key not in self._made:
            self._made[key] = self._emit(name, list(operands), shape, kind, options)
        return self._made[key]

    def add(self, op: Operation, *, weights_too: bool = True) -> list[Term]:
        """Insert a finished op, or else the constants that it gives."""
        arrays = self.fold(op, weights_too) if self._made is not None else None
        if arrays is None:
            return self.insert(op)
        results = [self._folded(op, *pair) for pair in zip(arrays, op.results, strict=True)]
        op.drop_all_references()
        return results

    def _folded(self, op: Operation, array: Array, result: Value) -> Term:
        return self.constant(array, facts(result).kind)

    def fold(self, op: Operation, weights_too: bool = False) -> list[Array] | None:
        """Return the results of `op` if they are known and small, or no larger than a weight."""
        operands = [x for x in op.operands if not is_absent(x)]
        if op.name in ("tfl.shape", "tfl.rank", "tf.Shape", "tf.ShapeN", "tf.Rank", "tf.Size"):
            if not all(facts(x).is_static for x in operands):
                return None
            return evaluate(op, [np.broadcast_to(0, facts(x).shape or ()) for x in operands])
        if not operands or isinstance(op, _DECODERS) or not all(map(self._is_known, operands)):
            return None
        most = max(_SMALL, *(facts(x).size * weights_too for x in operands))
        results = [facts(result) for result in op.results]
        if not is_pure(op) or any(
            r.quantization or not r.is_static or r.size > most for r in results
        ):
            return None
        try:
            return evaluate(op, [self.known(x) for x in op.operands])
        except Unknown:
            return None

    @staticmethod
    def _parts(operands: Sequence[Term], shape: Shape, kind: str) -> dict[str, Any]:
        return {"operands": [x.value for x in operands], "result_types": [tensor_type(kind, shape)]}
