"""Judging a rewritten model by what its original gives on LiteRT's own kernels."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support import conditioning
from support.conditioning import LARGEST
from support.graphs import to_tflite
from xtac.compiler.formats.tflite.importer import import_tflite
from xtac.compiler.verification.half import in_float16
from xtac.dialects import tfl
from xtac.dialects.constants import constant_array, is_tensor_source
from xtac.dialects.construction import all_ops, clone_op
from xtac.dialects.precision import Precision
from xtac.dialects.symbols import main_function
from xtac.dialects.tensors import bits, facts
from xtac.dialects.tfl.bodies import inferred_shapes
from xtac.passes.inputs.infer_shapes import refine

OPTIMIZED, REFERENCE = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.BUILTIN_REF
FLOAT, FLOAT_AFTER_QUANTIZED, LOOSE = 1e-4, 1e-2, 5e-2
"""The tolerances of docs/compile.md."""
_SHAKES, _MARGIN = 48, 2
_WITH_STATE = {
    code
    for name, code in vars(schema.BuiltinOperator).items()
    if re.search("LSTM|RNN|SVDF|VAR_", name)
}
_BAD_INDEX = re.compile("index out of bounds|Invalid begin and size")


class Refused(str):
    """What LiteRT said, where it gave no outputs."""


class Runner:
    """Calls a module, or a .tflite's bytes. Returns the outputs, or `Refused`.

    A model with state starts afresh, and is called twice. The second call shows what it kept.
    """

    def __init__(self, model, kernels=OPTIMIZED):
        self.model = model if isinstance(model, bytes) else to_tflite(model)
        self._kernels, self._shapes = kernels, None
        root = schema.Model.GetRootAs(self.model)
        codes = (root.OperatorCodes(i).BuiltinCode() for i in range(root.OperatorCodesLength()))
        self.has_state = not _WITH_STATE.isdisjoint(codes)

    def __call__(self, inputs):
        try:
            if (shapes := [x.shape for x in inputs]) != self._shapes or self.has_state:
                self._load(shapes)
            for _ in range(1 + self.has_state):
                for index, x in zip(self._inputs, inputs, strict=True):
                    self._interpreter.set_tensor(index, x)
                self._interpreter.invoke()
        except (RuntimeError, ValueError) as error:
            self._shapes = None
            return Refused(" ".join(str(error).split())[:200])
        return [self._read(index) for index in self._outputs]

    def _load(self, shapes):
        self._interpreter = interpreter = Interpreter(
            model_content=self.model, experimental_op_resolver_type=self._kernels
        )
        # The details of a tensor take longer to get than a small model takes to run.
        self._inputs = interpreter._interpreter.InputIndices().tolist()
        self._outputs = interpreter._interpreter.OutputIndices().tolist()
        for index, shape in zip(self._inputs, shapes, strict=True):
            interpreter.resize_tensor_input(index, shape)
        interpreter.allocate_tensors()
        self._shapes = shapes

    def _read(self, index):
        try:
            return self._interpreter.get_tensor(index)
        except ValueError:  # An empty tensor has no buffer.
            detail = self._interpreter._get_tensor_details(index, 0)
            assert 0 in detail["shape"]
            return np.zeros(detail["shape"], detail["dtype"])


@dataclass(eq=False)
class Call:
    name: str
    inputs: list
    is_resized: bool = False
    """Whether it changes a static length. Then nothing is asked where the original raises."""
    may_raise: bool = False
    """Whether a result is free to refuse it, as it is most resizes."""


def _parts(x):
    return np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x


def _numbers(x):
    """The largest float counts as an infinity, for which LiteRT's kernels give one or the other."""
    y = _parts(x).astype(np.float64)
    return np.where(np.abs(y) == LARGEST, np.copysign(np.inf, y), y)


def _distances(wanted, got):
    """Between NaN, the two infinities and the finite numbers, the distance is infinite."""
    if wanted.dtype.kind in "iub":
        high, low = np.maximum(wanted, got), np.minimum(wanted, got)
        return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)
    a, b = _numbers(wanted), _numbers(got)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))


