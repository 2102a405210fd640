//! The working time, from the application's first task to its last.
//! Findings about speed judge only that. docs/slow.md gives their rules in words.

use serde::{Deserialize, Serialize};

use crate::link::{LinkedNode, MapTask, NodeContext, Program, Work, WorkKind};
use crate::model::{Nanos, NodeId, Span};
use crate::{MapReduce, Profile};

/// Less work than this is mostly start-up, and says nothing about a program's speed.
pub const SHORTEST_WORK: Nanos = Nanos::millis(200);

/// The application's tasks on one node, without the top-level task that launches them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TaskLoad {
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
pub fn is_launched(run: &LinkedNode, program: &Program, task: &Work) -> bool {
    matches!(task.kind, WorkKind::Task | WorkKind::GpuTask)
        && (task.op.is_none() || task.op != program.main)
        && run.operations.get(task.op).is_none_or(|operation| {
            operation.parent.or(operation.launch).is_some() || operation.kind.is_none()
        })
}

/// Asks a node that logged any work for its load.
#[derive(Serialize, Deserialize)]
pub struct TaskLoads;

impl MapTask for TaskLoads {
    type Partial = Option<TaskLoad>;

    fn map(&self, context: &NodeContext) -> Option<TaskLoad> {
        let (run, program) = (context.run(), context.run().program());
        let mut load = TaskLoad { node: run.node.id, tasks: 0, time: Nanos::ZERO, span: None };
        for task in run.tasks().filter(|task| is_launched(run, program, task)) {
            let host = task.running_time(run.window);
            load.tasks += 1;
            load.time += host.max(run.window.overlap(task.device.unwrap_or_default()));
            let span = task.extent().map(|span| span.clip(run.window.span));
            load.span = load.span.into_iter().chain(span).reduce(Span::hull);
        }
        (!run.node.log.is_startup_only()).then_some(load)
    }
}

impl MapReduce for TaskLoads {
    type Merged = Vec<TaskLoad>;

    fn new(_: &Profile) -> Self {
        Self
    }

    fn merge(&self, _: &Profile, answers: Vec<Option<TaskLoad>>) -> Vec<TaskLoad> {
        answers.into_iter().flatten().collect()
    }
}

/// The working time of a run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WorkingTime {
    /// From the start of the first task to the end of the last.
    pub span: Span,
}

impl WorkingTime {
    /// Whether a finding of this cost is worth a word.
    pub fn is_worth(&self, cost: Nanos) -> bool {
        cost >= self.span.len() / 20
    }
}

impl Profile {
    /// The load of each node that logged any work.
    pub(super) fn loads(&self) -> &[TaskLoad] {
        self.fold::<TaskLoads>()
    }

    /// The working time, if it is long enough to judge. An incomplete log has none, since it holds
    /// an uneven subset of the work.
    pub(super) fn working(&self) -> Option<WorkingTime> {
        let measure = |profile: &Self| {
            let span = profile.loads().iter().filter_map(|load| load.span).reduce(Span::hull)?;
            (span.len() >= SHORTEST_WORK && profile.is_complete()).then_some(WorkingTime { span })
        };
        *self.figure(measure)
    }
}
