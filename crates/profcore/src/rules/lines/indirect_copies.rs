use rustc_hash::FxHashSet;

use crate::analysis::time::costs::LaunchCost;
use crate::analysis::time::work_span;
use crate::legate::names::TaskKind;
use crate::link::{LaunchIndex, Role};
use crate::model::{Bytes, Nanos, parameters, words};
use crate::rules::line_rules::wall_time;
use crate::rules::{Check, Highlight, LineContext, Severity, Violation, rule};

rule! {
    /// A line gathers or scatters through advanced indexing.
    ///
    /// ## Why it matters
    /// Indexing with an array or a mask builds an index, waits for its size, and then moves the
    /// elements one by one. That is much slower than an operation on the whole array. The cost is
    /// the time of those copies, of the tasks that build the index, and of the waits.
    ///
    /// ## Example
    /// ```python
    /// dry = cn.nonzero(depth < 0.0)
    /// depth[dry] = floor[dry]
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// depth = cn.where(depth < 0.0, floor, depth)
    /// ```
    code: "indirect_copies",
    title: "Indirect copies",
    severity: Severity::Performance,
    parameters: &[parameters, work_span::parameters],
    highlight: Highlight { rows: Some("channels"), ..Highlight::items(&["copy", "reduction"]) },
    check: Check::Line { check, unless: &[] },
}

parameters! {
    /// One selection takes up to two operations, and a single one is seldom worth rewriting.
    min_operations: usize = 3,
}

fn check(context: LineContext) -> Option<Violation> {
    let is_indexing = |launch: &LaunchCost| context.runs(launch, TaskKind::Indexing);
    let operations = context
        .launches()
        .filter(|(_, launch)| launch.role == Some(Role::Copy) || is_indexing(launch));
    let count = operations.clone().count();
    let copying = operations.clone().map(|(_, launch)| launch).filter(|l| l.indirect_copies > 0);
    let copies: u64 = copying.clone().map(|launch| u64::from(launch.indirect_copies)).sum();
    let has_indexing = operations.clone().any(|(_, launch)| is_indexing(launch));
    if count < PARAMETERS.min_operations || copies == 0 && !has_indexing {
        return None;
    }

    // The line's other tasks count only if the same API call launched them.
    let call_of = |index: LaunchIndex| Some(context.costs.thread.call(index)?.span.start);
    let calls: FxHashSet<_> = operations.filter_map(|(index, _)| call_of(index)).collect();
    let counts = |&(index, launch): &(LaunchIndex, &LaunchCost)| {
        launch.role != Some(Role::Task)
            || is_indexing(launch)
            || call_of(index).is_some_and(|call| calls.contains(&call))
    };
    let stalls: Nanos = context.line.stalls.iter().map(|stall| stall.idle).sum();
    let message = match copies {
        0 => {
            let count = words::number(count as u64);
            format!("selects by a mask or an index array, in {count} operations")
        }
        _ => format!(
            "gathers or scatters {} through an index array, in {}",
            copying.map(|launch| launch.copy_bytes).sum::<Bytes>(),
            words::count(copies, "indirect copy", "indirect copies")
        ),
    };
    Some(Violation {
        cost: wall_time(context.launches().filter(counts)) + stalls,
        count,
        message,
        advice: "Use slices where the pattern is regular, and `where` or `putmask` where it is a \
                 condition."
            .into(),
        exact_line: None,
    })
}
