//! Finds the line that the program was really on, where a profile can only name its last launch.
//!
//! Python, NumPy and a read such as `float(x)` launch nothing, so they leave no line in a profile.
//! `profview record` samples the program's current line, and these functions look up the samples
//! that fell in a pause or a wait.

use super::costs::{Line, NodeCosts};
use crate::link::{LinkedNode, Origin};
use crate::model::{Nanos, Percent, Span, parameters};

parameters! {
    /// Samples name a line only if they cover this much time, which is about 3 samples.
    min_sampled: Nanos = Nanos::millis(15),
    /// The samples of a pause count only if the machine stood idle for this much of it.
    min_idle_in_pause: Percent = Percent(25),
    /// A sample that waited for the interpreter's lock comes this soon after the wait that held it.
    max_sample_delay: Nanos = Nanos(200_000),
    /// A line is named as the reader of a result only if it has more than this of the samples.
    min_reader_share: Percent = Percent(60),
}

/// Each line's share of the samples in `spans`, the largest first.
fn shares(node: &LinkedNode, spans: impl Iterator<Item = Span>) -> Vec<(Origin, f64)> {
    let times = node.line_samples.during(node.local.id, spans);
    let total: Nanos = times.iter().map(|&(_, time)| time).sum();
    let shares = times.into_iter().map(|(origin, time)| (origin, time.share_of(total)));
    shares.filter(|_| total >= PARAMETERS.min_sampled).collect()
}

/// The lines that ran the program's own code next to `line`, each with its share of that time.
pub fn of_own_code(node: &LinkedNode, line: &Line) -> Vec<(Origin, f64)> {
    let min_idle = PARAMETERS.min_idle_in_pause;
    let idle = line.own_code.iter().filter(|code| code.idle >= min_idle.of(code.span.len()));
    shares(node, idle.map(|code| code.span))
}

/// The line that waited for the results of `line`, if it is another and launches nothing itself.
pub fn of_stalls(node: &LinkedNode, costs: &NodeCosts, line: &Line) -> Option<Origin> {
    let extend = |wait: Span| Span::new(wait.start, wait.stop + PARAMETERS.max_sample_delay);
    let waits = line.stalls.iter().map(|stall| extend(stall.wait));
    let &(reader, share) = shares(node, waits).first()?;
    let mut launching = costs.lines.iter().filter_map(|line| line.origin);
    let launches = launching.any(|origin| origin.source == reader.source);
    (share > PARAMETERS.min_reader_share.fraction() && !launches).then_some(reader)
}
