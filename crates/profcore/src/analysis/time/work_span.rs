//! How much of the application's work each node did, and when it did it.
//!
//! Rules about speed judge only what findings call "the work". Where the program has a loop, that is
//! its steps after warm-up. Otherwise it is the span from the start of the first task to the end of
//! the last, without the top-level task.

use serde::{Deserialize, Serialize};

use super::steps::RunSteps;
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{LinkedNode, Program, Work, WorkKind};
use crate::model::{Nanos, NodeId, Percent, Span, Window, parameters};
use crate::table::{Built, Table};

parameters! {
    /// A run with less work is mostly start-up, and says nothing about a program's speed.
    min_work: Nanos = Nanos::millis(200),
    /// Steps after warm-up hold no start-up, so this much of them is enough.
    min_work_in_steps: Nanos = Nanos::millis(50),
    /// A fault that costs less of the work is within the noise between two runs.
    min_cost: Percent = Percent(5),
}

/// The application's tasks on one node, without the top-level task that launches them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TaskLoad {
    pub node: NodeId,
    pub tasks: u64,
    /// The sum of their [`task_time`]s.
    pub time: Nanos,
    /// From the start of the first to the end of the last.
    pub span: Option<Span>,
}

/// Whether a task is one that the application launched, and not its top-level task.
pub fn is_launched(node: &LinkedNode, program: &Program, task: &Work) -> bool {
    matches!(task.kind, WorkKind::Task | WorkKind::GpuTask)
        && (task.op.is_none() || task.op != program.main)
        && node.operations.get(task.op).is_none_or(|operation| {
            operation.parent.or(operation.launch).is_some() || operation.kind.is_none()
        })
}

/// How long a task ran in the window, on its host or on its device, whichever was longer.
#[inline]
pub fn task_time(task: &Work, window: Window) -> Nanos {
    task.running_time(window).max(window.overlap(task.device.unwrap_or_default()))
}

impl TaskLoad {
    /// The load of a node, if it logged any work.
    pub fn new(node: &LinkedNode) -> Option<Self> {
        (!node.local.log.is_startup_only()).then(|| Self::in_window(node, node.window))
    }

    /// The part of a node's load that lies in `window`.
    pub fn in_window(node: &LinkedNode, window: Window) -> Self {
        let program = node.program();
        let mut load = Self { node: node.local.id, tasks: 0, time: Nanos::ZERO, span: None };
        for task in node
            .local
            .tasks()
            .filter(|task| window.keeps(task.extent()) && is_launched(node, program, task))
        {
            load.tasks += 1;
            load.time += task_time(&task, window);
            let span = task.extent().map(|span| span.clip(window.span));
            load.span = load.span.into_iter().chain(span).reduce(Span::hull);
        }
        load
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WorkSpan {
    /// What is judged: the steps after warm-up, or else all of `whole`.
    pub span: Span,
    /// From the start of the first task to the end of the last.
    pub whole: Span,
    /// The steps that `span` is, if it is steps.
    pub steps: Option<JudgedSteps>,
}

/// The steps that are judged. Those before them are warm-up, or lie before the window.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JudgedSteps {
    pub first: usize,
    pub count: usize,
}

impl WorkSpan {
    /// The work, if it is long enough to judge. There is none where the logs hold only
    /// an uneven subset of the work.
    pub fn new(loads: &[TaskLoad], steps: Option<&RunSteps>, has_all_work: bool) -> Option<Self> {
        let whole = loads.iter().filter_map(|load| load.span).reduce(Span::hull)?;
        let of_steps = steps.map(|steps| {
            let steady = steps.steady();
            let judged = JudgedSteps { first: steady.start, count: steady.len() };
            Self { span: steps.span_of(steady).clip(whole), whole, steps: Some(judged) }
        });
        let of_steps = of_steps.filter(|work| work.span.len() >= PARAMETERS.min_work_in_steps);
        let of_all = Self { span: whole, whole, steps: None };
        of_steps.or((whole.len() >= PARAMETERS.min_work).then_some(of_all)).filter(|_| has_all_work)
    }

    /// What findings call it: "the 1.48 s of work", or "the 1.48 s of steps 1 to 9".
    pub fn describe(&self) -> String {
        let time = self.span.len();
        match self.steps {
            Some(JudgedSteps { first, count: 1 }) => format!("the {time} of step {first}"),
            Some(JudgedSteps { first, count }) => {
                format!("the {time} of steps {first} to {}", first + count - 1)
            }
            None => format!("the {time} of work"),
        }
    }

    /// Whether a fault of this cost is large enough to report.
    pub fn is_significant(&self, cost: Nanos) -> bool {
        cost >= self.min_cost()
    }

    /// The cost from which a fault is reported.
    pub fn min_cost(&self) -> Nanos {
        min_cost(self.span.len())
    }
}

/// The cost from which a fault is reported, in work that takes `time`.
pub fn min_cost(time: Nanos) -> Nanos {
    PARAMETERS.min_cost.of(time)
}

pub const NODE_LOADS: TableKind =
    TableKind::whole("node_loads", "A node's share of the application's work.", node_loads);

fn node_loads(profile: &Profile) -> Built {
    let loads = &profile.loads;
    let mean = loads.iter().map(|load| load.time.as_f64()).sum::<f64>() / loads.len().max(1) as f64;
    Table::<&TaskLoad>::new()
        .column("node", "The node", |load| load.node)
        .column("tasks", "Its application tasks, without the top-level one", |load| load.tasks)
        .column(
            "task_ns",
            "Their running times, each on host or device, whichever is longer",
            |load| load.time,
        )
        .column("imbalance", "That over the mean of all nodes", |load| {
            (mean > 0.0).then(|| load.time.as_f64() / mean)
        })
        .column("start_ns", "When the first started", |load| Some(load.span?.start))
        .column("stop_ns", "When the last finished", |load| Some(load.span?.stop))
        .build(loads)
}
