//! Bytes over time that need not be in memory.
//!
//! A memory's live bytes change twice for each instance, and a run has thousands of memories. So a
//! node that does not stay in memory stores a long curve as blobs, and the main process keeps only
//! its peak and when each blob begins. It loads the blobs of the time that it is asked about.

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
    /// Each blob of points, after the time of its first.
    stored: Vec<(Nanos, BlobRef)>,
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
            self.stored.push((part[0].0, blobs.put(&part)?));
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
        let begun = &self.stored[..self.stored.partition_point(|blob| blob.0 <= span.stop)];
        let first = begun.partition_point(|blob| blob.0 < span.start).saturating_sub(1);
        let parts = begun[first..].iter().map(|blob| blobs.get::<Vec<_>>(&blob.1));
        Ok(Cow::Owned(Steps::from_levels(parts.collect::<Result<Vec<_>, _>>()?.concat())))
    }

    /// All of its steps.
    pub fn whole(&self, blobs: &BlobStore) -> Result<Cow<'_, Steps>, Error> {
        self.during(Span::new(Nanos::MIN, Nanos::MAX), blobs)
    }

    /// As [`Steps::sampled`].
    pub fn sampled(
        &self,
        span: Span,
        bins: Option<usize>,
        blobs: &BlobStore,
    ) -> Result<Vec<Bin>, Error> {
        let Some(count) = bins.filter(|_| self.stored.len() > FEW_BLOBS) else {
            return Ok(self.whole(blobs)?.sampled(span, bins));
        };
        let sample = |bin: Span| {
            let (mut area, mut max, mut start) = (0, Bytes::ZERO, bin.start);
            let later = &self.stored[self.stored.partition_point(|blob| blob.0 <= start)..];
            let stops = later.iter().map(|blob| blob.0).take_while(|&time| time < bin.stop);
            for stop in stops.skip(FEW_BLOBS).step_by(FEW_BLOBS).chain([bin.stop]) {
                let part = Span::new(std::mem::replace(&mut start, stop), stop);
                let (more, most) = self.during(part, blobs)?.area_and_max(part);
                (area, max) = (area + more, max.max(most));
            }
            let mut bin = Bin::new(bin, (area, max));
            if bin.span.stop == span.stop {
                bin.max = max.max(self.during(Span::at(span.stop), blobs)?.at(span.stop));
            }
            Ok(bin)
        };
        Bins::new(span, count).iter().map(sample).collect()
    }

    /// The sum of `parts`. Stored ones are added up a stretch of time at a time, in which each has
    /// about 2 blobs.
    pub fn sum(parts: &[&Self], blobs: &BlobStore) -> Result<Self, Error> {
        let mut starts = Vec::from_iter(parts.iter().flat_map(|it| &it.stored).map(|it| it.0));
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
