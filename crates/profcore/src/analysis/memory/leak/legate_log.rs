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

use rustc_hash::FxHashMap;

use super::retained::{self, Allocation, Work};
use super::{Doubt, Evidence, Growth, Peaks};
use crate::analysis::memory::logged_arrays::{self, Known};
use crate::analysis::time::{costs, steps};
use crate::legate::arrays::State;
use crate::legate::names;
use crate::link::{LaunchIndex, LegateLog, LinkedNode, LoggedArray, Role};
use crate::model::{MemoryIndex, Nanos, Percent, Sym, parameters};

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
    let end = arrays.len() as i64;
    let allocation = |(at, array): (usize, &LoggedArray)| {
        let maker = makers.get(at).filter(|maker| has_lines && maker.known >= Known::Line);
        let held_until = array.dropped.map_or(end, |free| end.min(free.arrays_before.into()));
        Allocation {
            place: (memory, Evidence::LegateLog),
            bytes: array.size,
            made: at as i64,
            time: array.made.unwrap_or_default(),
            writer: maker.map(|maker| node.program().launch(maker.launch).op),
            last_read: None,
            needed_until: None,
            held_until,
            state: if held_until < end { State::Cached } else { State::Held },
            is_last_of_field: false,
            may_be_copy: maker.is_some_and(|maker| may_extend(node, maker.launch)),
            doubt: Some(Doubt::NoReads),
        }
    };
    let all: Vec<_> = arrays.iter().enumerate().map(allocation).collect();
    let edges = has_lines.then(|| steps::of(node)).flatten().into_iter().flat_map(|it| &it.starts);
    let steps = edges.map(|&edge| makers.partition_point(|it| it.launch < edge) as i64).collect();
    let work = Work { steps, end, settled: end, numpy_reads: Vec::new() };
    let mut rows = retained::judge_all(node, (work, all.clone()), peaks);

    for row in rows.iter_mut().filter(|row| row.holder.source.is_none() && row.grows()) {
        let (span, mut votes) = (row.trend.span, FxHashMap::<Sym, f64>::default());
        let is_voter = |it: &&Allocation| {
            let dropped = arrays[it.made as usize].dropped.filter(|_| it.state == State::Cached);
            let is_kept = dropped.is_none_or(|free| free.time > Some(span.stop));
            it.writer.is_none() && is_kept && (span.start..=span.stop).contains(&it.time)
        };
        for voter in all.iter().filter(is_voter) {
            // An array's likely maker counts as a sample at its very making.
            let maker = makers.get(voter.made as usize);
            let launched = maker.and_then(|it| node.program().launch(it.launch).source);
            let sampled = || node.line_samples.nearest(log.node, voter.time);
            if let Some((line, distance)) = launched.zip(Some(Nanos::ZERO)).or_else(sampled) {
                let weight = (PARAMETERS.call_time + distance).as_f64().powi(-2);
                *votes.entry(line).or_default() += voter.bytes.as_f64() * weight;
            }
        }
        // Legion logs a line when it first launches something, which `sleep` or `print` never does.
        let launching = node.names.launching_lines();
        votes.retain(|line, _| launching.contains(line) || launching.is_empty());
        let line = votes.into_iter().max_by_key(|&(line, votes)| (votes.to_bits(), line));
        row.holder.source = line.map(|(line, _)| node.strings[line].into());
        row.doubt(Doubt::GuessedLine, line.is_some());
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

/// Every rank's log tells of the same arrays, so a leak gets the line of the rank that knows best.
pub fn share_line(all: &mut [Growth]) {
    let is_logged = |row: &Growth| row.evidence == Evidence::LegateLog && row.is_leak();
    let named = all.iter().filter(|row| is_logged(row) && row.holder.source.is_some());
    let best = named.max_by_key(|row| (row.confidence(), row.trend.bytes)).cloned();
    let Some(best) = best else { return };
    for row in
        all.iter_mut().filter(|it| is_logged(it) && it.lacks_line() && it.memory != best.memory)
    {
        (row.holder, row.doubts) = (best.holder.clone(), best.doubts.clone());
    }
}
