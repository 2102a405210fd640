//! Whether a node's loop is traced, and whether the trace is replayed.
//!
//! A trace leaves operations of its own in each step. A replay skips the mapper, so a task that ran
//! with no call of `map_task` was replayed. Legion may also find a trace by itself.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::RuntimeWork;
use super::items::Items;
use super::sample::Sample;
use crate::storage::records::{Call, CallKind, KindTable, Operation};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tracing {
    #[default]
    Untraced,
    /// The dependence analysis is remembered, but each task is still mapped.
    Traced,
    Replayed,
}

impl Tracing {
    pub fn new(items: &Items, sample: &Sample) -> Self {
        let (node, mut names) = (items.node, FxHashMap::default());
        let mut is_named = |table, kind, word| {
            *names
                .entry((table, kind))
                .or_insert_with(|| node.kind_name(table, kind).starts_with(word))
        };
        let log = &node.local.log;
        let traces =
            log.rows::<Operation>().filter(|row| is_named(KindTable::Operation, row.kind, "Trace"));
        let traces = traces.count();
        if traces == 0 {
            return Self::Untraced;
        }
        let calls = log.rows::<Call>().filter(|row| row.record == CallKind::Mapper);
        let calls = calls.filter(|row| is_named(KindTable::MapperCall, row.kind, "map_task"));
        let mapped: FxHashSet<_> = calls.map(|row| row.op_id).collect();
        let tasks = items.tasks().map(|(_, task)| task);
        let tasks = tasks.filter(|it| it.span.start >= sample.work.span.start);
        if items.meta_kinds.values().any(|&work| work == RuntimeWork::Replay)
            && 2 * tasks.clone().filter(|it| mapped.contains(&it.op)).count() < tasks.count()
        {
            Self::Replayed
        } else if 2 * traces
            >= sample.work.steps.map_or(node.program().launches.len() / 4, |it| it.count)
        {
            Self::Traced
        } else {
            Self::Untraced
        }
    }
}
