//! Puts the times of text logs on the run's time axis.
//!
//! A text log may have UTC times, local times, times of day with no date, or only a count of
//! samples. Time 0 is that of Legion's logs if they record it, and else the first sample's. Logs are
//! placed from the most exact clock to the least. A local time is moved by the user's time zone,
//! and a time of day takes the date that puts it nearest to the logs placed so far. A log that then
//! lies far from those is from another run, or in another zone: it starts at 0, with a diagnostic.

use std::cell::LazyCell;

use crate::import::text::{Clock, Zone};
use crate::link::{LogMetadata, Options};
use crate::model::{Code, Diagnostic, Nanos, Span, Tally, words};
use crate::storage::NodeLog;
use crate::storage::records::{Allocation, Failure, Sample, TextMemory};

/// The time between samples, if neither the log nor the user gives one.
const DEFAULT_INTERVAL: Nanos = Nanos::seconds(1);
/// Logs that miss each other by more than this, and by more than their length, are not of one run.
pub const MAX_GAP: Nanos = Nanos::seconds(60);

/// How one memory's logged times become times of the run.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The nanoseconds in one of the log's own units.
    scale: i64,
    shift: Nanos,
    /// Whether its times mean anything beyond their order.
    pub clocked: bool,
}

impl Placement {
    /// The placement on the log's own clock. Samples that are only counted are `interval` apart.
    fn new(row: &TextMemory, interval: Option<Nanos>) -> Self {
        let clocked = !row.counted || interval.is_some();
        let scale = if row.counted { interval.unwrap_or(DEFAULT_INTERVAL).0 } else { 1 };
        Self { scale, shift: row.origin.filter(|_| clocked).unwrap_or_default(), clocked }
    }

    pub fn time(self, logged: Option<Nanos>) -> Option<Nanos> {
        Nanos::logged((logged? * self.scale + self.shift).0)
    }

    pub fn span(self, logged: Option<Span>) -> Option<Span> {
        Span::between(self.time(Some(logged?.start)), self.time(Some(logged?.stop)))
    }
}

/// The first and last logged time of each of a log's memories.
pub fn logged_spans(log: &NodeLog) -> Vec<Option<Span>> {
    let mut spans = vec![None::<Span>; log.row_count::<TextMemory>()];
    let mut extend = |memory: Option<u32>, time: Option<Nanos>| {
        if let Some((span, time)) = memory.and_then(|at| spans.get_mut(at as usize)).zip(time) {
            *span = Some(span.map_or(Span::at(time), |span| span.hull(Span::at(time))));
        }
    };
    log.rows::<Sample>().for_each(|row| extend(Some(row.memory), row.time));
    log.rows::<Failure>().for_each(|row| extend(row.memory, row.time));
    for row in log.rows::<Allocation>() {
        extend(Some(row.memory), row.start);
        extend(Some(row.memory), row.stop);
    }
    spans
}

/// The memories of one log that share a clock.
struct Track {
    log: usize,
    memories: Vec<usize>,
    clock: Clock,
    /// From its first to its last time, on that clock.
    span: Span,
    shift: Nanos,
}

