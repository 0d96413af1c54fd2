"""XLA's devices, through jaxlib: compiling StableHLO, and moving tensors to and from it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from xtac.dialects.tensors import Array
from xtac.dialects.tf.kernels.tensor import Tensor
from xtac.passes.framework.diagnostics import CompileError, install_hint

# By default XLA gives reductions and convolutions to YNNPACK too. A training step with many of
# either then takes half as long again.
_YNN = "xla_cpu_experimental_ynn_fusion_type"
_FOR_YNN = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
_PARTITIONS = re.compile(r"mhlo\.num_partitions = (\d+)")
_KERNEL_CALL = re.compile(r'call_target_name = "(?:lapack_|cpu_|tridiagonal_)')


@cache
def jax_module(name: str) -> Any:
    """Import a part of JAX. `jaxlib` takes a tenth of the time of `jax`, and can compile alone."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        return import_module(name)
    except ImportError as error:
        message = f"running clusters needs JAX ({error}); {install_hint('xla')}"
        raise CompileError(message) from None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def partitions_of(text: str) -> int:
    """Return the number of devices over which XLA is to split a module."""
    found = _PARTITIONS.search(text)
    return int(found[1]) if found else 1


def load_kernels(text: str) -> None:
    """Give XLA the CPU kernels of jaxlib, if a module calls one. They crash unless initialized."""
    if _KERNEL_CALL.search(text):
        _register_kernels()


@cache
def _register_kernels() -> None:
    jax_module("jaxlib.cpu._lapack").initialize()
    register = jax_module("jaxlib.xla_client").register_custom_call_target
    for library in ("jaxlib.lapack", "jaxlib.cpu_sparse"):
        for name, kernel, version in jax_module(library).registrations()["cpu"]:
            register(name, kernel, "cpu", version)


class DeviceTensor(Tensor):
    """A result of XLA, which may still be on its way. The host sees it only when it must."""

    __slots__ = ("_view", "buffer")

    def __init__(self, buffer: Any) -> None:
        self.buffer = buffer
        super().__init__(buffer.shape, buffer.dtype)

    @property
    def array(self) -> Array | None:
        if self._view is None:
            self._view: Array | None = np.asarray(self.buffer)  # On a CPU, this is no copy.
        return self._view

    @array.setter
    def array(self, view: Array | None) -> None:
        self._view = view


class Devices:
    """The devices of one platform. `client` stands in for the default one, if it is given."""

    def __init__(self, platform: str, count: int, client: Any = None) -> None:
        self._xla = jax_module("jaxlib.xla_client")
        if client is None and platform == "cpu":
            client = self._xla.make_cpu_client(num_devices=count)
        elif client is None:
            try:
                client = jax_module("jax").devices(platform)[0].client
            except RuntimeError:
                advice = "install JAX's plugin for it, or compile for xla-cpu"
                raise CompileError(
                    f"the program needs a {platform.upper()}, and JAX finds none; {advice}"
                ) from None
        self._client = client
        self._copies: WeakKeyDictionary[Tensor, dict[Any, Any]] = WeakKeyDictionary()

    def for_replicas(self, count: int) -> list[Any]:
        """Each task has an equal run of the replicas. What is not replicated runs in every task."""
        if count == 1:
            return list(self._client.local_devices()[:1])
        by_task: dict[int, list[Any]] = {}
        for device in self._client.devices():
            by_task.setdefault(device.process_index, []).append(device)
        chosen = [
            device for task in sorted(by_task) for device in by_task[task][: count // len(by_task)]
        ]
        if len(chosen) != count:
            found = len(self._client.devices())
            raise CompileError(
                f"the program needs a device for each of {count} replicas; there are {found}"
            )
        return chosen

    def compile(self, text: str, replicas: int) -> Executable:
        """Raises `RuntimeError` if XLA refuses. Other threads may run meanwhile."""
        partitions, options = partitions_of(text), self._xla.CompileOptions()
        devices = self.for_replicas(replicas * partitions)
        options.num_replicas, options.num_partitions = replicas, partitions
        options.device_assignment = self._xla.DeviceAssignment.create(
            np.reshape([d.id for d in devices], (replicas, partitions))
        )
        options.executable_build_options.use_spmd_partitioning = partitions > 1
        options.executable_build_options.use_shardy_partitioner = "sdy." in text
        if self._client.platform == "cpu" and _YNN not in os.environ.get("XLA_FLAGS", ""):
            options.env_option_overrides = [(_YNN, _FOR_YNN)]
        return Executable(self, self._client.compile_and_load(text, devices, options), devices)

    def put(self, tensor: Tensor, device: Any) -> Any:
        """An array on a CPU is used in place if it is dense and aligned to 64 bytes."""
        if isinstance(tensor, DeviceTensor) and device in tensor.buffer.sharding.device_set:
            return tensor.buffer
        copies = self._copies.setdefault(tensor, {})
        if device not in copies:
            jax, array = jax_module("jax"), np.asarray(tensor.known(), order="C")
            aval, sharding = (
                jax.core.ShapedArray(array.shape, array.dtype),
                jax.sharding.SingleDeviceSharding(device),
            )
            copies[device] = self._xla.batched_device_put(
                aval, sharding, [array], [device], enable_x64=True
            )
        return copies[device]


class Executable:
    def __init__(self, devices: Devices, loaded: Any, placement: Sequence[Any]) -> None:
        self._devices, self._loaded, self._placement = devices, loaded, placement
        self._local = loaded.local_devices()

    @cached_property
    def _sharding(self) -> Any:
        sharding = jax_module("jax").sharding
        return sharding.NamedSharding(
            sharding.Mesh(self._placement, ["replica"]), sharding.PartitionSpec()
        )

    def _joined(self, buffers: Sequence[Any]) -> Any:
        """jaxlib takes the replicas' buffers as one array, which claims that they are equal."""
        if len(self._placement) == 1:
            return buffers[0]
        return jax_module("jaxlib.xla_client").ArrayImpl(
            buffers[0].aval, self._sharding, list(buffers), True, True
        )

    @cached_property
    def _splits_tensors(self) -> bool:
        read, loaded = jax_module("jaxlib.xla_client").HloSharding.from_proto, self._loaded
        shardings = (
            *(loaded.get_parameter_shardings() or ()),
            *(loaded.get_output_shardings() or ()),
        )
        return not all(read(sharding).is_replicated() for sharding in shardings)

    def on_whole(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        """For a module of one replica, each of whose partitions takes and gives whole tensors."""
        if len(self._placement) > 1 and self._splits_tensors:  # jaxlib would crash, or give a part.
            raise RuntimeError("it splits an argument or a result over its devices")
        return self([arguments] * len(self._local))[0]

    def __call__(self, arguments: Sequence[Sequence[Tensor]]) -> list[list[Tensor]]:
        """Takes and gives a row for each replica of this task."""
        rows = [
            [self._devices.put(x, device) for x in row]
            for row, device in zip(arguments, self._local, strict=True)
        ]
        joined = [self._joined(column) for column in zip(*rows, strict=True)]
        results = self._loaded.execute_sharded(joined).disassemble_into_single_device_arrays()
        return [[DeviceTensor(result[i]) for result in results] for i in range(len(rows))]
