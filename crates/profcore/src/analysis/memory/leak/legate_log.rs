//! Judges the arrays of a job that was killed, has crashed or still runs, by Legate's own log.
//!
//! That log says which arrays the program holds, but not who made or read them. If the unfinished
//! profile tells each array's line, every line is judged alone, as in a finished run. The other
//! arrays are judged together, since a line that is guessed for each array would split a leak over
//! several lines. If they grow, those that are held then vote for one line.
//!
//! With no launches in the profile, the votes come from the samples of the program's line. A loop
//! may spend 20 ms in a wait and 0.2 ms in the call that makes the array, so the nearest sample is
//! mostly of the wait. Only the few samples that fall very close to a making tell its line, and a
//! vote weighs less with the square of that distance.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::allocations::{self, Allocation, Lines, Sorted};
use super::{Evidence, Growth, Peaks, Verdict, judge_lines};
use crate::analysis::memory::logged_arrays::{self, Known, Maker};
use crate::analysis::time::{costs, steps};
use crate::finding::Confidence;
use crate::legate::arrays::State;
use crate::legate::names;
use crate::link::{LaunchIndex, LegateLog, LinkedNode, LoggedArray, Role};
use crate::model::{MemoryIndex, Nanos, Percent, Span, Sym, parameters};

parameters! {
    /// Lines are judged alone if an unfinished profile tells the line of this share of the arrays in
    /// Legate's log. Otherwise it ends too early, or is too vague.
    min_known_lines: Percent = Percent(75),
    /// A call of cuPyNumeric lasts at least about this long, so a sample that is this close to the
    /// making of an array is on its line.
    call_time: Nanos = Nanos(100_000),
}

/// The verdicts on the arrays in `log`. `node` has the unfinished profile, if there is one.
pub fn judge(
    node: &LinkedNode,
    log: &LegateLog,
    memory: MemoryIndex,
    peaks: &Peaks,
) -> Vec<Growth> {
    let joined = node.position(log.node).and_then(|_| logged_arrays::of(node));
    let makers = joined.map_or(&[][..], |joined| &joined.makers);
    let known = makers.iter().filter(|maker| maker.known >= Known::Line).count();
    let has_lines = known as i64 > PARAMETERS.min_known_lines.of(log.arrays.len() as i64);
    let arrays = if has_lines { &log.arrays[..makers.len()] } else { &log.arrays[..] };
    let end = LaunchIndex(arrays.len() as u32);
    let sure_maker =
        |at: usize| makers.get(at).filter(|maker| has_lines && maker.known >= Known::Line);
    let mut lines = Lines::default();
    for (at, array) in arrays.iter().enumerate() {
        let launch = sure_maker(at).map(|maker| maker.launch);
        let op = launch.map(|launch| node.program().launch(launch).op);
        let held_until = array.dropped.map_or(end, |free| end.min(LaunchIndex(free.arrays_before)));
        lines.entry(node.op_label(op)).or_default().push(Allocation {
            bytes: array.size,
            made: LaunchIndex(at as u32),
            time: array.made.unwrap_or_default(),
            last_read: None,
            needed_until: None,
            writer: node.origin(op).map(|origin| origin.stack),
            held_until,
            state: if held_until < end { State::Cached } else { State::Held },
            may_be_copy: launch.is_some_and(|launch| may_extend(node, launch)),
            confidence: Confidence::Medium,
        });
    }
    let edges = has_lines.then(|| steps::of(node)).flatten().into_iter().flat_map(|it| &it.starts);
    let made_before = |&edge| LaunchIndex(makers.partition_point(|it| it.launch < edge) as u32);
    let sorted = Sorted::from_iter([((memory, Evidence::LegateLog), lines)]);
    let contents = allocations::contents(peaks, sorted, edges.map(made_before).collect(), end);
    let contents = contents.into_iter();
    let mut rows: Vec<_> = contents.flat_map(|contents| judge_lines(node, contents)).collect();
    let grows = |row: &&mut Growth| row.source.is_none() && row.trend.verdict <= Verdict::Growth;
    for row in rows.iter_mut().filter(grows) {
        let is_voter = |&(at, array): &(usize, &LoggedArray)| {
            sure_maker(at).is_none() && is_kept_during(array, row.trend.span, end)
        };
        let voters = arrays.iter().enumerate().filter(is_voter);
        let voters = voters.map(|(at, array)| (array, makers.get(at)));
        if let Some(line) = likely_line(node, log, voters) {
            (row.source, row.confidence) = (Some(line.into_owned()), Confidence::Low);
        }
    }
    rows
}

/// Whether a launch may copy an array into a larger one.
fn may_extend(node: &LinkedNode, launch: LaunchIndex) -> bool {
    let logged = || Some(costs::of(node)?.thread.call(launch)?.function(node));
    match logged_arrays::recorded_function(node, launch).or_else(logged) {
        Some(function) => names::may_extend(function),
        None => node.program().launch(launch).role == Role::Copy,
    }
}

fn is_kept_during(array: &LoggedArray, growth: Span, end: LaunchIndex) -> bool {
    array.made.is_some_and(|made| (growth.start..=growth.stop).contains(&made))
        && array
            .dropped
            .is_none_or(|free| free.time > Some(growth.stop) || free.arrays_before >= end.0)
}

/// The line with the most votes. An array's likely maker counts as a sample at its very making.
fn likely_line<'a, 'b>(
    node: &'a LinkedNode,
    log: &LegateLog,
    arrays: impl Iterator<Item = (&'b LoggedArray, Option<&'b Maker>)>,
) -> Option<Cow<'a, str>> {
    let mut votes = FxHashMap::<Sym, f64>::default();
    for (array, maker) in arrays {
        let launched = maker.and_then(|maker| node.program().launch(maker.launch).source);
        let sampled = || node.line_samples.nearest(log.node, array.made?);
        if let Some((line, distance)) = launched.map(|line| (line, Nanos::ZERO)).or_else(sampled) {
            let weight = (PARAMETERS.call_time + distance).as_f64().powi(-2);
            *votes.entry(line).or_default() += array.size.as_f64() * weight;
        }
    }
    // Legion logs a line when it first launches something, which `sleep` or `print` never does.
    let launching = node.names.launching_lines();
    let rank = |&(line, votes): &(Sym, f64)| (launching.contains(&line), votes.to_bits(), line);
    let (line, _) = votes.into_iter().max_by_key(rank)?;
    (launching.contains(&line) || launching.is_empty()).then(|| node.strings[line].into())
}

/// Every rank's log tells of the same arrays, so a leak gets the line of the rank that knows best.
pub fn share_line(rows: &mut [&mut Growth]) {
    let named = rows.iter().filter(|row| row.source.is_some());
    let best = named.max_by_key(|row| (row.confidence, row.trend.bytes));
    let Some((memory, line, confidence)) =
        best.map(|it| (it.memory, it.source.clone(), it.confidence))
    else {
        return;
    };
    for row in rows.iter_mut().filter(|row| row.memory != memory) {
        if row.source.is_none() || row.confidence == Confidence::Low {
            (row.source, row.confidence) = (line.clone(), confidence);
        }
    }
}
