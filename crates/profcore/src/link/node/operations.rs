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
use crate::model::{ItemId, NodeId, OpId, Span, Sym, Times};
use crate::storage::records::{self, MultiTask, SliceOwner, Task};
use crate::storage::{Pages, Row};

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

impl Operation {
    /// Its columns in [`Pages`], where it takes about 15% of its size. 0 stands for none.
    fn columns(&self) -> [u64; 12] {
        let number = |number: Option<u32>| number.map_or(0, |it| u64::from(it) + 1);
        let (origin, op) = (self.origin, |id: Option<OpId>| id.map_or(0, OpId::bits));
        [
            self.id.bits(),
            self.node.0.into(),
            number(self.kind),
            op(self.parent),
            op(self.launch),
            number(self.task),
            number(self.variant),
            self.item.map_or(0, |item| item.0 + 1),
            origin.map_or(0, |it| it.provenance.bits()),
            origin.map_or(0, |it| it.source.bits()),
            origin.map_or(0, |it| usize::from(it.stack) as u64),
            origin.and_then(|it| it.call).map_or(0, |call| usize::from(call) as u64 + 1),
        ]
    }
}

impl Row for Option<Operation> {
    #[inline(always)]
    fn from_columns(column: impl Fn(usize) -> u64) -> Self {
        let number = |bits: u64| bits.checked_sub(1).map(|it| it as u32);
        let (stack, call) = (column(10) as usize, (column(11) as usize).checked_sub(1));
        let origin = Sym::from_bits(column(8)).zip(Sym::from_bits(column(9)));
        let (stack, call) = (stack.into(), call.map(Into::into));
        Some(Operation {
            id: OpId::new(column(0))?,
            node: NodeId(column(1) as u32),
            kind: number(column(2)),
            parent: OpId::new(column(3)),
            launch: OpId::new(column(4)),
            task: number(column(5)),
            variant: number(column(6)),
            item: column(7).checked_sub(1).map(ItemId),
            origin: origin.map(|(provenance, source)| Origin { provenance, source, stack, call }),
        })
    }
}

/// The operations that one node refers to.
#[derive(Debug, Default)]
pub struct Operations {
    all: Pages,
    positions: ByOperation<u32>,
    /// When the tasks ran that other nodes logged.
    ran_elsewhere: FxHashMap<ItemId, Span>,
    /// Those that only other nodes' messages refer to.
    remote: OnceLock<FxHashMap<OpId, Operation>>,
}

impl Operations {
    pub(crate) fn new(logs: &[LogView], metadata: &RunMetadata, node: NodeId) -> Self {
        let names = &metadata.names;
        let count = |log: &LogView| log.count::<records::Operation>() + log.count::<SliceOwner>();
        let capacity: usize = logs.iter().map(count).sum();
        let own: usize = logs.iter().filter(|log| log.is_own()).map(count).sum();
        // It refers to at least 25% of the run's operations, if each node has as many as it has.
        let positions = match own * metadata.nodes_expected as usize <= 4 * capacity {
            true => ByOperation::of_all_nodes(capacity),
            false => ByOperation::new(metadata, node, capacity),
        };
        let mut operations = Collected { all: Vec::with_capacity(capacity), positions };
        let mut ran_elsewhere = FxHashMap::default();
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
                    ran_elsewhere.extend(Some(item).zip(span));
                }
            });
            log.each(|_, row: SliceOwner| {
                let Some(operation) = operations.entry(row.op_id, range.id) else { return };
                operation.launch = operation.launch.or(row.parent_id);
            });
        }
        operations.follow_slices();
        let all = Pages::of(&operations.all, Operation::columns);
        Self { all, positions: operations.positions, ran_elsewhere, remote: OnceLock::new() }
    }

    /// Replaces each origin that is a library's line by its launch's in `own_lines`, or by none.
    pub(super) fn replace_library_lines(
        &mut self,
        places: &Places,
        own_lines: &FxHashMap<OpId, Origin>,
    ) {
        let mut all = Vec::from_iter(self.all());
        for operation in &mut all {
            if operation.origin.is_some_and(|origin| places.is_library(origin)) {
                operation.origin =
                    own_lines.get(&operation.launch.unwrap_or(operation.id)).copied();
            }
        }
        self.all = Pages::of(&all, Operation::columns);
    }

    #[inline(always)]
    pub fn get(&self, id: Option<OpId>) -> Option<Operation> {
        match self.positions.get(id?) {
            Some(position) => self.all.row(position as usize),
            None => self.remote(id?).copied(),
        }
    }

    #[inline(never)]
    fn remote(&self, id: OpId) -> Option<&Operation> {
        self.remote.get()?.get(&id)
    }

    /// Adds the operations that only other nodes' messages refer to. A second call adds nothing.
    pub fn add_remote(&self, remote: impl IntoIterator<Item = Operation>) {
        let new = remote.into_iter().filter(|one| self.positions.get(one.id).is_none());
        self.remote.get_or_init(|| new.map(|one| (one.id, one)).collect());
    }

    /// Every operation, in the order of the logs.
    pub fn all(&self) -> impl Iterator<Item = Operation> {
        self.all.rows::<Option<Operation>>().flatten()
    }
}

/// The operations while their rows are collected.
struct Collected {
    all: Vec<Operation>,
    positions: ByOperation<u32>,
}

impl Collected {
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
        self.operation_name(&self.operations.get(id)?)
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
