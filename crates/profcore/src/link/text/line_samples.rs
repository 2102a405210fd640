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
use crate::model::{Nanos, NodeId, Span, Strings};
use crate::storage::records::LineSample;

/// The usual time between two samples.
const INTERVAL: Nanos = Nanos::millis(5);

/// Samples in a row that found one line.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Stay {
    /// From the first of them to the last, on the node's own clock.
    span: Span,
    origin: Origin,
}

/// Each node's stays, in order.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LineSamples(FxHashMap<NodeId, Vec<Stay>>);

impl LineSamples {
    pub(crate) fn new(
        texts: &TextLogs,
        logs: &[LogMetadata],
        options: &Options,
        names: &Names,
        strings: &mut Strings,
    ) -> Self {
        let common = logs.first().filter(|_| options.align_clocks);
        let lives: FxHashMap<_, _> = (logs.iter())
            .filter_map(|log| {
                // Aligned times have had their drift taken out.
                let drift =
                    clocks::drift(log).filter(|_| !options.align_clocks).unwrap_or_default();
                Some((log.node, (common.unwrap_or(log).zero_time?, drift, log.latest?)))
            })
            .collect();
        let mut all = FxHashMap::<NodeId, Vec<Stay>>::default();
        for log in texts.0.iter().map(|text| &text.records) {
            let stay = |row: LineSample| {
                let &(zero, drift, end) = lives.get(&NodeId(row.rank))?;
                let logged = |time: Nanos| Nanos(((time - zero).as_f64() / (1.0 + drift)) as i64);
                let span = Span::new(logged(row.first), logged(row.last));
                let origin = names.origin_of_text(strings.intern(log.strings.get(row.source)?))?;
                (Nanos::ZERO <= span.stop && span.start <= end)
                    .then_some((NodeId(row.rank), Stay { span, origin }))
            };
            let stays: Vec<_> = log.rows::<LineSample>().filter_map(stay).collect();
            // A file is one process. Of several with one rank, the program is the one that did most.
            if let Some(known) = stays
                .first()
                .map(|first| all.entry(first.0).or_default())
                .filter(|known| known.len() < stays.len())
            {
                *known = stays.into_iter().map(|(_, stay)| stay).collect();
                known.sort_by_key(|stay| stay.span);
            }
        }
        Self(all)
    }

    /// About how long the program of `node` was on each line during `spans`, the longest first.
    pub fn during(&self, node: NodeId, spans: impl Iterator<Item = Span>) -> Vec<(Origin, Nanos)> {
        let Some(stays) = self.0.get(&node) else { return Vec::new() };
        let mut totals = FxHashMap::default();
        for span in spans {
            let first = stays.partition_point(|stay| stay.span.stop < span.start);
            for (stay, at) in stays[first..]
                .iter()
                .zip(first..)
                .take_while(|(stay, _)| stay.span.start < span.stop)
            {
                // In a recording of format 1, a call that keeps the GIL is sampled only as it returns.
                let since = at
                    .checked_sub(1)
                    .map_or(span.start, |before| stays[before].span.stop.max(span.start));
                let arrival = if span.contains(stay.span.start) {
                    INTERVAL.max(stay.span.start - since)
                } else {
                    Nanos::ZERO
                };
                totals.entry(stay.origin.source).or_insert((stay.origin, Nanos::ZERO)).1 +=
                    arrival + stay.span.clip(span).len();
            }
        }
        let mut totals: Vec<_> = totals.into_values().collect();
        totals.sort_by_key(|&(origin, time)| (-time, origin.source));
        totals
    }
}
