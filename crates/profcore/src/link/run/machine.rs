//! Lists the run's processors and memories, and names them.
//!
//! Any log may describe any of them, often more than once, and a log may use one that no loaded log
//! describes. The descriptions are merged by id. Each thing is then numbered within its node and
//! kind, which gives a name such as "node 2 GPU 0".

use std::collections::BTreeMap;
use std::fmt::Display;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::input_set::log_of;
use crate::link::LogMetadata;
use crate::model::{
    Bytes, Code, Diagnostic, List, MemId, MemKind, MemoryIndex, Nanos, NodeId, ProcId, ProcKind,
    ProcessorIndex, Span, Strings, Sym, Tally, TextKind, named, words,
};

named! {
    /// What a memory's utilization is measured against.
    CapacityModel {
        /// The declared capacity.
        Static = "static",
        /// Its own high-water mark: it declares no capacity, or only a limit.
        Dynamic = "dynamic",
        /// Nothing: no log describes it.
        Unknown = "unknown",
    }
}

/// One measurement of a memory's live bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub time: Option<Nanos>,
    /// The bytes, if the tool knew them.
    pub bytes: Option<Bytes>,
    /// A process's address space, or all that is allocated as shared memory.
    pub virtual_bytes: Option<Bytes>,
    /// The code of the libraries that a process has loaded.
    pub code_bytes: Option<Bytes>,
    /// The private memory that a process has allocated, whether it has written to that or not.
    pub data_bytes: Option<Bytes>,
    /// The part of `bytes` that is of mapped files.
    pub file_bytes: Option<Bytes>,
    /// The part of `bytes` that is shared memory.
    pub shared_bytes: Option<Bytes>,
    /// `bytes`, with a page that N processes share counted as 1/N.
    pub proportional_bytes: Option<Bytes>,
    /// How many threads a process has.
    pub threads: Option<u32>,
}

/// What a text log says of a memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextSeries {
    /// What it measures; none for a kind that only a later release of profview knows.
    pub kind: Option<TextKind>,
    /// The program or GPU that it measures, with no pid or file, and so the same in every run.
    pub subject: String,
    /// For a process on a GPU, the id of that GPU's memory.
    pub gpu: Option<Sym>,
    /// The machine that it is on, if it was recorded.
    pub host: Option<Sym>,
    /// From its first row to its last.
    pub span: Span,
    /// Whether its times mean anything beyond their order.
    pub clocked: bool,
    /// Whether it is known to be of the job that wrote the other logs.
    pub recorded: bool,
    /// Its samples, in order. A memory whose allocations are logged has none.
    pub samples: Vec<Sample>,
}

/// Which kind of log describes a memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MemorySource {
    /// The memory belongs to `node`, whose log may not be `loaded`.
    Legion {
        node: NodeId,
        loaded: bool,
    },
    Text(TextSeries),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    /// Its id as text.
    pub id: Sym,
    /// What people call it: "node 2 framebuffer 0".
    pub name: Sym,
    pub kind: Sym,
    pub model: CapacityModel,
    /// The capacity or limit that it declares.
    pub declared: Option<Bytes>,
    pub source: MemorySource,
}

impl Memory {
    /// The node that owns it, if it is one of Legion's.
    pub fn node(&self) -> Option<NodeId> {
        match self.source {
            MemorySource::Legion { node, .. } => Some(node),
            MemorySource::Text(_) => None,
        }
    }

    /// What a text log says of it, unless it is one of Legion's.
    pub fn text(&self) -> Option<&TextSeries> {
        match &self.source {
            MemorySource::Legion { .. } => None,
            MemorySource::Text(series) => Some(series),
        }
    }

    /// Whether its own log is loaded. If not, it counts in no overview.
    pub fn is_loaded(&self) -> bool {
        !matches!(self.source, MemorySource::Legion { loaded: false, .. })
    }

    /// Its capacity, if it is static.
    pub fn static_capacity(&self) -> Option<Bytes> {
        self.declared.filter(|_| self.model == CapacityModel::Static)
    }

