//! What every node knows of the run: who is loaded, the names, the machine and the window.

use serde::{Deserialize, Serialize};

use crate::link::{LegateLog, LineSamples, LogMetadata, Machine, Names};
use crate::model::{ItemId, MemoryIndex, NodeId, Span, Strings, Window};

/// A loaded node, with the ids that its items have.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NodeRange {
    /// The node.
    pub id: NodeId,
    /// The id of its first task, meta task, call or transfer.
    pub first_id: ItemId,
    /// The id of its first instance. Instances come after every node's other items.
    pub first_instance: ItemId,
}

/// The members that have these heads, and the first id after all their items.
pub(crate) fn members(heads: &[LogMetadata]) -> (Vec<NodeRange>, ItemId) {
    let mut item = ItemId::default();
    let mut instance = item.plus(heads.iter().map(|head| head.items).sum());
    let member = |head: &LogMetadata| {
        let member = NodeRange { id: head.node, first_id: item, first_instance: instance };
        (item, instance) = (item.plus(head.items), instance.plus(head.instances));
        member
    };
    (heads.iter().map(member).collect(), instance)
}

/// The facts of a run that do not grow with its nodes' logs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunMetadata {
    /// The loaded nodes, in order.
    pub node_ranges: Vec<NodeRange>,
    /// The id of the first allocation in a text log. Those come after all of Legion's items.
    pub first_allocation: ItemId,
    /// How many nodes the run had.
    pub nodes_expected: u32,
    /// The time that the figures cover.
    pub window: Window,
    /// The part of the window that Legion's logs cover. Samples can start earlier and end later.
    pub profiled: Span,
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
    /// Whether some loaded node's log lacks records.
    pub crashed: bool,
    /// Whether its program was written with Legate, which manages the fields for it.
    pub is_legate: bool,
    /// Whether its format has an event graph, which came with format 1007.
    pub records_events: bool,
    /// Whether any node discarded a field.
    pub has_discards: bool,
}

impl RunMetadata {
    /// The position of a node among the loaded ones.
    #[inline]
    pub fn position(&self, node: NodeId) -> Option<usize> {
        match self.node_ranges.get(node.0 as usize) {
            Some(member) if member.id == node => Some(node.0 as usize),
            _ => self.node_ranges.binary_search_by_key(&node, |member| member.id).ok(),
        }
    }

    /// The position of the node that answers for what `node` owns: itself, if it is loaded.
    #[inline]
    pub fn owner(&self, node: NodeId) -> usize {
        self.position(node).unwrap_or_else(|| node.0 as usize % self.node_ranges.len().max(1))
    }

    /// The position of the node whose log holds an item; none for a text log's.
    #[inline]
    pub fn node_of(&self, id: ItemId) -> Option<usize> {
        let is_instance = id >= self.node_ranges.first()?.first_instance;
        let first =
            |node: &NodeRange| if is_instance { node.first_instance } else { node.first_id };
        let after = self.node_ranges.partition_point(|member| first(member) <= id);
        after.checked_sub(1).filter(|_| id < self.first_allocation)
    }

    /// Legate's logs that stand alone, each with its memory. Those are the machine's last.
    pub fn lone_legate_logs(&self) -> impl Iterator<Item = (&LegateLog, MemoryIndex)> {
        let logs = self.legate_logs.iter().filter(|log| log.stands_alone);
        let first = self.machine.memories.len() - logs.clone().count();
        logs.zip((first..).map(MemoryIndex::from))
    }
}
