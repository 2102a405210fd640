use super::{blocking_read, growing_array, indirect_copies};
use crate::analysis::time::costs::LaunchCost;
use crate::analysis::time::work_span;
use crate::link::Role;
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, parameters, words};
use crate::rules::line_rules::wall_time;
use crate::rules::{Check, Highlight, LineContext, Severity, Violation, rule};

rule! {
    /// A line issues many tasks, fills or copies that cost the runtime more than they run.
    ///
    /// ## Why it matters
    /// The runtime takes about the same time to analyse and map any operation, however small its
    /// arrays are. A loop over rows or elements pays that for each. The cost is the time of those
    /// operations, less the work that one large operation would have to do too.
    ///
    /// ## Example
    /// ```python
    /// for row in range(100):
    ///     image[row] = image[row] * gain
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// image *= gain
    /// ```
    code: "tiny_tasks",
    title: "Tiny tasks",
    severity: Severity::Performance,
    parameters: &[parameters, work_span::parameters],
    highlight: Highlight::ALL,
    check: Check::Line { check, unless: &[&indirect_copies::RULE, &growing_array::RULE] },
}

parameters! {
    /// Every loop has a few small operations, on its scalars. Fewer than this are no loop over data.
    min_operations: usize = 100,
    /// After a blocking read the runtime cannot work ahead, so it holds up the next few launches.
    /// A line with fewer small operations than this for each such read is not the cause.
    min_per_blocking_read: usize = 10,
}

fn check(context: LineContext) -> Option<Violation> {
    // One line can launch large tasks too, so each launch is judged by itself.
    let tiny = context.launches().filter(|(_, launch)| {
        launch.role != Some(Role::InlineMapping) && launch.runtime > launch.task_time
    });
    let count = tiny.clone().count();
    let mut reads = context.reported_by(&blocking_read::RULE);
    if count < PARAMETERS.min_operations
        || reads.any(|reads| count < PARAMETERS.min_per_blocking_read * reads.count)
    {
        return None;
    }
    let launches = || tiny.clone().map(|(_, launch)| launch);
    let work: Nanos = launches().map(|l| l.task_time / i64::from(l.points.max(1))).sum();
    let median_of = |time: fn(&LaunchCost) -> Nanos| {
        median(&mut launches().map(time).collect::<Vec<_>>(), Middle::Upper)
    };
    Some(Violation {
        cost: wall_time(tiny.clone()) - work,
        count,
        message: format!(
            "issues {} small operations{}, and the runtime spends {} on each, against {} in its tasks",
            words::number(count as u64),
            context.function_names(tiny.clone().map(|(index, _)| index)),
            median_of(|launch| launch.runtime)?,
            median_of(|launch| launch.task_time)?,
        ),
        advice: "Work on the whole array at once instead of looping over its rows or elements, or \
                 use NumPy for arrays this small."
            .into(),
        exact_line: None,
    })
}
