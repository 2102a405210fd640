//! The facts about the whole run that every task is given: the loaded nodes, the names, the machine
//! and the window.
//!
//! It also numbers the items. The ids go first to each node's tasks, calls and transfers, node by
//! node, then to each node's instances, and last to the allocations in text logs. So a binary
//! search finds the node of any id.

use serde::{Deserialize, Serialize};

use crate::link::remote::Key;
use crate::link::{LegateLog, LineSamples, LogMetadata, Machine, Names};
use crate::model::{ItemId, MemoryIndex, NodeId, OpId, Span, Strings, Window};

/// A loaded node, with the first ids of its items.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NodeRange {
    pub id: NodeId,
    /// The id of its first task, meta task, call or transfer.
    pub first_id: ItemId,
    /// The id of its first instance.
    pub first_instance: ItemId,
}

/// The facts of a run that do not grow with its nodes' logs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunMetadata {
    /// The loaded nodes, in order.
    pub node_ranges: Vec<NodeRange>,
    /// The id of the first allocation in a text log.
    pub first_allocation: ItemId,
    /// How many nodes the run had.
    pub nodes_expected: u32,
    /// How many of them work together. It is 1 if each rank started a runtime of its own.
    pub nodes_per_runtime: u32,
    /// The time that the measurements cover.
    pub window: Window,
    /// The part of the window that Legion's logs cover. Samples can start earlier and end later.
    pub profiled: Span,
    /// The same with a recorded job's start-up before that, and its shutdown after. Shares of the
    /// whole run are of this.
    pub wall: Span,
    /// The rest of a recorded job whose profile was cut short, or that started Legion again.
    pub not_profiled: Span,
    /// The texts of every handle in the run, other than those inside a node's own log.
    pub strings: Strings,
    /// What the numbered things are called.
    pub names: Names,
    /// The processors and memories.
    pub machine: Machine,
    /// Legate's own logs, in the order of their nodes.
    pub legate_logs: Vec<LegateLog>,
    /// Which line each node's program was on, if that was recorded.
    pub line_samples: LineSamples,
    /// Whether `profview record` made the files.
    pub is_recording: bool,
    /// Whether some loaded node's log lacks records.
    pub crashed: bool,
    /// Whether its program was written with Legate, which manages the fields for it.
    pub is_legate: bool,
    /// Whether its format has an event graph, which came with format 1007.
    pub records_events: bool,
    /// Whether the records that only describe single items were kept.
    pub has_detail: bool,
    /// Whether any node discarded a field.
    pub has_discards: bool,
}

impl RunMetadata {
    /// Numbers the items of `logs`, and leaves all else empty.
    pub(crate) fn with_item_ids(logs: &[LogMetadata]) -> Self {
        let mut item = ItemId::default();
        let mut instance = item.plus(logs.iter().map(|log| log.items).sum());
        let range = |log: &LogMetadata| {
            let range = NodeRange { id: log.node, first_id: item, first_instance: instance };
            (item, instance) = (item.plus(log.items), instance.plus(log.instances));
            range
        };
        let node_ranges = logs.iter().map(range).collect();
        Self { node_ranges, first_allocation: instance, ..Self::default() }
    }

    /// How many tasks, meta tasks, calls and transfers the node at `position` has.
    pub(crate) fn items_of(&self, position: usize) -> u64 {
        let next = self.node_ranges.get(position + 1).map(|next| next.first_id);
        next.unwrap_or(self.node_ranges[0].first_instance).0 - self.node_ranges[position].first_id.0
    }

    /// The position of a node among the loaded ones.
    #[inline]
    pub fn position(&self, node: NodeId) -> Option<usize> {
        match self.node_ranges.get(node.0 as usize) {
            Some(range) if range.id == node => Some(node.0 as usize),
            _ => self.node_ranges.binary_search_by_key(&node, |range| range.id).ok(),
        }
    }

    /// The position of the node that owns `node`'s ids: `node` if it is loaded, else a stand-in.
    #[inline]
    pub fn owner(&self, node: NodeId) -> usize {
        self.position(node).unwrap_or_else(|| node.0 as usize % self.node_ranges.len().max(1))
    }

    /// The position of the node that owns an operation, and so has all rows about it.
    pub fn owner_of_operation(&self, id: OpId) -> usize {
        Key::Operation(id).owner(self)
    }

    /// The position of the node whose log holds an item; none for a text log's.
    #[inline]
    pub fn node_of(&self, id: ItemId) -> Option<usize> {
        let is_instance = id >= self.node_ranges.first()?.first_instance;
        let first =
            |node: &NodeRange| if is_instance { node.first_instance } else { node.first_id };
        let after = self.node_ranges.partition_point(|range| first(range) <= id);
        after.checked_sub(1).filter(|_| id < self.first_allocation)
    }

    /// Legate's logs of nodes with no finished profile, each with its memory. Those come last.
    pub fn lone_legate_logs(&self) -> impl Iterator<Item = (&LegateLog, MemoryIndex)> {
        let logs = self.legate_logs.iter().filter(|log| log.stands_alone);
        let first = self.machine.memories.len() - logs.clone().count();
        logs.zip((first..).map(MemoryIndex::from))
    }
}
