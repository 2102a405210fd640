//! The ways in which programs say that memory ran out. A new one is a row here.
//!
//! Each text is a [template](super::template). In every table the first row that fits wins.

use crate::model::ReportedCause::{self, *};
use crate::model::Reporter::{self, *};

/// What starts a report, who writes it, and the cause that those words alone state.
#[rustfmt::skip]
pub const OPENINGS: &[(&str, Reporter, Option<ReportedCause>)] = &[
    ("Failed to allocate {requested} on memory {memory}", Legate, None),
    ("failed to allocate {requested} on memory {memory}", Mapper, None),
    ("LEGATE ERROR: #{line} Out of memory", LegateAbort, None),
    ("FlexFlow failed to reserve block of size {requested}", Mapper, None),
    ("failed allocation of size {requested}", Mapper, None),
    ("mapper failed allocation", Mapper, None),
    ("Failed to reserve a dynamic memory pool", Legion, None),
    ("Failed to allocate DeferredBuffer", Legion, None),
    ("Failed to allocate instance of {requested}", Legion, None),
    ("Failed to allocate {}(UID", Legion, None),
    ("instance allocation failed - out of memory", Legion, None),
    ("impossible: op={} needed={requested} avail={capacity}", Legion, Some(CopyBuffers)),
    ("insufficient memory on gpu {gpu}: {requested}", Realm, None),
    ("insufficient system memory: {requested}", Realm, None),
    ("Failed to allocate GPU memory of size {requested}", Realm, None),
    ("nsufficient {}device-mappable host memory: {requested}", Realm, None),
    ("Insufficient managed memory: {requested}", Realm, None),
    ("unable to allocate managed memory: {requested}", Realm, None),
    ("Out of memory allocating {requested} (allocated so far: {held}", CuPy, Some(Full)),
    ("out of memory to allocate {requested} (total", CuPy, Some(Full)),
    ("CUDA out of memory.", PyTorch, None),
    ("HIP out of memory.", PyTorch, None),
    ("[Upstream {requested}][FAILURE maximum pool size exceeded", Rmm, Some(Limit)),
    ("Maximum pool size exceeded", Rmm, Some(Limit)),
    ("Exceeded memory limit", Rmm, Some(Limit)),
    ("std::bad_alloc: out_of_memory", Rmm, None),
    ("std::bad_alloc: CUDA error{}cudaErrorMemoryAllocation", Rmm, None),
    ("RMM_ERROR_OUT_OF_MEMORY", Rmm, None),
    ("cudaErrorMemoryAllocation", Cuda, None),
    ("CUDA_ERROR_OUT_OF_MEMORY", Cuda, None),
    ("hipErrorOutOfMemory", Cuda, None),
    ("CUDA error: out of memory", Cuda, None),
    ("HIP error: out of memory", Cuda, None),
    ("Cuda failure {}out of memory", Cuda, None),
    ("RESOURCE_EXHAUSTED: Out of memory while trying to allocate {requested}", Cuda, None),
    ("OOM when allocating tensor with shape{}device:GPU:{gpu}", Cuda, None),
    ("_STATUS_ALLOC_FAILED", Cuda, None),
    ("CUFFT_ALLOC_FAILED", Cuda, None),
    ("MemoryError: Unable to allocate {requested}", Host, None),
    ("DefaultCPUAllocator: {}you tried to allocate {requested}", Host, None),
    ("[Errno 12] Cannot allocate memory", Host, None),
    ("instance of 'std::bad_alloc'", Host, None),
    ("^MemoryError", Host, None),
    ("ut of memory: Kill{} process {line} ({task})", Killer, Some(Full)),
    ("error: {host}: task{}: Out Of Memory", Killer, Some(Full)),
    ("Detected {line} oom_kill event", Killer, Some(Full)),
    ("Detected {line} oom-kill event", Killer, Some(Full)),
    ("Exceeded job memory limit", Killer, Some(Full)),
    ("exceeded memory limit{}being killed", Killer, Some(Full)),
    ("State: OUT_OF_MEMORY", Killer, Some(Full)),
    ("JobState=OUT_OF_MEMORY", Killer, Some(Full)),
    ("OUT_OF_ME{}0:125", Killer, Some(Full)),
    ("TERM_MEMLIMIT", Killer, Some(Full)),
    ("PBS: job killed: mem", Killer, Some(Full)),
    ("OOMKilled", Killer, Some(Full)),
];

/// Words which show that memory did not run out: misuse, a recovery, or a test's name.
pub const EXCLUSIONS: &[&str] = &[
    "already released",
    "Mismatch between reduction type",
    "maximum alignment required",
    "at some point",
    "OOMKilled\": false",
    "etrying",
    // TensorFlow asks for less and less until it gets its pool.
    "bytes) from device: CUDA_ERROR_OUT_OF_MEMORY",
    " PASSED",
    " SKIPPED",
    " XFAIL",
    " ... ok",
    "[ RUN      ]",
    "[       OK ]",
];

