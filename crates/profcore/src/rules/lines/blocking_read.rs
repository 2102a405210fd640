use super::{host_work, indirect_copies};
use crate::analysis::time::costs::{self, LaunchCost};
use crate::analysis::time::{exact_lines, lost_waits, work_span};
use crate::legate::names::TaskKind;
use crate::link::{LaunchIndex, Role};
use crate::model::{Bytes, Nanos, parameters, words};
use crate::rules::{Check, Highlight, LineContext, Severity, Violation, rule};

rule! {
    /// A line makes the program wait for a result again and again, and the processors go idle.
    ///
    /// ## Why it matters
    /// Legate normally runs ahead of its tasks, and prepares the next ones while these run. An `if`,
    /// a `print` or a `float()` of a result stops that. The wait itself costs nothing, since the
    /// machine works meanwhile. The cost is the idle time after it, until new work has been prepared.
    /// That includes the time in which Python runs next to the line.
    ///
    /// ## Example
    /// ```python
    /// for step in range(30):
    ///     gap = cn.cos(x) - x
    ///     x += gap
    ///     if abs(gap).max() < 1e-9:
    ///         break
    /// ```
    ///
    /// ## Fix
    /// ```python
    ///     if step % 10 == 9 and abs(gap).max() < 1e-9:
    ///         break
    /// ```
    ///
    /// ## Limits
    /// A profile names the launch that was waited for. Under `profview record`, the finding names
    /// the line that reads it, such as `float(x)`, if that line launches nothing itself.
    ///
    /// In Legate, only a wait for a small result or for an array that is read into Python counts.
    /// Legate also waits for partitions and for other nodes, which no edit of the line would avoid.
    code: "blocking_read",
    title: "Blocking read",
    severity: Severity::Performance,
    parameters: &[parameters, costs::parameters, exact_lines::parameters, lost_waits::parameters, work_span::parameters],
    highlight: Highlight::ALL,
    // Advanced indexing waits for the size of its result, and host work waits for its input.
    check: Check::Line { check, unless: &[&indirect_copies::RULE, &host_work::RULE] },
}

parameters! {
    /// A program that waits less often is reading its results, and is not waiting in a loop.
    min_waits: usize = 5,
    /// A task that writes no more than this gives a value that Python may test or print.
    max_scalar_size: Bytes = Bytes::kib(1),
}

fn check(context: LineContext) -> Option<Violation> {
    let LineContext { node, costs, line, .. } = context;
    let stalls: Vec<_> =
        line.stalls.iter().filter(|stall| is_read(context, stall.launch)).collect();
    let count = stalls.chunk_by(|a, b| a.launch == b.launch).count();
    if count < PARAMETERS.min_waits {
        return None;
    }
    let cost = stalls.iter().map(|stall| stall.idle).sum::<Nanos>() + line.own_code_idle();
    let remappings = stalls.iter().filter(|stall| is_remapping(context, stall.launch)).count();
    let (what, advice) = match remappings > stalls.len() / 2 {
        true => (
            "uses an array that is still mapped into Python, which makes the program wait",
            "Work on a copy (`a = a.copy()`), made after the array was last read or written from \
             Python and before the loop.",
        ),
        false => (
            "makes the program wait for a result",
            "Test, print or convert the result only every so many iterations, or keep it as an \
             array until the loop ends.",
        ),
    };
    let mut message = format!(
        "{what} {} times{}, and each time the processors stand idle for {}",
        words::number(count as u64),
        context.function_names(stalls.iter().map(|stall| stall.launch)),
        cost / count as i64,
    );
    let reader = exact_lines::of_stalls(node, costs, line);
    if reader.is_some() {
        message = format!("reads what {} computes, and so {message}", line.name);
    }
    let exact_line = reader.map(|origin| node.strings[origin.source].into());
    Some(Violation { cost, count, message, advice: advice.into(), exact_line })
}

/// Whether the program can have waited for the value of a launch. Legate also makes it wait after
/// other launches, for a partition or for the other nodes, and no edit of the line would help there.
fn is_read(context: LineContext, index: LaunchIndex) -> bool {
    let launch = &context.costs.launches[index.0 as usize];
    match launch.role {
        Some(Role::InlineMapping) => true,
        Some(Role::Task) if !context.node.is_legate => true,
        Some(Role::Task) if context.bytes.is_some() => {
            context.written(index) <= PARAMETERS.max_scalar_size
        }
        Some(Role::Task) => context.runs(launch, TaskKind::Scalar),
        _ => false,
    }
}

/// Whether a launch is Legion's own doing. Once an array has been mapped into Python, Legion maps
/// it again after each task that uses it.
fn is_remapping(LineContext { node, costs, .. }: LineContext, index: LaunchIndex) -> bool {
    let Some(before) = index.0.checked_sub(1).map(LaunchIndex) else { return false };
    let [task, mapping] = [before, index].map(|index| &costs.launches[index.0 as usize]);
    let source = |launch: &LaunchCost| Some(node.operations.get(launch.op)?.origin?.source);
    let call = |index| costs.thread.call(index).map(|call| call.span);
    (task.role, mapping.role) == (Some(Role::Task), Some(Role::InlineMapping))
        && source(mapping).is_some()
        && source(mapping) == source(task)
        && call(index) == call(before)
}
