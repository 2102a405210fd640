//! The processors and memories: those that a log describes, and those that it only uses.

use std::collections::BTreeMap;
use std::fmt::Display;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Watch;
use crate::model::{Bytes, Code, Diagnostic, MemId, MemKind, NodeId, ProcId, ProcKind};
use crate::model::{Strings, Sym, Tally, saturate, words};
use crate::read::NodeLog;
use crate::read::records::{Call, MemDesc, Meta, ProcDesc, Task, Timeline, TransferField};

/// What a memory's utilization is measured against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

/// A memory.
#[derive(Clone, Debug)]
pub struct Memory {
    /// Its id as text.
    pub id: Sym,
    /// What people call it: "node 2 framebuffer 0".
    pub name: Sym,
    /// The node that owns it.
    pub node: Option<NodeId>,
    /// Its kind.
    pub kind: Sym,
    /// What its utilization is measured against.
    pub model: CapacityModel,
    /// The capacity or limit that it declares.
    pub declared: Option<Bytes>,
    /// Whether its node's log is loaded. If not, it counts in no overview.
    pub loaded: bool,
    /// How a text log saw it, unless it is one of Legion's.
    pub watch: Option<Watch>,
}

impl Memory {
    /// Its capacity, if it is static.
    pub fn static_capacity(&self) -> Option<Bytes> {
        self.declared.filter(|_| self.model == CapacityModel::Static)
    }

    /// False if it was sampled, and no sample has a value.
    pub fn is_measured(&self) -> bool {
        let samples = self.watch.as_ref().map_or(&[][..], |watch| &watch.samples);
        samples.is_empty() || samples.iter().any(|sample| sample.bytes.is_some())
    }
}

/// A processor.
#[derive(Clone, Debug)]
pub struct Processor {
    /// Its id as text.
    pub id: Sym,
    /// What people call it: "node 2 GPU 0".
    pub name: Sym,
    /// The node that owns it.
    pub node: NodeId,
    /// Its kind.
    pub kind: Sym,
    /// Whether it has a device side.
    pub is_gpu: bool,
    /// Whether its node died before logging any work, so that how busy it was is unknown.
    pub silent: bool,
    /// Whether its node's log is loaded. If not, it counts in no overview.
    pub loaded: bool,
}

/// The machine of a run. Both lists are in the order of the ids, with text logs' memories last.
#[derive(Debug, Default)]
pub struct Machine {
    /// The memories.
    pub memories: Vec<Memory>,
    /// The processors.
    pub processors: Vec<Processor>,
    memory_positions: FxHashMap<MemId, u32>,
    processor_positions: FxHashMap<ProcId, u32>,
}

/// Collects what the logs say of each id. Descriptions repeat freely, and in any order.
struct Census<'a, Id, Description> {
    found: BTreeMap<Id, Option<Description>>,
    conflicts: &'a mut Tally,
}

impl<Id: Ord + Copy + Display, Description: Ord + Copy> Census<'_, Id, Description> {
    fn describe(&mut self, log: &NodeLog, id: Option<Id>, description: Description) {
        let Some(id) = id else { return };
        let known = self.found.entry(id).or_insert(Some(description));
        if *known != Some(description) {
            self.conflicts.add(Some(&log.file.path), id);
            *known = Some(description).max(*known);
        }
    }

    /// Adds the ids that each log uses, and counts those that none describes.
    fn add_used(&mut self, logs: &[NodeLog], used: Vec<Vec<Id>>) -> Tally {
        let mut undescribed = Tally::default();
        for (log, ids) in logs.iter().zip(used) {
            for id in ids {
                self.found.entry(id).or_insert_with(|| {
                    undescribed.add(Some(&log.file.path), id);
                    None
                });
            }
        }
        undescribed
    }
}

fn distinct<Id: Ord + Copy + std::hash::Hash>(ids: impl Iterator<Item = Option<Id>>) -> Vec<Id> {
    let mut seen = FxHashSet::default();
    let mut last = None;
    ids.filter(|&id| std::mem::replace(&mut last, id) != id).flatten().for_each(|id| {
        seen.insert(id);
    });
    let mut ids: Vec<_> = seen.into_iter().collect();
    ids.sort_unstable();
    ids
}

fn used_memories(log: &NodeLog) -> Vec<MemId> {
    let sources = log.rows::<TransferField>().map(|field| field.src);
    let destinations = log.rows::<TransferField>().map(|field| field.dst);
    distinct(log.rows::<Timeline>().map(|row| row.mem_id).chain(sources).chain(destinations))
}

