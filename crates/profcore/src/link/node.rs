//! One loaded node: its log, and the joins that need no other file.

use std::sync::Arc;

use super::children::Children;
use super::work::Wait;
use super::{calls, transfers, work};
use crate::model::{ItemId, NodeId};
use crate::read::{NodeLog, records};

/// A node's log with its own joins made.
///
/// Its items are numbered from `first_id`: tasks, then meta tasks, then calls, then transfers.
#[derive(Debug)]
pub struct Node {
    /// The node's number.
    pub id: NodeId,
    /// Its records.
    pub log: NodeLog,
    /// The id of its first item.
    pub first_id: ItemId,
    /// The ids of the tasks that only stand for a thread outside Legion.
    pub(super) outside_threads: Arc<[u32]>,
    /// Grouped by row of work, each group in order of time.
    pub(super) waits: Children<Wait>,
    /// For each call, the row of the work that made it.
    pub(super) callers: Vec<Option<u32>>,
    /// Rows of `TransferField`, grouped by transfer.
    pub(super) fields: Children<u32>,
}

/// A log's waits by their work, and its fields by their transfer.
pub(super) type Joins = (Children<Wait>, Children<u32>);

pub(super) fn joins(log: &NodeLog) -> Joins {
    (work::join_waits(log), transfers::join_fields(log))
}

impl Node {
    pub(super) fn new(
        log: NodeLog,
        (waits, fields): Joins,
        first_id: ItemId,
        outside_threads: Arc<[u32]>,
    ) -> Self {
        let mut node = Self {
            id: log.file.node.unwrap_or(0),
            waits,
            fields,
            callers: Vec::new(),
            log,
            first_id,
            outside_threads,
        };
        node.callers = calls::find_callers(&node);
        node
    }

    /// The path of its log.
    pub fn path(&self) -> &str {
        &self.log.file.path
    }

    /// The runtime's debugging and checking modes that were on.
    pub fn slow_modes(&self) -> Vec<&'static str> {
        let modes = self.log.rows::<records::RuntimeConfig>().take(1).flat_map(|config| {
            [
                ("debug", config.debug),
                ("spy", config.spy),
                ("gc", config.gc),
                ("inorder", config.inorder),
                ("safe_mapper", config.safe_mapper),
                ("safe_runtime", config.safe_runtime),
                ("safe_ctrlrepl", config.safe_ctrlrepl),
                ("part_checks", config.part_checks),
                ("bounds_checks", config.bounds_checks),
                ("resilient", config.resilient),
            ]
        });
        modes.filter(|&(_, on)| on).map(|(name, _)| name).collect()
    }

    /// The number of its tasks and meta tasks.
    pub fn work_count(&self) -> usize {
        work_count(&self.log)
    }

    /// The number of its copies, fills and partitioning operations.
    pub fn transfer_count(&self) -> usize {
        self.log.row_count::<records::Transfer>()
    }

    /// The id of its first call.
    pub fn first_call_id(&self) -> ItemId {
        self.first_id + self.work_count() as u64
    }

    /// The id of its first transfer.
    pub fn first_transfer_id(&self) -> ItemId {
        self.first_call_id() + self.log.row_count::<records::Call>() as u64
    }
}

pub(super) fn work_count(log: &NodeLog) -> usize {
    log.row_count::<records::Task>() + log.row_count::<records::Meta>()
}

/// Each log's first item id, and the first id after them all.
pub(super) fn first_ids(logs: &[NodeLog]) -> (Vec<ItemId>, ItemId) {
    let mut next = 0;
    let first = |log: &NodeLog| {
        let items = work_count(log)
            + log.row_count::<records::Call>()
            + log.row_count::<records::Transfer>();
        next += items as u64;
        next - items as u64
    };
    (logs.iter().map(first).collect(), next)
}

pub(super) fn find(nodes: &[Node], id: NodeId) -> Option<&Node> {
    nodes.binary_search_by_key(&id, |node| node.id).ok().map(|index| &nodes[index])
}
