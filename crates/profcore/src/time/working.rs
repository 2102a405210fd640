//! The working time, from the application's first task to its last, and who was busy during it.
//! Findings about speed judge only that. docs/slow.md gives their rules in words.

use rayon::prelude::*;

use super::{Busy, Side};
use crate::Profile;
use crate::model::{List, Nanos, NodeId, ProcessorIndex, Span};
use crate::node::{Node, Work, WorkKind};
use crate::run::{Processor, Program, Run};

/// Less work than this is mostly start-up, and says nothing about a program's speed.
pub const SHORTEST_WORK: Nanos = Nanos::millis(200);

/// The application's tasks on one node, without the top-level task that launches them.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The node.
    pub node: NodeId,
    /// How many ran.
    pub tasks: u64,
    /// How long they ran, each on its host or its device, whichever was longer.
    pub time: Nanos,
    /// From the start of the first to the end of the last.
    pub span: Option<Span>,
}

/// Whether a task is one that the application launched, and not its top-level task.
pub fn is_launched(run: &Run, program: &Program, task: &Work) -> bool {
    matches!(task.kind, WorkKind::Task | WorkKind::GpuTask)
        && (task.op.is_none() || task.op != program.main)
        && run.operations.get(task.op).is_none_or(|operation| {
            operation.parent.or(operation.launch).is_some() || operation.kind.is_none()
        })
}

/// The load of each node that logged any work.
fn loads(run: &Run) -> Vec<Load> {
    let of_node = |(node, program): (&Node, &Program)| {
        let mut load = Load { node: node.id, tasks: 0, time: Nanos::ZERO, span: None };
        for task in node
            .tasks()
            .filter(|task| run.window.keeps(task.extent()) && is_launched(run, program, task))
        {
            let host = task.running_time(run.window);
            load.tasks += 1;
            load.time += host.max(run.window.overlap(task.device.unwrap_or_default()));
            load.span = load
                .span
                .into_iter()
                .chain(task.extent().map(|span| span.clip(run.window.span)))
                .reduce(Span::hull);
        }
        load
    };
    let nodes = run.nodes.par_iter().zip(run.programs());
    nodes.filter(|(node, _)| !node.log.is_startup_only()).map(of_node).collect()
}

/// The working time of a run.
#[derive(Debug)]
pub struct Working {
    /// From the start of the first task to the end of the last.
    pub span: Span,
    /// For each processor, the share of that in which it was busy. For a GPU that is its device.
    pub shares: List<ProcessorIndex, f64>,
}

impl Working {
    /// Whether a finding of this cost is worth a word.
    pub fn is_worth(&self, cost: Nanos) -> bool {
        cost >= self.span.len() / 20
    }
}

impl Profile {
    /// The load of each node that logged any work.
    pub(super) fn loads(&self) -> &[Load] {
        self.figure::<Vec<Load>>(|profile| loads(&profile.run))
    }

    /// The working time, if it is long enough to judge. An incomplete log has none, since it holds
    /// an uneven subset of the work.
    pub(super) fn working(&self) -> Option<&Working> {
        let measure = |profile: &Self| {
            let span = profile.loads().iter().filter_map(|load| load.span).reduce(Span::hull)?;
            (span.len() >= SHORTEST_WORK && profile.run.complete)
                .then(|| Working { span, shares: shares(profile, span) })
        };
        self.figure(measure).as_ref()
    }
}

fn shares(profile: &Profile, work: Span) -> List<ProcessorIndex, f64> {
    let share = |(busy, processor): (&Busy, &Processor)| {
        let side = if processor.is_gpu() { Side::Device } else { Side::Host };
        let outside = busy.spans(side).take_while(|span| span.start < work.start).chain(
            busy.spans(side)
                .rev()
                .take_while(|span| span.start >= work.start && span.stop > work.stop),
        );
        let outside: Nanos = outside.map(|span| span.len() - span.clip(work).len()).sum();
        (busy.total(side) - outside).share_of(work.len())
    };
    let each = profile.busy().each.par_iter().zip(&*profile.run.machine.processors);
    each.map(share).collect::<Vec<_>>().into()
}
