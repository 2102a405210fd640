//! The lines that the program was really on, while the profile can only name its last launch.
//!
//! Python, NumPy and a read such as `float(x)` launch nothing, so they leave no line in a profile.
//! A recording's samples show them.

use super::costs::{Line, NodeCosts};
use crate::link::{Origin, RunMetadata};
use crate::model::{Nanos, Span};

/// About three samples. Fewer show nothing.
const LEAST: Nanos = Nanos::millis(15);
/// A sample that waited for the interpreter's lock comes this soon after the wait that held it.
const RETURNING: Nanos = Nanos(200_000);

/// Each line's share of the time in `spans`, the largest first.
fn shares(
    run: &RunMetadata,
    costs: &NodeCosts,
    spans: impl Iterator<Item = Span>,
) -> Vec<(Origin, f64)> {
    let times = run.line_samples.during(costs.node, spans);
    let all: Nanos = times.iter().map(|row| row.1).sum();
    times
        .into_iter()
        .filter(|_| all >= LEAST)
        .map(|(origin, time)| (origin, time.share_of(all)))
        .collect()
}

/// The lines that ran the program's own code next to `line`, each with its share of that time.
pub fn of_own_code(run: &RunMetadata, costs: &NodeCosts, line: &Line) -> Vec<(Origin, f64)> {
    let mostly_idle = line.own.iter().filter(|(own, idle)| *idle >= own.span.len() / 4);
    shares(run, costs, mostly_idle.map(|(own, _)| own.span))
}

/// The line that waited for the results of `line`, if it is another and launches nothing itself.
pub fn of_stalls(run: &RunMetadata, costs: &NodeCosts, line: &Line) -> Option<Origin> {
    let waits =
        line.stalls.iter().map(|stall| Span::new(stall.wait.start, stall.wait.stop + RETURNING));
    let &(origin, share) = shares(run, costs, waits).first()?;
    let launches = costs
        .lines
        .iter()
        .any(|line| line.origin.is_some_and(|known| known.source == origin.source));
    (share > 0.6 && !launches).then_some(origin)
}
