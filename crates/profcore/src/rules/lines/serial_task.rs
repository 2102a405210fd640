use super::{growing_array, indirect_copies};
use crate::analysis::time::costs::LaunchCost;
use crate::analysis::time::work_span;
use crate::model::{Nanos, Percent, parameters, words};
use crate::rules::{Check, Highlight, LineContext, Severity, Violation, rule};

rule! {
    /// A line runs on one processor while the others wait.
    ///
    /// ## Why it matters
    /// Legate cannot split some operations, such as `flip`, so more processors do not make them
    /// faster. The cost is what splitting them evenly would save.
    ///
    /// ## Example
    /// ```python
    /// for step in range(10):
    ///     total += step * cn.flip(wave)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// mirrored = cn.flip(wave)
    /// for step in range(10):
    ///     total += step * mirrored
    /// ```
    ///
    /// ## Limits
    /// A large task that is the first on its processor can pass for warm-up.
    code: "serial_task",
    title: "Serial task",
    severity: Severity::Performance,
    parameters: &[parameters, work_span::parameters],
    highlight: Highlight::ALL,
    check: Check::Line { check, unless: &[&growing_array::RULE, &indirect_copies::RULE] },
}

parameters! {
    /// A shorter task is not worth splitting, and Legate leaves it whole on purpose.
    min_task_time: Nanos = Nanos::millis(1),
    /// A single task may be slow only because it is the first, so it must take this much of the
    /// work.
    min_single_task: Percent = Percent(20),
}

fn check(context: LineContext) -> Option<Violation> {
    let node = context.node;
    // With several nodes, the one point that ran here may be one of many.
    let is_whole = |launch: &LaunchCost| {
        node.nodes_expected <= 1
            || node.operations.get(launch.op).is_some_and(|operation| operation.item.is_some())
    };
    let serial = context.launches().filter(|(_, launch)| {
        launch.points == 1 && launch.task_time >= PARAMETERS.min_task_time && is_whole(launch)
    });
    let (_, longest) = serial.clone().max_by_key(|(_, launch)| launch.task_time)?;
    let kind = node.machine.processor(longest.processor)?.kind;
    let processors = node.machine.processors.iter().filter(|other| other.kind == kind).count();
    let count = serial.clone().count();
    let time: Nanos = serial.clone().map(|(_, launch)| launch.busy).sum();
    let is_one_off =
        count == 1 && time < PARAMETERS.min_single_task.of(context.work_span.span.len());
    if processors < 2 || is_one_off {
        return None;
    }
    Some(Violation {
        cost: time - time / processors as i64,
        count,
        message: format!(
            "runs {}{} on one of the {processors} processors, for {} in all",
            words::count(count as u64, "task", "tasks"),
            context.function_names(serial.clone().map(|(index, _)| index)),
            serial.map(|(_, launch)| launch.task_time).sum::<Nanos>(),
        ),
        advice: "Move it out of the loop, or write it with operations that Legate can split."
            .into(),
        exact_line: None,
    })
}
