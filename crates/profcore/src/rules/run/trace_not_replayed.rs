use crate::Profile;
use crate::analysis::warnings::Warnings;
use crate::finding::Finding;
use crate::model::WarningKind::{self, *};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// Legion warns that it cannot replay a trace.
    ///
    /// ## Why it matters
    /// A trace that is replayed skips the mapper and most of the runtime's analysis. One that is
    /// not pays for both in every step, and for being recorded again.
    ///
    /// ## Example
    /// ```c++
    /// runtime->begin_trace(ctx, 4);
    /// Future residual = runtime->execute_task(ctx, launcher);
    /// done = residual.get_result<double>() < tolerance;
    /// runtime->end_trace(ctx, 4);
    /// ```
    ///
    /// ## Fix
    /// ```c++
    /// runtime->begin_trace(ctx, 4);
    /// Future residual = runtime->execute_task(ctx, launcher);
    /// runtime->end_trace(ctx, 4);
    /// done = residual.get_result<double>() < tolerance;
    /// ```
    ///
    /// ## Limits
    /// The evidence is Legion's warning, so pass the job's output. It does not tell what replaying
    /// would save, which is little if the tasks are long.
    code: "trace_not_replayed",
    title: "Trace not replayed",
    severity: Severity::Performance,
    parameters: &[],
    highlight: Highlight::RUNTIME,
    check: Check::Run(check),
}

fn check(profile: &Profile, _: &[Finding]) -> Vec<Finding> {
    let kinds = [TraceBlocks, TraceUnboundedPool, TraceUnreplayable, TraceRecordedAgain];
    let found = |kind| Some(finding(kind, &Warnings::of(&profile.run, kind, |_| true)?));
    kinds.into_iter().filter_map(found).collect()
}

fn finding(kind: WarningKind, warnings: &Warnings) -> Finding {
    let (tasks, traces) = (warnings.list(|it| &it.task), warnings.distinct(|it| &it.subject));
    let noun = if traces.len() > 1 { "traces" } else { "trace" };
    let trace =
        warnings.list(|it| &it.subject).map_or("a trace".into(), |ids| format!("{noun} {ids}"));
    let owner = tasks.as_ref().filter(|_| kind != TraceUnboundedPool);
    let owner = owner.map(|tasks| format!(" of the task {tasks}")).unwrap_or_default();
    let (reason, advice) = match kind {
        TraceBlocks => (
            "it holds a blocking call".into(),
            "Move each wait for a future or a region, such as `get_result`, from inside the trace to after its end.",
        ),
        TraceUnboundedPool => (
            format!(
                "the task {} has an unbounded memory pool",
                tasks.as_deref().unwrap_or("in it")
            ),
            "Give that pool a bound, in the task's variant or in the mapper, or launch the task outside the trace.",
        ),
        TraceRecordedAgain => (
            "none of its recordings fits the instances that the next step starts with".into(),
            "Make the mapper reuse the same instances in every step, and put a whole step in the trace.",
        ),
        // Legion gives the reason "virtual mapping" for the other two causes too.
        _ => (
            warnings.list(|it| &it.detail).map_or("it is not replayable".into(), |reason| {
                format!("of a {reason}, by its own account")
            }),
            "Map each region in the trace to a real instance, mark its tasks as leaves, and give their results a fixed size.",
        ),
    };
    Finding {
        node: warnings.nodes().first().copied(),
        count: warnings.count(),
        task: warnings.distinct(|it| &it.task).into_iter().next(),
        title: format!("Legion does not replay {trace}"),
        message: format!(
            "Legion does not replay {trace}{owner}, because {reason}. It warns of that {}.",
            warnings.how_often()
        ),
        advice: Some(advice.into()),
        ..Finding::default()
    }
}
