//! Chooses the part of the run to replay.
//!
//! Steps repeat, so in a large run some stand for all, and the graph stays small however long the
//! run was. They are the steps in a row whose mean time is nearest to that of all steps.

use std::ops::Range;

use crate::Profile;
use crate::analysis::time::replay::Stretch;
use crate::analysis::time::steps::RunSteps;
use crate::model::{Percent, Span};

/// Typical steps are replayed if all of them have more tasks, calls and copies than this.
const MAX_ITEMS: usize = 50_000;
/// At least this many steps are replayed, so that their two ends weigh little.
const MIN_STEPS: usize = 8;
/// Steps are typical only if their mean time is this near to that of all steps.
const MAX_DIFFERENCE: Percent = Percent(5);

#[derive(Clone, Debug)]
pub struct Sample {
    pub stretch: Stretch,
    /// The steps that are measured, if the run has any.
    pub steps: Option<Range<usize>>,
    /// Whether they stand for more.
    pub is_part: bool,
}

impl Sample {
    /// The steps after warm-up, or else the time from the first task to the last.
    pub fn all(profile: &Profile) -> Option<Self> {
        if let Some(steps) = profile.steps.as_ref().filter(|steps| !steps.steady().is_empty()) {
            return Some(Self::of_steps(steps, steps.steady(), false));
        }
        let measured = profile.loads.iter().filter_map(|load| load.span).reduce(Span::hull)?;
        Some(Self {
            stretch: Stretch { start: measured.start, measured },
            steps: None,
            is_part: false,
        })
    }

    /// The runtime works on a step some time before its tasks run. So half as many steps again are
    /// replayed before those that are measured, where there are any.
    fn of_steps(all: &RunSteps, steps: Range<usize>, is_part: bool) -> Self {
        let lead_in = steps.start.saturating_sub(steps.len().div_ceil(2));
        let start = all.span(lead_in.max(all.warm_up).min(steps.start)).start;
        let stretch = Stretch { start, measured: all.span_of(steps.clone()) };
        Self { stretch, steps: Some(steps), is_part }
    }

    /// A typical part of these steps, if they are too many. Otherwise it is all of them.
    pub fn typical(&self, profile: &Profile) -> Self {
        let Some((all, steps)) = profile.steps.as_ref().zip(self.steps.clone()) else {
            return self.clone();
        };
        let items: usize = profile.run.log_metadata.iter().map(|log| log.items).sum();
        let mut count = (MAX_ITEMS * all.count() / items.max(1)).max(MIN_STEPS);
        let mean = |steps: Range<usize>| all.span_of(steps.clone()).len() / steps.len() as i64;
        let usual = mean(steps.clone());
        while count + count / 2 < steps.len() {
            let difference = |first: usize| mean(first..first + count).distance(usual);
            let firsts = steps.start + count / 2..=steps.end - count;
            let best = firsts.min_by_key(|&first| difference(first)).unwrap_or(steps.start);
            if difference(best) <= MAX_DIFFERENCE.of(usual) {
                return Self::of_steps(all, best..best + count, true);
            }
            count *= 2;
        }
        self.clone()
    }
}
