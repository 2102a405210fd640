//! Tells a leak from warm-up, a plateau, a sawtooth, a few steps, a filling cache and noise.
//!
//! Two envelopes of a series only ever rise. Its *floor* at a moment is the least that it holds
//! from then on, and its *ceiling* the most that it has held so far. Both climb in a leak. A
//! sawtooth or noise lifts the ceiling only at the start, and the floor only at the end.

use serde::{Deserialize, Serialize};

use crate::model::{Bins, Bytes, Nanos, Quantity, Span, Steps};

/// The fewest separate steps that make a leak.
pub const LEAK_STEPS: usize = 5;

/// The shape of a series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verdict {
    /// It grows in many steps, to the end.
    Leak,
    /// It grows in many steps, but is read or dropped later.
    History,
    /// It grows late, in too few steps to judge.
    Growth,
    /// It grows, but the program has dropped it.
    Cache,
    /// It rises and falls again and again.
    Sawtooth,
    /// It grew, and stopped.
    Plateau,
    /// It keeps nothing worth a word.
    Level,
}

impl Verdict {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        ["leak", "history", "growth", "cache", "sawtooth", "plateau", "level"][self as usize]
    }
}

/// What a series did. Its axis is time, or any other clock that only advances.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trend {
    /// Its shape.
    pub verdict: Verdict,
    /// The separate steps by which it grew.
    pub steps: usize,
    /// From the first of those to the last.
    pub span: Span,
    /// What they added.
    pub bytes: Bytes,
    /// A stretch of steady growth, and what was added during it.
    pub slope: (Span, Bytes),
}

/// A series to judge.
#[derive(Clone, Copy)]
pub struct Curve<'a> {
    /// Its values.
    pub steps: &'a Steps,
    /// From where it is first known to the end of the work, both included.
    pub span: Span,
    /// Rises this close together are one step.
    pub resolution: Nanos,
    /// Less growth than this is not worth a word.
    pub least: Bytes,
    /// How long the work may go on after a leak's last step, as it does to write its results.
    pub epilogue: Nanos,
}

/// A starting level, then each rise with the level that it reaches.
struct Envelope {
    base: Bytes,
    rises: Vec<(Nanos, Bytes)>,
}

impl Envelope {
    fn at(&self, x: Nanos) -> Bytes {
        self.rises[..self.rises.partition_point(|rise| rise.0 <= x)]
            .last()
            .map_or(self.base, |rise| rise.1)
    }

    fn within(&self, span: Span) -> &[(Nanos, Bytes)] {
        &self.rises[self.rises.partition_point(|rise| rise.0 <= span.start)
            ..self.rises.partition_point(|rise| rise.0 <= span.stop)]
    }

    /// The size of each rise in `span`.
    fn sizes(&self, span: Span) -> impl Iterator<Item = Bytes> {
        self.within(span).iter().map(|&(x, level)| level - self.at(x - Nanos::TICK))
    }

    /// The length of the pause between rises that a random moment of `span` falls in.
    fn usual_pause(&self, span: Span) -> Nanos {
        let edges = || {
            [span.start]
                .into_iter()
                .chain(self.within(span).iter().map(|rise| rise.0))
                .chain([span.stop])
        };
        weighted_median(edges().zip(edges().skip(1)).map(|(from, to)| to - from).collect())
    }

    /// The same with each burst as one rise, at its end.
    fn in_steps(&self, pause: Nanos, resolution: Nanos) -> Self {
        let (mut rises, mut began) = (Vec::<(Nanos, Bytes)>::new(), Nanos::ZERO);
        for &rise in &self.rises {
            match rises.last_mut() {
                Some(last) if (rise.0 - last.0) <= pause / 4 || rise.0 - began < resolution => {
                    *last = rise
                }
                _ => {
                    began = rise.0;
                    rises.push(rise);
                }
            }
        }
        Self { base: self.base, rises }
    }

    /// From its first rise in `span` to its last, and what it gained between them.
    fn slope(&self, span: Span) -> Option<(Span, Bytes)> {
        let [first, .., last] = self.within(span) else { return None };
        Some((Span::new(first.0, last.0), last.1 - first.1))
    }
}

