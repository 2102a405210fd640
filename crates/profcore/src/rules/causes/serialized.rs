use crate::analysis::time::idle::{Blame, Cause, Detail, Place, Reason, groups};
use crate::finding::{Confidence, Finding};
use crate::model::Nanos;
use crate::rules::{Check, Highlight, IdleTime, Loss, Severity, idle_parameters, rule};

rule! {
    /// Tasks that have processors of their own take turns, because of a privilege or an aliased partition.
    ///
    /// ## Why it matters
    /// Legion orders two tasks if their regions overlap and one of them may write. It goes by the
    /// privilege that a task asks for, and not by what it does. So asking to write a ghost region makes
    /// each piece wait for its neighbour, and asking to write an input makes a task wait for all that
    /// read it. Points that reduce to one instance take turns too, unless their coherence is
    /// simultaneous. The cost is what running them side by side would save.
    ///
    /// ## Example
    /// ```cpp
    /// launcher.add_region_requirement(RegionRequirement(
    ///     ghost[piece], LEGION_READ_WRITE, LEGION_EXCLUSIVE, grid));
    /// ```
    ///
    /// ## Fix
    /// ```cpp
    /// launcher.add_region_requirement(RegionRequirement(
    ///     ghost[piece], LEGION_READ_ONLY, LEGION_EXCLUSIVE, grid));
    /// ```
    ///
    /// ## Limits
    /// The log cannot show whether the task does write, so confidence is medium. It has privileges from
    /// format 1011 on, for the fields that a task makes an accessor for. Without them, only a task that
    /// takes turns with itself is found, with low confidence.
    code: "serialized",
    title: "Serialized",
    severity: Severity::Performance,
    parameters: &[groups::parameters, idle_parameters],
    highlight: Highlight::items(&["task", "gpu_task"]),
    check: Check::Idle("Taking turns", judge),
}

fn judge(idle: &mut IdleTime) -> Option<Finding> {
    let language = idle.language?;
    let read_only = language.choose("`LEGION_READ_ONLY`", "`reads`", "`RO`");
    let reduce = language.choose("`LEGION_REDUCE`", "`reduces +`", "`Reduce('+')`");
    let pair = |blame: &Blame| match blame.detail {
        Detail::Turns { other, .. } => Some((blame.place.task, other)),
        _ => None,
    };
    let (mut losses, mut confidence) = (Vec::new(), None);
    for (blame, time) in idle.left_by(pair) {
        let Detail::Turns { other, waiter, reason } = blame.detail else { continue };
        let (name, load) =
            (idle.name(blame.place), idle.load(Place { task: Some(waiter), line: None })?);
        let field = if let Reason::Write(field) = reason { Some(field) } else { None };
        let field = field.map(|field| match idle.facts.field_names.get(&field) {
            Some(name) => format!("field `{name}`"),
            None => format!("field {}", field.id),
        });
        confidence.get_or_insert(if reason == Reason::Unknown {
            Confidence::Low
        } else {
            Confidence::Medium
        });
        let mut saving = idle.claim(time, |it| pair(it) == pair(&blame));
        let (message, advice) = if reason == Reason::Lock {
            let coherence = language.choose("`LEGION_SIMULTANEOUS` coherence, and use a reduction accessor that is not exclusive", "`simultaneous` coherence", "a reduction instance for each processor");
            (
                format!(
                    "The points of {name} take turns on {}. Legion makes them do that if they reduce to one instance with exclusive coherence, or write to it with atomic coherence.",
                    idle.count_processors(load.processors)
                ),
                format!(
                    "Reduce with {coherence}, or let each point reduce only to the part that it changes."
                ),
            )
        } else if blame.place.task == Some(other) {
            let why = field
                .as_ref()
                .map(|field| format!(", since they ask to write overlapping parts of {field}"));
            (
                format!(
                    "The launches of {name} take turns on {}: each waits for another{}.",
                    idle.count_processors(load.processors),
                    why.unwrap_or_default()
                ),
                format!(
                    "Look at the regions that they share, such as ghosts or parameters. Ask for {read_only} where they only read, and for {reduce} where they add. Otherwise let each write only a piece of a disjoint partition."
                ),
            )
        } else {
            // Only the waiter's processors were idle for it. The rest then wait for the waiter.
            let waited = idle.on_all_nodes(time.as_f64() * idle.of_kind.used as f64)
                / load.processors.max(1) as f64;
            let rest = Nanos(waited as i64).min(load.mean()) - saving;
            let is_of_pair = |task| task == blame.place.task || task == Some(other);
            saving += idle.claim(rest, |it| it.cause == Cause::Task && is_of_pair(it.place.task));
            let (field, other) = (field.unwrap_or_default(), idle.task_name(other));
            (
                format!(
                    "Task {name} takes turns with `{other}`, though they have processors of their own. It asks to read and write {field}, which `{other}` reads, and nothing else orders them."
                ),
                format!(
                    "If it only reads that field, ask for {read_only}. If it does write it, let it write to a second field, and swap the two in each step."
                ),
            )
        };
        let count = idle.in_run(load.runs as f64) as u64;
        losses.push(Loss { place: blame.place, saving, count, message, advice });
    }
    Some(Finding { confidence, ..idle.finding(losses)? })
}
