//! Whether a floor keeps rising: the one test for a leak, of arrays and of samples alike.
//!
//! The *floor* at a moment is what is held from then on, so temporaries are not in it. A fitted line
//! would mistake one large allocation or a filling cache for a leak. So the floor is cut into 12 equal
//! parts, and only what they gain again and again counts:
//!
//! | Gains | What it is |
//! |---|---|
//! | 2 2 2 2, 2 90 2 2, 2 2 2 70 | A leak of 2, beside two jumps |
//! | 0 0 0 0, 0 0 3 3, 3 3 3 3 | A leak that starts late |
//! | 9 9 9 9, 9 2 2 2, 2 2 2 2 | A leak whose rate has settled |
//! | 9 8 7 6, 5 4 4 3, 3 2 2 2 | A cache that fills ever more slowly |
//! | 0 50 0 0, 0 0 50 0, 0 50 0 0 | Three stages |

use std::array;

use serde::{Deserialize, Serialize};

use super::PARAMETERS as SHARED;
use crate::model::statistics::weighted_median;
use crate::model::{Bytes, Nanos, Percent, Span, parameters};

parameters! {
    /// A gain is a jump, and no part of a leak, above this share of the fourth largest of the 12.
    max_gain: Percent = Percent(250),
    /// The growth begins with the first gain that has this share of that one. If all later gains fall
    /// under this share of one, it begins after that: the program has loaded its data.
    min_gain: Percent = Percent(10),
    /// At its late rate, a whole run must add this share of what the first two thirds did. Otherwise
    /// it is noise after a warm-up, or between stages.
    min_late_share: Percent = Percent(20),
    /// A rate that has fallen too far must have settled: within the last half, it may fall only by
    /// this power of its whole fall. That of a cache falls by the power 0.37 there.
    max_late_slowdown: f64 = 0.15,
    /// Growth is steady if its last third gains this share of its first.
    min_steady_rate: Percent = Percent(75),
    /// Rises within this share of the typical pause are one, as the 6 fields of a checkpoint are.
    same_rise: Percent = Percent(25),
}

/// A size, and when it was measured. For arrays, the axis counts launches instead.
pub type Point = (Nanos, Bytes);

/// One rise of a floor.
#[derive(Clone, Copy)]
pub struct Rise {
    /// Its place on the floor's axis.
    pub at: i64,
    pub time: Nanos,
    pub bytes: Bytes,
}

/// The rises behind a verdict.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trend {
    pub rises: usize,
    /// From the first to the last.
    pub span: Span,
    /// What they added.
    pub bytes: Bytes,
    /// The bytes for each nanosecond of the second half, since the first may be slowed by warm-up.
    pub rate: Option<f64>,
}

impl Trend {
    pub fn of(rises: &[Rise]) -> Self {
        let span = |rises: &[Rise]| {
            let times = rises.iter().map(|rise| rise.time);
            Span::between(times.clone().min(), times.max()).unwrap_or_default()
        };
        let later = &rises[rises.len().saturating_sub(1) / 2..];
        let rate = (!span(later).is_empty())
            .then(|| total(&later[1..]).as_f64() / span(later).len().as_f64());
        Self { rises: rises.len(), span: span(rises), bytes: total(rises), rate }
    }
}

pub fn total(rises: &[Rise]) -> Bytes {
    rises.iter().map(|rise| rise.bytes).sum()
}

/// Makes one rise of each run of `rises` that are `together`, with the time of its last.
pub fn joined(rises: &[Rise], together: impl FnMut(&Rise, &Rise) -> bool) -> Vec<Rise> {
    let join = |run: &[Rise]| Rise { at: run[0].at, bytes: total(run), ..run[run.len() - 1] };
    rises.chunk_by(together).map(join).collect()
}

/// Makes one rise of those that follow each other closely.
pub fn bursts(rises: &[Rise]) -> Vec<Rise> {
    let mut pauses: Vec<_> = rises.windows(2).map(|pair| pair[1].at - pair[0].at).collect();
    // The longest pause is left out, since it may lie between the set-up and the loop.
    pauses.sort_unstable();
    pauses.truncate(pauses.len().saturating_sub(1).max(1));
    let close = PARAMETERS.same_rise.of(weighted_median(&mut pauses).unwrap_or(0));
    joined(rises, |a, b| b.at - a.at <= close)
}

/// What a floor gains in each of 12 equal parts of a span.
pub struct Climb {
    pub span: Span,
    all: [f64; 12],
    /// The same without the jumps.
    gains: [f64; 12],
    /// The fourth largest. A leak gains in at least that many parts.
    ordinary: f64,
}

