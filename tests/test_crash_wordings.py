"""Each way in which a job says that memory ran out, with the figures and remedy that it gives."""

# The messages are as long as their programs print them.
# ruff: noqa: E501

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from logwriter import MIB, SAMPLES

import profview

GIB = 1024 * MIB
CRASHES = Path(__file__).parent / "cases" / "crashes"
REALM = "[2 - 7f10] 4.500000 {5}{legion}: "
START = "[0 - 7f10] 0.000000 {6}{gpu}: "
BUFFER = (
    REALM + "LEGION ERROR: Failed to allocate DeferredBuffer/Value/Reduction of 4194304 bytes for "
    "leaf task sort (UID 9) in GPU_FB_MEM memory because "
)
FUTURE = (
    REALM + "Failed to allocate 4194304 bytes for future needed by leaf task sum(UID: 9) in "
    "SYSTEM_MEM memory because "
)
TRACEBACK = """Traceback (most recent call last):
  File "/home/me/run.py", line 30, in <module>
    step()
  File "/home/me/run.py", line 7, in step
    x = grow(x)
  File "/opt/env/lib/python3.12/site-packages/lib/core.py", line 99, in grow
"""
TORCH = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate "
KILLED = (None, "capacity", "enlarge_memory")
ASSERTION = (
    "app: default_mapper.cc:2552: void Legion::Mapping::DefaultMapper::"
    "default_report_failed_instance_creation(const Legion::Task&) const: Assertion `false' failed."
)


def torch(free, held, spare, more=""):
    """PyTorch's message for 1 GiB on a GPU of 80, with its other figures in GiB."""
    return (
        f"{TORCH}1.00 GiB. GPU 0 has a total capacity of 80.00 GiB of which {free:.2f} GiB is free. "
        f"{more}Of the allocated memory {held:.2f} GiB is allocated by PyTorch, and {spare:.2f} GiB "
        "is reserved by PyTorch but unallocated."
    )


def finding(run):
    (found,) = run.findings.filter(code="out_of_memory").rows(named=True)
    return found


