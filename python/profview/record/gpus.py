"""The memory of this host's GPUs, from NVIDIA's management library."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import psutil
import pynvml

from profview.record.hook._profview_hook.losses import warn_on_error

# The kernel's fixed name for the first namespace of process ids, which NVML's ids are from.
_HOST_PIDS = "pid:[4026531836]"
_NO_GPU = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)


class Reading(NamedTuple):
    """One GPU at one time."""

    gpu: str
    """Its index, and for a MIG device also the index inside it, as in "0:1"."""
    uuid: str
    """Unlike `gpu`, it is the same for all ranks where a scheduler shows each its own GPUs."""
    model: str
    used: int | None
    capacity: int | None
    processes: dict[int, int]
    """The bytes of each of the job's processes."""


class _Device(NamedTuple):
    handle: Any
    gpu: str
    uuid: str
    model: str


class Gpus:
    """The GPUs that the job may use. There are none without a driver."""

    def __init__(self) -> None:
        self._devices: list[_Device] = []
        self._used: set[str] = set()
        self._knows_pids = False
        with suppress(OSError):
            self._knows_pids = os.readlink("/proc/self/ns/pid") == _HOST_PIDS
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            if error.value in _NO_GPU:
                return
            raise
        for index in range(pynvml.nvmlDeviceGetCount()):
            with warn_on_error(f"samples of GPU {index}"), suppress(pynvml.NVMLError_NoPermission):
                for handle, gpu in _handles(index):
                    uuid, model = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
                    self._devices.append(_Device(handle, gpu, uuid, model))
        self._visible = {device.gpu for device in self._devices if _is_visible(device)}

    def read(self, pids: Container[int]) -> Iterator[Reading]:
        """Each GPU that the job has used, or where that cannot be told, each that it can see.

        Another user's job on another GPU must not pass for a leak of this one.
        """
        for handle, gpu, uuid, model in self._devices:
            with warn_on_error(f"samples of GPU {gpu}"):
                users = _users(handle)
                own = {pid: size for pid, size in (users or {}).items() if pid in pids}
                if own:
                    self._used.add(gpu)
                is_unsure = users is None or not self._knows_pids or any(map(_is_proxy, users))
                if gpu in self._used or (is_unsure and gpu in self._visible):
                    sizes = {pid: size for pid, size in own.items() if size is not None}
                    yield Reading(gpu, uuid, model, *_memory(handle, users), sizes)


def _handles(index: int) -> Iterator[tuple[Any, str]]:
    """A GPU, or each of its MIG devices. Only root may ask for the sum of those."""
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    is_split = False
    with suppress(pynvml.NVMLError):
        is_split = pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
    if not is_split:
        yield handle, str(index)
        return
    for part in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
        # An index may have no device, or one that is another job's.
        with suppress(pynvml.NVMLError_NotFound, pynvml.NVMLError_NoPermission):
            yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, part), f"{index}:{part}"


def _memory(handle: Any, users: dict[int, int | None] | None) -> tuple[int | None, int | None]:
    """The bytes in use, and the capacity.

    A GPU with unified memory, such as the GB10, has none of its own to tell of. It takes from the
    host's, and the driver tells how much for each process.
    """
    with suppress(pynvml.NVMLError_NotSupported):
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        if memory.used + memory.free:
            return memory.used, memory.used + memory.free
    if users is None:
        return None, None
    return sum(size or 0 for size in users.values()), psutil.virtual_memory().total


def _is_visible(device: _Device) -> bool:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return True
    names = [name.strip() for name in listed.split(",") if name.strip()]
    # Drivers before 470 name a MIG device `MIG-GPU-UUID/instance/instance`.
    return any(
        name in (device.gpu, device.gpu.partition(":")[0])
        or device.uuid.startswith(name)
        or name.startswith("MIG-GPU-")
        for name in names
    )


def _users(handle: Any) -> dict[int, int | None] | None:
    """The bytes of each process on a GPU, as far as the driver tells."""
    try:
        running = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
    except pynvml.NVMLError:
        return None
    return {process.pid: process.usedGpuMemory for process in running}


def _is_proxy(pid: int) -> bool:
    """Whether it is the Multi-Process Service, which stands in for its clients."""
    with suppress(psutil.Error):
        return psutil.Process(pid).name().startswith("nvidia-cuda-mps")
    return False