/// What the rest of an opening message may add.
#[rustfmt::skip]
pub const VALUES: &[&str] = &[
    "requirement{} of {task}[{source}] (UID{op}",
    " task {task}(UID{op}",
    " task {task}(ID{op}",
    "llocate {requested}",
    "of size {requested}",
    "of {requested} for",
    "emory {memory}",
    "memory (id: {memory}",
    "in mem {memory}",
    "still {free} free in the memory",
    "only has {free} remaining free bytes",
    "capacity of this kind: {capacity}",
    "needed (from {flag})",
    "), {free} (out of {capacity}",
    "limit set to: {capacity}",
    "Not enough room to grow, current/max/try size = {held}, {capacity}, {requested}",
    "GPU {gpu} has a total capac{}ty of {capacity} of which {free} is free",
    "(GPU {gpu}; {capacity} total capacity; {held} already allocated; {free} free",
    "; {reserved} reserved in total",
    "Of the allocated memory {held} is allocated",
    "and {spare} is reserved by PyTorch",
    "anon-rss:{held}",
    "slurmstepd-{host}:",
];

/// What an opening message may say of the cause.
pub const CAUSES: &[(&str, ReportedCause)] = &[
    ("eager allocation so you must", EagerFull),
    ("eager_alloc_percentage", EagerFull),
    ("has become fragmented", PoolFragmented),
    ("free in the pool", PoolFragmented),
    ("remaining in the pool", PoolFragmented),
    ("fragmented", Fragmented),
    ("unbounded memory pool", Full),
    ("no space reserved", NoPool),
    ("insufficient space reserved", BoundTooLow),
    ("actually out of memory", Full),
    ("really are out of memory", Full),
    (" is full", Full),
    ("limit set to", Limit),
];

/// How a message may spell each of Legion's numbered kinds of memory: by name,
/// by Realm's description, or by its flag.
pub const KINDS: &[(&str, u32)] = &[
    ("GPU_DYNAMIC_MEM", 14),
    ("Dynamically-allocated framebuffer", 14),
    ("GPU_MANAGED_MEM", 13),
    ("anaged memory", 13),
    ("GPU_FB_MEM", 6),
    ("Framebuffer memory", 6),
    ("memory on gpu", 6),
    ("allocate GPU memory", 6),
    ("Z_COPY_MEM", 5),
    ("Zero-Copy memory", 5),
    ("device-mappable", 5),
    ("SOCKET_MEM", 4),
    ("on same socket", 4),
    ("within a socket", 4),
    ("REGDMA_MEM", 3),
    ("Registered memory", 3),
    ("SYSTEM_MEM", 2),
    ("Visible to all processors on a node", 2),
    ("insufficient system memory", 2),
];

/// What a line is to the report before it, or to the one to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The array that the failed allocation was for.
    Request,
    /// How full the memory was.
    Totals,
    /// An array that holds some of it.
    Store,
    /// One of that array's instances.
    Instance,
    /// The line that the instance was created for.
    Created,
    /// The line that launched the task which Legion refused.
    Provenance,
    /// The start of a Python traceback.
    Traceback,
    /// A call in it.
    Frame,
    /// A call from a notebook's cell.
    Cell,
    /// A call in a notebook's traceback, whose source ends in its line.
    NotebookFrame,
    /// An exception that is no lack of memory, which ends its traceback.
    Raised,
    /// The next traceback is of an exception that the last one led to.
    Chain,
    /// The job died, which alone says nothing of memory.
    Death,
}

/// The lines that come before or after an opening message.
#[rustfmt::skip]
pub const DETAILS: &[(&str, Role)] = &[
    ("corresponding to a LogicalStore allocated at {source}", Role::Request),
    ("is reserving {held} of the available {capacity} ", Role::Totals),
    ("LogicalStore allocated at {source}", Role::Store),
    ("Instance {instance} at address {address} of size {size} covering", Role::Instance),
    ("Instance {instance} of size {size} covering", Role::Instance),
    ("created for an operation launched at {source}", Role::Created),
    ("Provenance: {source}", Role::Provenance),
    ("Traceback (most recent call last)", Role::Traceback),
    ("File \"{source}\", line {line}", Role::Frame),
    ("Cell {source}, line {line}", Role::Cell),
    ("File {source}, in ", Role::NotebookFrame),
    ("During handling of the above exception", Role::Chain),
    ("The above exception was the direct cause", Role::Chain),
    ("Signal {line} received by", Role::Death),
    ("exited on signal {line}", Role::Death),
    ("KILLED BY SIGNAL: {line}", Role::Death),
    ("KILLED BY SIGNAL", Role::Death),
    ("error: {host}: task{}: Killed", Role::Death),
    ("error: {host}: task{}: Aborted", Role::Death),
    ("Segmentation fault", Role::Death),
    (" Killed     ", Role::Death),
    ("DUE TO TIME LIMIT", Role::Death),
    ("Legate called abort", Role::Death),
    ("Error: ", Role::Raised),
    ("Exception: ", Role::Raised),
];

/// What a shell prints, alone on a line, of a job that died.
pub const SHELL_WORDS: &[&str] = &["Killed", "Aborted", "Aborted (core dumped)"];
