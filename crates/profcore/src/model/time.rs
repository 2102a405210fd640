//! Times, intervals and the analysed window.

use serde::{Deserialize, Serialize};

use super::{Nanos, sort_nearly_sorted};

/// The half-open interval `[start, stop)`. `start` is never after `stop`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    /// The first nanosecond inside.
    pub start: Nanos,
    /// The first nanosecond after.
    pub stop: Nanos,
}

impl Span {
    /// The interval from `start`; it is empty if `stop` comes earlier.
    pub fn new(start: Nanos, stop: Nanos) -> Self {
        Self { start, stop: stop.max(start) }
    }

    /// The interval of no length at `time`.
    pub fn at(time: Nanos) -> Self {
        Self { start: time, stop: time }
    }

    /// The interval between two logged times. With only one of them, it is empty at that time.
    pub fn between(start: Option<Nanos>, stop: Option<Nanos>) -> Option<Self> {
        Some(Self::new(start.or(stop)?, stop.or(start)?))
    }

    /// The duration.
    pub fn len(self) -> Nanos {
        // Logged times are far from the limits, so this needs no saturation.
        Nanos(self.stop.0.wrapping_sub(self.start.0))
    }

    /// Whether no time passes in it.
    pub fn is_empty(self) -> bool {
        self.start == self.stop
    }

    /// Whether `time` lies inside.
    pub fn contains(self, time: Nanos) -> bool {
        self.start <= time && time < self.stop
    }

    /// Whether all of `inner` lies inside.
    pub fn encloses(self, inner: Self) -> bool {
        self.start <= inner.start && inner.stop <= self.stop
    }

    /// The part inside `bounds`: empty, at the nearer edge, if there is none.
    pub fn clip(self, bounds: Self) -> Self {
        let inside = |time: Nanos| time.max(bounds.start).min(bounds.stop);
        Self { start: inside(self.start), stop: inside(self.stop) }
    }

    /// The smallest interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), stop: self.stop.max(other.stop) }
    }
}

/// Turns `spans` into their union: sorted, disjoint, and none of them empty.
pub fn merge_spans(spans: &mut Vec<Span>) {
    spans.retain(|span| !span.is_empty());
    sort_nearly_sorted(spans, |span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.stop;
        if touches {
            kept.stop = kept.stop.max(next.stop);
        }
        touches
    });
}

/// The life of an item, in order: created, ready, then running over `span`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Times {
    /// When it was submitted.
    pub create: Option<Nanos>,
    /// When its preconditions were met.
    pub ready: Option<Nanos>,
    /// When it ran.
    pub span: Option<Span>,
    /// Whether the logged times were unusable or out of order, and so differ from these.
    pub repaired: bool,
}

impl Times {
    /// Puts logged times in order. `start` is trusted, and the others move up to it.
    #[inline(always)]
    pub fn new(
        create: Option<Nanos>,
        ready: Option<Nanos>,
        start: Option<Nanos>,
        stop: Option<Nanos>,
    ) -> Self {
        let span = Span::between(start, stop);
        let before = |time: Option<Nanos>, limit: Option<Nanos>| {
            time.map(|time| limit.map_or(time, |limit| time.min(limit)))
        };
        let new_ready = before(ready, span.map(|span| span.start));
        let new_create = before(create, new_ready.or(span.map(|span| span.start)));
        let in_order = matches!((start, stop), (Some(start), Some(stop)) if start <= stop);
        let repaired = !in_order || new_ready != ready || new_create != create;
        Self { create: new_create, ready: new_ready, span, repaired }
    }

    /// When it began to run.
    pub fn start(&self) -> Option<Nanos> {
        self.span.map(|span| span.start)
    }

    /// When it finished.
    pub fn stop(&self) -> Option<Nanos> {
        self.span.map(|span| span.stop)
    }
}

/// The time that the results cover.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Window {
    /// From time 0 to the latest timestamp, unless the user chose less.
    pub span: Span,
    /// Whether the user chose it.
    pub trimmed: bool,
}

impl Window {
    /// Whether an item that lasts for `span` belongs in the tables.
    #[inline(always)]
    pub fn keeps(&self, span: Option<Span>) -> bool {
        !self.trimmed
            || span.is_some_and(|span| {
                self.span.contains(span.start) || !span.clip(self.span).is_empty()
            })
    }

    /// How much of `span` lies inside.
    pub fn overlap(&self, span: Span) -> Nanos {
        span.clip(self.span).len()
    }
}

/// An interval cut into equal parts, to the nanosecond.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bins {
    span: Span,
    count: usize,
}

impl Bins {
    /// `count` bins over `span`, or fewer if it has fewer nanoseconds.
    pub fn new(span: Span, count: usize) -> Self {
        Self { span, count: count.min(span.len().0 as usize) }
    }

    /// The number of bins.
    pub fn count(self) -> usize {
        self.count
    }

    /// The bins, in order.
    pub fn iter(self) -> impl Iterator<Item = Span> + Clone {
        let edge = move |index: usize| {
            self.span.start
                + Nanos((i128::from(self.span.len()) * index as i128 / self.count as i128) as i64)
        };
        (0..self.count).map(move |index| Span::new(edge(index), edge(index + 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: i64, stop: i64) -> Span {
        Span::new(Nanos(start), Nanos(stop))
    }

    #[test]
    fn spans_that_touch_are_merged_and_empty_ones_dropped() {
        let mut spans = vec![span(5, 7), span(9, 9), span(0, 3), span(3, 4), span(6, 8)];
        merge_spans(&mut spans);
        assert_eq!(spans, [span(0, 4), span(5, 8)]);
    }

    #[test]
    fn times_out_of_order_move_up_to_the_start() {
        let [create, ready, start, stop] = [9, 7, 5, 6].map(|time| Some(Nanos(time)));
        let times = Times::new(create, ready, start, stop);
        assert_eq!(
            times,
            Times { create: start, ready: start, span: Some(span(5, 6)), repaired: true }
        );
    }

    #[test]
    fn bins_cover_their_span_without_a_gap() {
        let bins: Vec<_> = Bins::new(span(0, 10), 3).iter().collect();
        assert_eq!(bins, [span(0, 3), span(3, 6), span(6, 10)]);
        assert_eq!(Bins::new(span(0, 2), 5).count(), 2);
    }
}
