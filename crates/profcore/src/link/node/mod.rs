//! One loaded node: its log, and the joins that need no other file.
//!
//! A log can hold millions of rows, so they stay packed as they were read, and a node only adds
//! indexes to them. `Work`, `Call` and `Transfer` are built from a row each time one is needed.

pub(super) mod by_operation;
pub(super) mod calls;
pub(super) mod children;
pub(super) mod geometry;
pub(super) mod instances;
pub(super) mod item;
pub(super) mod layouts;
mod library_launches;
pub(super) mod linked;
pub(super) mod log_metadata;
pub(super) mod messages;
pub(super) mod operations;
pub(super) mod program;
pub(super) mod transfers;
pub(super) mod uses;
pub(super) mod work;

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use self::children::Children;
use self::work::Wait;
use crate::model::{ItemId, Nanos, NodeId};
use crate::storage::NodeLog;
use crate::storage::records::{self, Calibration};

/// A Legion log, with the node that wrote it.
#[derive(Clone, Debug)]
pub struct LegionLog {
    pub node: NodeId,
    pub records: Arc<NodeLog>,
}

impl Deref for LegionLog {
    type Target = NodeLog;

    #[inline]
    fn deref(&self) -> &NodeLog {
        &self.records
    }
}

impl LegionLog {
    /// How far its clock had run ahead at shutdown.
    pub fn calibration_error(&self) -> Option<Nanos> {
        self.rows::<Calibration>().next().map(|row| row.calibration_err)
    }

    /// Whether it has work, but ends before the shutdown that its format would log.
    pub fn is_cut_short(&self) -> bool {
        !self.is_startup_only() && self.file.count("CalibrationErr") == Some(0)
    }
}

/// A node's log with its own joins made.
///
/// Its items are numbered from `first_id`: tasks, then meta tasks, then calls, then transfers.
#[derive(Debug)]
pub struct LocalNode {
    pub id: NodeId,
    pub log: LegionLog,
    pub first_id: ItemId,
    /// The ids of the tasks that only stand for a thread outside Legion.
    outside_threads: Arc<[u32]>,
    /// The waits of each row of work, in order of time.
    waits: Children<Wait>,
    /// For each call, the row of the work that made it. It is filled on first use.
    callers: OnceLock<Vec<Option<u32>>>,
    /// Rows of `TransferField`, grouped by transfer.
    fields: Children<u32>,
}

impl LocalNode {
    pub(crate) fn new(log: LegionLog, first_id: ItemId, outside_threads: Arc<[u32]>) -> Self {
        let (waits, fields) = (work::join_waits(&log), transfers::join_fields(&log));
        let callers = OnceLock::new();
        Self { id: log.node, log, first_id, outside_threads, waits, callers, fields }
    }

    pub fn path(&self) -> &str {
        &self.log.file.path
    }

    /// The number of its application tasks.
    pub fn task_count(&self) -> usize {
        self.log.row_count::<records::Task>()
    }

    /// The number of its tasks and meta tasks.
    pub fn work_count(&self) -> usize {
        self.task_count() + self.log.row_count::<records::Meta>()
    }

    /// The number of its copies, fills and partitioning operations.
    pub fn transfer_count(&self) -> usize {
        self.log.row_count::<records::Transfer>()
    }

    pub fn first_call_id(&self) -> ItemId {
        self.first_id.plus(self.work_count())
    }

    pub fn first_transfer_id(&self) -> ItemId {
        self.first_call_id().plus(self.log.row_count::<records::Call>())
    }

    /// The ids of its tasks, meta tasks, calls and transfers.
    pub fn item_ids(&self) -> impl Iterator<Item = ItemId> + use<> {
        (self.first_id.0..self.first_transfer_id().plus(self.transfer_count()).0).map(ItemId)
    }
}
