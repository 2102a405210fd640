//! Joins the nodes' logs into one [`Run`].
//!
//! Files are not in time order, and references point forward and across files, so nothing is
//! resolved until everything is read. A run keeps the logs' own columns and adds indexes to them;
//! [`Work`], [`Call`] and [`Transfer`] are views that combine the two.

mod calls;
mod checks;
mod children;
mod extent;
mod file_checks;
mod instances;
mod layouts;
mod machine;
mod names;
mod node;
mod operations;
mod provenance;
mod roster;
mod transfers;
mod work;

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub use calls::{Call, CallKind};
pub use checks::Skew;
pub use instances::{End, Instance, Instances};
pub use layouts::{Layout, Layouts};
pub use machine::{CapacityModel, Machine, Memory, Processor};
pub use names::{KindTable, Names};
pub use node::Node;
pub use operations::{Operation, Operations};
pub use provenance::Origin;
pub use transfers::{ChannelKey, ChannelKind, Field, Transfer, TransferKind};
pub use work::{Wait, Work, WorkKind};

use crate::model::{Diagnostic, Nanos, NodeId, Span, Spill, Strings, Window};
use crate::read::{FileReport, NodeLog};
use crate::{Control, Error};

/// What part of a run to look at.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The nodes that the user chose, if not all.
    pub nodes: Option<Vec<NodeId>>,
    /// The start of the window, on the logs' clock.
    pub start: Option<Nanos>,
    /// The end of the window.
    pub stop: Option<Nanos>,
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
    /// The latest timestamp in the loaded logs.
    pub end: Nanos,
    /// The time that the figures cover.
    pub window: Window,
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
    /// For each pair of nodes, how their messages' times compare.
    pub skew: Vec<Skew>,
    /// False on evidence that records are missing.
    pub complete: bool,
    /// What was odd about the files and their records.
    pub diagnostics: Vec<Diagnostic>,
    /// Where its records are, if they are not in memory.
    pub spill: Option<Arc<Spill>>,
    layouts: OnceLock<Layouts>,
}

/// Joins `logs`, given in any order.
pub fn link(logs: Vec<NodeLog>, options: &Options, control: &Control) -> Result<Run, Error> {
    control.check()?;
    let roster = roster::Roster::new(logs, options)?;
    let end = extent::end(&roster.logs);
    let window = extent::window(Span::new(0, end), options)?;
    let mut strings = Strings::default();
    let mut names = Names::new(&roster.logs, &mut strings);
    let operations = Operations::new(&roster.logs, &mut names, &mut strings);
    let (machine, mut diagnostics) = Machine::new(&roster.logs, &mut strings);
    control.check()?;

    let (first_ids, items) = node::first_ids(&roster.logs);
    let outside_threads = names.outside_threads(&strings);
    let nodes: Vec<_> = (roster.logs.into_par_iter().zip(first_ids))
        .map(|(log, first_id)| Node::new(log, first_id, outside_threads.clone()))
        .collect();
    let instances = Instances::new(&nodes, &machine, items);
    control.check()?;

    let mut run = Run {
        files: roster.files,
        nodes,
        nodes_expected: roster.nodes_expected,
        end,
        window,
        strings,
        names,
        machine,
        operations,
        instances,
        skew: Vec::new(),
        complete: true,
        diagnostics: Vec::new(),
        spill: control.spill().cloned(),
        layouts: OnceLock::new(),
    };
    diagnostics.extend(file_checks::check(&run, options));
    let crashed = diagnostics.iter().any(|diagnostic| file_checks::is_crash(diagnostic.code));
    run.instances.find_unfinished(&run.nodes, crashed);
    run.complete = run.instances.unfinished.is_empty()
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

    /// What each instance holds. The joins are made on first use.
    pub fn layouts(&self) -> &Layouts {
        self.layouts.get_or_init(|| Layouts::new(&self.nodes))
    }

    /// Every task and meta task in the window.
    pub fn work(&self) -> impl Iterator<Item = Work<'_>> {
        self.nodes.iter().flat_map(Node::work).filter(|work| self.window.keeps(work.extent()))
    }

    /// Every application task in the window.
    pub fn tasks(&self) -> impl Iterator<Item = Work<'_>> {
        self.nodes.iter().flat_map(Node::tasks).filter(|task| self.window.keeps(task.extent()))
    }

    /// Every copy, fill and partitioning operation in the window.
    pub fn transfers(&self) -> impl Iterator<Item = Transfer<'_>> {
        let all = self.nodes.iter().flat_map(Node::transfers);
        all.filter(|transfer| self.window.keeps(transfer.times.span))
    }

    /// Every instance that is alive in the window.
    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.instances.all.iter().filter(|instance| self.window.keeps(instance.times.span))
    }
}
