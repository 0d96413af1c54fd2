"""The clusters of a running program, each compiled once for each set of argument shapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from xdsl.ir import Operation

from xtac.compiler.files.local import read_file
from xtac.compiler.runtime.xla.devices import Devices, Executable, first_line, load_kernels
from xtac.compiler.runtime.xla.manifest import Manifest
from xtac.compiler.runtime.xla.narrow import narrowed, widened
from xtac.dialects.attributes import attribute_of
from xtac.dialects.semantics import Unknown
from xtac.dialects.tensors import DYNAMIC, facts, tensor_type
from xtac.dialects.tf.kernels.control import Values
from xtac.dialects.tf.kernels.evaluator import Callee
from xtac.dialects.tf.kernels.tensor import Tensor
from xtac.passes.framework.diagnostics import CompileError, Diagnostic, Place
from xtac.passes.legalize.signature import CLUSTER, REFUSED, Signature, held
from xtac.targets.target import Target

_NOT_MLIR = "Failed to parse"  # In jaxlib's message for text that is no valid module.


@dataclass
class Version:
    """One compilation of a cluster."""

    signature: Signature
    executable: Future[Executable]
    file: Path | None = None
    is_refused: bool = False


class Clusters:
    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        target: Target,
        devices: Devices,
        report: Callable[[Diagnostic], None],
        counts: Counter[str],
    ) -> None:
        self._target, self._devices, self._report, self._counts = target, devices, report, counts
        self._compiler = ThreadPoolExecutor(2)
        self._versions: dict[Operation, list[Version]] = {}
        self._illegal: dict[Operation, set[Hashable]] = {}
        """The shapes for which a cluster could not be legalized. Others may still do."""
        self._exported: dict[Hashable, Version] = {}
        self._symbolic: dict[str, tuple[str, Signature, Path]] = {}
        for name, signature in manifest.clusters.items():
            file = folder / f"{name}.mlir"
            text = str(read_file(file), "utf-8", "replace")
            if any(DYNAMIC in parameter.shape for parameter in signature.parameters):
                self._symbolic[name] = text, signature, file
            else:
                self._exported[name] = self._compiled(text, signature, file)

    def _compiled(self, text: str, signature: Signature, file: Path | None = None) -> Version:
        """XLA compiles in the background, while the host program is read and begins to run."""
        self._counts["compilations"] += 1
        load_kernels(text)
        return Version(
            signature, self._compiler.submit(self._devices.compile, text, signature.replicas), file
        )

    def _named(self, name: Hashable, op: Operation) -> Version:
        if name not in self._exported:
            raise CompileError(f"the folder is damaged: expected {name} in its manifest", op)
        return self._exported[name]

    def _version(
        self, op: Operation, callee: Callable[[], Callee], arguments: Values, replicas: int
    ) -> Version | None:
        if op not in self._versions:
            name = attribute_of(op, CLUSTER)
            self._versions[op] = [self._named(name, op)] if name else []
        for version in self._versions[op]:
            if version.signature.accepts(arguments, replicas):
                return version
        shapes = tuple(getattr(x, "shape", None) for x in held(arguments))
        if shapes in self._illegal.get(op, ()) or REFUSED in op.attributes:
            return None
        from xtac.compiler.formats.mlir.printer import to_mlir
        from xtac.passes.legalize.cluster import legalize

        try:
            module = legalize(callee(), arguments, replicas, self._target, "cluster")
        except Unknown as reason:
            if op not in self._illegal:
                message = f"this cluster runs on the host: {reason}"
                self._report(Diagnostic("warning", message, Place.of(op)))
            self._illegal.setdefault(op, set()).add(shapes)
            return None
        self._versions[op].append(self._compiled(to_mlir(module), Signature.of(module)))
        return self._versions[op][-1]

    def find(
        self, op: Operation, callee: Callable[[], Callee], arguments: Values, replicas: int
    ) -> Version | None:
        """Return what runs a launch with these arguments, or None if the host must."""
        version = self._version(op, callee, arguments, replicas)
        if version is None or version.is_refused:
            return None
        refusal = _refusal(version)
        if refusal is None:
            return version
        version.is_refused = True
        message = f"XLA refuses this cluster, so it runs on the host: {refusal}"
        place = Place(str(version.file)) if version.file else Place.of(op)
        self._report(Diagnostic("warning", message, place))
        return None

    def call(self, op: Operation, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Run a cluster that was given as StableHLO, which the host cannot stand in for."""
        key = name = attribute_of(op, CLUSTER)
        if name in self._symbolic:
            key = (name, *(x.shape for x in arguments))
            if key not in self._exported:
                self._exported[key] = self._specialized(op, *self._symbolic[name], arguments)
        version = self._named(key, op)
        place = Place(str(version.file))
        if (refusal := _refusal(version)) is not None:
            raise CompileError(f"XLA cannot compile it: {refusal}", place)
        self._counts["xla launches"] += 1
        given = list(map(narrowed, arguments, op.operands))
        try:
            return list(map(widened, version.executable.result().on_whole(given)))
        except RuntimeError as error:
            raise CompileError(f"XLA cannot run the cluster: {first_line(error)}", place) from None

    def _specialized(
        self, op: Operation, text: str, signature: Signature, file: Path, given: Sequence[Tensor]
    ) -> Version:
        from xtac.passes.stablehlo.generic_form import specialized

        pairs = zip(op.operands, given, strict=True)
        types = [str(tensor_type(facts(value).element, x.shape)) for value, x in pairs]
        return self._compiled(specialized(text, types), signature, file)

    @staticmethod
    def execute(version: Version, rows: Sequence[Sequence[Tensor]]) -> list[list[Tensor]]:
        try:
            return version.executable.result()(rows)
        except RuntimeError as error:
            place = Place(str(version.file or ""))
            raise CompileError(f"XLA cannot run the cluster: {first_line(error)}", place) from None


def _refusal(version: Version) -> str | None:
    """Wait for XLA, and return why it does not compile the module. Raises `CompileError`."""
    error = version.executable.exception()
    if error is None:
        return None
    if not isinstance(error, RuntimeError):
        raise error
    if _NOT_MLIR in str(error) and version.file:
        detail = first_line(error).removeprefix("UNKNOWN: ").removeprefix("-:")
        message = f"the file is damaged: expected a StableHLO module; {detail}"
        raise CompileError(message, Place(str(version.file)))
    return first_line(error)