# The text; the request, the cause and the remedy; and words of the message or the advice.
WORDINGS = {
    "bounded pool": (
        BUFFER + "there was insufficient space reserved for dynamic allocations. Only 16 bytes "
        "remain of 1024 reserved bytes. This means that you set your upper bound too low.",
        (4 * MIB, "unknown", "raise_bound"),
        "own pool was too small",
    ),
    "bounded pool in pieces": (
        BUFFER + "the memory is fragmented. There are still 8388608 bytes free in the pool of "
        "16777216 bytes but they are sufficiently fragmented such that a hole cannot be found.",
        (4 * MIB, "fragmentation", "raise_bound"),
        "node 2 framebuffer",
    ),
    "no pool": (
        FUTURE + "there was no space reserved at the point of mapping the task. Legion did try to "
        "allocate an eager instance, so you might not actually be out of memory.",
        (4 * MIB, "unknown", "raise_bound"),
        "reserved no pool",
    ),
    "unbounded pool in pieces": (
        FUTURE + "the memory is fragmented. This was an unbounded memory pool and there are still "
        "8388608 bytes free in the memory but not enough of them are contiguous.",
        (4 * MIB, "fragmentation", "reorder"),
        "8 MiB were free",
    ),
    "future": (
        REALM
        + "Failed to allocate space for a future for task top (UID 3) in SYSTEM_MEM memory of "
        "size 4194304 bytes. If you receive this error then you really are out of memory.",
        (4 * MIB, "capacity", "enlarge_memory"),
        "--sysmem",
    ),
    "default mapper": (
        "[0 - 7f10] 1.0 {5}{default_mapper}: Default mapper failed allocation of size 4194304 bytes "
        "for region requirement 0 of task init (UID 5) in memory 1e00000000000001 (GPU_FB_MEM) "
        "for processor 1d00000000000002 (TOC_PROC). This means the working set is too big.",
        (4 * MIB, "unknown", "enlarge_memory"),
        "-ll:fsize",
    ),
    "Legate 24.06, with its decimal id": (
        "[1 - 7f10] 1.0 {5}{legate}: Mapper cunumeric on Node 1 failed to allocate 4194304 bytes on "
        "memory 2161728920649465858 (of kind GPU_FB_MEM: Framebuffer memory for one GPU and all its "
        "SMs) for region requirement 0 of Task cunumeric::MatMulTask[gemm.py:52] (UID 18).",
        (4 * MIB, "unknown", "enlarge_memory"),
        "Ran out of GPU memory. gemm.py:52 asked for 4 MiB on rank 1",
    ),
    "Legate 24.11, with its eager pool": (
        f"{REALM}Failed to allocate 4194304 bytes on memory 1e00000000000000 (of kind SYSTEM_MEM) "
        "for region requirement(s) 0 of Task add[a.py:3] (UID 7)\n"
        f"{REALM}There is not enough space because Legate is reserving 8388608 of the available "
        "20971520 bytes (minus the eager pool allocation) for the following LogicalStores:\n"
        f"{REALM}LogicalStore allocated at a.py:2:\n"
        f"{REALM}  Instance 4000000000000002 of size 8388608 covering elements <0>..<9>",
        (4 * MIB, "unknown", "enlarge_memory"),
        "Lower `--eager-alloc-percentage`",
    ),
    "Realm's system pool": (
        "[0 - 7f10] 0.000000 {6}{malloc}: insufficient system memory: 1073741824 bytes needed "
        "(from -ll:csize)",
        (GIB, "capacity", "shrink_pool"),
        "Lower `--sysmem`",
    ),
    "Realm's framebuffer": (
        START + "Failed to allocate GPU memory of size 1073741824",
        (GIB, "capacity", "shrink_pool"),
        "Lower `--fbmem`",
    ),
    "Realm's zero-copy pool": (
        START + "Insufficient zero-copy device-mappable host memory: 1073741824 total bytes needed",
        (GIB, "capacity", "shrink_pool"),
        "Lower `--zcmem`",
    ),
    "Realm's buffers": (
        START + "insufficient memory on gpu 1: 1073741824 bytes needed (from -ll:ib_fsize), "
        "536870912 (out of 8589934592 available)",
        (GIB, "capacity", "shrink_pool"),
        "Lower `-ll:ib_fsize` below 512 MiB",
    ),
    "CuPy at its limit": (
        TRACEBACK
        + "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 1,073,741,824 bytes "
        "(allocated so far: 0 bytes, limit set to: 536,870,912 bytes).",
        (GIB, "capacity", "shrink_request"),
        "Make run.py:7 work on smaller pieces",
    ),
    "PyTorch, full": (
        TRACEBACK
        + TORCH
        + "2.00 GiB. GPU 1 has a total capacity of 15.77 GiB of which 1.00 GiB is "
        "free. Of the allocated memory 14.00 GiB is allocated by PyTorch, and 12.00 MiB is reserved "
        "by PyTorch but unallocated.",
        (2 * GIB, "capacity", "enlarge_memory"),
        "GPU 1 refused 2 GiB to PyTorch for run.py:7",
    ),
    "PyTorch, in pieces and wrapped": (
        TRACEBACK
        + TORCH
        + "2.00 GiB.\nGPU 0 has a total capacty of 15.77 GiB of which 1.00 GiB is "
        "free. Of the allocated memory 9.00 GiB is allocated by PyTorch, and 5.00 GiB is reserved "
        "by PyTorch but unallocated.",
        (2 * GIB, "fragmentation", "reorder"),
        "expandable_segments",
    ),
    "PyTorch 1": (
        "RuntimeError: CUDA out of memory. Tried to allocate 20.00 GiB (GPU 0; 15.77 GiB total "
        "capacity; 1.00 GiB already allocated; 13.00 GiB free; 1.50 GiB reserved in total by PyTorch)",
        (20 * GIB, "capacity", "shrink_request"),
        "more than all 15.8 GiB",
    ),
    "RMM over CUDA": (
        TRACEBACK + "MemoryError: std::bad_alloc: out_of_memory: CUDA error (failed to allocate "
        "1073741824 bytes) at: /x/cuda_memory_resource.hpp:62: cudaErrorMemoryAllocation out of memory",
        (GIB, "unknown", "rerun"),
        "to RMM for run.py:7",
    ),
    "a library's exception that leads to another": (
        'Traceback (most recent call last):\n  File "torch_allocator.pyx", line 15, in allocate\n'
        "MemoryError: std::bad_alloc: out_of_memory: RMM failure at:pool.hpp:196: Maximum pool size "
        "exceeded (failed to allocate 1.000000 GiB)\n\n"
        "The above exception was the direct cause of the following exception:\n\n"
        + TRACEBACK
        + "SystemError: returned a result with an exception set",
        (GIB, "capacity", "rerun"),
        "for run.py:7",
    ),
    "NumPy": (
        TRACEBACK + "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 763. MiB for an "
        "array with shape (100000000,) and data type float64",
        (763 * MIB, "unknown", "rerun"),
        "The host refused 763 MiB for run.py:7",
    ),
    "NumPy, beyond any host": (
        TRACEBACK + "MemoryError: Unable to allocate 2.00 TiB for an array with shape (9, 9)",
        (2048 * GIB, "unknown", "shrink_request"),
        "Make run.py:7 work on smaller pieces",
    ),
    "Realm's buffers for copies": (
        "[1 - 7f10] 9.0 {6}{ib_alloc}: impossible: op=1/0x7f20 mem=1a00010000000002 "
        "needed=1073741824 avail=134217728",
        (GIB, "capacity", "enlarge_memory"),
        "which have 128 MiB. Raise `-ll:ib_fsize`",
    ),
    "PyTorch, beside another process": (
        TORCH + "2.00 GiB. GPU 0 has a total capacity of 16.00 GiB of which 1.00 GiB is free. "
        "Of the allocated memory 3.00 GiB is allocated by PyTorch, and 0 bytes is reserved by PyTorch",
        (2 * GIB, "capacity", "rerun"),
        "held only 3 GiB, so other processes or libraries held most. Look with `nvidia-smi`",
    ),
    "a notebook": (
        "MemoryError   Traceback (most recent call last)\nCell In[4], line 2\n----> 2 step()\n"
        "File ~/work/net.py:42, in step()\n     41 if 'CUDA out of memory.' in last:\n"
        "File /env/lib/python3.12/site-packages/lib/core.py:99, in grow(x)\nMemoryError: ",
        (None, "unknown", "rerun"),
        "The host refused a request for net.py:42.",
    ),
    "an error long after another's traceback": (
        TRACEBACK + "KeyError: 3\n" + "step\n" * 9 + "a.cu:9: cudaErrorMemoryAllocation",
        (None, "unknown", "rerun"),
        "The GPU refused a request.",
    ),
    "TensorFlow": (
        TRACEBACK + "ResourceExhaustedError: OOM when allocating tensor with shape[9,9] and type "
        "float on /job:localhost/replica:0/task:0/device:GPU:1 by allocator GPU_0_bfc",
        (None, "unknown", "enlarge_memory"),
        "GPU 1 refused a request for run.py:7",
    ),
    "sacct": (
        "JobID State ExitCode\n7.batch OUT_OF_ME+ 0:125",
        (None, "capacity", "enlarge_memory"),
        "The job was killed",
    ),
    "the kernel, on a login node": (
        "login1 kernel: Out of memory: Killed process 42 (python3) anon-rss:2097152kB",
        (None, "capacity", "enlarge_memory"),
        "on login1",
    ),
    "the kernel and Slurm": (
        "[12.5] Memory cgroup out of memory: Killed process 42 (python3) anon-rss:2097152kB\n"
        "slurmstepd-n01: error: Detected 1 oom_kill event in StepId=7.0.",
        (None, "capacity", "enlarge_memory"),
        "too much memory on n01, when",
    ),
    "Python": (TRACEBACK + "MemoryError", (None, "unknown", "rerun"), "run.py:7"),
    "the kernel": (
        "Dec 25 10:00:01 node12 kernel: Memory cgroup out of memory: Killed process 4242 (python3) "
        "total-vm:9000000kB, anon-rss:2097152kB, file-rss:0kB",
        (None, "capacity", "enlarge_memory"),
        "python3 was killed for using too much memory on node12, when it held 2 GiB",
    ),
    "Slurm, on several hosts": (
        "slurmstepd: error: Detected 2 oom-kill event(s) in StepId=7.0. Some of your processes may "
        "have been killed by the cgroup out-of-memory handler.\n"
        "srun: error: n01: tasks 0-1: Out Of Memory\nsrun: error: n02: task 2: Out Of Memory",
        (None, "capacity", "enlarge_memory"),
        "on n01, n02",
    ),
    "Slurm's own count": (
        "slurmstepd: error: StepId=7.0 exceeded memory limit (5368709120 > 4294967296), being killed",
        KILLED,
        "when it held 5 GiB. The limit was 4 GiB. Ask Slurm",
    ),
    "an older Slurm, whose unit is unknown": (
        "slurmstepd: error: Job 7 exceeded memory limit (5242880 > 4194304), being killed",
        KILLED,
        "too much memory. Ask Slurm",
    ),
    "seff": (
        "State: OUT_OF_MEMORY (exit code 0)\nCores: 1\nMemory Utilized: 3.00 GB\n"
        "Memory Efficiency: 75.00% of 4.00 GB",
        KILLED,
        "largest measured use was 3 GiB. The limit was 4 GiB",
    ),
    "PBS": (
        "=>> PBS: job killed: mem 5242880kb exceeded limit 4194304kb",
        KILLED,
        "when it held 5 GiB. The limit was 4 GiB. Ask PBS for more with `mem=`",
    ),
    "Torque": (
        "=>> PBS: job killed: vmem job total 5242880 kb exceeded limit 4194304 kb",
        KILLED,
        "virtual memory, when it held 5 GiB. The limit was 4 GiB. Ask PBS for more with `vmem=`",
    ),
    "PBS's cgroup": (
        "Cgroup mem limit exceeded: Killed process 42 (solver) anon-rss:2097152kB",
        KILLED,
        "solver was killed for using too much memory, when it held 2 GiB. Ask PBS",
    ),
    "LSF": (
        "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.\n\n"
        "    Max Memory :        5120 MB\n    Total Requested Memory :    4096.00 MB",
        KILLED,
        "when it held 5 GiB. It had asked for 4 GiB. Ask LSF",
    ),
    "LSF's swap": (
        "TERM_SWAP: job killed after reaching LSF swap usage limit.\n    Max Memory :  12 MB",
        KILLED,
        "too much virtual memory. Raise LSF's swap limit",
    ),
    "Flux": (
        "9.1s: flux-shell[0]: ERROR: oom: Memory cgroup out of memory: killed 2 tasks on n4.\n"
        "9.1s: flux-shell[0]: ERROR: oom: memory.peak = 60.5G",
        KILLED,
        "on n4, when it held 60.5 GiB. Ask Flux",
    ),
    "Kubernetes": (
        "  Reason:   OOMKilled\n  Exit Code: 137\nLimits:\n  cpu: 4\n  memory:  16Gi\n"
        "Requests:\n  memory:  1Gi",
        KILLED,
        "The limit was 16 GiB. Raise the container's `resources.limits.memory`",
    ),
    "Kubernetes, with no limit": (
        "  Reason:   OOMKilled\nRequests:\n  memory:  1Gi",
        KILLED,
        "too much memory. Raise",
    ),
    "an eviction": (
        "Warning  Evicted  kubelet  The node was low on resource: memory. Container app was using "
        "3145728Ki, request is 1Gi, has larger consumption of memory.",
        KILLED,
        "when it held 3 GiB. It had asked for 1 GiB. The node ran short",
    ),
    "the kernel, with the cgroup's limit": (
        "[9.5] memory: usage 4194304kB, limit 4194304kB, failcnt 70\n"
        "[9.6] Memory cgroup out of memory: Killed process 42 (solver) anon-rss:2097152kB",
        KILLED,
        "The limit was 4 GiB. Raise the memory limit of the job or its container",
    ),
    "the recorder": (
        "The kernel's OOM killer ended 1 of the job's processes on n3: cgroup peak 2147483648 bytes, "
        "cgroup limit 2147483648 bytes.",
        KILLED,
        "on n3, when it held 2 GiB. The limit was 2 GiB",
    ),
    "the recorder, with no figures": (
        "The kernel's OOM killer ended 2 of the job's processes on n3.",
        KILLED,
        "too much memory on n3. Raise",
    ),
    "the kernel, on a full node": (
        "[9.6] Out of memory: Killed process 42 (solver) anon-rss:2097152kB",
        KILLED,
        "The node itself was full",
    ),
    "the kernel, under LSF": (
        "[9.6] Memory cgroup out of memory: Killed process 42 (solver) anon-rss:2097152kB\n"
        "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.",
        KILLED,
        "Ask LSF",
    ),
    "CUDA.jl": (
        "ERROR: LoadError: Out of GPU memory trying to allocate 8.000 GiB\n"
        "Effective GPU memory usage: 90.00% (36.000 GiB/40.000 GiB)\n"
        "Memory pool usage: 30.000 GiB (35.000 GiB reserved)\nStacktrace:\n [1] similar\n"
        "   @ CUDA ~/.julia/packages/CUDA/x/src/array.jl:180\n [2] copy\n   @ ./broadcast.jl:9\n"
        " [3] step\n   @ Main ~/wave.jl:27\n [4] top-level scope\n   @ ~/wave.jl:40",
        (8 * GIB, "capacity", "enlarge_memory"),
        "refused 8 GiB for wave.jl:27. There was no room: 4 GiB of its 40 GiB were free",
    ),
    "CUDA.jl, beside Legate's pool": (
        "ERROR: Out of GPU memory trying to allocate 2.000 GiB\n"
        "Effective GPU memory usage: 97.50% (39.000 GiB/40.000 GiB)\n"
        "Memory pool usage: 1.000 GiB (1.000 GiB reserved)",
        (2 * GIB, "capacity", "rerun"),
        "Julia's pool held only 1 GiB",
    ),
    "Julia": (
        "ERROR: LoadError: OutOfMemoryError()\n [1] Array\n   @ ./boot.jl:4\n [2] f\n   @ ~/a.jl:3",
        (None, "unknown", "rerun"),
        "The host refused a request for a.jl:3",
    ),
    "AMReX": (
        "amrex::Abort::0::Arena out of memory!!!\nBytes to allocate: 1073741824 (1024 MiB)\n"
        "Memory type: GPU device memory\nMPI rank: 0\nError: cudaMalloc returned 2: out of memory",
        (GIB, "unknown", "enlarge_memory"),
        "The GPU refused 1 GiB to AMReX. ",
    ),
    "AMReX, on the host": (
        "amrex::Abort::3::Arena out of memory!!!\nBytes to allocate: 1073741824 (1024 MiB)\n"
        "Memory type: CPU memory",
        (GIB, "unknown", "rerun"),
        "The host refused 1 GiB to AMReX",
    ),
    "AMReX, with the free bytes": (
        "amrex::Abort::1::Out of gpu memory. Free: 1048576 Asked: 1073741824 !!!",
        (GIB, "capacity", "enlarge_memory"),
        "1 MiB were free",
    ),
    "an older AMReX": (
        "amrex::Abort::0::CUDA error 2 in file AMReX_Arena.cpp line 169: out of memory !!!",
        (None, "unknown", "enlarge_memory"),
        "amrex.the_arena_init_size=0",
    ),
    "XLA": (
        TRACEBACK + "XlaRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate request for 9.00GiB "
        "(9663676416B) on device ordinal 1\nPeak buffers:\n\tBuffer 1:\n\t\tSize: 8.00GiB\n"
        '\t\tOperator: op_name="jit(f)/sub" source_file="/home/me/model.py" source_line=31\n'
        "\tBuffer 2:\n\t\tSize: 1.00GiB\n\t\tEntry Parameter Subshape: f32[9]",
        (9 * GIB, "unknown", "shrink_request"),
        "those of model.py:31, with 8 GiB. Make model.py:31 work",
    ),
    "XLA, with a library's buffer": (
        TRACEBACK + "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate "
        "1073741824 bytes.\nSize: 1.00GiB\n"
        'Operator: source_file="/env/site-packages/flax/linear.py" source_line=9',
        (GIB, "unknown", "shrink_request"),
        "name no line of yours. Make run.py:7 work",
    ),
    "Kokkos": (
        'what():  Kokkos ERROR: Cuda memory space failed to allocate 1.5 GiB (label="flux").',
        (1536 * MIB, "unknown", "rerun"),
        'The GPU refused 1.5 GiB for Kokkos\'s view "flux"',
    ),
    "an older Kokkos, on the host": (
        'Kokkos failed to allocate memory for label "u".  Allocation using MemorySpace named "Host" '
        "failed with the following error:  Allocation of size 1.250 G failed",
        (1280 * MIB, "unknown", "rerun"),
        "The host refused 1.25 GiB",
    ),
    "Umpire": (
        "! Umpire runtime_error [HipMallocAllocator.hpp:41]: hipMalloc( bytes = 1073741824 ) "
        "failed with error: out of memory",
        (GIB, "unknown", "rerun"),
        "The GPU refused 1 GiB",
    ),
    "PETSc": (
        "[0]PETSC ERROR: Out of memory. This could be due to allocating\n"
        "[0]PETSC ERROR: Memory allocated 0 Memory used by process 2147483648\n"
        "[0]PETSC ERROR: Memory requested 1073741824",
        (GIB, "unknown", "rerun"),
        "refused 1 GiB to PETSc. The process held 2 GiB",
    ),
    "gfortran": (
        "In file 'grid.f90', around line 12: Error allocating 1073741824 bytes: Cannot allocate memory",
        (GIB, "unknown", "rerun"),
        "The host refused 1 GiB for grid.f90:12",
    ),
    "Intel's Fortran": (
        "forrtl: severe (41): insufficient virtual memory",
        (None, "unknown", "rerun"),
        "The host refused a request",
    ),
    "NVIDIA's Fortran": (
        "0: ALLOCATE: 1073741824 bytes requested; not enough memory",
        (GIB, "unknown", "rerun"),
        "The host refused 1 GiB",
    ),
    "the network": (
        "*** WARNING (proc 1): Unexpected error 12 (Cannot allocate memory) from fi_mr_regattr() "
        "when binding segment [0x100000000, 0x200000000) to EP 2\n"
        "failed to bind segment*** Caught a fatal signal (proc 1): SIGABRT(6)",
        (4 * GIB, "capacity", "shrink_pool"),
        "Realm's pool of 4 GiB at start-up, before the program ran. Lower `--fbmem`",
    ),
    "the default mapper's assertion": (
        ASSERTION,
        (None, "unknown", "enlarge_memory"),
        "Raise `-ll:csize`, or for a GPU `-ll:fsize`",
    ),
    "the default mapper's message and its assertion": (
        f"{REALM}Default mapper failed allocation of size 4194304 bytes for region requirement 0 "
        f"of task init (UID 5) in memory 1e00000000000001 (SYSTEM_MEM)\n{ASSERTION}",
        (4 * MIB, "unknown", "enlarge_memory"),
        "refused 4 MiB for init. ",
    ),
    "PyTorch, at its cap": (
        torch(free=70, held=7.9, spare=0.05, more="8.00 GiB allowed; "),
        (GIB, "capacity", "enlarge_memory"),
        "capped at 8 GiB, of which PyTorch's tensors held 7.9 GiB. Raise the share",
    ),
    "PyTorch, far below its cap": (
        torch(free=0.5, held=9, spare=0.25, more="72.00 GiB allowed; "),
        (GIB, "capacity", "rerun"),
        "other processes",
    ),
    "PyTorch, 97% full": (
        torch(free=0.4, held=77, spare=2),
        (GIB, "capacity", "rerun"),
        "There was no room",
    ),
    "PyTorch, with room": (
        torch(free=40, held=38, spare=1.5),
        (GIB, "unknown", "rerun"),
        "there was room for the request. Look for a limit",
    ),
}