@dataclass(frozen=True)
class Tolerance:
    share: float = FLOAT
    """How far floats may move, against the largest finite one. At 0, no output may change a bit."""
    precision: Precision = Precision.FP32

    def misses(self, wanted, got):
        """Say of each element whether it moved too far."""
        distances, kind = _distances(wanted, got), wanted.dtype.kind
        if kind in "fc":
            if not self.share:
                a, b = _parts(wanted), _parts(got)
                return ((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b))
            a = _numbers(wanted)
            largest = np.abs(a[np.isfinite(a)]).max(initial=0)
            return distances > max(self.share * largest, self.precision.smallest)
        if kind == "b" or wanted.itemsize > 2 or not self.share:
            return distances > 0
        return distances > (self.share * 256**wanted.itemsize if self.share == LOOSE else 1)


def _is_identical(wanted, got):
    return not isinstance(got, Refused) and all(
        (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
        for a, b in zip(wanted, got, strict=True)
    )


def _other_types(wanted, got):
    for i, (a, b) in enumerate(zip(wanted, got, strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"output {i} is {b.dtype} {b.shape}, not {a.dtype} {a.shape}"
    return ""


def _first_miss(wanted, got, misses):
    for i, (a, b, missed) in enumerate(zip(wanted, got, misses, strict=True)):
        if missed.any():
            at = np.argmax(np.where(missed, _distances(a, b), -1)) % a.size
            count = f"{np.count_nonzero(missed)} of {a.size}"
            return f"output {i} has {b.flat[at]!s} for {a.flat[at]!s}; {count} elements are off"
    return ""


class Original:
    """A model, and what it gives for some calls. `excused` says why a difference was let pass."""

    def __init__(self, model, calls):
        self.model, self.excused = model, set()
        run = Runner(model)
        self.wanted = {call: run(call.inputs) for call in calls}
        self._tensors, self._shaken = {}, {}

    @cached_property
    def module(self):
        """With the shapes that the file leaves out."""
        module = import_tflite(memoryview(self.model))
        for op in main_function(module).body.ops:
            if any(facts(x).shape is None for x in op.results):
                for x, shape in zip(op.results, inferred_shapes(op), strict=False):
                    refine(x, shape)
        main_function(module).update_function_type()
        return module

    def tensors(self, call):
        """Return the arrays of the values of `module`'s main block, in a call that it answers."""
        if call not in self._tensors:
            values, run = self._exposed
            arrays = dict(zip(main_function(self.module).args, call.inputs, strict=True))
            self._tensors[call] = arrays | dict(zip(values, run(call.inputs), strict=True))
        return self._tensors[call]

    @cached_property
    def _exposed(self):
        def results(module):
            ops = [op for op in main_function(module).body.ops if not is_tensor_source(op)]
            return [x for op in ops for x in op.results if bits(facts(x).kind) >= 8]

        copy = clone_op(self.module)
        function = main_function(copy)
        function.body.block.last_op.operands = results(copy)
        function.update_function_type()
        function.res_attrs = None
        function.attributes.clear()
        return results(self.module), Runner(copy)

    def _operands(self, call):
        """Yield each op of the main block, with the arrays of its operands."""
        arrays = self.tensors(call)
        for op in main_function(self.module).body.ops:
            if not isinstance(op, tfl.DensifyOp):
                yield op, [arrays[x] if x in arrays else constant_array(x) for x in op.operands]

    def _peak(self, call):
        """The largest magnitude of any float in the model, or NaN."""
        floats = (a for _, arrays in self._operands(call) for a in arrays if a is not None)
        return np.max([0, *(np.abs(a).max(initial=0) for a in floats if a.dtype.kind in "fc")])

    @cached_property
    def _in_float16(self):
        return Original(to_tflite(in_float16(self.module)), [])

    def _fits_float16(self, call):
        """Say whether no tensor comes near overflow, or becomes infinite as another vanishes."""
        most = 0.9 * Precision.FP16.largest
        return self._peak(call) < most and self._in_float16._peak(call) < most

    def is_undefined(self, call):
        return any(conditioning.why_undefined(*pair) for pair in self._operands(call))

    def difference(self, run, tolerance, calls=None):
        """Say how the `Runner` of another model is wrong for some call, or return ""."""
        for call in self.wanted if calls is None else calls:
            with np.errstate(all="ignore"):
                if text := self._difference(call, run, tolerance):
                    return f"on {call.name}, {text}"
        return ""

    def _difference(self, call, run, tolerance):
        wanted, is_half = self.wanted[call], tolerance.precision is Precision.FP16
        if isinstance(wanted, Refused):
            must_raise = _BAD_INDEX.search(wanted) and not is_half and not call.is_resized
            if must_raise and not isinstance(run(call.inputs), Refused):
                return f"it runs where the original raises: {wanted}"
            return ""
        got = run(call.inputs)
        if _is_identical(wanted, got) or (isinstance(got, Refused) and call.may_raise):
            return ""
        if isinstance(got, Refused):
            text, misses = f"it does not run: {got}", None
        elif text := _other_types(wanted, got):
            misses = None
        else:
            misses = [*map(tolerance.misses, wanted, got)]
            if not (text := _first_miss(wanted, got, misses)):
                return ""
        if self.is_undefined(call):
            return self._excuse("undefined")
        if is_half and not self._fits_float16(call):
            return self._excuse("out of float16's range")
        if misses is None:
            return text
        if not is_half and not self._peak(call) < LARGEST:
            misses = self._undisputed(call, run, tolerance, misses)
        if not is_half and self._has_same_sums(call, run):
            misses = [np.zeros_like(missed) for missed in misses]
        if tolerance.share:
            misses = self._past_rounding(call, tolerance.precision, got, misses)
        return _first_miss(wanted, got, misses) or self._excuse("ill-conditioned")

    def _excuse(self, reason):
        self.excused.add(reason)
        return ""

    def _undisputed(self, call, run, tolerance, misses):
        """LiteRT's kernels disagree on what overflow gives, and on which ops keep NaN.

        Return the misses that remain on each set of kernels, and in which all sets agree on the
        original. An exact rule gets only the reference kernels, since the optimized ones keep NaN
        in some lanes and drop it in others.
        """
        sets = [(self.model, run.model, REFERENCE)]
        if tolerance.share:
            both = self.module, import_tflite(memoryview(run.model))
            models = [to_tflite(conditioning.unclamped(module)) for module in both]
            # Kernels that would go on to quantize a NaN have no result to set against the others.
            unclamped = Original(models[0], [call])
            if not isinstance(unclamped.wanted[call], Refused) and not unclamped.is_undefined(call):
                sets += [(*models, OPTIMIZED), (*models, REFERENCE)]
        for *models, kernels in sets:
            wanted, got = (Runner(model, kernels)(call.inputs) for model in models)
            if isinstance(wanted, Refused) or isinstance(got, Refused):
                continue
            for i, (usual, a, b) in enumerate(zip(self.wanted[call], wanted, got, strict=True)):
                overflows = np.isinf(_parts(usual)) != np.isinf(_parts(a))
                is_agreed = ~(tolerance.misses(usual, a) | overflows) | (not tolerance.share)
                misses[i] = misses[i] & tolerance.misses(a, b) & is_agreed
        return misses

    def _has_same_sums(self, call, run):
        """The fast integer kernels of TRANSPOSE_CONV and CONV_2D round a near tie differently.

        The reference kernels, and an NPU, round both alike. There the bits must be the same.
        """
        ops = (op for op in all_ops(self.module) if isinstance(op, tfl.TransposeConvOp))
        if not any(facts(op.input).quantization for op in ops):
            return False
        wanted, got = (Runner(model, REFERENCE)(call.inputs) for model in (self.model, run.model))
        return not isinstance(wanted, Refused) and _is_identical(wanted, got)

    def _shakes(self, precision):
        """Yield runners. A model with state starts afresh on each call, and so do its errors."""
        run = None
        for turn in range(_SHAKES):
            if run is None or run.has_state:
                if (precision, turn) not in self._shaken:
                    module, ops = conditioning.shaken(self.module, precision, turn)
                    module = in_float16(module, ops) if precision is Precision.FP16 else module
                    self._shaken[precision, turn] = to_tflite(module)
                run = Runner(self._shaken[precision, turn])
            yield run

    def _rounded_otherwise(self, call, precision):
        """Yield outputs that the model gives with errors like those of its own ops."""
        is_half = precision is Precision.FP16
        plain = [Runner(self._in_float16.model)] if is_half else []
        for run in chain(plain, self._shakes(precision)):
            outputs = run(call.inputs)
            assert not isinstance(outputs, Refused), f"the shaken model does not run: {outputs}"
            yield outputs

    def _past_rounding(self, call, precision, got, misses):
        """Return the misses that go further than the rounding of the model's own ops moves them."""
        wanted, others = self.wanted[call], self._rounded_otherwise(call, precision)
        errors = [*map(_distances, wanted, got)]
        while any(missed.any() for missed in misses) and (other := next(others, None)):
            rows = zip(misses, errors, map(_distances, wanted, other), strict=True)
            misses = [missed & (error > _MARGIN * move) for missed, error, move in rows]
        return misses
