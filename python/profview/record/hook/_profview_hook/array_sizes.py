"""Measures the arrays of NumPy, cuPyNumeric, CuPy and PyTorch, and the pools of the last two.

Each is asked through its library's own descriptors, so that no property of a subclass runs. Nothing
is imported, no GPU is started or waited for, and no element is read.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .array_origins import ORIGINS, store_bytes, store_of

HOST, GPU, LEGATE = "host", "gpu", "legate"
# A sum such as `total += loss` is followed back through this many steps.
_MAX_GRAPHS = 200
_MODULE_OF, _NAME_OF = (type.__dict__[name].__get__ for name in ("__module__", "__name__"))
_SLOT_OF = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)
# The number of a class's destructor among its slots.
_DESTRUCTOR = 52
# The compiled objects of these are small, or keep their memory in arrays. Python 3.9 has no list.
_STANDARD = getattr(sys, "stdlib_module_names", ())
_MEASURED = {*_STANDARD, "numpy", "pandas", "legate", "cupynumeric", "cupy"}


class Buffer(NamedTuple):
    """The allocation that an array keeps alive."""

    key: int
    """Is the same for all arrays that share it."""
    library: str
    memory: str
    bytes: int
    used_bytes: int
    """How much of it this array shows."""
    lines: tuple[str, ...] = ()
    """The program's lines that wrote it, with their callers."""
    graphs: int = 0
    """How many of PyTorch's autograd graphs hang on it."""


def module_of(kind: type) -> str:
    """The module of a class, whatever its metaclass would answer."""
    try:
        module = _MODULE_OF(kind)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def has_native_memory(bases: tuple[type, ...]) -> bool:
    """Whether one of a class's `bases` has a compiled destructor, and so memory of its own."""
    for base in bases if _STANDARD else ():
        package = module_of(base).partition(".")[0]
        # A library's class may name no module. Python's own there are in small letters, or errors.
        is_misfiled = package == "builtins" and _NAME_OF(base)[:1].isupper()
        if package in _MEASURED and (not is_misfiled or issubclass(base, BaseException)):
            continue
        # All classes that are written in Python have the same destructor.
        if _SLOT_OF(id(base), _DESTRUCTOR) != _SLOT_OF(id(Buffer), _DESTRUCTOR):
            return True
    return False


def _numpy(array: Any, ndarray: Any) -> Buffer | None:
    base_of, size_of = ndarray.base.__get__, ndarray.nbytes.__get__
    whole, owner = array, base_of(array)
    while issubclass(type(owner), ndarray):
        whole, owner = owner, base_of(owner)
    key, size, used = id(whole), size_of(whole), size_of(array)
    if owner is None:
        return Buffer(key, "numpy", HOST, size, used)
    if type(owner) is memoryview:
        owner = owner.obj
    library = module_of(type(owner)).partition(".")[0]
    if type(owner) is bytes or type(owner) is bytearray:
        return Buffer(id(owner), "numpy", HOST, len(owner), used)
    if library in ("legate", "cupynumeric"):
        return Buffer(key, "cupynumeric", LEGATE, size, used)
    # A mapped file takes no memory of the job's, and `as_strided` shows more than there is.
    if library in ("mmap", "numpy") or 0 in ndarray.strides.__get__(whole):
        return None
    return Buffer(key, "numpy", HOST, size, used)


def _cupynumeric(array: Any, _: Any) -> Buffer | None:
    if (store := store_of(array)) is None:
        return None
    used = store_bytes(store) or 0
    if storage := ORIGINS.of(array):
        lines = (*storage.first_lines, *storage.last_lines)
        return Buffer(id(storage), "cupynumeric", LEGATE, storage.bytes or used, used, lines)
    return Buffer(id(store), "cupynumeric", LEGATE, used, used)


def _cupy(array: Any, ndarray: Any) -> Buffer | None:
    block, used = ndarray.data.__get__(array).mem, ndarray.nbytes.__get__(array)
    if not module_of(type(block)).startswith("cupy"):
        return None
    return Buffer(block.ptr, "cupy", GPU, block.size or used, used)


def _torch(tensor: Any, _: Any) -> Buffer | None:
    native: Any = sys.modules["torch._C"]
    # PyTorch would otherwise hand each of these calls to a subclass or a mode of the program's.
    with native.DisableTorchFunction():
        base = native.TensorBase if hasattr(native, "TensorBase") else native._TensorBase
        device = base.device.__get__(tensor).type
        if device not in ("cpu", "cuda") or native._dispatch_keys(tensor).has(
            native.DispatchKey.Python
        ):
            return None
        storage = base.untyped_storage(tensor)
        used = base.numel(tensor) * base.element_size(tensor)
        # To ask a view for its graph may rebuild that.
        graphs = 0 if base._is_view(tensor) else _graphs(base.grad_fn.__get__(tensor))
    memory = HOST if device == "cpu" else GPU
    return Buffer(storage._cdata, "torch", memory, storage.nbytes(), used, (), graphs)


def _graphs(node: Any) -> int:
    """1 for a tensor with a graph, and 1 more for each earlier sum that it was added to."""
    count = int(node is not None)
    while count < _MAX_GRAPHS and _is_sum(node):
        earlier = [it for it, _ in node.next_functions if _is_sum(it)]
        node, count = (earlier[0], count + 1) if earlier else (None, count)
    return count


def _is_sum(node: Any) -> bool:
    return type(node).__name__ == "AddBackward0"


# How to measure the instances of a class, by its package and its name.
MEASURES: dict[tuple[str, str], Callable[[Any, Any], Buffer | None]] = {
    ("numpy", "ndarray"): _numpy,
    ("cupynumeric", "ndarray"): _cupynumeric,
    ("cupy", "ndarray"): _cupy,
    ("torch", "Tensor"): _torch,
}


def gpu_pools(libraries: set[str]) -> list[tuple[str, int, int]]:
    """Each pool's library, the bytes in use, and those that it has taken from the GPU.

    CuPy is asked only if it is among the `libraries` whose arrays were seen, since asking would
    start CUDA. It tells of the current GPU, and PyTorch of all together.
    """
    pools = []
    if "cupy" in libraries:
        pool = sys.modules["cupy"].get_default_memory_pool()
        pools.append(("cupy", pool.used_bytes(), pool.total_bytes()))
    if getattr(sys.modules.get("torch.cuda"), "_initialized", False):
        native: Any = sys.modules["torch._C"]
        devices = [*map(native._cuda_memoryStats, range(native._cuda_getDeviceCount()))]
        used, reserved = (
            sum(device[key]["all"]["current"] for device in devices)
            for key in ("allocated_bytes", "reserved_bytes")
        )
        pools.append(("torch", used, reserved))
    return [pool for pool in pools if pool[2]]
