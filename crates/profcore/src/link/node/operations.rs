//! Collects what the logs say about each operation, above all its task and its source line.
//!
//! An index launch runs one task on many points. Legion splits it into slices, maybe several times
//! and across nodes, and gives each slice and each point an operation id of its own. Only the
//! launch has the source line. So each point follows its chain of slices up to the launch, and
//! inherits what it lacks.

use std::borrow::Cow;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::link::remote::LogView;
use crate::link::{ByOperation, LinkedNode, Origin, Places, RunMetadata};
use crate::model::{ItemId, NodeId, OpId, Span, Times};
use crate::storage::records::{self, MultiTask, SliceOwner, Task};

/// Everything that the logs say about one operation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Operation {
    pub id: OpId,
    /// The first node whose log mentions it.
    pub node: NodeId,
    /// Its number in the table of operation kinds.
    pub kind: Option<u32>,
    /// The task that issued it.
    pub parent: Option<OpId>,
    /// For a point task or a slice, the index launch that it is part of.
    pub launch: Option<OpId>,
    /// The task that it runs.
    pub task: Option<u32>,
    /// The implementation that ran.
    pub variant: Option<u32>,
    /// The execution of that task.
    pub item: Option<ItemId>,
    /// Its source line, or its launch's.
    pub origin: Option<Origin>,
}

/// The operations that one node refers to.
#[derive(Debug, Default)]
pub struct Operations {
    all: Vec<Operation>,
    positions: ByOperation<u32>,
    /// When the tasks ran that other nodes logged.
    ran_elsewhere: FxHashMap<ItemId, Span>,
    /// Those that only other nodes' messages refer to.
    remote: OnceLock<FxHashMap<OpId, Operation>>,
}

impl Operations {
    pub(crate) fn new(logs: &[LogView], metadata: &RunMetadata, node: NodeId) -> Self {
        let names = &metadata.names;
        let count: usize = logs.iter().map(|log| log.count::<records::Operation>()).sum();
        let capacity = count + logs.iter().map(|log| log.count::<SliceOwner>()).sum::<usize>();
        let positions = ByOperation::new(metadata, node, capacity);
        let mut operations =
            Self { all: Vec::with_capacity(capacity), positions, ..Self::default() };
        for log in logs {
            let range = metadata.node_ranges[log.position];
            log.each(|_, row: records::Operation| {
                let Some(operation) = operations.entry(row.op_id, range.id) else { return };
                let inline = log.strings.get(row.provenance_text);
                let inline = inline.and_then(|text| names.inline_origin(text));
                operation.kind = operation.kind.or(Some(row.kind));
                operation.parent = operation.parent.or(row.parent_id);
                operation.origin = operation.origin.or(inline).or(names.origin(row.provenance));
            });
            log.each(|_, row: MultiTask| {
                let Some(operation) = operations.entry(row.op_id, range.id) else { return };
                operation.task = Some(row.task_id);
            });
            log.each(|at, row: Task| {
                let Some(operation) = operations.entry(row.op_id, range.id) else { return };
                let item = range.first_id.plus(at);
                (operation.task, operation.variant) = (Some(row.task_id), Some(row.variant_id));
                operation.item = Some(item);
                if !log.is_own() {
                    let span = Times::new(row.create, row.ready, row.start, row.stop).span;
                    operations.ran_elsewhere.extend(Some(item).zip(span));
                }
            });
            log.each(|_, row: SliceOwner| {
                let Some(operation) = operations.entry(row.op_id, range.id) else { return };
                operation.launch = operation.launch.or(row.parent_id);
            });
        }
        operations.all.shrink_to_fit();
        operations.follow_slices();
        operations
    }

    fn entry(&mut self, id: Option<OpId>, node: NodeId) -> Option<&mut Operation> {
        let id = id?;
        let position = *self.positions.entry(id, || self.all.len() as u32) as usize;
        if position == self.all.len() {
            let (kind, parent, launch, task, variant, item, origin) = Default::default();
            let new = Operation { id, node, kind, parent, launch, task, variant, item, origin };
            self.all.push(new);
        }
        self.all.get_mut(position)
    }