impl Climb {
    /// The part of `span` in which `floor` rises, if that adds at least `min_growth`, and its last
    /// third gains the `late` share of the best one.
    pub fn find(floor: &[Point], span: Span, min_growth: Bytes, late: Percent) -> Option<Self> {
        let whole = Self::new(floor, span);
        let least = PARAMETERS.min_gain.fraction() * whole.ordinary;
        let idle = whole.gains.iter().position(|&gain| gain >= least && gain > 0.0)?;
        let highest = |from: usize| whole.gains[from..].iter().copied().fold(0.0, f64::max);
        let is_cliff =
            |&at: &usize| PARAMETERS.min_gain.fraction() * whole.gains[at - 1] > highest(at + 1);
        let loading = (1..10).rfind(is_cliff).map_or(0, |at| at + 1);
        let start = span.start + span.len() / 12 * idle.max(loading) as i64;
        Some(Self::new(floor, Span::new(start, span.stop)))
            .filter(|it| it.goes_on(min_growth, late))
    }

    fn new(floor: &[Point], span: Span) -> Self {
        let edge = |part: usize| span.start.as_f64() + span.len().as_f64() * part as f64 / 12.0;
        let all = array::from_fn(|part| level(floor, edge(part + 1)) - level(floor, edge(part)));
        let (mut sorted, mut gains) = (all, all);
        sorted.sort_by(f64::total_cmp);
        let (ordinary, most) = (sorted[8], PARAMETERS.max_gain.fraction() * sorted[8]);
        // Just before a jump or the end, a floor also takes in the temporaries that are alive then.
        for part in 0..12 {
            if all[part] > most || all.get(part + 1).is_none_or(|&next| next > most) {
                let before = gains[part.saturating_sub(4)..part].iter().copied().reduce(f64::max);
                gains[part] = all[part].min(before.unwrap_or(ordinary));
            }
        }
        Self { span, all, gains, ordinary }
    }

    /// Uneven gains get the benefit of the doubt, so a slowdown must exceed their standard error. Once
    /// it does, its end must be as clear.
    fn goes_on(&self, min_growth: Bytes, min_late: Percent) -> bool {
        let (gains, before) = (&self.gains, sum(&self.all[..8]));
        let [early, middle, late] = [0, 4, 8].map(|part| sum(&gains[part..part + 4]));
        let least = min_growth.as_f64().max(PARAMETERS.min_late_share.fraction() * before);
        let best = early.max(middle);
        let settled = (late / best).powf(PARAMETERS.max_late_slowdown) * sum(&gains[6..9]);
        let has_settled = sum(&gains[9..]) - error(&gains[6..], 3) >= settled;
        4.0 * middle.min(late) >= least
            && (late + error(gains, 4) >= min_late.fraction() * best
                || has_settled && 4.0 * sum(&gains[6..9]) >= least)
    }

    /// Whether it has many `rises`, and ends about as fast as it began.
    pub fn is_regular(&self, rises: usize) -> bool {
        let late = sum(&self.gains[8..]) + error(&self.gains, 4);
        rises >= SHARED.many_rises
            && late >= PARAMETERS.min_steady_rate.fraction() * sum(&self.gains[..4])
    }

    /// A rise within the climb, less its share of a jump that is most of its part.
    pub fn without_jump(&self, rise: Rise) -> Rise {
        let part = (12.0 * (rise.time - self.span.start).share_of(self.span.len())).ceil() as usize;
        let part = part.clamp(1, 12) - 1;
        let share = Some(self.gains[part] / self.all[part]).filter(|&it| it < 0.5).unwrap_or(1.0);
        Rise { bytes: Bytes((rise.bytes.as_f64() * share).round() as i64), ..rise }
    }
}

/// A floor's level, on the straight line between its points.
fn level(floor: &[Point], at: f64) -> f64 {
    let (before, after) = floor.split_at(floor.partition_point(|it| it.0.as_f64() <= at));
    let (Some(from), Some(to)) = (before.last(), after.first()) else {
        return before.last().or(after.first()).map_or(0.0, |it| it.1.as_f64());
    };
    from.1.as_f64() + (to.1 - from.1).as_f64() * (at - from.0.as_f64()) / (to.0 - from.0).as_f64()
}

fn sum(gains: &[f64]) -> f64 {
    gains.iter().sum()
}

/// The standard error of a sum of `count` gains, from the differences between neighbours.
fn error(gains: &[f64], count: usize) -> f64 {
    let squares: f64 = gains.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
    (count as f64 * squares / (2 * gains.len() - 2) as f64).sqrt()
}
