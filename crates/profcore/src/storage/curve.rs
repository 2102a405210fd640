//! Bytes over time that need not be in memory.
//!
//! A memory's live bytes change twice for each instance, and a run has thousands of memories. So a
//! node that does not stay in memory stores a long curve as blobs, and the main process keeps only
//! its peak and a summary of each blob. It loads only the blobs that the summaries do not answer for.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{BlobRef, BlobStore};
use crate::model::{Bin, Bins, Bytes, Error, Nanos, Span, Steps};

/// The points in one blob. A curve of no more is never stored.
const BLOB_POINTS: usize = if cfg!(test) { 4 } else { 1024 };
/// Loading this many blobs at once takes little memory.
const FEW_BLOBS: usize = if cfg!(test) { 2 } else { 1024 };

/// [`Steps`], in memory or in blobs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Curve {
    /// The highest value.
    pub peak: Bytes,
    /// When that is first reached; none if the curve is always 0.
    pub peak_time: Option<Nanos>,
    /// Its steps, unless it is stored. That of a text log never is.
    pub in_memory: Steps,
    stored: Vec<Stored>,
}

/// A blob of points, and its summary.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stored {
    blob: BlobRef,
    /// From its first point to its last.
    span: Span,
    /// The area under it and its maximum, over `span`.
    summary: (i128, Bytes),
    /// The value from its last point on.
    last: Bytes,
}

impl From<Steps> for Curve {
    fn from(steps: Steps) -> Self {
        Self { peak: steps.peak(), peak_time: steps.peak_time(), in_memory: steps, stored: vec![] }
    }
}

impl Curve {
    /// The curve of `steps`, which go to `blobs` if they are many.
    pub fn new(steps: Steps, blobs: Option<&BlobStore>) -> Result<Self, Error> {
        match blobs.filter(|_| steps.points().len() > BLOB_POINTS) {
            Some(blobs) => Self::default().continued(steps.points(), blobs),
            None => Ok(steps.into()),
        }
    }

    fn continued(mut self, points: &[(Nanos, Bytes)], blobs: &BlobStore) -> Result<Self, Error> {
        for &(time, bytes) in points {
            if self.peak_time.is_none() || bytes > self.peak {
                (self.peak, self.peak_time) = (bytes, Some(time));
            }
        }
        for part in points.chunks(BLOB_POINTS) {
            let (end, last) = part[part.len() - 1];
            let span = Span::new(part[0].0, end);
            let summary = Steps::from_levels(part.iter().copied()).area_and_max(span);
            self.stored.push(Stored { blob: blobs.put(&part)?, span, summary, last });
        }
        Ok(self)
    }

    /// Whether it is in blobs.
    pub fn is_stored(&self) -> bool {
        !self.stored.is_empty()
    }

