//! One node's part of a run: its log, joined to what it refers to in the others.

use std::ops::Deref;
use std::sync::Arc;

use super::library_launches;
use crate::link::remote::{Key, Keys, LogView, RemoteRows, TableSet};
use crate::link::{
    Instance, Instances, LegionLog, LocalNode, Operations, RunMetadata, Transfer, Work,
};
use crate::model::{Cache, EventId, ItemId, NodeId, OpId, in_parallel};
use crate::storage::records::{
    self, Call, InstDimension, InstField, InstRegion, InstSpaces, Kind, Meta, MultiTask,
    SliceOwner, Task, Timeline, TransferField, Usage,
};
use crate::storage::{NodeLog, RawRow, Row};

/// The rows of other logs that every [`LinkedNode`] needs: those about operations and instances.
pub struct Links;

impl TableSet for Links {
    const TABLES: &[Kind] = &[
        Kind::Operation,
        Kind::MultiTask,
        Kind::SliceOwner,
        Kind::Task,
        Kind::Timeline,
        Kind::InstRegion,
        Kind::InstSpaces,
    ];

    fn keys(table: Kind, row: &RawRow) -> Keys {
        let (column, op) = (|column| row[column], |id: Option<OpId>| id.map(Key::Operation));
        let instance = |uid: Option<EventId>| uid.map(Key::Instance);
        let (key, referenced) = match table {
            Kind::Operation => (op(records::Operation::from_columns(column).op_id), None),
            Kind::MultiTask => (op(MultiTask::from_columns(column).op_id), None),
            Kind::Task => (op(Task::from_columns(column).op_id), None),
            Kind::SliceOwner => {
                let SliceOwner { op_id, parent_id } = Row::from_columns(column);
                (op(op_id), op(parent_id))
            }
            Kind::Timeline => {
                let Timeline { inst_uid, op_id, .. } = Row::from_columns(column);
                (instance(inst_uid), op(op_id))
            }
            Kind::InstRegion => (instance(InstRegion::from_columns(column).inst_uid), None),
            _ => (instance(InstSpaces::from_columns(column).inst_uid), None),
        };
        [key, referenced, None]
    }

    fn mentions(log: &NodeLog, run: &RunMetadata, mut visit: impl FnMut(Option<Key>)) {
        // Work for another node's operation counts for no launch here, and only its details name it.
        if run.has_detail {
            log.rows::<Meta>().for_each(|row| visit(row.op_id.map(Key::Operation)));
        }
        (log.rows::<Call>().map(|row| row.op_id))
            .chain(log.rows::<records::Transfer>().map(|row| row.op_id))
            .chain(log.rows::<Usage>().map(|row| row.op_id))
            .for_each(|op| visit(op.map(Key::Operation)));
        (log.rows::<Usage>().map(|row| row.inst_uid))
            .chain(log.rows::<TransferField>().map(|row| row.src_inst))
            .chain(log.rows::<TransferField>().map(|row| row.dst_inst))
            .chain(log.rows::<InstField>().map(|row| row.inst_uid))
            .chain(log.rows::<InstDimension>().map(|row| row.inst_uid))
            .for_each(|uid| visit(uid.map(Key::Instance)));
    }
}

/// One node's records with their joins. It dereferences to the [`RunMetadata`].
#[derive(Debug)]
pub struct LinkedNode {
    /// Its log, with the joins that need no other.
    pub local: LocalNode,
    /// The operations that its log refers to.
    pub operations: Operations,
    /// The instances that its log holds or refers to.
    pub instances: Instances,
    /// The results of analyses of this node, for as long as it stays in memory.
    pub cache: Cache,
    metadata: Arc<RunMetadata>,
}

impl Deref for LinkedNode {
    type Target = RunMetadata;

    #[inline]
    fn deref(&self) -> &RunMetadata {
        &self.metadata
    }
}

impl LinkedNode {
    pub(crate) fn new(log: &LegionLog, metadata: Arc<RunMetadata>, remote: RemoteRows) -> Self {
        let position = metadata.owner(log.node);
        let logs = remote.with_own(LogView::own(position, log));
        let outside_threads = metadata.names.outside_threads(&metadata.strings);
        let first_id = metadata.node_ranges[position].first_id;
        in_parallel! {
            let local = LocalNode::new(log.clone(), first_id, outside_threads);
            let operations = Operations::new(&logs, &metadata, log.node);
            let instances = Instances::new(&logs, &metadata);
        }
        let mut node = Self { local, operations, instances, cache: Cache::default(), metadata };
        let is_library = |origin| node.places().is_library(origin);
        if node.operations.all().any(|operation| operation.origin.is_some_and(is_library)) {
            let own_lines = library_launches::own_lines(&node);
            node.operations.replace_library_lines(node.metadata.places(), &own_lines);
        }
        node
    }

    /// The part of a run that its text logs hold: `allocations`, and an empty Legion log.
    pub(crate) fn of_texts(allocations: Instances, metadata: Arc<RunMetadata>) -> Self {
        let log = LegionLog { node: NodeId(0), records: Arc::new(NodeLog::new("")) };
        let local = LocalNode::new(log, metadata.first_allocation, Arc::default());
        let (operations, cache) = Default::default();
        Self { local, operations, instances: allocations, cache, metadata }
    }

    /// Its task or meta task with this id.
    #[inline(always)]
    pub fn work_with_id(&self, id: ItemId) -> Option<Work<'_>> {
        let row = id.after(self.local.first_id).filter(|&row| row < self.local.work_count())?;
        Some(self.local.work_at(row))
    }

    /// Its tasks and meta tasks in the window.
    pub fn work(&self) -> impl Iterator<Item = Work<'_>> {
        self.local.work().filter(|work| self.window.keeps(work.extent()))
    }

    /// Its application tasks in the window.
    pub fn tasks(&self) -> impl Iterator<Item = Work<'_>> {
        self.local.tasks().filter(|task| self.window.keeps(task.extent()))
    }

    /// Its copies, fills and partitioning operations in the window.
    pub fn transfers(&self) -> impl Iterator<Item = Transfer<'_>> {
        self.local.transfers().filter(|transfer| self.window.keeps(transfer.times.span))
    }

    /// Its own instances that are alive in the window.
    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.instances.own().iter().filter(|instance| self.window.keeps(instance.times.span))
    }
}
