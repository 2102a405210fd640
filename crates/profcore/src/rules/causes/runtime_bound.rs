use crate::analysis::time::costs;
use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::analysis::time::idle::{self, Detail, Place, Tracing};
use crate::finding::Finding;
use crate::link::{Language, LaunchIndex, Role};
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, Percent, parameters, words};
use crate::rules::{
    Blame, Check, Fault, Highlight, IdleTime, Loss, Scope, Severity, cause_parameters,
    idle_parameters, rule, terms,
};

rule! {
    /// The tasks finish faster than the runtime can launch them, so the processors wait.
    ///
    /// ## Why it matters
    /// The runtime analyses and maps each launch, and that takes longer with more processors. It works
    /// ahead while tasks run, so tasks of about 1 ms or more hide it. The cost is the idle time before
    /// shorter ones that no line explains: this finding is for overhead that is spread over the whole
    /// loop. More utility processors seldom help, since much of that work is done launch by launch.
    ///
    /// For plain Legion, the finding says what the runtime did meanwhile, and whether the loop is traced
    /// and replayed. It advises an index launch, a trace or larger tasks only where those are missing.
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
    parameters: &[parameters, cause_parameters, idle_parameters],
    highlight: Highlight::RUNTIME,
    check: Check::Both("Launch overhead", claim, judge),
}

parameters! {
    /// This many single launches of one task in a step are worth an index launch.
    min_points: usize = 4,
    /// The message names each kind of the runtime's work that has this much of the wait.
    min_part: Percent = Percent(10),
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
            "The {} wait for {}. {how_many}, one every {}, and the median task lasts only {}.",
            if tasks.iter().any(|&launch| scope.is_on_gpu(launch)) { "GPUs" } else { "processors" },
            terms::runtime(scope.node.is_legate),
            scope.span.len() / count.max(1) as i64,
            median(&mut task_times, Middle::Upper).unwrap_or_default(),
        ),
        advice: advice(scope, processors.unwrap_or(1)),
        ..Fault::default()
    }]
}

fn advice(scope: &Scope, processors: usize) -> String {
    if !scope.is_numpy {
        return "Launch fewer and larger tasks.".into();
    }
    let fewer = if processors > 1 { ", and this one needs fewer processors" } else { "" };
    format!(
        "Launch fewer operations: stack arrays that get the same treatment, and work on them at \
         once. A larger problem would take little longer{fewer}."
    )
}

/// Whether a moment went to the runtime's usual work on a launch.
pub fn is_runtime(blame: &idle::Blame) -> bool {
    matches!(blame.detail, Detail::Runtime(_) | Detail::AfterWait { is_own_code: false, .. })
}

/// How to ask for an index launch.
pub fn index_launch(language: Language) -> &'static str {
    language.choose(
        "as one index launch, with an `IndexTaskLauncher`",
        "as one index launch, with `__demand(__index_launch)` on the loop",
        "as one index launch, with `IndexLaunch`",
    )
}

/// What is left of the runtime's time in a plain Legion program.
fn judge(idle: &mut IdleTime) -> Option<Finding> {
    let (language, loads) = (idle.language?, &idle.idle().loads.tasks);
    let runs: u64 = loads.values().map(|load| load.runs).sum();
    let (count, waited) = (idle.in_run(runs as f64) as u64, idle.left(is_runtime));
    if count < PARAMETERS.min_tasks as u64 || !idle.is_share(waited, PARAMETERS.min_idle) {
        return None;
    }
    let work = |blame: &idle::Blame| {
        if let Detail::Runtime(work) = blame.detail { Some(work) } else { None }
    };
    let parts = idle.left_by(work);
    let whole: Nanos = parts.iter().map(|&(_, time)| time).sum();
    let large = parts.iter().take(3).filter(|&&(_, time)| time >= PARAMETERS.min_part.of(whole));
    let part = |(blame, time): &(_, Nanos)| {
        Some(format!("{} {}", words::whole_percent(time.share_of(whole)), work(blame)?.name()))
    };
    let mean = loads.values().map(|load| load.time).sum::<Nanos>() / runs.max(1) as i64;
    let message = format!(
        "The processors wait for the runtime: {}. There are {}, of {mean} on average. {}",
        Vec::from_iter(large.filter_map(part)).join(", "),
        idle.in_each_step(runs as f64, |runs| format!("{} tasks", words::whole(runs))),
        match idle.facts.tracing {
            Tracing::Untraced => "They are not traced.",
            Tracing::Traced =>
                "They are traced, but the trace is not replayed, so each is still mapped.",
            Tracing::Replayed => "They are traced, and the trace is replayed.",
        },
    );
    let advice = what_is_missing(idle, language, mean).join(" ");
    let saving = idle.claim(waited, is_runtime);
    idle.finding(vec![Loss { place: Place::default(), saving, count, message, advice }])
}

/// The remedies that the program does not use yet. Its tasks take `mean`.
fn what_is_missing(idle: &IdleTime, language: Language, mean: Nanos) -> Vec<String> {
    let mut advice = Vec::new();
    let launches = || idle.facts.launches.iter();
    let singles = launches().filter(|(_, it)| it.is_single && it.points >= PARAMETERS.min_points);
    if let Some((&task, _)) = singles.max_by_key(|(_, launch)| launch.points) {
        advice.push(format!(
            "Launch the points of `{}` {}.",
            idle.task_name(task),
            index_launch(language)
        ));
    }
    let memoize = "have the mapper memoize its tasks, as `-dm:memoize` makes the default mapper do";
    match idle.facts.tracing {
        Tracing::Untraced if idle.profile.steps.is_some() => {
            let trace = language.choose(
                "Put each step between `begin_trace` and `end_trace`",
                "Put `__demand(__trace)` on the loop",
                "Put each step in a `with` block of one `Trace`",
            );
            advice.push(format!("{trace}, and {memoize}."));
        }
        Tracing::Traced => {
            advice.push(format!("To replay the trace, keep waits out of it, and {memoize}."))
        }
        _ => {}
    }
    let pieces = launches().map(|(_, launch)| launch.points * idle.facts.nodes).max().unwrap_or(0);
    if mean < costs::PARAMETERS.min_large_task && pieces as u64 >= 2 * idle.of_kind.used {
        advice.push("Use fewer and larger pieces: one for each processor.".into());
    } else if mean < costs::PARAMETERS.min_large_task && advice.is_empty() {
        advice.push("Give each task 1 ms of work or more: merge tasks that follow each other, or use fewer processors.".into());
    } else if advice.is_empty() {
        advice.push("Give the runtime cores of its own: leave one free for each of `-ll:util` and `-ll:bgwork`.".into());
    }
    advice
}
