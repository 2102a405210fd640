//! Which line each node's program was on, by the samples of `profview record`.
//!
//! The samples have the system's time. Legion's clock agrees with that only at its start, and may
//! then drift by 1 ms in 3 s, which soon moves a sample to the next line. A finished profile says
//! how far its clock was off at the end, and the samples are moved in proportion.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::text_logs::TextLogs;
use crate::link::run::clocks;
use crate::link::{LogMetadata, Names, Options, Origin};
use crate::model::{Nanos, NodeId, Span, Strings, Sym};
use crate::storage::records::LineSample;

/// The usual time between two samples.
const INTERVAL: Nanos = Nanos::millis(5);

/// Consecutive samples that found the program on one line.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Visit {
    /// From the first of them to the last, on the node's own clock.
    pub span: Span,
    pub origin: Origin,
    /// About how many they were.
    pub samples: usize,
}

/// One node's visits, in order.
#[derive(Clone, Copy)]
pub struct Visits<'a>(&'a [Visit]);

impl<'a> Visits<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Those that have a moment in common with `span`.
    pub fn touching(self, span: Span) -> &'a [Visit] {
        let rest = &self.0[self.0.partition_point(|visit| visit.span.stop < span.start)..];
        &rest[..rest.partition_point(|visit| visit.span.start <= span.stop)]
    }
}

/// Each node's visits to lines, in order.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LineSamples(FxHashMap<NodeId, Vec<Visit>>);

impl LineSamples {
    pub(crate) fn new(
        texts: &TextLogs,
        logs: &[LogMetadata],
        options: &Options,
        names: &Names,
        strings: &mut Strings,
    ) -> Self {
        // Aligned times count from the first node's time 0, and have had their drift taken out.
        let reference = logs.first().filter(|_| options.align_clocks);
        let clock = |log: &LogMetadata| {
            let drift = clocks::drift(log).filter(|_| !options.align_clocks).unwrap_or_default();
            // An unfinished profile may end long before the program does.
            let end = log.latest.filter(|_| !log.is_unfinished()).unwrap_or(Nanos::MAX);
            Some((log.node, (reference.unwrap_or(log).zero_time?, drift, log.start, end)))
        };
        let clocks: FxHashMap<_, _> = logs.iter().filter_map(clock).collect();
        let mut all = FxHashMap::<NodeId, Vec<Visit>>::default();
        for log in texts.0.iter().map(|text| &text.records) {
            let visit = |row: LineSample| {
                let &(zero, drift, start, end) = clocks.get(&NodeId(row.rank))?;
                let logged = |time: Nanos| {
                    start + Nanos(((time - zero - start).as_f64() / (1.0 + drift)) as i64)
                };
                let span = Span::new(logged(row.first), logged(row.last));
                let origin = names.origin_of_text(strings.intern(log.strings.get(row.source)?))?;
                let samples = 1 + (span.len().0 / INTERVAL.0) as usize;
                (start <= span.stop && span.start <= end)
                    .then_some((NodeId(row.rank), Visit { span, origin, samples }))
            };
            let visits: Vec<_> = log.rows::<LineSample>().filter_map(visit).collect();
            // A file is one process. Of several with one rank, the program has the most visits.
            let known = visits.first().map(|&(node, _)| all.entry(node).or_default());
            if let Some(known) = known.filter(|known| known.len() < visits.len()) {
                *known = visits.into_iter().map(|(_, visit)| visit).collect();
                known.sort_by_key(|visit| visit.span);
            }
        }
        Self(all)
    }

    pub fn of(&self, node: NodeId) -> Visits<'_> {
        Visits(self.0.get(&node).map_or(&[], Vec::as_slice))
    }

    /// The line of the sample that is nearest to `time`, and how far from it that is. Only the first
    /// and the last sample of a visit have known times.
    pub fn nearest(&self, node: NodeId, time: Nanos) -> Option<(Sym, Nanos)> {
        let visits = self.0.get(&node)?;
        let next = visits.partition_point(|visit| visit.span.start <= time);
        let around = visits.iter().skip(next.saturating_sub(1)).take(2);
        let distance = |Span { start, stop }| start.distance(time).min(stop.distance(time));
        around.map(|visit| (visit.origin.source, distance(visit.span))).min_by_key(|near| near.1)
    }

    /// About how long the program of `node` was on each line during `spans`, the longest first. Each
    /// line has the stack under which it was seen the longest.
    pub fn during(&self, node: NodeId, spans: impl Iterator<Item = Span>) -> Vec<(Origin, Nanos)> {
        let mut totals = FxHashMap::default();
        for (origin, time) in self.places_during(node, spans) {
            totals.entry(origin.source).or_insert((origin, Nanos::ZERO)).1 += time;
        }
        longest_first(totals.into_values())
    }

    /// The same for each stack and call of cuPyNumeric.
    pub fn places_during(
        &self,
        node: NodeId,
        spans: impl Iterator<Item = Span>,
    ) -> Vec<(Origin, Nanos)> {
        let Some(visits) = self.0.get(&node) else { return Vec::new() };
        let mut totals = FxHashMap::default();
        for span in spans {
            let first = visits.partition_point(|visit| visit.span.stop < span.start);
            let mut previous_stop = span.start;
            for visit in visits[first..].iter().take_while(|visit| visit.span.start < span.stop) {
                let mut time = visit.span.clip(span).len();
                // The line also gets the time before its first sample. That can be long: in a
                // recording of format 1, a call that keeps the GIL is sampled only as it returns.
                if span.contains(visit.span.start) {
                    time += INTERVAL.max(visit.span.start - previous_stop);
                }
                previous_stop = visit.span.stop.max(span.start);
                let origin = visit.origin;
                totals.entry((origin.stack, origin.call)).or_insert((origin, Nanos::ZERO)).1 +=
                    time;
            }
        }
        longest_first(totals.into_values())
    }
}

fn longest_first(totals: impl Iterator<Item = (Origin, Nanos)>) -> Vec<(Origin, Nanos)> {
    let mut totals: Vec<_> = totals.collect();
    totals.sort_by_key(|&(origin, time)| (-time, origin.source, origin.stack, origin.call));
    totals
}
