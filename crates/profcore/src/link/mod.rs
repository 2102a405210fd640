//! Joins the nodes' logs into one [`Run`].
//!
//! Files are not in time order, and references point forward and across files, so nothing is
//! resolved until everything is read. A run keeps the logs' own columns and adds indexes to them;
//! [`Work`], [`Call`] and [`Transfer`] are views that combine the two.

mod calls;
mod checks;
mod children;
mod clocks;
mod events;
mod extent;
mod failures;
mod file_checks;
mod instances;
mod item;
mod layouts;
mod machine;
mod names;
mod node;
mod operations;
mod placement;
mod provenance;
mod rewrite;
mod roster;
mod texts;
mod transfers;
mod uses;
mod work;

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use calls::{Call, CallKind};
pub use checks::Skew;
pub use clocks::{Clocks, NodeClock, messages};
pub use events::{Definition, Events};
pub use failures::{Block, Failure};
pub use instances::{End, Instance, Instances};
pub use item::Item;
pub use layouts::{Layout, Layouts};
pub(crate) use machine::label;
pub use machine::{CapacityModel, Machine, Memory, Processor};
pub use names::{KindTable, Names};
pub use node::Node;
pub use operations::{Operation, Operations};
pub use provenance::Origin;
pub use texts::{Sample, Texts, Watch};
pub use transfers::{ChannelKey, ChannelKind, Field, Transfer, TransferKind};
pub use uses::{Access, Use};
pub use work::{Wait, Work, WorkKind};

use crate::model::{Bytes, Diagnostic, ItemId, Nanos, NodeId, Span, Spill, Strings, Window};
use crate::read::{FileReport, NodeLog};
use crate::{Control, Error};

/// What part of a run to look at, and what its text logs do not say themselves.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The nodes that the user chose, if not all.
    pub nodes: Option<Vec<NodeId>>,
    /// The start of the window, on the logs' clock.
    pub start: Option<Nanos>,
    /// The end of the window.
    pub stop: Option<Nanos>,
    /// The capacity of RMM's memories or, if there are none, of sampled ones that declare none.
    pub capacity: Option<Bytes>,
    /// The time between samples that have no times.
    pub interval: Option<Nanos>,
    /// How far the local time in text logs is ahead of UTC.
    pub utc_offset: Nanos,
    /// Whether to move every time to the nodes' common clock.
    pub align_clocks: bool,
    /// Shorter mapper and runtime calls are left out.
    pub shortest_call: Option<Nanos>,
}

/// Every node's records, joined.
#[derive(Debug)]
pub struct Run {
    /// Every input, in the order of their nodes.
    pub files: Vec<FileReport>,
    /// The loaded nodes, in order.
    pub nodes: Vec<Node>,
    /// How many nodes the run had.
    pub nodes_expected: u32,
    /// The latest timestamp in the nodes' logs.
    pub end: Nanos,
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
    /// The text logs.
    pub texts: Texts,
    /// The refused allocations.
    pub failures: Vec<Failure>,
    /// What was in their way.
    pub blocks: Vec<Block>,
    /// For each pair of nodes, how their messages' times compare.
    pub skew: Vec<Skew>,
    /// False on evidence that records are missing.
    pub complete: bool,
    /// What was odd about the files and their records.
    pub diagnostics: Vec<Diagnostic>,
    /// Where its records are, if they are not in memory.
    pub spill: Option<Arc<Spill>>,
    layouts: OnceLock<Layouts>,
    clocks: OnceLock<Clocks>,
}

/// Joins `logs`, given in any order.
pub fn link(logs: Vec<NodeLog>, options: &Options, control: &Control) -> Result<Run, Error> {
    control.check()?;
    let mut roster = roster::Roster::new(logs, options)?;
    let aligned = rewrite::apply(&mut roster.logs, options, control);
    let end = extent::end(&roster.logs);
    let (first_ids, items) = node::first_ids(&roster.logs);
    let mut strings = Strings::default();
    let quoted = texts::provenance_texts(&roster.texts, &mut strings);
    let logs = &roster.logs;
    let shared = || {
        let names = Names::new(logs, quoted, &mut strings);
        let machine = Machine::new(logs, &mut strings);
        (Operations::new(logs, &first_ids, &names, &mut strings), names, machine)
    };
    let ((operations, names, (mut machine, mut diagnostics)), joins) =
        rayon::join(shared, || logs.par_iter().map(node::joins).collect::<Vec<_>>());
    let (mut texts, found) =
        Texts::new(roster.texts, &roster.logs, end, options, &mut machine, &mut strings);
    diagnostics.extend(found);
    let (failures, blocks) = failures::join(&texts, &machine, &names, &mut strings);
    let whole = Span::new(0, end).hull(texts.span.unwrap_or_default());
    let window = extent::window(whole, options)?;
    control.check()?;

    let outside_threads = names.outside_threads(&strings);
    let nodes: Vec<_> = (roster.logs.into_par_iter().zip(joins).zip(first_ids))
        .map(|((log, joins), first_id)| Node::new(log, joins, first_id, outside_threads.clone()))
        .collect();
    let mut instances = Instances::new(&nodes, &machine, items);
    texts.add_allocations(&mut instances, whole.stop);
    control.check()?;

    let mut run = Run {
        files: roster.files,
        nodes,
        nodes_expected: roster.nodes_expected,
        end,
        window,
        profiled: Span::new(0, end).clip(window.span),
        strings,
        names,
        machine,
        operations,
        instances,
        texts,
        failures,
        blocks,
        skew: Vec::new(),
        complete: true,
        diagnostics: Vec::new(),
        spill: control.spill().cloned(),
        layouts: OnceLock::new(),
        clocks: aligned.map(OnceLock::from).unwrap_or_default(),
    };
    diagnostics.extend(file_checks::check(&run, options));
    let crashed = diagnostics.iter().any(|diagnostic| file_checks::is_crash(diagnostic.code));
    run.instances.find_unfinished(&run.nodes, crashed);
    let lost_every_node =
        run.nodes.is_empty() && run.failures.iter().any(|failure| !failure.is_rmm);
    run.complete = run.instances.unfinished.is_empty()
        && !lost_every_node
        && !diagnostics.iter().any(|diagnostic| file_checks::is_loss(diagnostic.code));
    let (found, skew) = checks::check(&run);
    diagnostics.extend(found);
    (run.diagnostics, run.skew) = (diagnostics, skew);
    Ok(run)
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
        (id < self.instances.first_id).then_some((node, (id - node.first_id) as usize))
    }

    /// The task or meta task with this id.
    #[inline]
    pub fn work_with_id(&self, id: ItemId) -> Option<Work<'_>> {
        self.item_place(id)
            .filter(|(node, row)| *row < node.work_count())
            .map(|(node, row)| node.work_at(row))
    }

    /// What each instance holds. The joins are made on first use.
    pub fn layouts(&self) -> &Layouts {
        self.layouts.get_or_init(|| Layouts::new(&self.nodes))
    }

    /// The nodes' clocks. They are fitted on first use, which must not be from a parallel loop.
    pub fn clocks(&self) -> &Clocks {
        self.clocks.get_or_init(|| {
            Clocks::fit(&self.nodes.iter().map(|node| &node.log).collect::<Vec<_>>())
        })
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
