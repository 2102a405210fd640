//! Which loop holds most of the work: most of its time or, failing that, most of its launches.
//!
//! The time of the first launch with each name does not count here. That leaves out warm-up and most
//! set-up, either of which can outlast the loop of a short run.

use std::ops::Range;

use super::loops::{PARAMETERS, Sequence};
use crate::model::Nanos;

/// How much work some launches are.
pub type Weight<'a> = &'a dyn Fn(Range<usize>) -> i64;

pub struct Work<'a> {
    times: &'a [Nanos],
    /// The running total of the times of the launches whose name has come before.
    repeated: Vec<i64>,
}

impl<'a> Work<'a> {
    pub fn new(sequence: &'a Sequence) -> Self {
        let mut seen = vec![false; sequence.names.len()];
        let totals =
            sequence.launches.iter().zip(&sequence.times).scan(0, |total, (&name, time)| {
                let is_repeated = std::mem::replace(&mut seen[name as usize], true);
                // A launch counts a little even if the log has no times for it.
                *total += 1 + if is_repeated { time.0 } else { 0 };
                Some(*total)
            });
        Self { times: &sequence.times, repeated: [0].into_iter().chain(totals).collect() }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.times.len()
    }

    /// The loop that `find` gives by time, or else by launches. `extent` gives a loop's launches.
    pub fn choose<T>(
        &self,
        find: impl Fn(Weight) -> Option<T>,
        extent: impl Fn(&T) -> Range<usize>,
    ) -> Option<T> {
        let time = |launches: Range<usize>| self.times[launches].iter().copied().sum::<Nanos>();
        let min_time = PARAMETERS.min_share_of_work.of(time(self.all()));
        let is_large = |at: Range<usize>| 2 * at.len() > self.times.len() || time(at) >= min_time;
        find(&|launches| self.repeated[launches.end] - self.repeated[launches.start])
            .filter(|found| is_large(extent(found)))
            .or_else(|| find(&|launches| launches.len() as i64))
    }
}
