//! Sorts what each memory held into pieces, by the line that wrote them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::retained::{Allocation, LeakContext};
use super::{Evidence, least};
use crate::analysis::memory::uses::Uses;
use crate::legate::arrays;

use crate::finding::Confidence;
use crate::legate::arrays::{Basis, NodeArrays, State};

use crate::link::{LaunchIndex, LegateLog, LinkedNode, LoggedArray, Role};
use crate::model::{Bytes, List, MemoryIndex, Nanos, Span};

/// The pieces of one memory that rest on one kind of evidence.
pub struct Contents<'a> {
    pub memory: MemoryIndex,
    pub evidence: Evidence,
    pub setting: LeakContext,
    /// Each line, or else task, with its pieces in the order of their making.
    pub lines: Vec<(Option<Cow<'a, str>>, Vec<Allocation>)>,
    /// The fields that are left with no array, each as made when it was first written.
    pub abandoned: Vec<Allocation>,
}

type Sorted<'a> =
    FxHashMap<(MemoryIndex, Evidence), FxHashMap<Option<Cow<'a, str>>, Vec<Allocation>>>;

/// The most that each memory held.
pub type Peaks = List<MemoryIndex, Bytes>;

fn contents<'a>(peaks: &Peaks, sorted: Sorted<'a>, end: LaunchIndex) -> Vec<Contents<'a>> {
    let of_memory =
        |((memory, evidence), lines): ((MemoryIndex, Evidence), FxHashMap<_, Vec<Allocation>>)| {
            let mut lines: Vec<_> = lines.into_iter().collect();
            lines
                .iter_mut()
                .for_each(|(_, pieces)| pieces.sort_by_key(|piece| (piece.made, piece.time)));
            let least = least(peaks[memory], evidence);
            let setting = LeakContext::new(lines.iter().flat_map(|line| &line.1), end, least);
            Contents { memory, evidence, setting, lines, abandoned: Vec::new() }
        };
    sorted.into_iter().map(of_memory).collect()
}

/// A node's arrays. With a window, those that are made in it are judged up to its end.
pub fn of_arrays<'a>(run: &'a LinkedNode, arrays: &NodeArrays, peaks: &Peaks) -> Vec<Contents<'a>> {
    let program = run.program();
    let inside = arrays
        .all
        .iter()
        .filter(|array| run.window.keeps(Some(Span::at(array.first_write.span.start))));
    let ticks = || inside.clone().map(|array| array.first_write.launch);
    let (start, end) = match ticks().min().zip(ticks().max()) {
        Some((first, last)) if run.window.trimmed => (first, last.next()),
        _ => (LaunchIndex::default(), program.end_of_work()),
    };
    let within = |tick: LaunchIndex| LaunchIndex(tick.min(end).since(start));
    let (mut sorted, mut abandoned) =
        (Sorted::default(), FxHashMap::<_, Vec<Allocation>>::default());
    for array in inside.clone() {
        let confidence = match array.basis {
            Basis::Logged | Basis::Proven if array.sure_of_writer => Confidence::High,
            Basis::Guessed => Confidence::Low,
            _ => Confidence::Medium,
        };
        let outlasts_window = array.state == State::Cached && array.held_until >= end;
        for part in &array.parts {
            let piece = Allocation {
                bytes: part.bytes,
                made: within(array.first_write.launch),
                time: array.first_write.span.start,
                read: array.last_read.map(|read| (within(read.launch), Some(read.op))),
                held_until: within(array.held_until),
                state: if outlasts_window { State::Held } else { array.state },
                confidence: if run.window.trimmed {
                    confidence.min(Confidence::Medium)
                } else {
                    confidence
                },
            };
            let lines = sorted.entry((part.memory, Evidence::Arrays)).or_default();
            lines.entry(run.op_label(Some(array.last_write.op))).or_default().push(piece);
            if let Some(made) = array.field_made.filter(|_| piece.state == State::Cached) {
                let piece =
                    Allocation { made: within(made.launch), time: made.span.start, ..piece };
                abandoned.entry(part.memory).or_default().push(piece);
            }
        }
    }
    let mut all = contents(peaks, sorted, within(end));
    for contents in &mut all {
        contents.setting.settled = within(arrays.settled);
        contents.setting.host_reads = program.indexes_of(Role::InlineMapping).map(within).collect();
        contents.abandoned = abandoned.remove(&contents.memory).unwrap_or_default();
        contents.abandoned.sort_by_key(|piece| piece.made);
    }
    all
}

/// A node's instances that are of no known array. One is held until Legion destroys it, which a
/// Legate that logs no drops puts off for its own cache too.
pub fn of_instances<'a>(uses: Uses<'a>, peaks: &Peaks, complete: bool) -> Vec<Contents<'a>> {
    let (run, clock) = (uses.node, uses.work_clock());
    let start = clock.at(run.window.span.start - Nanos::TICK);
    let within = |tick: LaunchIndex| LaunchIndex(tick.since(start));
    let end = within(clock.at(run.window.span.stop));
    let may_be_cached = run.is_legate && !arrays::are_known(run);
    let mut sorted = Sorted::default();
    for instance in run.instances.own() {
        let is_other = uses.owners(instance).is_none();
        let Some(memory) = instance.memory.filter(|_| {
            is_other && instance.size > Bytes::ZERO && run.window.keeps(instance.times.span)
        }) else {
            continue;
        };
        let (life, uses) = (run.life(instance), uses.lifespan(instance));
        let first = uses.map_or((life, instance.op()), |uses| uses.first);
        let held_until = within(clock.at(life.stop));
        let piece = Allocation {
            bytes: instance.size,
            made: within(clock.of_use(run, first)),
            time: first.0.start,
            read: uses
                .filter(|uses| uses.last != uses.first)
                .map(|uses| (within(clock.of_use(run, uses.last)), uses.last.1)),
            held_until,
            state: match (held_until < end, may_be_cached) {
                (true, _) => State::Cached,
                (false, true) => State::Unknown,
                (false, false) => State::Held,
            },
            confidence: if uses.is_some() && complete && !may_be_cached {
                Confidence::Medium
            } else {
                Confidence::Low
            },
        };
        let evidence = if uses.is_some() { Evidence::Uses } else { Evidence::Allocations };
        let writer = uses.and_then(|uses| uses.last_write).map_or(instance.op(), |write| write.1);
        sorted
            .entry((memory, evidence))
            .or_default()
            .entry(run.op_label(writer))
            .or_default()
            .push(piece);
    }
    contents(peaks, sorted, end)
}

/// The arrays in a log of Legate's that stands alone. It has no lines and no reads, so they are
/// judged together, in the order of their making.
pub fn of_log<'a>(peaks: &Peaks, log: &LegateLog, memory: MemoryIndex) -> Vec<Contents<'a>> {
    let end = LaunchIndex(log.arrays.len() as u32);
    let piece = |(at, array): (u32, &LoggedArray)| {
        let held_until = array.dropped.map_or(end, |release| LaunchIndex(release.arrays_before));
        Allocation {
            bytes: array.size,
            made: LaunchIndex(at),
            time: array.made.unwrap_or_default(),
            read: None,
            held_until,
            state: if held_until < end { State::Cached } else { State::Held },
            confidence: Confidence::Medium,
        }
    };
    let lines = FxHashMap::from_iter([(None, (0..).zip(&log.arrays).map(piece).collect())]);
    contents(peaks, Sorted::from_iter([((memory, Evidence::LegateLog), lines)]), end)
}
