use super::{growing_array, indirect_copies, tiny_tasks};
use crate::analysis::time::work_span;
use crate::legate::names::{self, TaskKind};
use crate::model::{Bytes, Percent, parameters, words};
use crate::rules::line_rules::wall_time;
use crate::rules::{Check, Highlight, LineContext, Severity, Violation, rule};

rule! {
    /// A line spends its time on copies, casts and reshapes that compute nothing.
    ///
    /// ## Why it matters
    /// Most array operations are limited by the speed of memory, so a copy costs about as much as
    /// an addition does. The cost is the time of those copies.
    ///
    /// ## Example
    /// ```python
    /// for step in range(12):
    ///     speed = speed.copy() + force.copy()
    /// ```
    ///
    /// ## Fix
    /// ```python
    ///     cn.add(speed, force, out=speed)
    /// ```
    ///
    /// ## Limits
    /// Before Legate 26.01 the log has no names of functions, and only casts are found.
    code: "temporaries",
    title: "Temporaries",
    severity: Severity::Performance,
    parameters: &[parameters, work_span::parameters],
    highlight: Highlight::ALL,
    check: Check::Line {
        check,
        unless: &[&growing_array::RULE, &indirect_copies::RULE, &tiny_tasks::RULE],
    },
}

parameters! {
    /// One or two copies are set-up, and not a loop.
    min_copies: usize = 3,
    /// If the copies take less of the line's time, the line is slow for what it computes.
    min_share_of_line: Percent = Percent(25),
}

fn check(context: LineContext) -> Option<Violation> {
    let copies = context.launches().filter(|&(index, launch)| {
        let only_copies = context.runs(launch, TaskKind::Cast)
            || context.function(index).is_some_and(names::only_copies);
        launch.points > 0 && only_copies && context.written(index) > Bytes::ZERO
    });
    let (count, cost) = (copies.clone().count(), wall_time(copies.clone()));
    let min_cost = PARAMETERS.min_share_of_line.of(wall_time(context.launches()));
    if count < PARAMETERS.min_copies || cost < min_cost {
        return None;
    }
    Some(Violation {
        cost,
        count,
        message: format!(
            "writes {} in {} copies and casts that compute nothing{}",
            copies.clone().map(|(index, _)| context.written(index)).sum::<Bytes>(),
            words::number(count as u64),
            context.function_names(copies.map(|(index, _)| index)),
        ),
        advice: "Drop the copies that nothing needs, use views and `out=`, and keep one dtype \
                 throughout."
            .into(),
        exact_line: None,
    })
}