/// For each of `texts`, the placement of each of its memories, whose logged `spans` are given.
pub fn place(
    texts: &[NodeLog],
    spans: &[Vec<Option<Span>>],
    nodes: &[LogMetadata],
    end: Nanos,
    options: &Options,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Vec<Placement>> {
    let (mut placements, mut tracks) = (Vec::<Vec<_>>::new(), Vec::<Track>::new());
    for (log, text) in texts.iter().enumerate() {
        let (mut own, first_track) = (Vec::new(), tracks.len());
        for (memory, (row, span)) in text.rows::<TextMemory>().zip(&spans[log]).enumerate() {
            let placement = Placement::new(&row, options.interval);
            own.push(placement);
            let Some(span) = placement.span(*span) else { continue };
            let clock = if placement.clocked { Clock::numbered(row.clock) } else { Clock::None };
            if let Some(track) = tracks[first_track..].iter_mut().find(|one| one.clock == clock) {
                track.span = track.span.hull(span);
                track.memories.push(memory);
            } else {
                tracks.push(Track { log, memories: vec![memory], clock, span, shift: Nanos::ZERO });
            }
        }
        placements.push(own);
    }
    let unaligned = align(&mut tracks, nodes, end, options.zone.as_ref());
    for track in &tracks {
        track.memories.iter().for_each(|&at| placements[track.log][at].shift += track.shift);
    }
    let unclocked = (0..texts.len()).filter(|&log| placements[log].iter().any(|one| !one.clocked));
    let mut report = |logs: Vec<usize>, code, what: &str| {
        let mut tally = Tally::default();
        logs.iter().map(|&log| &texts[log].file.path).for_each(|path| tally.add(Some(path), path));
        let example = tally.file.clone().unwrap_or_default();
        diagnostics.extend(tally.report(code, |count| {
            format!("The samples in {} ({example}) {what}", words::count(count, "file", "files"))
        }));
    };
    report(unclocked.collect(), Code::NoClock, "have no times");
    report(unaligned, Code::UnalignedSamples, "cannot be placed within the other logs' time");
    placements
}

/// Sets each track's shift, and returns the logs that had to start at 0 though they have a clock.
fn align(
    tracks: &mut [Track],
    nodes: &[LogMetadata],
    end: Nanos,
    zone: Option<&Zone>,
) -> Vec<usize> {
    tracks.sort_by_key(|track| std::cmp::Reverse(track.clock));
    let zero = nodes.iter().find_map(|log| log.zero_time).and_then(|zero| Nanos::logged(zero.0));
    // Finding this machine's zone lists the system's database, which most runs can do without.
    let utc_offset = LazyCell::new(|| zone.cloned().unwrap_or_else(Zone::system).offset(zero));
    let mut known = zero.map(|zero| Span::new(zero, zero + end));
    let (mut joined, mut unaligned) = (Vec::new(), Vec::new());
    for track in tracks.iter_mut().filter(|track| track.clock != Clock::None) {
        let start =
            track.span.start - if track.clock == Clock::Utc { Nanos::ZERO } else { *utc_offset };
        let near = known.filter(|_| track.clock == Clock::TimeOfDay).map(|known| known.start);
        let start = near.map_or(start, |near| Clock::nearest_day(start, near));
        let span = Span::new(start, start + track.span.len());
        let fits = known.map_or(nodes.is_empty(), |known| {
            let apart = (span.start - known.stop).max(known.start - span.stop);
            apart <= MAX_GAP.max((known.stop - known.start).min(track.span.len()))
        });
        if fits {
            known = Some(known.map_or(span, |known| known.hull(span)));
            joined.push((track, start));
        } else {
            unaligned.push(track.log);
            track.shift = -track.span.start;
        }
    }
    let zero = zero.or(known.map(|known| known.start)).unwrap_or_default();
    joined.into_iter().for_each(|(track, start)| track.shift = start - zero - track.span.start);
    unaligned.sort_unstable();
    unaligned.dedup();
    unaligned
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Noon of some day, in seconds since 1970.
    const NOON: i64 = 20_000 * 86_400 + 43_200;

    /// Where logs of 100 s start on the axis in a zone of +02:00, and which of them are unaligned.
    fn starts(logs: [(Clock, i64); 2]) -> ([Nanos; 2], Vec<usize>) {
        let mut tracks = [0, 1].map(|log| {
            let (clock, start) = logs[log];
            let span = Span::new(Nanos::seconds(start), Nanos::seconds(start + 100));
            Track { log, memories: Vec::new(), clock, span, shift: Nanos::ZERO }
        });
        let unaligned = align(&mut tracks, &[], Nanos::ZERO, Zone::named("+02:00").as_ref());
        tracks.sort_by_key(|track| track.log);
        (tracks.map(|track| track.span.start + track.shift), unaligned)
    }

    #[test]
    fn local_times_are_moved_by_the_zone() {
        let placed = starts([(Clock::Utc, NOON), (Clock::Local, NOON + 7200 - 5)]);
        assert_eq!(placed, ([5, 0].map(Nanos::seconds), vec![]));
    }

    #[test]
    fn a_time_of_day_takes_the_nearest_date() {
        let placed = starts([(Clock::TimeOfDay, 14 * 3600 + 30), (Clock::Utc, NOON)]);
        assert_eq!(placed, ([30, 0].map(Nanos::seconds), vec![]));
    }

    #[test]
    fn a_log_of_another_time_starts_at_zero_and_is_named() {
        let placed = starts([(Clock::Utc, NOON), (Clock::Utc, NOON + 3600)]);
        assert_eq!(placed, ([Nanos::ZERO; 2], vec![1]));
    }
}
