use crate::analysis::time::idle::{Blame, Detail, Tracing, mapper_calls};
use crate::finding::Finding;
use crate::model::{Nanos, words};
use crate::rules::{Check, Highlight, IdleTime, Loss, Severity, idle_parameters, rule};
use crate::storage::records::KindTable;

rule! {
    /// The processors wait for a mapper call.
    ///
    /// ## Why it matters
    /// Legion calls the mapper several times for each task, and by default one call at a time. It does
    /// that ahead of the tasks, which hides a usual call of 10 to 100 µs. The cost is the time for which
    /// processors stood idle during calls that are much slower.
    ///
    /// ## Example
    /// ```cpp
    /// void map_task(MapperContext ctx, const Task &task,
    ///               const MapTaskInput &in, MapTaskOutput &out) {
    ///   out.target_procs = {search_machine(task.index_point)};
    /// ```
    ///
    /// ## Fix
    /// ```cpp
    ///   auto [known, is_new] = targets.try_emplace(task.index_point);
    ///   if (is_new) known->second = search_machine(task.index_point);
    ///   out.target_procs = {known->second};
    /// ```
    ///
    /// ## Limits
    /// A call's time includes what it asks of the runtime, such as making an instance. Legate's own
    /// mapper is not judged, since a program cannot change it.
    code: "slow_mapper",
    title: "Slow mapper",
    severity: Severity::Performance,
    parameters: &[mapper_calls::parameters, idle_parameters],
    highlight: Highlight { rows: Some("utility"), ..Highlight::items(&["mapper"]) },
    check: Check::Idle("A slow mapper call", judge),
}

/// Fewer slow calls are the mapper's first, which set up what the later ones use.
const MIN_CALLS: u64 = 5;

fn judge(idle: &mut IdleTime) -> Option<Finding> {
    idle.language?;
    let key = |blame: &Blame| match blame.detail {
        Detail::SlowCall(kind) => Some((kind, blame.place.task)),
        _ => None,
    };
    let mut losses = Vec::new();
    for (blame, time) in idle.left_by(key) {
        let (kind, task) = key(&blame)?;
        let total = *idle.facts.mapper_calls.get(&(kind, task))?;
        if total.slow_calls < MIN_CALLS {
            continue;
        }
        let call = idle.profile.run.kind_name(KindTable::MapperCall, kind);
        let subject = task.map(|_| format!(" for {}", idle.name(blame.place))).unwrap_or_default();
        let each: Nanos = total.slow_time / total.slow_calls as i64;
        let share = words::whole_percent(total.slow_calls as f64 / total.calls as f64);
        let how_often = if total.slow_calls < total.calls {
            format!("in {share} of its calls")
        } else {
            "each time".into()
        };
        let replay = match idle.facts.tracing {
            Tracing::Replayed => "",
            _ => " A loop that is traced and memoized is mapped only in its first steps.",
        };
        losses.push(Loss {
            place: blame.place,
            saving: idle.claim(time, |other| key(other) == key(&blame)),
            count: total.slow_calls,
            message: format!("The mapper's `{call}`{subject} takes {each} {how_often}, and the processors wait for it."),
            advice: format!("Make that call faster: work its answer out once and keep it, and query the machine only in the mapper's constructor.{replay}"),
        });
    }
    idle.finding(losses)
}
