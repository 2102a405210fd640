use crate::Profile;
use crate::analysis::time::work_span;
use crate::finding::Finding;
use crate::model::{Nanos, Percent, ProcKind, parameters, words};
use crate::rules::lines::{blocking_read, tiny_tasks};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// For much of the work no task ran, while the runtime's own work queued for its utility
    /// processors.
    ///
    /// ## Why it matters
    /// The runtime analyses and maps each launch on its utility processors. If tasks finish faster
    /// than that, the other processors wait. The cost is that time, less what `tiny_tasks` and
    /// `blocking_read` explain: this finding is for overhead that is spread over many lines.
    ///
    /// ## Example
    /// ```python
    /// for x, y in zip(prey, hunters):  # 16 small arrays each
    ///     eaten = x * y * rate
    ///     x -= eaten
    ///     y += eaten
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// eaten = prey * hunters * rate  # one array of 16 rows each
    /// prey -= eaten
    /// hunters += eaten
    /// ```
    code: "runtime_bound",
    title: "Runtime bound",
    severity: Severity::Performance,
    parameters: &[parameters, work_span::parameters],
    highlight: Highlight { rows: Some("utility"), ..Highlight::items(&["meta", "message", "mapper"]) },
    check: Check::Run(|profile, earlier| Vec::from_iter(check(profile, earlier))),
}

parameters! {
    /// With fewer tasks, the runtime's time is mostly its start-up.
    min_tasks: u64 = 100,
    /// Every run waits for the runtime now and then. It is the limit from this much of the work.
    min_queued: Percent = Percent(20),
}

fn check(profile: &Profile, earlier: &[Finding]) -> Option<Finding> {
    let (run, loads, work) = (&profile.run, &profile.loads, profile.work_span?.span);
    let tasks: u64 = loads.iter().map(|load| load.tasks).sum();
    let worst = profile.node_times.iter().max_by_key(|node| node.queued)?;
    let queued = worst.queued.min(work.len());
    let of_lines = [tiny_tasks::RULE.code, blocking_read::RULE.code];
    let explained = earlier.iter().filter(|finding| of_lines.contains(&finding.code));
    let cost = queued - explained.filter_map(|finding| finding.cost).sum();
    if tasks < PARAMETERS.min_tasks || cost < PARAMETERS.min_queued.of(work.len()) {
        return None;
    }
    let on_node = run.machine.processors.iter().filter(|processor| processor.node == worst.node);
    let utilities = on_node.filter(|processor| processor.kind == Some(ProcKind::UTILITY)).count();
    let advice = if run.is_legate {
        "Work on fewer and larger arrays, or add utility processors (`--utility`) on cores of their \
         own."
    } else {
        "Trace the main loop (`begin_trace`), add utility processors (`-ll:util`) on cores of their \
         own, or launch fewer and larger tasks."
    };
    Some(Finding {
        span: Some(work),
        node: Some(worst.node),
        count: loads.len() as u64,
        cost: Some(cost),
        message: format!(
            "For {queued} of the {} of work ({}), node {} ran no task while the runtime's own work \
             queued for its {}. Tasks last {} on average.",
            work.len(),
            words::whole_percent(queued.share_of(work.len())),
            worst.node,
            words::count(utilities as u64, "utility processor", "utility processors"),
            loads.iter().map(|load| load.time).sum::<Nanos>() / tasks as i64,
        ),
        advice: Some(advice.into()),
        ..Finding::default()
    })
}