    /// False if it was sampled, and no sample has a value.
    pub fn is_measured(&self) -> bool {
        let samples = self.text().map_or(&[][..], |series| &series.samples);
        samples.is_empty() || samples.iter().any(|sample| sample.bytes.is_some())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Processor {
    pub realm_id: ProcId,
    /// Its id as text.
    pub id: Sym,
    /// What people call it: "node 2 GPU 0".
    pub name: Sym,
    pub node: NodeId,
    /// Its kind, if a log describes it.
    pub kind: Option<ProcKind>,
    pub kind_name: Sym,
    /// Whether its node died before logging any work, so that how busy it was is unknown.
    pub silent: bool,
    /// Whether its node's log is loaded. If not, it counts in no overview.
    pub loaded: bool,
}

impl Processor {
    pub fn is_gpu(&self) -> bool {
        self.kind == Some(ProcKind::GPU)
    }
}

/// The machine of a run. Both lists are in the order of the ids, with text logs' memories last.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    pub memories: List<MemoryIndex, Memory>,
    pub processors: List<ProcessorIndex, Processor>,
    memory_indexes: FxHashMap<MemId, MemoryIndex>,
    processor_indexes: FxHashMap<ProcId, ProcessorIndex>,
}

/// Each id that the logs describe or use, with its description, and a tally of those without one.
/// Of two descriptions that conflict the greater wins, so the order of the logs does not matter.
fn merge_descriptions<Id: Ord + Copy + Display, Description: Ord + Copy>(
    logs: &[LogMetadata],
    described: impl Fn(&LogMetadata) -> &[(Option<Id>, Description)],
    used: impl Fn(&LogMetadata) -> &[Id],
    conflicts: &mut Tally,
) -> (BTreeMap<Id, Option<Description>>, Tally) {
    let (mut all, mut undescribed) = (BTreeMap::new(), Tally::default());
    for log in logs {
        for (id, new) in described(log).iter().filter_map(|&(id, new)| Some((id?, Some(new)))) {
            let known = all.entry(id).or_insert(new);
            if *known != new {
                conflicts.add(Some(&log.file.path), id);
                *known = new.max(*known);
            }
        }
    }
    for log in logs {
        for &id in used(log) {
            all.entry(id).or_insert_with(|| {
                undescribed.add(Some(&log.file.path), id);
                None
            });
        }
    }
    (all, undescribed)
}

/// Numbers things within their node and kind, as they come.
#[derive(Default)]
struct Namer(FxHashMap<(NodeId, String), u32>);

impl Namer {
    fn next(&mut self, node: NodeId, kind: &str) -> String {
        let count = self.0.entry((node, kind.into())).or_default();
        *count += 1;
        format!("node {node} {} {}", words::kind_in_name(kind), *count - 1)
    }
}

impl Machine {
    /// The machine that Legion's `logs` describe.
    pub(crate) fn new(
        logs: &[LogMetadata],
        strings: &mut Strings,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let (mut machine, mut conflicts) = (Self::default(), Tally::default());
        let memories = machine.add_memories(logs, strings, &mut conflicts);
        let processors = machine.add_processors(logs, strings, &mut conflicts);
        let mut undescribed = |tally: Tally, code, one, many| {
            let found = |n| format!("{} used but never described", words::count(n, one, many));
            diagnostics.extend(tally.report(code, found));
        };
        undescribed(memories, Code::UndescribedMemory, "memory is", "memories are");
        undescribed(processors, Code::UndescribedProcessor, "processor is", "processors are");
        diagnostics.extend(conflicts.report(Code::ConflictingDescription, |count| {
            let descriptions = words::count(count, "description", "descriptions");
            format!("{descriptions} of a memory or processor contradicted an earlier one")
        }));
        machine
    }

    fn add_memories(
        &mut self,
        logs: &[LogMetadata],
        strings: &mut Strings,
        conflicts: &mut Tally,
    ) -> Tally {
        let (all, undescribed) =
            merge_descriptions(logs, |log| &log.memories, |log| &log.used_memories, conflicts);
        let mut namer = Namer::default();
        for (id, description) in all {
            let (node, kind) = (id.node(), description.map(|(_, kind)| kind));
            let kind = kind.map_or("unknown".into(), MemKind::name);
            self.memory_indexes.insert(id, self.memories.next_index());
            self.memories.push(Memory {
                id: strings.intern(&id.to_string()),
                name: strings.intern(&namer.next(node, &kind)),
                kind: strings.intern(&kind),
                model: match description {
                    None => CapacityModel::Unknown,
                    Some((Bytes::ZERO, _) | (_, MemKind::GPU_DYNAMIC)) => CapacityModel::Dynamic,
                    Some(_) => CapacityModel::Static,
                },
                declared: description.map(|(capacity, _)| capacity),
                source: MemorySource::Legion { node, loaded: log_of(logs, node).is_some() },
            });
        }
        undescribed
    }

    fn add_processors(
        &mut self,
        logs: &[LogMetadata],
        strings: &mut Strings,
        conflicts: &mut Tally,
    ) -> Tally {
        let (all, undescribed) =
            merge_descriptions(logs, |log| &log.processors, |log| &log.used_processors, conflicts);
        let mut namer = Namer::default();
        for (id, kind) in all {
            let kind_name = kind.map_or("unknown".into(), ProcKind::name);
            self.processor_indexes.insert(id, self.processors.next_index());
            self.processors.push(Processor {
                id: strings.intern(&id.to_string()),
                name: strings.intern(&namer.next(id.node(), &kind_name)),
                node: id.node(),
                kind,
                realm_id: id,
                kind_name: strings.intern(&kind_name),
                silent: log_of(logs, id.node()).is_some_and(|log| log.is_startup_only),
                loaded: log_of(logs, id.node()).is_some(),
            });
        }
        undescribed
    }

    pub fn memory_position(&self, id: Option<MemId>) -> Option<MemoryIndex> {
        self.memory_indexes.get(&id?).copied()
    }

    /// Legion's own memories, which come before those of the text logs.
    pub fn legion_memories(&self) -> impl Iterator<Item = &Memory> {
        self.memories.iter().take(self.memory_indexes.len())
    }

    /// The memory that comes `number`th among those of the text logs.
    pub(crate) fn text_memory(&self, number: usize) -> MemoryIndex {
        MemoryIndex::from(self.memory_indexes.len() + number)
    }

    pub fn processor_position(&self, id: Option<ProcId>) -> Option<ProcessorIndex> {
        self.processor_indexes.get(&id?).copied()
    }

    /// The processors of one node.
    pub fn processors_of(&self, node: NodeId) -> &[Processor] {
        let first = self.processors.partition_point(|processor| processor.node < node);
        let rest = self.processors.split_at(first).1;
        &rest[..rest.iter().take_while(|processor| processor.node == node).count()]
    }

    pub fn memory(&self, id: Option<MemId>) -> Option<&Memory> {
        self.memory_position(id).map(|position| &self.memories[position])
    }

    pub fn processor(&self, id: Option<ProcId>) -> Option<&Processor> {
        self.processor_position(id).map(|position| &self.processors[position])
    }
}
