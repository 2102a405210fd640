use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::link::{LaunchIndex, Role};
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, Percent, parameters, words};
use crate::rules::{Blame, Check, Fault, Highlight, Scope, Severity, cause_parameters, rule};

rule! {
    /// The tasks finish faster than the runtime can launch them, so the processors wait.
    ///
    /// ## Why it matters
    /// The runtime analyses and maps each launch, and that takes longer with more processors. It works
    /// ahead while tasks run, so tasks of about 1 ms or more hide it. The cost is the idle time before
    /// shorter ones that no line explains: this finding is for overhead that is spread over the whole
    /// loop. More utility processors seldom help, since much of that work is done launch by launch.
    ///
    /// ## Example
    /// ```python
    /// for step in range(25):
    ///     patches = [cn.sin(cn.cos(patch)) for patch in patches]  # 6 arrays
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// patches = cn.stack(patches)
    /// for step in range(25):
    ///     patches = cn.sin(cn.cos(patches))
    /// ```
    code: "runtime_bound",
    title: "Runtime bound",
    severity: Severity::Performance,
    parameters: &[parameters, cause_parameters],
    highlight: Highlight { rows: Some("utility"), ..Highlight::items(&["meta", "message", "mapper"]) },
    check: Check::Cause(claim),
}

parameters! {
    /// With fewer tasks, the runtime's time is mostly its start-up.
    min_tasks: i64 = 30,
    /// Every run waits for the runtime now and then. It is the limit from this much of the work,
    /// which is about 20% without the profiler.
    min_idle: Percent = Percent(30),
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    // On several nodes, or with many regions, a launch can take the runtime longer than a long task.
    // If Legate on one node is that slow, its host is busy.
    let can_be_slow = scope.node.nodes_expected > 1 || !scope.node.is_legate;
    let is_short = |&launch: &LaunchIndex| {
        let cost = scope.launch(launch);
        scope.is_small(launch) || can_be_slow && cost.runtime > cost.task_time
    };
    let launches: Vec<_> = scope.launches().filter(is_short).collect();
    let idle: Nanos = launches.iter().map(|&launch| charges.left(launch, Charge::IDLE)).sum();
    // On several nodes, a node may also be waiting for another's tasks.
    let runtime: Nanos = launches.iter().map(|&launch| scope.launch(launch).runtime).sum();
    let share =
        if scope.node.nodes_per_runtime > 1 { runtime.share_of(idle).min(1.0) } else { 1.0 };
    let tasks: Vec<_> =
        scope.launches().filter(|&launch| scope.launch(launch).points > 0).collect();
    let points: i64 = tasks.iter().map(|&launch| i64::from(scope.launch(launch).points)).sum();
    if scope.is_set_up
        || points * i64::from(scope.node.nodes_per_runtime.max(1)) < PARAMETERS.min_tasks
        || share * idle.share_of(scope.span.len()) < PARAMETERS.min_idle.fraction()
    {
        return Vec::new();
    }
    let each = |&it: &LaunchIndex| scope.launch(it).task_time / i64::from(scope.launch(it).points);
    let mut task_times: Vec<_> = tasks.iter().map(each).collect();
    let count = scope
        .launches()
        .filter(|&launch| scope.role(launch) == Some(Role::Task))
        .count()
        .max(tasks.len());
    let how_many = match scope.steps {
        Some(steps) => format!(
            "A step has {}",
            words::count((count / steps.max(1)) as u64, "launch", "launches")
        ),
        None => format!("There are {} launches", words::number(count as u64)),
    };
    let processors = tasks
        .iter()
        .max_by_key(|&&it| scope.launch(it).task_time)
        .map(|&it| scope.processors_like(it));
    vec![Fault {
        claims: launches
            .iter()
            .map(|&launch| charges.take(launch, Charge::IDLE).scaled(share))
            .collect(),
        count: launches.len(),
        blame: Blame::Program,
        message: format!(
            "The {} wait for the runtime. {how_many}, one every {}, and the median task lasts only {}.",
            if tasks.iter().any(|&launch| scope.is_on_gpu(launch)) { "GPUs" } else { "processors" },
            scope.span.len() / count.max(1) as i64,
            median(&mut task_times, Middle::Upper).unwrap_or_default(),
        ),
        advice: advice(scope, processors.unwrap_or(1)),
        ..Fault::default()
    }]
}

fn advice(scope: &Scope, processors: usize) -> String {
    if !scope.is_numpy {
        return "Trace the main loop with `begin_trace` and `end_trace`, or launch fewer and larger \
                tasks."
            .into();
    }
    let fewer = if processors > 1 { ", and this one needs fewer processors" } else { "" };
    format!(
        "Launch fewer operations: stack arrays that get the same treatment, and work on them at \
         once. A larger problem would take little longer{fewer}."
    )
}
