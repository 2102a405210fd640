use std::collections::BTreeMap;

use crate::Profile;
use crate::analysis::time::steps::slow::{self, Difference, Pattern, SlowStep};
use crate::analysis::time::steps::{self, RunSteps};
use crate::analysis::time::work_span;
use crate::finding::{Confidence, Finding};
use crate::model::{Nanos, words};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// Some steps took over twice as long as the median step, because of work that the others do not do.
    ///
    /// ## Why it matters
    /// Output, a checkpoint or a solver that converges badly can take most of a run, though few steps
    /// have it. The finding names the line, function or task that differs. Its cost is the time by
    /// which that work made those steps longer.
    ///
    /// ## Example
    /// ```python
    /// for step in range(30):
    ///     field = advance(field)
    ///     if step % 5 == 4:
    ///         print(cn.sort(field)[::1000])
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// for step in range(30):
    ///     field = advance(field)
    /// print(cn.sort(field)[::1000])
    /// ```
    ///
    /// ## Limits
    /// A busy host makes steps long at random. So a long step counts only if it made extra launches,
    /// if such steps come at a fixed period, or if it stands far above all others. In that last case
    /// the host may still be to blame, so it is a finding only if the program's own code took the
    /// time. `run.steps` has the time of every step.
    code: "slow_steps",
    title: "Slow steps",
    severity: Severity::Performance,
    parameters: &[slow::parameters, steps::parameters, steps::loops::parameters, steps::nesting::parameters, work_span::parameters],
    highlight: Highlight { zoom: "slow", ..Highlight::ALL },
    check: Check::Run(check),
}

fn check(profile: &Profile, earlier: &[Finding]) -> Vec<Finding> {
    let Some((steps, work_span)) = profile.steps.as_ref().zip(profile.work_span) else {
        return Vec::new();
    };
    let mut causes = BTreeMap::<_, Vec<&SlowStep>>::new();
    for slow in &profile.slow_steps {
        if slow.difference != Difference::LongerTasks || slow.pattern != Some(Pattern::Lone) {
            // Which line of a function is the costliest can differ from step to step.
            let frame = slow.frame.map(|frame| profile.run.places().stacks[frame]);
            let place = frame.map(|frame| frame.caller.map(|_| frame.function).ok_or(frame.source));
            let task = slow.task.as_ref().filter(|_| place.is_none());
            causes.entry((slow.difference, place, task)).or_default().push(slow);
        }
    }
    let findings = causes.into_values().filter_map(|slow| finding(profile, steps, &slow));
    // Time that has a cause already is not counted again.
    let has_cause = |found: &Finding| {
        let mut causes = earlier.iter().filter(|cause| cause.cost >= found.cost);
        found.source.as_ref().is_some_and(|line| causes.any(|cause| cause.sources.contains(line)))
    };
    let findings = findings.filter(|found| !has_cause(found));
    findings.filter(|found| found.cost.is_some_and(|cost| work_span.is_significant(cost))).collect()
}

/// "Step 17", or "Steps 4, 9, 14 and 2 more".
fn subject(slow: &[&SlowStep]) -> String {
    let numbers = words::some_of(slow.iter().map(|slow| slow.step.to_string()), 4, ", ");
    format!("{} {numbers}", if slow.len() == 1 { "Step" } else { "Steps" })
}

fn finding(profile: &Profile, steps: &RunSteps, slow: &[&SlowStep]) -> Option<Finding> {
    let (run, worst) = (&profile.run, slow.iter().max_by_key(|slow| slow.cost)?);
    let frame = worst.frame.map(|frame| run.places().stacks[frame]);
    let task = worst.task.as_deref();
    let place = match (frame, task) {
        (Some(frame), Some(task)) if !run.is_legate => {
            format!("{task} at {}", run.frame_name(&frame))
        }
        (Some(frame), _) => run.frame_name(&frame),
        (None, task) => task?.to_owned(),
    };
    let mut times: Vec<_> = slow.iter().map(|slow| steps.span(slow.step).len()).collect();
    times.sort_unstable();
    let (time, of_that) = match times[..] {
        [only] => (only.to_string(), "of that"),
        _ => (format!("{} to {} each", times.first()?, times.last()?), "in all"),
    };
    let cost: Nanos = slow.iter().map(|slow| slow.cost).sum();
    let (what, advice) = match worst.difference {
        Difference::OtherLaunches => (
            format!("{place}, which the other steps do not run"),
            match run.is_legate {
                true => {
                    "If it only writes output or checks progress, run it in fewer steps. If later steps need its result, keep it and make it cheaper."
                }
                false => {
                    "If it only writes output or checks progress, run it in fewer steps, or on a copy of its data, so that the next steps need not wait for it."
                }
            },
        ),
        Difference::MoreLaunches => (
            format!(
                "{place}, with {} where a usual step has {}",
                match run.is_legate {
                    true => words::count(worst.launches as u64, "operation", "operations"),
                    false => words::count(worst.launches as u64, "launch", "launches"),
                },
                words::number(worst.usual_launches as u64)
            ),
            "See why it repeats more often there; a solver may need a better first guess or a looser tolerance.",
        ),
        Difference::LongerTasks => (
            format!("{place}, whose tasks ran longer than in other steps"),
            "See what differs in their input there.",
        ),
        Difference::OwnCode => (
            format!(
                "the program's own code {} {place}, while nothing else ran",
                if worst.is_sampled { "at" } else { "next to" }
            ),
            "If that code only writes output or checks progress, run it in fewer steps.",
        ),
    };
    let is_lone = worst.pattern == Some(Pattern::Lone) && worst.difference == Difference::OwnCode;
    Some(Finding {
        count: slow.len() as u64,
        cost: Some(cost),
        span: Some(steps.span(worst.step)),
        source: frame.map(|frame| run.strings[frame.source].to_owned()),
        sources: Vec::from_iter(frame.map(|frame| run.strings[frame.source].to_owned())),
        stack: worst.frame.map(|frame| run.stack_names(frame)).unwrap_or_default(),
        task: task.filter(|_| worst.difference != Difference::OwnCode).map(String::from),
        confidence: is_lone.then_some(Confidence::Low),
        title: format!(
            "{} of {} steps {} slow, which costs {cost}",
            words::number(slow.len() as u64),
            words::number(steps.in_window.len() as u64),
            if slow.len() == 1 { "is" } else { "are" },
        ),
        message: format!(
            "{} took {time}, against {} for the median step. {cost} {of_that} went to {what}.",
            subject(slow),
            steps.median,
        ),
        advice: Some(advice.into()),
        ..Finding::default()
    })
}
