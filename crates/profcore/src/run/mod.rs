//! What crosses nodes: the roster, names, the machine, operations, instances and clocks, and the
//! text logs beside them. [`link`] joins all of it into one [`Run`].
//!
//! Files are not in time order, and references point forward and across files, so nothing is
//! resolved until everything is read.

mod checks;
mod clocks;
mod events;
mod extent;
mod failures;
mod file_checks;
mod instances;
mod item;
mod layouts;
mod legate_logs;
mod line_samples;
mod link;
mod machine;
mod names;
mod operations;
mod options;
mod placement;
mod program;
mod provenance;
mod rewrite;
mod roster;
mod text_logs;
mod uses;

use std::sync::Arc;

pub use checks::{Checks, Skew};
pub use clocks::{Clocks, NodeClock};
pub use events::{Definition, Events};
pub use failures::{Block, Failure, Failures};
pub use instances::{Allocator, End, Instance, Instances, LegionInstance, RmmAllocation};
pub use item::Item;
pub use layouts::{Layout, Layouts};
pub use legate_logs::{FieldId, LegateLog, LoggedArray, Release};
pub use line_samples::LineSamples;
pub use link::link;
pub use machine::{CapacityModel, Machine, Memory, MemorySource, Processor, Sample, TextSeries};
pub use names::Names;
pub use operations::{Operation, Operations};
pub use options::Options;
pub use program::{Launch, Program, Role, Tick};
pub use provenance::Origin;
pub use uses::{Access, Use};

use crate::model::{Diagnostic, ItemId, Memo, MemoryIndex, NodeId, Span, Strings, Window};
use crate::node::{self, Node, Transfer, Work};
use crate::store::{FileReport, Spill};

/// Every node's records, joined.
#[derive(Debug)]
pub struct Run {
    /// Every input, in the order of their nodes.
    pub files: Vec<FileReport>,
    /// The loaded nodes, in order.
    pub nodes: Vec<Node>,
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
    /// The operations.
    pub operations: Operations,
    /// The instances.
    pub instances: Instances,
    /// The failed allocations.
    pub failures: Failures,
    /// Legate's own logs, in the order of their nodes.
    pub legate_logs: Vec<LegateLog>,
    /// Which line each node's program was on, if that was recorded.
    pub line_samples: LineSamples,
    /// False on evidence that records are missing.
    pub complete: bool,
    /// What was odd about the files and the machine. [`Checks`] has what was odd about records.
    pub diagnostics: Vec<Diagnostic>,
    /// Where its records are, if they are not in memory.
    pub spill: Option<Arc<Spill>>,
    /// The joins that are made on first use.
    memo: Memo,
}

impl Run {
    /// A loaded node.
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        node::find(&self.nodes, id)
    }

    /// The node that holds the task, call or transfer with this id, and the item's row there.
    #[inline]
    pub fn item_place(&self, id: ItemId) -> Option<(&Node, usize)> {
        let node = self.nodes[..self.nodes.partition_point(|node| node.first_id <= id)].last()?;
        Some(node).zip(id.after(node.first_id)).filter(|_| id < self.instances.first_id)
    }

    /// The task or meta task with this id.
    #[inline]
    pub fn work_with_id(&self, id: ItemId) -> Option<Work<'_>> {
        self.item_place(id)
            .filter(|(node, row)| *row < node.work_count())
            .map(|(node, row)| node.work_at(row))
    }

    /// Legate's logs that stand alone, each with its memory. Those are the machine's last.
    pub fn lone_legate_logs(&self) -> impl Iterator<Item = (&LegateLog, MemoryIndex)> {
        let logs = self.legate_logs.iter().filter(|log| log.stands_alone);
        let first = self.machine.memories.len() - logs.clone().count();
        logs.zip((first..).map(MemoryIndex::from))
    }

    /// What each instance holds.
    pub fn layouts(&self) -> &Layouts {
        self.memo.get(|| Layouts::new(&self.nodes))
    }

    /// The nodes' clocks.
    pub fn clocks(&self) -> &Clocks {
        self.memo.get(|| Clocks::fit(&self.nodes.iter().map(|node| &node.log).collect::<Vec<_>>()))
    }

    /// Every task and meta task of `nodes` in the window.
    pub fn work<'a>(&'a self, nodes: &'a [Node]) -> impl Iterator<Item = Work<'a>> {
        nodes.iter().flat_map(Node::work).filter(|work| self.window.keeps(work.extent()))
    }

    /// Every application task of `nodes` in the window.
    pub fn tasks<'a>(&'a self, nodes: &'a [Node]) -> impl Iterator<Item = Work<'a>> {
        nodes.iter().flat_map(Node::tasks).filter(|task| self.window.keeps(task.extent()))
    }

    /// Every copy, fill and partitioning operation of `nodes` in the window.
    pub fn transfers<'a>(&'a self, nodes: &'a [Node]) -> impl Iterator<Item = Transfer<'a>> {
        let all = nodes.iter().flat_map(Node::transfers);
        all.filter(|transfer| self.window.keeps(transfer.times.span))
    }

    /// Every instance that is alive in the window.
    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.instances.all.iter().filter(|instance| self.window.keeps(instance.times.span))
    }
}
