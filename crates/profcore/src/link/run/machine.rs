//! The processors and memories: those that a log describes, and those that it only uses.

use std::collections::BTreeMap;
use std::fmt::Display;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::input_set::head_of;
use crate::link::LogMetadata;
use crate::model::{
    Bytes, Code, Diagnostic, List, MemId, MemKind, MemoryIndex, Nanos, NodeId, ProcId, ProcKind,
    ProcessorIndex, Span, Strings, Sym, Tally, TextKind, words,
};

/// What a memory's utilization is measured against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CapacityModel {
    /// The declared capacity.
    Static,
    /// Its own high-water mark: it declares no capacity, or only a limit.
    Dynamic,
    /// Nothing: no log describes it.
    Unknown,
}

impl CapacityModel {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Static => "static",
            Self::Dynamic => "dynamic",
            Self::Unknown => "unknown",
        }
    }
}

/// One measurement of a memory's live bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// When it was taken.
    pub time: Option<Nanos>,
    /// The bytes, if the tool knew them.
    pub bytes: Option<Bytes>,
    /// A process's address space.
    pub virtual_bytes: Option<Bytes>,
    /// The code of the libraries that a process has loaded.
    pub code_bytes: Option<Bytes>,
}

/// What a text log says of a memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextSeries {
    /// What it measures; none for a kind that only a later release of profview knows.
    pub kind: Option<TextKind>,
    /// The program or GPU that it measures, with no pid or file, and so the same in every run.
    pub subject: String,
    /// From its first row to its last.
    pub span: Span,
    /// Whether its times mean anything beyond their order.
    pub clocked: bool,
    /// Whether it is known to be of the job that wrote the other logs.
    pub recorded: bool,
    /// Its samples, in order. A memory whose allocations are logged has none.
    pub samples: Vec<Sample>,
}

/// Which log tells of a memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MemorySource {
    /// It is one of Legion's.
    Legion {
        /// The node that owns it.
        node: NodeId,
        /// Whether that node's log is loaded.
        loaded: bool,
    },
    /// A text log does.
    Text(TextSeries),
}

/// A memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    /// Its id as text.
    pub id: Sym,
    /// What people call it: "node 2 framebuffer 0".
    pub name: Sym,
    /// The name of its kind.
    pub kind: Sym,
    /// What its utilization is measured against.
    pub model: CapacityModel,
    /// The capacity or limit that it declares.
    pub declared: Option<Bytes>,
    /// Which log tells of it.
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

/// A processor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Processor {
    /// Its id as text.
    pub id: Sym,
    /// What people call it: "node 2 GPU 0".
    pub name: Sym,
    /// The node that owns it.
    pub node: NodeId,
    /// Its kind, if a log describes it.
    pub kind: Option<ProcKind>,
    /// The name of that kind.
    pub kind_name: Sym,
    /// Whether its node died before logging any work, so that how busy it was is unknown.
    pub silent: bool,
    /// Whether its node's log is loaded. If not, it counts in no overview.
    pub loaded: bool,
}

impl Processor {
    /// Whether it has a device side.
    pub fn is_gpu(&self) -> bool {
        self.kind == Some(ProcKind::GPU)
    }
}

/// The machine of a run. Both lists are in the order of the ids, with text logs' memories last.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    /// The memories.
    pub memories: List<MemoryIndex, Memory>,
    /// The processors.
    pub processors: List<ProcessorIndex, Processor>,
    memory_indexes: FxHashMap<MemId, MemoryIndex>,
    processor_indexes: FxHashMap<ProcId, ProcessorIndex>,
}

/// Collects what the logs say of each id. Descriptions repeat freely, and in any order.
struct Census<'a, Id, Description> {
    found: BTreeMap<Id, Option<Description>>,
    conflicts: &'a mut Tally,
}