fn used_processors(log: &NodeLog) -> Vec<ProcId> {
    let tasks = log.rows::<Task>().map(|task| task.proc_id);
    let calls = log.rows::<Call>().map(|call| call.proc_id);
    distinct(log.rows::<Meta>().map(|meta| meta.proc_id).chain(tasks).chain(calls))
}

/// Numbers things within their node and kind, as they come.
#[derive(Default)]
struct Namer(FxHashMap<(NodeId, String), u32>);

impl Namer {
    fn next(&mut self, node: NodeId, kind: &str) -> String {
        let count = self.0.entry((node, kind.into())).or_default();
        *count += 1;
        format!("node {node} {} {}", label(kind), *count - 1)
    }
}

/// A kind of processor or memory as it reads in a name.
pub(crate) fn label(kind: &str) -> String {
    let spelled = kind.replace("gpu", "GPU").replace("cpu", "CPU").replace("openmp", "OpenMP");
    spelled.replace("zero_copy", "zero-copy").replace('_', " ")
}

impl Machine {
    pub(super) fn new(logs: &[NodeLog], strings: &mut Strings) -> (Self, Vec<Diagnostic>) {
        let (mut machine, mut conflicts) = (Self::default(), Tally::default());
        let memories = machine.add_memories(logs, strings, &mut conflicts);
        let processors = machine.add_processors(logs, strings, &mut conflicts);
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
        logs: &[NodeLog],
        strings: &mut Strings,
        conflicts: &mut Tally,
    ) -> Tally {
        let mut census = Census { found: BTreeMap::new(), conflicts };
        for log in logs {
            for row in log.rows::<MemDesc>() {
                census.describe(log, row.mem_id, (saturate(row.capacity), MemKind(row.kind)));
            }
        }
        let undescribed = census.add_used(logs, logs.par_iter().map(used_memories).collect());
        let mut namer = Namer::default();
        for (id, description) in census.found {
            let kind = description.map_or("unknown".into(), |(_, kind)| kind.name());
            self.memory_positions.insert(id, self.memories.len() as u32);
            self.memories.push(Memory {
                id: strings.intern(&id.to_string()),
                name: strings.intern(&namer.next(id.node(), &kind)),
                node: Some(id.node()),
                kind: strings.intern(&kind),
                model: match description {
                    None => CapacityModel::Unknown,
                    Some((0, _) | (_, MemKind::GPU_DYNAMIC)) => CapacityModel::Dynamic,
                    Some(_) => CapacityModel::Static,
                },
                declared: description.map(|(capacity, _)| capacity),
                watch: None,
                loaded: log_of(logs, id.node()).is_some(),
            });
        }
        undescribed
    }

    fn add_processors(
        &mut self,
        logs: &[NodeLog],
        strings: &mut Strings,
        conflicts: &mut Tally,
    ) -> Tally {
        let mut census = Census { found: BTreeMap::new(), conflicts };
        for log in logs {
            for row in log.rows::<ProcDesc>() {
                census.describe(log, row.proc_id, ProcKind(row.kind));
            }
        }
        let undescribed = census.add_used(logs, logs.par_iter().map(used_processors).collect());
        let mut namer = Namer::default();
        for (id, described) in census.found {
            let kind = described.map_or("unknown".into(), ProcKind::name);
            self.processor_positions.insert(id, self.processors.len() as u32);
            self.processors.push(Processor {
                id: strings.intern(&id.to_string()),
                name: strings.intern(&namer.next(id.node(), &kind)),
                node: id.node(),
                kind: strings.intern(&kind),
                is_gpu: described == Some(ProcKind::GPU),
                silent: log_of(logs, id.node()).is_some_and(NodeLog::is_startup_only),
                loaded: log_of(logs, id.node()).is_some(),
            });
        }
        undescribed
    }

    /// The position of a memory in `memories`.
    pub fn memory_position(&self, id: Option<MemId>) -> Option<u32> {
        self.memory_positions.get(&id?).copied()
    }

    /// The position of a processor in `processors`.
    pub fn processor_position(&self, id: Option<ProcId>) -> Option<u32> {
        self.processor_positions.get(&id?).copied()
    }

    /// The memory with this id.
    pub fn memory(&self, id: Option<MemId>) -> Option<&Memory> {
        self.memory_position(id).map(|position| &self.memories[position as usize])
    }

    /// The processor with this id.
    pub fn processor(&self, id: Option<ProcId>) -> Option<&Processor> {
        self.processor_position(id).map(|position| &self.processors[position as usize])
    }
}

fn log_of(logs: &[NodeLog], node: NodeId) -> Option<&NodeLog> {
    logs.binary_search_by_key(&Some(node), |log| log.file.node).ok().map(|at| &logs[at])
}
