//! Step functions of time: live bytes in a memory, busy processors in a group.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Bins, Bytes, Nanos, Quantity, Span, ratio, saturate};

/// A value that changes at known moments, and is 0 before the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps<V = Bytes> {
    /// The value from each time on. Times strictly increase, and neighbours differ in value.
    points: Vec<(Nanos, V)>,
}

/// What a step function did during one bin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin<V = Bytes> {
    /// The bin.
    pub span: Span,
    /// The time-weighted mean.
    pub mean: f64,
    /// The highest value, however briefly it held.
    pub max: V,
}

impl<V: Quantity> Bin<V> {
    /// The bin over `span` with this area and maximum.
    pub fn new(span: Span, (area, max): (i128, V)) -> Self {
        Self { span, mean: ratio(area as f64, span.len()).min(max.into() as f64), max }
    }
}

impl<V: Quantity> Steps<V> {
    /// Accumulates changes given in any order.
    ///
    /// Changes at one moment are netted, so a free makes room for an allocation at the same time.
    pub fn from_changes(mut changes: Vec<(Nanos, V)>) -> Self {
        if changes.len() < 1 << 20 {
            changes.sort_by_key(|&(time, _)| time);
        } else {
            changes.par_sort_by_key(|&(time, _)| time);
        }
        let (mut total, mut kept, mut last) = (0i128, 0, V::default());
        for index in 0..changes.len() {
            let (time, change) = changes[index];
            total += i128::from(change.into());
            let moment_ends = changes.get(index + 1).is_none_or(|next| next.0 != time);
            if moment_ends && V::from(saturate(total)) != last {
                last = saturate(total).into();
                changes[kept] = (time, last);
                kept += 1;
            }
        }
        changes.truncate(kept);
        changes.shrink_to_fit();
        Self { points: changes }
    }

    /// The function that takes these values, given in order of time.
    pub fn from_levels(levels: impl IntoIterator<Item = (Nanos, V)>) -> Self {
        let mut last = V::default();
        let change = |(time, value)| (time, minus(value, std::mem::replace(&mut last, value)));
        Self::from_changes(levels.into_iter().map(change).collect())
    }

    /// The sum of amounts that each last for an interval.
    pub fn from_spans(spans: impl IntoIterator<Item = (Span, V)>) -> Self {
        let edges = |(span, amount): (Span, V)| {
            [(span.start, amount), (span.stop, minus(V::default(), amount))]
        };
        Self::from_changes(spans.into_iter().flat_map(edges).collect())
    }

    /// The sum of several functions.
    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self
    where
        V: 'a,
    {
        Self::from_changes(parts.into_iter().flat_map(Self::changes).collect())
    }

    /// The same for functions that are not needed again.
    pub fn total(mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 { parts.swap_remove(0) } else { Self::sum(&parts) }
    }

    /// The same function of bare numbers.
    pub fn bare(&self) -> Steps<i64> {
        Steps { points: self.points.iter().map(|&(time, value)| (time, value.into())).collect() }
    }

    /// Each moment of change, with the value from then on.
    pub fn points(&self) -> &[(Nanos, V)] {
        &self.points
    }

    /// Each moment of change, with its size.
    pub fn changes(&self) -> impl Iterator<Item = (Nanos, V)> + '_ {
        let before =
            std::iter::once(V::default()).chain(self.points.iter().map(|&(_, value)| value));
        self.points.iter().zip(before).map(|(&(time, now), then)| (time, minus(now, then)))
    }

    /// The value at `time`.
    pub fn at(&self, time: Nanos) -> V {
        let next = self.points.partition_point(|&(from, _)| from <= time);
        next.checked_sub(1).map_or(V::default(), |index| self.points[index].1)
    }

    /// The highest value.
    pub fn peak(&self) -> V {
        self.points.iter().map(|&(_, value)| value).max().unwrap_or_default()
    }

    /// When the highest value is first reached; none if the function is always 0.
    pub fn peak_time(&self) -> Option<Nanos> {
        let peak = self.peak();
        self.points.iter().find(|&&(_, value)| value == peak).map(|&(time, _)| time)
    }

    /// The intervals of constant value that cover `span` from end to end.
    pub fn segments(&self, span: Span) -> impl Iterator<Item = (Span, V)> + '_ {
        let mut next = self.points.partition_point(|&(time, _)| time <= span.start);
        let mut start = span.start;
        std::iter::from_fn(move || {
            if start >= span.stop {
                return None;
            }
            let value = next.checked_sub(1).map_or(V::default(), |index| self.points[index].1);
            let stop = self.points.get(next).map_or(span.stop, |&(time, _)| time.min(span.stop));
            let segment = Span { start, stop };
            (start, next) = (stop, next + 1);
            Some((segment, value))
        })
    }

    /// When the highest value in `span` is first reached.
    pub fn peak_time_in(&self, span: Span) -> Nanos {
        self.segments(span)
            .min_by_key(|&(_, value)| std::cmp::Reverse(value))
            .map_or(span.start, |(part, _)| part.start)
    }

    /// The area under it and its maximum, over `span`.
    pub fn area_and_max(&self, span: Span) -> (i128, V) {
        self.segments(span).fold((0, V::default()), |(area, max), (segment, value)| {
            (area + i128::from(segment.len()) * i128::from(value.into()), max.max(value))
        })
    }

    /// The mean and maximum over `span`.
    pub fn bin(&self, span: Span) -> Bin<V> {
        Bin::new(span, self.area_and_max(span))
    }

    /// Each bin's mean and maximum, or without `bins` one entry for each exact step in `span`.
    ///
    /// A value that is first seen at the very end, as a last sample is, gets a step of no length.
    pub fn sampled(&self, span: Span, bins: Option<usize>) -> Vec<Bin<V>> {
        let level = |(span, max): (Span, V)| Bin { span, mean: max.into() as f64, max };
        let closing = Some(self.at(span.stop))
            .filter(|&value| value > V::default() && value != self.at(span.stop - Nanos::TICK));
        let closing = closing.map(|value| (Span::new(span.stop, span.stop), value));
        let Some(count) = bins else {
            return self.segments(span).chain(closing).map(level).collect();
        };
        let mut bins: Vec<_> = Bins::new(span, count).iter().map(|bin| self.bin(bin)).collect();
        if let Some((last, (_, value))) = bins.last_mut().zip(closing) {
            last.max = last.max.max(value);
        }
        bins
    }
}

fn minus<V: Quantity>(value: V, other: V) -> V {
    value.into().saturating_sub(other.into()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(changes: &[(i64, i64)]) -> Steps<i64> {
        Steps::from_changes(changes.iter().map(|&(time, change)| (Nanos(time), change)).collect())
    }

    #[test]
    fn a_free_makes_room_for_an_allocation_at_the_same_moment() {
        assert_eq!(steps(&[(5, 8), (0, 8), (5, -8), (9, -8)]).peak(), 8);
    }

    #[test]
    fn a_bin_keeps_a_brief_peak_beside_its_mean() {
        let bin = steps(&[(2, 100), (3, -100)]).bin(Span::new(Nanos(0), Nanos(10)));
        assert_eq!((bin.mean, bin.max), (10.0, 100));
    }
}