impl<Id: Ord + Copy + Display, Description: Ord + Copy> Census<'_, Id, Description> {
    fn describe(&mut self, log: &LogMetadata, id: Option<Id>, description: Description) {
        let Some(id) = id else { return };
        let known = self.found.entry(id).or_insert(Some(description));
        if *known != Some(description) {
            self.conflicts.add(Some(&log.file.path), id);
            *known = Some(description).max(*known);
        }
    }

    /// Adds the ids that each log uses, and counts those that none describes.
    fn add_used(&mut self, logs: &[LogMetadata], used: fn(&LogMetadata) -> &[Id]) -> Tally {
        let mut undescribed = Tally::default();
        for log in logs {
            for &id in used(log) {
                self.found.entry(id).or_insert_with(|| {
                    undescribed.add(Some(&log.file.path), id);
                    None
                });
            }
        }
        undescribed
    }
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
    /// The machine that `logs` describe, with the memories of the text logs after its own.
    pub(crate) fn new(
        logs: &[LogMetadata],
        text_memories: impl FnOnce(&mut Strings) -> Vec<Memory>,
        strings: &mut Strings,
    ) -> (Self, Vec<Diagnostic>) {
        let (mut machine, mut conflicts) = (Self::default(), Tally::default());
        let memories = machine.add_memories(logs, strings, &mut conflicts);
        let processors = machine.add_processors(logs, strings, &mut conflicts);
        for memory in text_memories(strings) {
            machine.memories.push(memory);
        }
        let never = |count, one, many| {
            format!("{} used but never described", words::count(count, one, many))
        };
        let diagnostics = [
            memories.report(Code::UndescribedMemory, |n| never(n, "memory is", "memories are")),
            processors
                .report(Code::UndescribedProcessor, |n| never(n, "processor is", "processors are")),
            conflicts.report(Code::ConflictingDescription, |count| {
                let descriptions = words::count(count, "description", "descriptions");
                format!("{descriptions} of a memory or processor contradicted an earlier one")
            }),
        ];
        (machine, diagnostics.into_iter().flatten().collect())
    }

    fn add_memories(
        &mut self,
        logs: &[LogMetadata],
        strings: &mut Strings,
        conflicts: &mut Tally,
    ) -> Tally {
        let mut census = Census { found: BTreeMap::new(), conflicts };
        for log in logs {
            for &(id, description) in &log.memories {
                census.describe(log, id, description);
            }
        }
        let undescribed = census.add_used(logs, |log| &log.used_memories);
        let mut namer = Namer::default();
        for (id, description) in census.found {
            let kind = description.map_or("unknown".into(), |(_, kind)| kind.name());
            self.memory_indexes.insert(id, self.memories.next_index());
            self.memories.push(Memory {
                id: strings.intern(&id.to_string()),
                name: strings.intern(&namer.next(id.node(), &kind)),
                kind: strings.intern(&kind),
                model: match description {
                    None => CapacityModel::Unknown,
                    Some((Bytes::ZERO, _) | (_, MemKind::GPU_DYNAMIC)) => CapacityModel::Dynamic,
                    Some(_) => CapacityModel::Static,
                },
                declared: description.map(|(capacity, _)| capacity),
                source: MemorySource::Legion {
                    node: id.node(),
                    loaded: head_of(logs, id.node()).is_some(),
                },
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
        let mut census = Census { found: BTreeMap::new(), conflicts };
        for log in logs {
            for &(id, kind) in &log.processors {
                census.describe(log, id, kind);
            }
        }
        let undescribed = census.add_used(logs, |log| &log.used_processors);
        let mut namer = Namer::default();
        for (id, described) in census.found {
            let kind = described.map_or("unknown".into(), ProcKind::name);
            self.processor_indexes.insert(id, self.processors.next_index());
            self.processors.push(Processor {
                id: strings.intern(&id.to_string()),
                name: strings.intern(&namer.next(id.node(), &kind)),
                node: id.node(),
                kind: described,
                kind_name: strings.intern(&kind),
                silent: head_of(logs, id.node()).is_some_and(|log| log.is_startup_only),
                loaded: head_of(logs, id.node()).is_some(),
            });
        }
        undescribed
    }

    /// The position of a memory in `memories`.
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

    /// The position of a processor in `processors`.
    pub fn processor_position(&self, id: Option<ProcId>) -> Option<ProcessorIndex> {
        self.processor_indexes.get(&id?).copied()
    }

    /// The memory with this id.
    pub fn memory(&self, id: Option<MemId>) -> Option<&Memory> {
        self.memory_position(id).map(|position| &self.memories[position])
    }

    /// The processor with this id.
    pub fn processor(&self, id: Option<ProcId>) -> Option<&Processor> {
        self.processor_position(id).map(|position| &self.processors[position])
    }
}