PASTES = {
    "as printed": lambda text: text,
    "behind mpirun's rank": lambda text: textwrap.indent(text, "[1,2]<stderr>:"),
    "behind PyTorch's rank": lambda text: textwrap.indent(text, "[rank2]: "),
    "through a web page": lambda text: (
        text.replace(" - ", " \N{EN DASH} ")
        .replace('"/', "\N{LEFT DOUBLE QUOTATION MARK}/")
        .replace('",', "\N{RIGHT DOUBLE QUOTATION MARK},")
        .replace(" ", "\N{NO-BREAK SPACE}")
    ),
}


@pytest.mark.parametrize("paste", PASTES.values(), ids=PASTES)
@pytest.mark.parametrize(("text", "figures", "words"), WORDINGS.values(), ids=WORDINGS)
def test_a_wording(load, text, figures, words, paste):
    found = finding(load((paste(text) + "\n").encode()))
    assert (found["requested_bytes"], found["cause"], found["remedy"]) == figures
    assert words in f"{found['message']} {found['advice']}"


@pytest.mark.parametrize(
    "mention",
    [
        "tests/test_gpu.py::test_retry[CUDA_ERROR_OUT_OF_MEMORY] PASSED [ 50%]",
        "[       OK ] Pool.cudaErrorMemoryAllocation (3 ms)",
        "I cuda_driver.cc:7] failed to allocate 1.00G (1073741824 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY",
        "Note: if you see cudaErrorMemoryAllocation, lower the batch size",
        "Cgroup mem limit exceeded: ",
        "Max Memory :   5120 MB\nMemory Utilized: 3.00 GB\nLimits:\n  memory: 16Gi",
        "Effective GPU memory usage: 99.00% (39.600 GiB/40.000 GiB)",
        '{"Running":false,"OOMKilled":false}',
        "*** WARNING: Unexpected error 14 (Bad address) when binding segment [0x1, 0x9) to EP 2\nfailed to bind segment",
        "+ grep -c OOMKilled pod.txt",
        "--> 12     print('CUDA error: out of memory')",
    ],
)
def test_a_mention_of_an_error_is_no_failure(load, mention):
    assert len(load(f"{mention}\nKilled\n".encode()).failures) == 0