    /// Replaces each `launch` by the top of its chain, and fills in what an operation lacks from
    /// there. Every operation is visited once, so a cycle in a damaged log only ends a chain.
    fn follow_slices(&mut self) {
        let mut visited = vec![false; self.all.len()];
        let mut chain = Vec::new();
        let slice_of = |operations: &Self, at: usize| {
            Some(operations.positions.get(operations.all[at].launch?)? as usize)
        };
        for first in 0..self.all.len() {
            let mut next = Some(first);
            while let Some(at) = next.filter(|&at| !visited[at]) {
                visited[at] = true;
                chain.push(at);
                next = slice_of(self, at);
            }
            while let Some(at) = chain.pop() {
                let Some(above) = slice_of(self, at).map(|above| self.all[above]) else { continue };
                let operation = &mut self.all[at];
                operation.launch = above.launch.or(operation.launch);
                operation.parent = operation.parent.or(above.parent);
                operation.task = operation.task.or(above.task);
                operation.origin = operation.origin.or(above.origin);
            }
        }
    }

    /// Replaces each origin that is a library's line by its launch's in `own_lines`, or by none.
    pub(super) fn replace_library_lines(
        &mut self,
        places: &Places,
        own_lines: &FxHashMap<OpId, Origin>,
    ) {
        for operation in &mut self.all {
            if operation.origin.is_some_and(|origin| places.is_library(origin)) {
                operation.origin =
                    own_lines.get(&operation.launch.unwrap_or(operation.id)).copied();
            }
        }
    }

    #[inline]
    pub fn get(&self, id: Option<OpId>) -> Option<&Operation> {
        let own = self.positions.get(id?).map(|position| &self.all[position as usize]);
        own.or_else(|| self.remote.get()?.get(&id?))
    }

    /// Adds the operations that only other nodes' messages refer to. A second call adds nothing.
    pub fn add_remote(&self, remote: impl IntoIterator<Item = Operation>) {
        let new = remote.into_iter().filter(|one| self.positions.get(one.id).is_none());
        self.remote.get_or_init(|| new.map(|one| (one.id, one)).collect());
    }

    /// Every operation, in the order of the logs.
    pub fn all(&self) -> &[Operation] {
        &self.all
    }
}

impl LinkedNode {
    /// An empty table of values for its operations.
    pub fn by_operation<T: Copy>(&self) -> ByOperation<T> {
        ByOperation::new(self, self.local.id, self.operations.all.len())
    }

    /// The execution of the task that an operation runs, with when it ran.
    #[inline]
    pub fn execution(&self, id: Option<OpId>) -> Option<(ItemId, Span)> {
        let item = self.operations.get(id)?.item?;
        let elsewhere = || self.operations.ran_elsewhere.get(&item).copied();
        Some((item, self.work_with_id(item).map_or_else(elsewhere, |task| task.times.span)?))
    }

    /// The name of the operation with this id.
    pub fn op_name(&self, id: Option<OpId>) -> Option<Cow<'_, str>> {
        self.operation_name(self.operations.get(id)?)
    }

    /// What an operation is blamed on: its source line, or else its name.
    pub fn op_label(&self, id: Option<OpId>) -> Option<Cow<'_, str>> {
        self.op_source(id).map(Cow::Borrowed).or_else(|| self.op_name(id))
    }

    /// Where in the program the operation with this id comes from.
    #[inline]
    pub fn origin(&self, id: Option<OpId>) -> Option<Origin> {
        self.operations.get(id)?.origin
    }

    /// The source line of the operation with this id.
    pub fn op_source(&self, id: Option<OpId>) -> Option<&str> {
        Some(&self.strings[self.operations.get(id)?.origin?.source])
    }
}