/// The size of the part that a random unit of the total lies in.
fn weighted_median<V: Quantity>(mut parts: Vec<V>) -> V {
    parts.sort_unstable();
    let wide = |part: V| i128::from(part.into());
    let (total, mut covered) = (parts.iter().copied().map(wide).sum::<i128>(), 0);
    let passes_half = |part: &V| {
        covered += wide(*part);
        covered >= total - covered
    };
    parts.into_iter().find(passes_half).unwrap_or_default()
}

fn rate((span, bytes): (Span, Bytes)) -> f64 {
    bytes.as_f64() / span.len().max(Nanos::TICK).as_f64()
}

fn part(span: Span, eighths: i64) -> Nanos {
    span.start + Nanos((i128::from(span.len()) * i128::from(eighths) / 8) as i64)
}

/// Whether the gains of twelve equal stretches of time fall throughout, as a filling cache's do.
///
/// A cache's pace falls by a like factor from each stretch to the next. When warm-up gives way to
/// a leak, the pace falls too, but then settles.
fn keep_falling(gains: [f64; 12]) -> bool {
    let [early, middle, late] = [0, 4, 8].map(|at| gains[at..at + 4].iter().sum::<f64>());
    if late <= 0.0 || middle > 0.9 * early || late > 0.9 * middle {
        return false;
    }
    let (first_fall, second_fall) = ((early / middle).ln(), (middle / late).ln());
    let [lowest, highest] =
        [f64::min, f64::max].map(|pick| gains[9..].iter().copied().fold(gains[8], pick));
    // A cache's last four gains would differ by three quarters of the second fall. Half is too little.
    let ends_straight = highest < lowest * (second_fall * 3.0 / 8.0).exp();
    let settles = second_fall < first_fall / 3.0 || ends_straight;
    // Uneven steps can fall by chance. Twelve unrelated gains correlate so with time once in fifty.
    let mean = (early + middle + late) / 12.0;
    let centred = || gains.iter().zip(0..).map(|(gain, at)| (f64::from(at) - 5.5, gain - mean));
    let sum = |term: fn((f64, f64)) -> f64| centred().map(term).sum::<f64>();
    let correlation = sum(|(x, y)| x * y) / (sum(|(x, _)| x * x) * sum(|(_, y)| y * y)).sqrt();
    !settles && correlation < -0.6
}