def cases():
    folders = [CRASHES]
    if more := os.environ.get("PROFVIEW_CASES"):
        folders += [Path(more) / name for name in ("crashes", "endings", "gpu")]
    paths = [path for root in folders for path in root.glob("*/truth.json")]
    return {path.parent.name: path for path in paths if "crash" in json.loads(path.read_text())}


@pytest.mark.parametrize("path", cases().values(), ids=cases())
def test_a_case(path):
    truth = json.loads(path.read_text())
    found = finding(profview.load([path.parent / name for name in truth["args"]]))
    text, wanted = f"{found['message']} {found['advice']}", dict(truth["crash"])
    assert [word for word in wanted.pop("says", []) if word not in text] == []
    assert [word for word in wanted.pop("never_says", []) if word in text] == []
    assert {key: found[key] for key in wanted if found[key] not in wanted[key]} == {}


@pytest.mark.parametrize("name", ["NumPy", "RMM over CUDA", "Kokkos", "gfortran"])
def test_a_recording_is_not_told_to_record(load, name):
    samples = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes\n1,a,0,7,app,,resident,9,\n"
    found = finding(load(f"{WORDINGS[name][0]}\n".encode(), samples.encode()))
    assert (found["remedy"], "record" in found["advice"]) == ("rerun", False)


