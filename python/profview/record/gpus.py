"""The memory of this host's GPUs, from NVIDIA's management library."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import psutil
import pynvml

from profview.record.losses import at_the_cost_of

# The kernel's fixed name for the first namespace of process ids, which NVML's ids are from.
_HOST_PIDS = "pid:[4026531836]"
_NO_GPU = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)


class Reading(NamedTuple):
    """One GPU at one time."""

    gpu: int
    uuid: str
    """Unlike `gpu`, it is the same for all ranks where a scheduler shows each its own GPUs."""
    model: str
    used: int
    capacity: int
    processes: dict[int, int]
    """The bytes of each of the job's processes."""


class Gpus:
    """The GPUs that the job may use. There are none without a driver."""

    def __init__(self) -> None:
        self._devices: dict[int, tuple[Any, str, str]] = {}
        self._used: set[int] = set()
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
            with at_the_cost_of(f"samples of GPU {index}"), suppress(pynvml.NVMLError_NoPermission):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                uuid, model = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
                self._devices[index] = handle, uuid, model
        self._visible = {index for index in self._devices if self._is_visible(index)}

    def read(self, pids: Container[int]) -> Iterator[Reading]:
        """Each GPU that the job has used, or where that cannot be told, each that it can see.

        Another user's job on another GPU must not pass for a leak of this one.
        """
        for index, (handle, uuid, model) in self._devices.items():
            with at_the_cost_of(f"samples of GPU {index}"):
                users = _users(handle)
                own = {pid: size for pid, size in (users or {}).items() if pid in pids}
                if own:
                    self._used.add(index)
                is_unsure = users is None or not self._knows_pids or any(map(_is_proxy, users))
                if index in self._used or (is_unsure and index in self._visible):
                    memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
                    sizes = {pid: size for pid, size in own.items() if size is not None}
                    yield Reading(index, uuid, model, memory.used, memory.used + memory.free, sizes)

    def _is_visible(self, index: int) -> bool:
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        if listed is None or "MIG-" in listed:
            return True
        names = [name.strip() for name in listed.split(",") if name.strip()]
        uuid = self._devices[index][1]
        return str(index) in names or any(uuid.startswith(name) for name in names)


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