impl Curve<'_> {
    fn levels(&self, span: Span) -> impl Iterator<Item = (Span, Bytes)> {
        self.steps.segments(Span::new(span.start, span.stop + Nanos::TICK))
    }

    fn floor(&self) -> Envelope {
        let mut lows = Vec::<(Nanos, Bytes)>::new();
        for (Span { mut start, .. }, value) in self.levels(self.span) {
            while let Some(undone) = lows.pop_if(|low| low.1 >= value) {
                start = undone.0;
            }
            lows.push((start, value));
        }
        Envelope {
            base: lows.first().map_or(Bytes::ZERO, |low| low.1),
            rises: lows.into_iter().skip(1).collect(),
        }
    }

    fn ceiling(&self, span: Span) -> Envelope {
        let base = self.steps.at(span.start);
        let mut highest = base;
        let records = self.levels(span).filter(|&(_, value)| {
            value > highest && {
                highest = value;
                true
            }
        });
        Envelope { base, rises: records.map(|(level, value)| (level.start, value)).collect() }
    }

    fn highest(&self, span: Span) -> Bytes {
        self.levels(span).map(|(_, value)| value).max().unwrap_or_default()
    }

    /// The same without the final descent, in which a program frees everything as it exits.
    fn before_exit(self) -> Self {
        let last_tenth =
            Span::new(self.span.stop - self.span.len() / 10 - Nanos::TICK, self.span.stop);
        let (halfway, end) = (self.steps.at(part(self.span, 4)), self.steps.at(self.span.stop));
        let is_descent = |&(_, top): &(Span, Bytes)| top - end > (top - halfway) / 8;
        let top = self.levels(last_tenth).max_by_key(|&(_, value)| value).filter(is_descent);
        Self {
            span: Span::new(
                self.span.start,
                top.map_or(self.span.stop, |(level, _)| level.stop - Nanos::TICK),
            ),
            ..self
        }
    }

    /// Whether the lowest values of `count` equal parts of `span` rise, by Kendall's tau.
    fn lows_rise(&self, span: Span, count: usize) -> bool {
        let lowest = |bin| self.steps.segments(bin).map(|(_, value)| value).min();
        let lows: Vec<_> = Bins::new(span, count).iter().map(lowest).collect();
        let pairs = || {
            lows.iter()
                .enumerate()
                .flat_map(|(at, low)| lows[at..].iter().map(move |later| later.cmp(low)))
        };
        pairs().filter(|order| order.is_gt()).count()
            >= 9 * pairs().filter(|order| order.is_lt()).count()
    }

    /// Whether it grows ever more slowly after its warm-up.
    fn slows(&self) -> bool {
        let mean = |bin: Span| {
            let areas =
                self.steps.segments(bin).map(|(part, value)| part.len().as_f64() * value.as_f64());
            areas.sum::<f64>() / bin.len().max(Nanos::TICK).as_f64()
        };
        let means: Vec<_> = Bins::new(self.span, 16).iter().skip(3).map(mean).collect();
        let gains: Vec<_> = means.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gains.try_into().is_ok_and(keep_falling)
    }

    /// The leak in `window`, if there is one. Its first quarter may be warm-up, and is only counted.
    /// `keep_up` is the share of its middle's rate that its last quarter must reach.
    fn leak_in(&self, floor: &Envelope, window: Span, keep_up: f64) -> Option<Trend> {
        let [q1, q2, q3, end] = [2, 4, 6, 8].map(|eighths| part(window, eighths));
        let (judged, middle, late) = (Span::new(q1, end), Span::new(q1, q3), Span::new(q3, end));
        if floor.within(window).len() < LEAK_STEPS || floor.at(end) - floor.at(q1) < self.least {
            return None;
        }
        let ceiling = self.ceiling(judged);
        let gain = |span: Span| {
            (floor.at(span.stop) - floor.at(span.start))
                .min(ceiling.at(span.stop) - ceiling.at(span.start))
        };
        let pause = floor.usual_pause(judged);
        let (steps, records) =
            (floor.in_steps(pause, self.resolution), ceiling.in_steps(pause, self.resolution));
        let count = steps.within(judged).len();
        let is_whole = window.start == self.span.start;
        // Beside a few large steps, noise lifts the floor in many small ones.
        let smallest = weighted_median(steps.sizes(judged).collect()) / 8;
        let sustained = steps.sizes(window).filter(|&size| size >= smallest).count() >= LEAK_STEPS
            && count.min(records.rises.len()) >= 3
            && steps.within(middle).len() >= 2
            && gain(judged) >= self.least
            && gain(middle) >= (self.least / 2).max(gain(judged) / 8)
            && gain(late) > Bytes::ZERO
            // A long start-up and a last jump, with a level stretch between them, are two things.
            && (count < 2 * LEAK_STEPS || gain(Span::new(q2, q3)) > gain(judged) / 32)
            && rate((late, gain(late))) >= keep_up * rate((middle, gain(middle)))
            && self.lows_rise(judged, count.min(8))
            // A part of the series could be one tooth of a saw, or one slow step.
            && (is_whole || gain(Span::new(q1, q2)) > gain(judged) / 16 && self.highest(Span::new(self.span.start, window.start)) < floor.at(q3));
        let slope = [steps.slope(judged)?, records.slope(judged)?]
            .into_iter()
            .min_by(|a, b| rate(*a).total_cmp(&rate(*b)))?;
        // The leak reaches back for as long as the steps keep to its pace.
        let rises = &steps.rises[..steps.rises.partition_point(|rise| rise.0 <= end)];
        let before = |at: usize| at.checked_sub(1).map_or(steps.base, |at| rises[at].1);
        let usual = rate(slope)
            * (slope.0.len() / (count as i64 - 1).max(1)).max(pause).max(Nanos::TICK).as_f64();
        let in_pace = |&at: &usize| {
            (rises[at].1 - before(at)).as_f64() <= 2.5 * usual
                && (rises[at + 1].0 - rises[at].0).as_f64() * rate(slope) <= 8.0 * usual
        };
        let first = (0..rises.len() - count)
            .rev()
            .take_while(in_pace)
            .last()
            .unwrap_or(rises.len() - count);
        // The working set falls idle in the last two steps, and is no part of the leak.
        let sizes: Vec<_> = (first..rises.len()).map(|at| rises[at].1 - before(at)).collect();
        let (earlier, last) = sizes.split_at(sizes.len().saturating_sub(2));
        let most = earlier.iter().copied().max().unwrap_or(Bytes::MAX);
        let kept = earlier.iter().copied().sum::<Bytes>()
            + last.iter().map(|&size| size.min(most)).sum::<Bytes>();
        let bytes = kept.min(floor.at(q1) - before(first).min(floor.at(q1)) + gain(judged));
        let span = Span::new(rises[first].0, rises[rises.len() - 1].0);
        let steps = (rises.len() - first).max(LEAK_STEPS);
        sustained.then_some(Trend { verdict: Verdict::Leak, steps, span, bytes, slope })
    }

    /// What the series did.
    pub fn judge(self) -> Trend {
        let series = self.before_exit();
        let (floor, whole) = (series.floor(), series.span);
        // Noise goes on lifting the floor a little after the growth has stopped.
        let top = floor.at(whole.stop);
        let nearly = top - (top - floor.at(part(whole, 4))) / 10;
        let goes_on = floor.at(self.span.stop - self.epilogue - self.span.len() / 20) < nearly;
        let last_rise = floor
            .rises
            .last()
            .map(|rise| rise.0)
            .filter(|&x| goes_on && x >= self.span.stop - self.epilogue);
        let windows = [
            (Span::new(whole.start, last_rise.unwrap_or(whole.stop)), 0.5),
            (Span::new(part(whole, 4), whole.stop), 0.71),
            (Span::new(part(whole, 6), whole.stop), 0.84),
        ];
        let leak = windows
            .into_iter()
            .find_map(|(window, keep_up)| series.leak_in(&floor, window, keep_up));
        leak.filter(|_| !series.slows()).unwrap_or_else(|| series.other_shape(&floor))
    }

    fn other_shape(&self, floor: &Envelope) -> Trend {
        let (whole, peak) = (self.span, self.highest(self.span));
        let steps = floor.in_steps(floor.usual_pause(whole), self.resolution);
        let bytes = floor.at(whole.stop) - floor.base;
        let span = Span::between(
            steps.rises.first().map(|rise| rise.0),
            steps.rises.last().map(|rise| rise.0),
        );
        let late = Span::new(part(whole, 5), whole.stop);
        let late_gain = (floor.at(late.stop) - floor.at(late.start))
            .min(self.highest(late) - self.highest(Span::new(whole.start, late.start)));
        let values = || self.levels(whole).map(|(_, value)| value);
        let fallen: i128 =
            values().zip(values().skip(1)).map(|(from, to)| i128::from(from - to).max(0)).sum();
        let range = peak - floor.base;
        let verdict = match steps.rises.len() {
            2..LEAK_STEPS if late_gain >= self.least.max(peak / 10) => Verdict::Growth,
            _ if range >= self.least.max(peak / 5) && fallen >= 2 * i128::from(range) => {
                Verdict::Sawtooth
            }
            _ if bytes >= self.least => Verdict::Plateau,
            _ => Verdict::Level,
        };
        Trend {
            verdict,
            steps: steps.rises.len(),
            span: span.unwrap_or(whole),
            bytes,
            slope: steps.slope(whole).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(level: impl Fn(i64) -> i64) -> Verdict {
        let steps = Steps::from_levels((0..=100).map(|x| (Nanos(x), Bytes(level(x)))));
        let span = Span::new(Nanos(0), Nanos(100));
        Curve {
            steps: &steps,
            span,
            resolution: Nanos::ZERO,
            least: Bytes(10),
            epilogue: Nanos(10),
        }
        .judge()
        .verdict
    }

    #[test]
    fn many_steps_to_the_end_are_a_leak_even_under_a_saw() {
        assert_eq!(verdict(|x| x / 5 * 10), Verdict::Leak);
        assert_eq!(verdict(|x| x * 2 + x % 4 * 10), Verdict::Leak);
    }

    #[test]
    fn other_shapes_are_not() {
        assert_eq!(verdict(|x| x.min(30) * 10), Verdict::Plateau);
        assert_eq!(verdict(|x| x * (300 - x)), Verdict::Plateau);
        assert_eq!(verdict(|x| x % 10 * 50), Verdict::Sawtooth);
        assert_eq!(verdict(|x| x / 30 * 100), Verdict::Growth);
        assert_eq!(verdict(|_| 500), Verdict::Level);
    }
}