def test_a_job_that_recovers_is_said_to_have_finished(cli, tmp_path):
    program = "import sys; print('MemoryError: Unable to allocate 1.00 GiB', file=sys.stderr)"
    cli("record", "-o", "run", "--", sys.executable, "-c", program)
    assert finding(profview.load(tmp_path / "run"))["message"].endswith("went on, and finished.")


def test_figures_long_after_a_kill_are_another_jobs(load):
    text = "TERM_MEMLIMIT: job killed\n" + "step\n" * 40 + "Max Memory :  5120 MB\n"
    assert load(text.encode()).failures["held_bytes"].to_list() == [None]


@pytest.mark.parametrize("name", ["slurm-123.out", "job.o123", "run.err", "output", ".command.err"])
def test_output_in_a_folder_is_never_dropped_without_a_word(tmp_path, name):
    folder = tmp_path / "job"
    folder.mkdir()
    shutil.copy(SAMPLES / "nvidia-smi/steady-nounits.csv", folder)
    for other, text in [(name, "words that no reader knows"), ("a.py", "x"), ("go", "#!/bin/sh")]:
        (folder / other).write_text(f"{text}\n")
    run = profview.load(folder)
    assert {Path(path).name for path in run.files["path"]} == {name, "steady-nounits.csv"}
    assert run.diagnostics.filter(code="plain_output")["severity"].to_list() == ["info"]