    /// Steps that are right from just before `span` to its stop.
    pub fn during(&self, span: Span, blobs: &BlobStore) -> Result<Cow<'_, Steps>, Error> {
        if !self.is_stored() {
            return Ok(Cow::Borrowed(&self.in_memory));
        }
        let begun = &self.stored[..self.stored.partition_point(|it| it.span.start <= span.stop)];
        let first = begun.partition_point(|it| it.span.start < span.start).saturating_sub(1);
        let parts = begun[first..].iter().map(|it| blobs.get::<Vec<_>>(&it.blob));
        Ok(Cow::Owned(Steps::from_levels(parts.collect::<Result<Vec<_>, _>>()?.concat())))
    }

    /// All of its steps.
    pub fn whole(&self, blobs: &BlobStore) -> Result<Cow<'_, Steps>, Error> {
        self.during(Span::new(Nanos::MIN, Nanos::MAX), blobs)
    }

    /// The mean and the maximum in each of `spans`, which are in order. Only a blob in which one of
    /// them starts or stops is loaded.
    pub fn bins(
        &self,
        spans: impl IntoIterator<Item = Span>,
        blobs: &BlobStore,
    ) -> Result<Vec<Bin>, Error> {
        let (mut loaded, mut steps) = (None, Steps::default());
        let bin = |span: Span| {
            let (mut area, mut max) = self.in_memory.area_and_max(span);
            let first = self.stored.partition_point(|it| it.span.start <= span.start);
            let from_first = self.stored.iter().enumerate().skip(first.saturating_sub(1));
            for (at, stored) in from_first.take_while(|(_, it)| it.span.start < span.stop) {
                let inside = stored.span.clip(span);
                let (more, most) = if inside == stored.span {
                    stored.summary
                } else {
                    if !inside.is_empty() && loaded.replace(at) != Some(at) {
                        steps = Steps::from_levels(blobs.get::<Vec<_>>(&stored.blob)?);
                    }
                    steps.area_and_max(inside)
                };
                let next = self.stored.get(at + 1).map_or(Nanos::MAX, |next| next.span.start);
                let after = Span::new(stored.span.stop, next).clip(span);
                area += more + i128::from(after.len()) * i128::from(stored.last);
                max = max.max(most).max(if after.is_empty() { Bytes::ZERO } else { stored.last });
            }
            Ok(Bin::new(span, (area, max)))
        };
        spans.into_iter().map(bin).collect()
    }

    /// As [`Steps::sampled`].
    pub fn sampled(
        &self,
        span: Span,
        bins: Option<usize>,
        blobs: &BlobStore,
    ) -> Result<Vec<Bin>, Error> {
        let Some(count) = bins.filter(|_| self.is_stored()) else {
            return Ok(self.whole(blobs)?.sampled(span, bins));
        };
        let mut bins = self.bins(Bins::new(span, count).iter(), blobs)?;
        if let Some(last) = bins.last_mut() {
            last.max = last.max.max(self.during(Span::at(span.stop), blobs)?.at(span.stop));
        }
        Ok(bins)
    }

    /// The sum of `parts`. Stored ones are added up a stretch of time at a time, in which each has
    /// about 2 blobs.
    pub fn sum(parts: &[&Self], blobs: &BlobStore) -> Result<Self, Error> {
        let mut starts =
            Vec::from_iter(parts.iter().flat_map(|it| &it.stored).map(|it| it.span.start));
        if starts.is_empty() {
            return Ok(Steps::sum(parts.iter().map(|part| &part.in_memory)).into());
        }
        starts.sort_unstable();
        let stops = starts.into_iter().step_by(parts.len().max(FEW_BLOBS)).skip(1);
        let (mut sum, mut level, mut start) = (Self::default(), Bytes::ZERO, Nanos::MIN);
        for stop in stops.chain([Nanos::MAX]) {
            let (span, mut changes) = (Span::new(start, stop), vec![(Nanos::MIN, level)]);
            for part in parts {
                changes
                    .extend(part.during(span, blobs)?.changes().filter(|it| span.contains(it.0)));
            }
            let steps = Steps::from_changes(changes);
            sum = sum.continued(&steps.points()[usize::from(level != Bytes::ZERO)..], blobs)?;
            (level, start) = (steps.at(stop), stop);
        }
        Ok(sum)
    }

    /// The same for curves that are not needed again.
    pub fn total(mut parts: Vec<Self>, blobs: &BlobStore) -> Result<Self, Error> {
        match parts.len() {
            1 => Ok(parts.swap_remove(0)),
            _ => Self::sum(&Vec::from_iter(&parts), blobs),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_stored_sum_is_the_one_in_memory(
            memories in vec(vec((0..200i64, 0..50i64, 1..4i64), 0..30), 1..5),
            (start, length, bins) in (0..200i64, 0..100i64, 1..9usize),
        ) {
            let span = |start, length: i64| Span::new(Nanos(start), Nanos(start + length));
            let instance = |(start, length, size)| (span(start, length), Bytes(size));
            let all = memories.into_iter().map(|it| Steps::from_spans(it.into_iter().map(instance)));
            let (all, blobs) = (Vec::from_iter(all), BlobStore::local(std::env::temp_dir()));
            let curves = all.iter().map(|steps| Curve::new(steps.clone(), Some(&blobs)).unwrap());
            let (sum, expected) = (Curve::total(curves.collect(), &blobs).unwrap(), Steps::sum(&all));
            prop_assert_eq!(&*sum.whole(&blobs).unwrap(), &expected);
            prop_assert_eq!((sum.peak, sum.peak_time), (expected.peak(), expected.peak_time()));
            let (span, bins) = (span(start, length), Some(bins));
            prop_assert_eq!(sum.sampled(span, bins, &blobs).unwrap(), expected.sampled(span, bins));
        }
    }
}
