//! What reports call memories, processors, processes and the parts of the time.
//!
//! Someone who writes NumPy code knows "GPU memory" and "rank 3", and has never heard of a
//! framebuffer. Someone who writes for Legion itself knows Legion's names, and needs them exactly.
//! The tables always have Legion's.

use crate::link::{Processor, Run};
use crate::model::{MemKind, MemoryIndex, NodeId, TextKind, words};

/// A kind of Legion's memory in a Legate program: "GPU memory".
pub fn memory_kind(kind: &str) -> String {
    match kind {
        "system" => "host memory".into(),
        "socket" => "NUMA memory".into(),
        "framebuffer" => "GPU memory".into(),
        "gpu_dynamic" => "on-demand GPU memory".into(),
        "gpu_managed" => "managed GPU memory".into(),
        "zero_copy" => "pinned host memory".into(),
        other => format!("{} memory", words::kind_in_name(other)),
    }
}

/// The same, with whose it is if there are several ranks: "the GPU memory of rank 3".
pub fn memory_of_rank(run: &Run, kind: &str, node: Option<NodeId>) -> String {
    match node.filter(|node| node.0 > 0 || run.nodes_expected > 1) {
        Some(node) => format!("the {} of rank {node}", memory_kind(kind)),
        None => memory_kind(kind),
    }
}

/// One memory, as it reads inside a sentence.
pub fn memory(run: &Run, index: MemoryIndex) -> String {
    let memory = &run.machine.memories[index];
    let kind = &run.strings[memory.kind];
    match memory.node().filter(|_| run.is_legate && kind != "unknown") {
        Some(node) => memory_of_rank(run, kind, Some(node)),
        // Only Legate's log has these.
        None if kind == TextKind::Arrays.name() => run.strings[memory.name].replace("node", "rank"),
        None => run.strings[memory.name].into(),
    }
}

/// Legate's flag and Realm's for the size of each kind of memory.
pub const SIZE_FLAGS: [(MemKind, &str, &str); 5] = [
    (MemKind::SYSTEM, "--sysmem", "-ll:csize"),
    (MemKind::FRAMEBUFFER, "--fbmem", "-ll:fsize"),
    (MemKind::ZERO_COPY, "--zcmem", "-ll:zsize"),
    (MemKind::SOCKET, "--numamem", "-ll:nsize"),
    (MemKind(3), "--regmem", "-ll:rsize"),
];

/// The software that runs the program's work.
pub fn runtime(is_legate: bool) -> &'static str {
    if is_legate { "Legate" } else { "the runtime" }
}

/// The time in which only the runtime works.
pub fn overhead(run: &Run) -> &'static str {
    if run.is_legate { "Legate's overhead" } else { "Legion's overhead" }
}

/// The time in which the program computes by itself.
pub fn own_code(run: &Run) -> &'static str {
    let is_python = run.names.source_lines.values().any(|(file, _)| file.ends_with(".py"));
    if is_python { "your Python" } else { "your own code" }
}

/// The time in copies.
pub fn copying(run: &Run) -> &'static str {
    if run.is_legate { "copying" } else { "copies" }
}

/// The code that chooses processors and memories.
pub fn mapper(run: &Run) -> &'static str {
    if run.is_legate { "Legate's mapper" } else { "the mapper" }
}

/// A processor, as it reads inside a sentence: "GPU 0 of rank 3".
pub fn processor(run: &Run, processor: &Processor) -> String {
    let name = &run.strings[processor.name];
    match name.strip_prefix(&format!("node {} ", processor.node)).filter(|_| run.is_legate) {
        Some(own) if run.nodes_expected > 1 => format!("{own} of rank {}", processor.node),
        own => own.unwrap_or(name).into(),
    }
}

/// One of the job's processes, which Legion calls a node.
pub fn process(run: &Run) -> &'static str {
    if run.is_legate { "rank" } else { "node" }
}