def test_output_in_a_subfolder_is_named_until_it_is_given(tmp_path):
    shutil.copy(SAMPLES / "nvidia-smi/steady-nounits.csv", tmp_path)
    (rank := tmp_path / "1/rank.0").mkdir(parents=True)
    for name in ("stderr", "a.out", "mesh.txt"):
        (rank / name).write_text("MemoryError\n")
    (note,) = profview.load(tmp_path).diagnostics.filter(code="unread_output")["message"]
    assert f"in 1 file of subfolders, which are not read ({rank}/stderr)" in note
    assert "unread_output" not in profview.load([tmp_path, rank]).diagnostics["code"]


def test_output_that_cannot_be_read_is_a_warning_but_a_program_is_not(tmp_path):
    shutil.copy(SAMPLES / "nvidia-smi/steady-nounits.csv", tmp_path)
    (tmp_path / "a.out").write_bytes(b"\x7fELF" + bytes(range(32)) * 9)
    (tmp_path / "job.err").write_bytes(bytes(4096))
    warnings = profview.load(tmp_path).diagnostics.filter(severity="warning")
    assert [Path(path).name for path in warnings["file"]] == ["job.err"]


def report(request, *holders, capacity=64, thread="7f10", memory=1, uid=7):
    """Legate's report, from each holder's line, number of arrays and MiB in each."""
    lines = [
        f"Failed to allocate {request * MIB} bytes on memory 1e0000000000000{memory} (of kind "
        f"GPU_FB_MEM) for region requirement(s) {{1}} of Task add[a.py:99] (UID {uid})",
        "There is not enough space because Legate is reserving "
        f"{sum(count * size for _, count, size in holders) * MIB} of the available "
        f"{capacity * MIB} bytes for the following LogicalStores:",
    ]
    for line, count, size in holders:
        for _ in range(count):
            lines.append(f"LogicalStore allocated at a.py:{line}:")
            lines.append(f"  Instance {len(lines):x} of size {size * MIB} covering elements <0>")
    return "".join(f"[0 - {thread}] 1.0 {{5}}{{legate.mapper}}: {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("text", "remedy", "source"),
    [
        (report(4, (1, 1, 31), (2, 30, 1)), "release", "a.py:2"),
        (report(4, (1, 14, 2), (2, 15, 2), (3, 1, 4)), "release", "a.py:2"),
        (report(16, (1, 1, 30), (2, 2, 15)), "enlarge_memory", "a.py:99"),
        (report(4, (1, 1, 48), (2, 14, 1)), "enlarge_memory", "a.py:99"),
        (report(65, (2, 60, 1)), "shrink_request", "a.py:99"),
    ],
    ids=["equal holders", "two piles", "working set", "small pile", "too large beside a pile"],
)
def test_the_remedy_follows_the_holders(load, text, remedy, source):
    found = finding(load(text.encode()))
    assert (found["remedy"], found["source"]) == (remedy, source)


