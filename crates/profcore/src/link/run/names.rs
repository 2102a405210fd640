//! Finds the names of tasks, mappers, kinds of operation and source lines.
//!
//! Records refer to those by number. Any log may hold the name for a number, or none may, so the
//! names of all logs are merged, and a missing one is shown as its number: "task 7".

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::places::{Origin, Places};
use super::provenance::{self, Quoted};
use crate::link::node::program;
use crate::link::{
    Call, ChannelKey, ChannelKind, LogMetadata, Operation, RunMetadata, Work, WorkKind,
};
use crate::model::{MemId, ProcId, Strings, Sym};
use crate::storage::records::{CallKind, KindTable};

/// Of several names for one task, the one with the highest priority is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Priority {
    Placeholder,
    Given,
    Overwriting,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Names {
    kinds: FxHashMap<(KindTable, u32), Sym>,
    tasks: FxHashMap<u32, (Priority, Sym)>,
    variants: FxHashMap<(u32, u32), Sym>,
    mappers: FxHashMap<(u32, Option<ProcId>), Sym>,
    provenance_texts: FxHashMap<u64, Sym>,
    /// The program's line in each backtrace of a wait.
    wait_lines: FxHashMap<u64, Sym>,
    origins: FxHashMap<Sym, Origin>,
    /// The origins of the provenance that operations carry as text, through Legion 24.03.
    inline: FxHashMap<String, Origin>,
    /// The file and the number of each source line.
    pub source_lines: provenance::SourceLines,
    pub(super) places: Places,
}

impl Names {
    /// Merges the names in `logs`. `texts` are the provenance strings that text logs quote.
    pub(crate) fn new(logs: &[LogMetadata], mut texts: Vec<Sym>, strings: &mut Strings) -> Self {
        let (mut names, mut seen, mut inline) = (Self::default(), FxHashSet::default(), Vec::new());
        for log in logs {
            // Logs that share a vocabulary share its allocation, so it is decoded only once.
            let is_new = seen.insert(Arc::as_ptr(&log.vocabulary));
            let vocabulary = if is_new { log.vocabulary() } else { Default::default() };
            for (table, kind, name) in vocabulary.kinds {
                names.kinds.entry((table, kind)).or_insert_with(|| strings.intern(name));
            }
            names.add_tasks_and_mappers(log, strings);
            for (id, text) in vocabulary.provenance {
                names.provenance_texts.entry(id).or_insert_with(|| strings.intern(text));
            }
            for (id, line) in vocabulary.wait_lines {
                names.wait_lines.entry(id).or_insert_with(|| strings.intern(&line));
            }
            inline.extend(vocabulary.inline_provenance.iter().map(|text| strings.intern(text)));
        }
        // Legate's waits are in its own code or Python's, and its launches have the program's lines.
        if program::is_legate(&names, strings) {
            names.wait_lines.clear();
        }
        texts.extend(names.wait_lines.values());
        let mut launched = inline.clone();
        launched.extend(names.provenance_texts.values());
        for texts in [&mut launched, &mut texts] {
            texts.sort_unstable();
            texts.dedup();
        }
        let ends_at_dollar = logs.iter().all(|log| log.file.format < Some(provenance::JSON_FORMAT));
        let quoted = Quoted { launched: &launched, others: &texts };
        let found = provenance::origins(&quoted, ends_at_dollar, strings);
        (names.origins, names.source_lines) = (found.origins, found.source_lines);
        names.places = found.places;
        let origin = |text: Sym| Some((strings[text].to_owned(), *names.origins.get(&text)?));
        names.inline = inline.into_iter().filter_map(origin).collect();
        names
    }

    fn add_tasks_and_mappers(&mut self, log: &LogMetadata, strings: &mut Strings) {
        for (task, name, overwrites) in &log.tasks {
            let priority = match (name.starts_with("unnamed_task_"), overwrites) {
                (true, _) => Priority::Placeholder,
                (false, false) => Priority::Given,
                (false, true) => Priority::Overwriting,
            };
            let is_better = self.tasks.get(task).is_none_or(|&(known, _)| known < priority);
            if is_better || priority == Priority::Overwriting {
                self.tasks.insert(*task, (priority, strings.intern(name)));
            }
        }
        for (variant, name) in &log.variants {
            self.variants.entry(*variant).or_insert_with(|| strings.intern(name));
        }
        for (mapper, name) in &log.mappers {
            self.mappers.entry(*mapper).or_insert_with(|| strings.intern(name));
        }
    }

    pub(crate) fn kind(&self, table: KindTable, kind: u32) -> Option<Sym> {
        self.kinds.get(&(table, kind)).copied()
    }

    pub(crate) fn inline_origin(&self, text: &str) -> Option<Origin> {
        self.inline.get(text).copied()
    }

    /// The ids of the tasks that stand for threads outside Legion.
    pub(crate) fn outside_threads(&self, strings: &Strings) -> Arc<[u32]> {
        let outside =
            self.tasks.iter().filter(|(_, (_, name))| &strings[*name] == "External Thread");
        outside.map(|(&id, _)| id).collect()
    }

