//! Judges a part of a sampled memory, such as a variable or a line of the heap, beside the whole.
//!
//! A part's own series is far cleaner than its process's. But it may have only 3 samples, or be a
//! `std::vector` that doubles ever more seldom. So a part is also blamed for a climb of the whole, if it
//! has a good share of that. A whole that its parts account for needs no verdict of its own.

use rustc_hash::FxHashMap;

use super::series::Series;
use super::trend::{Point, Trend};
use super::{Doubt, Growth, Verdict};
use crate::model::{Bytes, MemoryIndex, Nanos, Percent, Span, parameters};

parameters! {
    /// A part that gains this share of a climb is blamed for it.
    min_share: Percent = Percent(25),
    /// It must still rise after this share of its samples. One that doubles rises after 50%.
    min_last_rise: Percent = Percent(40),
}

/// The verdicts on whole memories, and what their parts account for.
pub struct Wholes(FxHashMap<MemoryIndex, (Growth, Bytes)>);

impl Wholes {
    pub fn new(rows: Vec<Growth>) -> Self {
        Self(rows.into_iter().map(|row| (row.memory, (row, Bytes::ZERO))).collect())
    }

    pub fn get(&self, memory: MemoryIndex) -> Option<&Growth> {
        self.0.get(&memory).map(|it| &it.0)
    }

    pub fn get_mut(&mut self, memory: MemoryIndex) -> Option<&mut Growth> {
        self.0.get_mut(&memory).map(|it| &mut it.0)
    }

    pub fn in_parts(&self, memory: MemoryIndex) -> Bytes {
        self.0.get(&memory).map(|it| it.1).unwrap_or_default()
    }

    /// Notes that `part` lies in `memory`. A leak counts twice, since an allocator adds to it, and
    /// whatever else may grow will show once it is fixed.
    pub fn add(&mut self, memory: MemoryIndex, part: &Growth) {
        let bytes = if part.is_leak() { part.trend.bytes * 2 } else { part.trend.bytes };
        self.0.entry(memory).and_modify(|it| it.1 += bytes);
    }

    /// The verdict on a memory, unless its parts account for half of its growth.
    pub fn unexplained(&self, memory: MemoryIndex) -> Option<&Growth> {
        self.get(memory).filter(|row| !row.grows() || self.in_parts(memory) * 2 < row.trend.bytes)
    }

    pub fn left(&self) -> impl Iterator<Item = Growth> {
        self.0.keys().filter_map(|&memory| self.unexplained(memory).cloned())
    }
}

/// The share of a part with these `points` in the climb of `whole`, at that climb's pace. A process
/// that seems only to fill a block or Legion's pools leaks too, if such a part grows with it.
pub fn share_of_climb(part: Series, points: &[Point], whole: &Growth) -> Option<Growth> {
    let mut doubts = whole.doubts.clone();
    doubts.retain(|doubt| ![Doubt::FillsBlock, Doubt::LegionsOwn].contains(doubt));
    doubts.first().filter(|&&doubt| doubt > Doubt::TooShort)?;
    let Trend { span, bytes, rate, .. } = whole.trend;
    let until = points.partition_point(|it| it.0 < span.stop).min(points.len().checked_sub(1)?);
    let early = points.partition_point(|it| it.0 < span.start + span.len() / 2).checked_sub(1)?;
    let from = points.partition_point(|it| it.0 < span.start).min(early);
    let points = &points[from..=until];
    // After its peak, it may be freed as the program exits.
    let (top, peak) = points.iter().enumerate().rev().max_by_key(|(_, point)| point.1)?;
    let (first, gain) = (points[0].0, peak.1 - points[0].1);
    let falls = points[..=top].windows(2).map(|pair| (pair[0].1 - pair[1].1).max(Bytes::ZERO));
    let seen = Span::new(first, points[points.len() - 1].0).clip(span).len().max(Nanos::TICK);
    let share = (gain.share_of(bytes) / seen.share_of(span.len())).min(1.0);
    let grows_with_it = share >= PARAMETERS.min_share.fraction()
        && falls.sum::<Bytes>() < gain / 2
        && peak.0 - first >= PARAMETERS.min_last_rise.of(seen);
    let bytes = Bytes((bytes.as_f64() * share) as i64);
    let trend = Trend { bytes, rate: rate.map(|rate| rate * share), ..whole.trend };
    let row = Growth::new(part.memory, part.evidence, Verdict::Leak, trend);
    grows_with_it.then_some(Growth { doubts, ..row })
}