def test_many_instances_of_one_array_are_no_pile(load):
    lines = report(4, (2, 62, 1)).splitlines(keepends=True)
    one_store = lines[:3] + [line for line in lines if "Instance" in line]
    assert finding(load("".join(one_store).encode()))["remedy"] == "enlarge_memory"


def test_a_report_that_another_gpus_abort_cut_short_joins_it(load):
    cut = report(4, (2, 62, 1), thread="7f20", memory=2, uid=8).splitlines(keepends=True)[0]
    found = finding(load((cut + report(4, (2, 62, 1))).encode()))
    assert (found["count"], found["remedy"], found["source"]) == (2, "release", "a.py:2")


def test_both_streams_in_one_file_give_one_report(load):
    doubled = "".join(line * 2 for line in report(4, (2, 62, 1)).splitlines(keepends=True))
    run = load(doubled.encode())
    assert (len(run.failures), finding(run)["bytes"]) == (1, 62 * MIB)


def test_each_rank_keeps_its_own_traceback(load):
    ours = (TRACEBACK + "MemoryError").splitlines()
    theirs = TRACEBACK.replace("run.py", "other.py").splitlines()
    lines = [line for pair in zip(ours, [*theirs, ""], strict=True) for line in pair]
    text = "".join(f"{at % 2}: {line}\n" for at, line in enumerate(lines))
    assert finding(load(text.encode()))["source"] == "run.py:7"