    pub(crate) fn mappers_and_tasks(&self) -> impl Iterator<Item = Sym> + Clone + '_ {
        self.mappers.values().copied().chain(self.tasks.values().map(|task| task.1))
    }

    /// The origin that a text log quotes, unless it is a library's line.
    pub(crate) fn origin_of_text(&self, text: Sym) -> Option<Origin> {
        self.origins.get(&text).copied().filter(|&origin| !self.places.is_library(origin))
    }

    /// The source lines that Legion's logs name, which are those that launched something.
    pub fn launching_lines(&self) -> FxHashSet<Sym> {
        let origins = self.provenance_texts.values().filter_map(|&text| self.origin_of_text(text));
        origins.map(|origin| origin.source).collect()
    }

    /// The line at which the program waited, if the backtrace with this id has it.
    pub(crate) fn wait_origin(&self, backtrace: u64) -> Option<Origin> {
        self.origin_of_text(*self.wait_lines.get(&backtrace)?)
    }

    /// The origin that a provenance id stands for, which may be a library's line.
    pub fn origin(&self, provenance: u64) -> Option<Origin> {
        self.origins
            .get(self.provenance_texts.get(&provenance).filter(|_| provenance != 0)?)
            .copied()
    }
}

impl RunMetadata {
    /// What people call a channel: "node 0 system 0 → node 1 system 0".
    pub fn channel_name(&self, key: &ChannelKey) -> String {
        let name = |id: Option<MemId>| {
            self.machine.memory(id).map_or("?", |memory| &self.strings[memory.name])
        };
        let (src, dst, node) = (name(key.src), name(key.dst), key.node);
        match key.kind {
            ChannelKind::Copy if key.src.or(key.dst).is_none() => {
                format!("node {node} unplaced copies")
            }
            ChannelKind::Copy => format!("{src} → {dst}"),
            ChannelKind::Fill if key.dst.is_none() => format!("node {node} unplaced fills"),
            ChannelKind::Fill => format!("fill → {dst}"),
            ChannelKind::Gather => format!("gather → {dst}"),
            ChannelKind::Scatter => format!("{src} → scatter"),
            ChannelKind::GatherScatter => format!("node {node} gather-scatter"),
            ChannelKind::Partition => format!("node {node} partitioning"),
        }
    }

    /// The name of a numbered kind.
    pub fn kind_name(&self, table: KindTable, kind: u32) -> Cow<'_, str> {
        let what = ["meta task", "operation kind", "mapper call", "runtime call"][table as usize];
        let name = self.strings.get(self.names.kind(table, kind));
        name.map_or_else(|| format!("{what} {kind}").into(), Cow::Borrowed)
    }

    /// The name of one implementation of a task.
    pub fn variant_name(&self, task: u32, variant: u32) -> Option<&str> {
        self.strings.get(self.names.variants.get(&(task, variant)).copied())
    }

    /// The best name for a task: its own, else its variant's, else its number.
    pub fn task_name(&self, task: u32, variant: Option<u32>) -> Cow<'_, str> {
        let own =
            self.names.tasks.get(&task).map(|&(priority, name)| (priority, &self.strings[name]));
        let name = match own {
            Some((Priority::Given | Priority::Overwriting, name)) => Some(name),
            _ => variant.and_then(|id| self.variant_name(task, id)).or(own.map(|own| own.1)),
        };
        name.map_or_else(|| format!("task {task}").into(), Cow::Borrowed)
    }

    /// The name of a task or meta task.
    pub fn work_name(&self, work: &Work) -> Cow<'_, str> {
        match work.kind {
            WorkKind::Profiler => "Profiler".into(),
            WorkKind::Meta | WorkKind::Message => self.kind_name(KindTable::Meta, work.code),
            _ => self.task_name(work.code, Some(work.variant)),
        }
    }

    /// The name of a call.
    pub fn call_name(&self, call: &Call) -> Cow<'_, str> {
        match call.kind {
            CallKind::Mapper => self.kind_name(KindTable::MapperCall, call.code as u32),
            CallKind::Runtime => self.kind_name(KindTable::RuntimeCall, call.code as u32),
            _ => match self.names.origin(call.code) {
                Some(origin) => self.strings[origin.source].into(),
                None => format!("range {}", call.code).into(),
            },
        }
    }

    /// The name of the mapper that a call went to.
    pub fn mapper_name(&self, call: &Call) -> Option<Cow<'_, str>> {
        let mapper = call.mapper?;
        let name = self.strings.get(self.names.mappers.get(&mapper).copied());
        Some(name.map_or_else(|| format!("mapper {}", mapper.0).into(), Cow::Borrowed))
    }

    /// The name of an operation: its task's, or else its kind's.
    pub fn operation_name(&self, operation: &Operation) -> Option<Cow<'_, str>> {
        match (operation.task, operation.kind) {
            (Some(task), _) => Some(self.task_name(task, operation.variant)),
            (None, kind) => kind.map(|kind| self.kind_name(KindTable::Operation, kind)),
        }
    }
}
