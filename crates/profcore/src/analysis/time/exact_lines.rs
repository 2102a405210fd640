//! Finds the line that the program was really on, where a profile can only name its last launch.
//!
//! Python, NumPy and a read such as `float(x)` launch nothing, so they leave no line in a profile.
//! `profview record` samples the program's current line, and these functions look up the samples
//! that fell in a pause or a wait.

use super::costs::{Line, NodeCosts};
use super::thread::OwnCode;
use crate::link::{LaunchIndex, LinkedNode, Origin};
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

/// Each place's share of the sampled `times`, if those are enough to tell.
fn shares(times: Vec<(Origin, Nanos)>) -> Vec<(Origin, f64)> {
    let total: Nanos = times.iter().map(|&(_, time)| time).sum();
    let shares = times.into_iter().map(|(origin, time)| (origin, time.share_of(total)));
    shares.filter(|_| total >= PARAMETERS.min_sampled).collect()
}

/// Whether most samples of a pause were inside cuPyNumeric, in a call that Legate does not log.
pub fn is_in_library(node: &LinkedNode, pause: Span) -> bool {
    pause.len() >= PARAMETERS.min_sampled && {
        let visits = node.line_samples.of(node.local.id).touching(pause).iter();
        let inside = visits.filter(|visit| node.places().call(visit.origin).function.is_some());
        2 * inside.map(|visit| visit.span.clip(pause).len()).sum::<Nanos>() > pause.len()
    }
}

/// The span of some code, if it is the program's own and held the machine up.
pub fn pause(code: &OwnCode) -> Option<Span> {
    let is_idle = code.idle >= PARAMETERS.min_idle_in_pause.of(code.span.len());
    (is_idle && !code.is_library).then_some(code.span)
}

/// The pauses next to `line`.
fn pauses(line: &Line) -> impl Iterator<Item = Span> {
    line.own_code.iter().filter_map(pause)
}

/// The lines that ran the program's own code next to `line`, each with its share of that time, the
/// largest first.
pub fn of_own_code(node: &LinkedNode, line: &Line) -> Vec<(Origin, f64)> {
    shares(node.line_samples.during(node.local.id, pauses(line)))
}

/// The same for each stack.
pub fn stacks_of_own_code(node: &LinkedNode, line: &Line) -> Vec<(Origin, f64)> {
    stacks_of_pauses(node, pauses(line))
}

/// The same for only some pauses. It is empty if those have too few samples.
pub fn stacks_of_pauses(
    node: &LinkedNode,
    pauses: impl Iterator<Item = Span>,
) -> Vec<(Origin, f64)> {
    shares(node.line_samples.places_during(node.local.id, pauses))
}

/// The waits that followed `launch`.
fn waits_after(costs: &NodeCosts, launch: LaunchIndex) -> impl Iterator<Item = Span> {
    let waits = &costs.thread.waits;
    let waits = waits[waits.partition_point(|wait| wait.1 < launch)..].iter();
    waits.take_while(move |wait| wait.1 == launch).map(|wait| wait.0)
}

/// When the program waited in the stalls of `line`. A stall has only the last of a read's waits,
/// which may take microseconds and so hold no sample, so this goes back to the first.
fn waits(costs: &NodeCosts, line: &Line) -> impl Iterator<Item = Span> {
    line.stalls.chunk_by(|a, b| a.launch == b.launch).flat_map(|stalls| {
        let last = stalls[stalls.len() - 1];
        let waits = waits_after(costs, last.launch).take_while(move |&wait| wait <= last.wait);
        waits.map(|wait| Span::new(wait.start, wait.stop + PARAMETERS.max_sample_delay))
    })
}

/// The line that waited for one launch and then used its data, if most samples agree.
pub fn of_wait(node: &LinkedNode, costs: &NodeCosts, launch: LaunchIndex) -> Option<Origin> {
    let own_code = &costs.line(launch.0).own_code;
    let after = own_code[own_code.partition_point(|code| code.launch < launch)..].iter();
    let after = after.take_while(|code| code.launch == launch);
    let spans = waits_after(costs, launch).chain(after.map(|code| code.span));
    let &(origin, share) = shares(node.line_samples.during(node.local.id, spans)).first()?;
    (share > PARAMETERS.min_reader_share.fraction()).then_some(origin)
}

/// The line that waited for the results of `line`, if it is another and launches nothing itself.
pub fn of_stalls(node: &LinkedNode, costs: &NodeCosts, line: &Line) -> Option<Origin> {
    let &(reader, share) =
        shares(node.line_samples.during(node.local.id, waits(costs, line))).first()?;
    let mut launching = costs.lines.iter().filter_map(|line| line.origin);
    let launches = launching.any(|origin| origin.source == reader.source);
    (share > PARAMETERS.min_reader_share.fraction() && !launches).then_some(reader)
}

/// The stacks of that line, each with its share of the waiting.
pub fn stacks_of_stalls(node: &LinkedNode, costs: &NodeCosts, line: &Line) -> Vec<(Origin, f64)> {
    let Some(reader) = of_stalls(node, costs, line) else { return Vec::new() };
    let mut times = node.line_samples.places_during(node.local.id, waits(costs, line));
    times.retain(|(origin, _)| origin.source == reader.source);
    let total: Nanos = times.iter().map(|&(_, time)| time).sum();
    times.into_iter().map(|(origin, time)| (origin, time.share_of(total))).collect()
}
