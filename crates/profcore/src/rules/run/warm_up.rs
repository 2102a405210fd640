use crate::Profile;
use crate::analysis::time::warm_up::WarmUp;
use crate::analysis::time::{costs, first_calls, work_span};
use crate::finding::Finding;
use crate::model::words;
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// Much of the work was the first calls of tasks, which load or compile their code.
    ///
    /// ## Why it matters
    /// Warm-up is what the first task of a kind on a processor takes beyond its later ones. It is
    /// paid once a run, so a short run says little about the speed of a long one. No line is blamed
    /// for it. The cost is the time in which any task was warming up, on the node with the most
    /// warm-up.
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
    /// execution to be compared with. Its time counts as warm-up, up to twice what other first
    /// calls lost. For a processor's very first task in Legate, that limit is at least 1.5 s. So a
    /// single long task that only computes can have up to 1.5 s called warm-up, or more if other
    /// first calls were slow. To tell the two apart, run that line twice.
    code: "warm_up",
    title: "Warm-up",
    severity: Severity::Performance,
    parameters: &[first_calls::parameters, costs::parameters, work_span::parameters],
    highlight: Highlight::items(&["warm-up"]),
    check: Check::Run(|profile, _| Vec::from_iter(check(profile))),
}

fn check(profile: &Profile) -> Option<Finding> {
    let work_span = profile.work_span?;
    let &WarmUp { total, in_tasks: cost, ref tasks } = profile.warm_up.as_ref()?;
    if !work_span.is_significant(cost) {
        return None;
    }
    let more = match work_span.is_significant(total - cost) {
        true => format!(" First uses of Legate itself took {} more.", total - cost),
        false => String::new(),
    };
    let advice = "It is paid once a run, so judge speed from a longer run, or leave its start out \
                  with `--start-trim`.";
    Some(Finding {
        count: tasks.len() as u64,
        cost: Some(cost),
        span: Some(work_span.whole),
        message: format!(
            "First calls took {cost} of the {} of work, to load or compile their code: {}.{more}",
            work_span.whole.len(),
            words::some_of(tasks.iter().cloned(), 2, ", "),
        ),
        advice: Some(advice.into()),
        ..Finding::default()
    })
}
