//! Operations, joined through slices and index launches to a task and a source line.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Names, Origin, Run};
use crate::model::{ItemId, NodeId, OpId, Strings};
use crate::node::LegionLog;
use crate::store::records::{self, MultiTask, SliceOwner, Task};

/// Everything that the logs say about one operation.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// Its id.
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

/// The operations of a run.
#[derive(Debug, Default)]
pub struct Operations {
    all: Vec<Operation>,
    positions: FxHashMap<OpId, u32>,
}

impl Operations {
    pub(super) fn new(
        logs: &[LegionLog],
        first_ids: &[ItemId],
        names: &Names,
        strings: &mut Strings,
    ) -> Self {
        let mut operations = Self::default();
        let count = logs.iter().map(|log| log.row_count::<records::Operation>()).sum();
        operations.positions.reserve(count);
        for (log, &first_id) in logs.iter().zip(first_ids) {
            let node = log.node;
            for row in log.rows::<records::Operation>() {
                let Some(operation) = operations.entry(row.op_id, node) else { continue };
                let inline = log.strings.get(row.provenance_text).map(|text| strings.intern(text));
                let inline = inline.and_then(|text| names.origin_of_text(text));
                operation.kind = operation.kind.or(Some(row.kind));
                operation.parent = operation.parent.or(row.parent_id);
                operation.origin = operation.origin.or(inline).or(names.origin(row.provenance));
            }
            for row in log.rows::<MultiTask>() {
                let Some(operation) = operations.entry(row.op_id, node) else { continue };
                operation.task = Some(row.task_id);
            }
            for (row, item) in log.rows::<Task>().zip(first_id.onwards()) {
                let Some(operation) = operations.entry(row.op_id, node) else { continue };
                (operation.task, operation.variant) = (Some(row.task_id), Some(row.variant_id));
                operation.item = Some(item);
            }
            for row in log.rows::<SliceOwner>() {
                let Some(operation) = operations.entry(row.op_id, node) else { continue };
                operation.launch = operation.launch.or(row.parent_id);
            }
        }
        operations.follow_slices();
        operations
    }

    fn entry(&mut self, id: Option<OpId>, node: NodeId) -> Option<&mut Operation> {
        let id = id?;
        let position = *self.positions.entry(id).or_insert(self.all.len() as u32) as usize;
        if position == self.all.len() {
            let (kind, parent, launch, task, variant, item, origin) = Default::default();
            self.all.push(Operation {
                id,
                node,
                kind,
                parent,
                launch,
                task,
                variant,
                item,
                origin,
            });
        }
        self.all.get_mut(position)
    }

    /// Replaces each direct owner by the launch at the top of its chain, and inherits from above
    /// what an operation lacks. Every operation is visited once, so a cycle only ends a chain.
    fn follow_slices(&mut self) {
        let mut visited = vec![false; self.all.len()];
        let mut chain = Vec::new();
        let owner = |operations: &Self, at: usize| {
            operations.all[at]
                .launch
                .and_then(|id| operations.positions.get(&id))
                .map(|&p| p as usize)
        };
        for first in 0..self.all.len() {
            let mut next = Some(first);
            while let Some(at) = next.filter(|&at| !visited[at]) {
                visited[at] = true;
                chain.push(at);
                next = owner(self, at);
            }
            while let Some(at) = chain.pop() {
                let Some(above) = owner(self, at).map(|above| self.all[above]) else { continue };
                let operation = &mut self.all[at];
                operation.launch = above.launch.or(operation.launch);
                operation.parent = operation.parent.or(above.parent);
                operation.task = operation.task.or(above.task);
                operation.origin = operation.origin.or(above.origin);
            }
        }
    }

    /// The operation with this id.
    pub fn get(&self, id: Option<OpId>) -> Option<&Operation> {
        self.positions.get(&id?).map(|&position| &self.all[position as usize])
    }

    /// Every operation, in the order of the logs.
    pub fn all(&self) -> &[Operation] {
        &self.all
    }
}

impl Run {
    /// The name of the operation with this id.
    pub fn op_name(&self, id: Option<OpId>) -> Option<Cow<'_, str>> {
        self.operation_name(self.operations.get(id)?)
    }

    /// What an operation is blamed on: its source line, or else its name.
    pub fn op_label(&self, id: Option<OpId>) -> Option<Cow<'_, str>> {
        self.op_source(id).map(Cow::Borrowed).or_else(|| self.op_name(id))
    }

    /// The source line of the operation with this id.
    pub fn op_source(&self, id: Option<OpId>) -> Option<&str> {
        Some(&self.strings[self.operations.get(id)?.origin?.source])
    }
}