@pytest.mark.parametrize("escape", [True, False])
def test_a_path_with_accents_is_one_line_however_it_is_quoted(load, escape):
    text = (SAMPLES / "legate2606-oom-1n/stderr.txt").read_text()
    quoted = json.dumps("/été.py", ensure_ascii=escape)[1:-1]
    lines = (
        line.replace("/leak.py", quoted if '"' in line else "/été.py") for line in text.split("\n")
    )
    found = finding(load("\n".join(lines).encode()))
    assert (found["source"], found["bytes"]) == ("été.py:12", 60 * MIB)
    assert "été.py:11 asked" in found["message"]


def test_an_accent_whose_backslash_the_report_lost_is_restored(load):
    quoted = json.dumps(["/été.py:99", {"file": "/été.py", "line": 99}]).replace("\\", "", 1)
    found = finding(load(report(65, (2, 60, 1)).replace("a.py:99", quoted).encode()))
    assert found["source"] == "été.py:99"


def test_a_cuda_error_beside_a_leak_is_one_story(cli):
    inputs = [CRASHES / "cupy-cache/stderr.txt", SAMPLES / "nvidia-smi/leak.csv"]
    run = profview.load(inputs)
    found, (leak,) = finding(run), run.findings.filter(code="leak").rows(named=True)
    assert (found["remedy"], found["memory"]) == ("release", leak["memory"])
    assert found["bytes_per_second"] == leak["bytes_per_second"]
    shown = cli("memory", *inputs).stdout
    assert "A leak filled it" in shown
    assert "Leak:" not in shown


@pytest.mark.parametrize(("other", "remedy"), [(39_900, "rerun"), (30_000, "release")])
def test_a_leak_on_a_gpu_with_room_is_not_why_a_full_one_refused(load, other, remedy):
    rows = (f"0, {600 + 500 * at} MiB, 40000 MiB\n1, {other} MiB, 40000 MiB\n" for at in range(40))
    samples = "index, memory.used [MiB], memory.total [MiB]\n" + "".join(rows)
    run = load(b"a.cu:9: cudaErrorMemoryAllocation\n", samples.encode())
    assert finding(run)["remedy"] == remedy
    assert run.findings.filter(code="leak")["memory"].to_list() == ["gpu:0"]


def test_a_cuda_error_beside_level_samples_is_the_working_set():
    inputs = [CRASHES / "cupy-cache/stderr.txt", SAMPLES / "nvidia-smi/steady-nounits.csv"]
    assert finding(profview.load(inputs))["remedy"] == "enlarge_memory"


def test_what_this_python_prints_is_read(load):
    program = "import numpy\n\nnumpy.ones(2**47)\n"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True).stderr
    found = finding(load(printed))
    assert (found["requested_bytes"], found["source"]) == (2**50, "<string>:3")
