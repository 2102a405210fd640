use crate::Profile;
use crate::analysis::time::{costs, first_calls, work_span};
use crate::finding::Finding;
use crate::model::Nanos;
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// The run has no steps, and much of its work was first calls, which load or compile their code.
    ///
    /// ## Why it matters
    /// Warm-up is what the first task of a kind on a processor takes beyond its later ones. It is
    /// paid once a run, so a short run says little about the speed of a long one. No line is blamed
    /// for it. The cost is the warm-up of the average node, as `wall_time` has it. This finding comes
    /// after all others. A run with steps does not get it, since its steps are judged without warm-up.
    ///
    /// ## Example
    /// ```python
    /// for _ in range(3):
    ///     links = links @ links
    /// ```
    ///
    /// ## Fix
    /// Profile more steps, or leave the start out with `--start-trim`.
    ///
    /// ```python
    /// for _ in range(150):
    ///     links = links @ links
    /// ```
    ///
    /// ## Limits
    /// A log does not mark warm-up, so it is inferred. A task that runs only once has no later
    /// execution to be compared with. It counts as warm-up only if it is one of cuPyNumeric's, took
    /// about as long as other first calls lost, and had too little data to be computing. So the
    /// compilation in a task of your own that runs once is taken for its work.
    code: "warm_up",
    title: "Warm-up",
    severity: Severity::Performance,
    parameters: &[first_calls::parameters, costs::parameters, work_span::parameters],
    highlight: Highlight { zoom: "span", ..Highlight::items(&["warm-up"]) },
    check: Check::Run(|profile, _| Vec::from_iter(check(profile))),
}

/// How many tasks the message names.
const NAMED_TASKS: usize = 2;

fn check(profile: &Profile) -> Option<Finding> {
    let (work_span, warm_up) =
        (profile.work_span.filter(|_| profile.steps.is_none())?, &profile.warm_up);
    let in_tasks: Nanos = warm_up.tasks.values().copied().sum();
    if !work_span.is_significant(in_tasks) {
        return None;
    }
    let mut tasks: Vec<_> =
        warm_up.tasks.iter().map(|(name, &time)| (name.as_str(), time)).collect();
    tasks.sort_by_key(|&(_, time)| -time);
    let others = tasks.split_off(NAMED_TASKS.min(tasks.len())).into_iter().map(|task| task.1).sum();
    let parts = tasks.into_iter().chain([
        ("other tasks", others),
        (
            if profile.run.is_legate { "Legate itself" } else { "the runtime" },
            warm_up.total - in_tasks,
        ),
    ]);
    let parts = parts
        .filter(|&(_, time)| time > Nanos::ZERO)
        .map(|(name, time)| format!("{time} in {name}"));
    let advice = "It is paid once a run, so judge speed from a longer run, or leave its start out \
                  with `--start-trim`.";
    Some(Finding {
        count: warm_up.tasks.len() as u64,
        cost: Some(warm_up.total),
        span: Some(work_span.whole),
        title: format!("Warm-up takes {}, once a run", warm_up.total),
        message: format!(
            "First calls took {} to load or compile their code: {}.",
            warm_up.total,
            Vec::from_iter(parts).join(", "),
        ),
        advice: Some(advice.into()),
        ..Finding::default()
    })
}
