//! One node's part of a run: its log, joined to what it refers to in the others.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;

use crate::link::remote::{Key, Keys, LogView, RemoteRows, TableSet};
use crate::link::{
    Inbox, Instance, Instances, Layouts, LegionLog, Node, Operations, RunMetadata, ShuffleMessage,
    Transfer, Work,
};
use crate::model::{Cache, EventId, ItemId, NodeId, OpId};
use crate::storage::records::{
    self, Call, InstDimension, InstField, InstRegion, InstSpaces, Kind, Meta, MultiTask,
    SliceOwner, Task, Timeline, TransferField, Usage,
};
use crate::storage::{BlobStore, NodeLog, RawRow, Row};

/// What every question needs of other logs: operations and instances.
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
        let (key, lead) = match table {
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
        [key, lead, None]
    }

    fn mentions(log: &NodeLog, mut visit: impl FnMut(Option<Key>)) {
        (log.rows::<Meta>().map(|row| row.op_id))
            .chain(log.rows::<Call>().map(|row| row.op_id))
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

/// The run as one node sees it. In all else it is the run's [`RunMetadata`].
#[derive(Debug)]
pub struct LinkedNode {
    /// Its log.
    pub node: Node,
    /// The operations that its log refers to.
    pub operations: Operations,
    /// The instances that its log holds or refers to.
    pub instances: Instances,
    common: Arc<RunMetadata>,
    inbox: Arc<Inbox>,
    blobs: Arc<BlobStore>,
    figures: Cache,
}

impl Deref for LinkedNode {
    type Target = RunMetadata;

    #[inline]
    fn deref(&self) -> &RunMetadata {
        &self.common
    }
}

impl LinkedNode {
    pub(crate) fn new(
        log: LegionLog,
        common: Arc<RunMetadata>,
        inbox: Arc<Inbox>,
        blobs: Arc<BlobStore>,
    ) -> Self {
        let (position, borrowed) =
            (common.owner(log.node), RemoteRows::new::<Links>(&inbox, &blobs));
        let logs = borrowed.beside(LogView::whole(position, &log));
        let outside_threads = common.names.outside_threads(&common.strings);
        let (node, (operations, instances)) = rayon::join(
            || Node::new(log.clone(), common.members[position].first_id, outside_threads),
            || {
                rayon::join(
                    || Operations::new(&logs, &common, log.node),
                    || Instances::new(&logs, &common),
                )
            },
        );
        Self { node, operations, instances, common, inbox, blobs, figures: Cache::default() }
    }

    /// The part of a run that its text logs hold: `allocations`, and an empty Legion log.
    pub(crate) fn of_texts(
        allocations: Instances,
        common: Arc<RunMetadata>,
        blobs: Arc<BlobStore>,
    ) -> Self {
        let log = LegionLog { node: NodeId(0), records: Arc::new(NodeLog::new("")) };
        let node = Node::new(log, common.first_allocation, Arc::default());
        let (operations, inbox, figures) = Default::default();
        Self { node, operations, instances: allocations, common, inbox, blobs, figures }
    }

    /// The figure of type `T`, which `measure` computes the first time.
    #[inline]
    pub(crate) fn figure<T: Any + Send + Sync>(&self, measure: impl FnOnce(&Self) -> T) -> &T {
        self.figures.get(|| measure(self))
    }

    /// The mail that it got of one type, in the order of the senders.
    pub(crate) fn mail<M: ShuffleMessage>(&self) -> impl Iterator<Item = M> {
        self.inbox.open(&self.blobs)
    }

    /// What its instances hold. Other logs have their say once
    /// [`Run::lend_layouts`](super::Run::lend_layouts) has been called.
    pub fn layouts(&self) -> &Layouts {
        self.figure(|run| {
            let borrowed = RemoteRows::new::<Layouts>(&run.inbox, &run.blobs);
            Layouts::new(&borrowed.beside(LogView::whole(run.owner(run.node.id), &run.node.log)))
        })
    }

    /// Its task or meta task with this id.
    #[inline]
    pub fn work_with_id(&self, id: ItemId) -> Option<Work<'_>> {
        let row = id.after(self.node.first_id).filter(|&row| row < self.node.work_count());
        row.map(|row| self.node.work_at(row))
    }

    /// Its tasks and meta tasks in the window.
    pub fn work(&self) -> impl Iterator<Item = Work<'_>> {
        self.node.work().filter(|work| self.window.keeps(work.extent()))
    }

    /// Its application tasks in the window.
    pub fn tasks(&self) -> impl Iterator<Item = Work<'_>> {
        self.node.tasks().filter(|task| self.window.keeps(task.extent()))
    }

    /// Its copies, fills and partitioning operations in the window.
    pub fn transfers(&self) -> impl Iterator<Item = Transfer<'_>> {
        self.node.transfers().filter(|transfer| self.window.keeps(transfer.times.span))
    }

    /// Its own instances that are alive in the window.
    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.instances.own().iter().filter(|instance| self.window.keeps(instance.times.span))
    }
}
