//! Whether a series of sizes over time is a leak, where nothing else is known about it.
//!
//! A fitted line would mistake warm-up, a sawtooth or one large allocation for a leak. So this looks
//! at two curves that only ever rise. The *floor* at a moment is the least that the series holds from
//! then on, and the *ceiling* is the most that it has held so far. A leak lifts both, all the time.
//!
//! The sawtooth 1 2 3 1 2 3 has the floor 1 1 1 1 2 3 and the ceiling 1 2 3 3 3 3, which never rise
//! together. With a leak under it, 1 2 3 2 3 4 3 4 5, both rise with each tooth.
//!
//! A temporary is no part of a leak, and two kinds would hide one. One that is still held at the end
//! lifts the floor in a jump that dwarfs the leak's steps. A single large one lifts the ceiling out of
//! the leak's reach. So the series is also judged without each of them.

use super::{PARAMETERS as SHARED, Trend, Verdict};
use crate::model::statistics::weighted_median;
use crate::model::{Bins, Bytes, Nanos, Percent, Span, Steps, parameters};

parameters! {
    /// In samples, a step counts if it has this share of the typical step's size. Beside a few large
    /// steps, noise makes many small ones.
    min_step_size: Percent = Percent(13),
    /// Samples must rise in this many steps in their middle half, so that start-up does not supply
    /// nearly all of the steps.
    min_middle_steps: usize = 2,
    /// The third quarter must add this share of the growth. A long start-up and a last jump, with a
    /// level part between them, are not a leak.
    min_third_quarter: Percent = Percent(3),
    /// The last quarter must grow at this share of the rate of the middle half, or the growth is
    /// ending. The last half and the last quarter of a log, which are tried for a leak that starts
    /// late, leave less time to slow down: they need its square root and its fourth root.
    min_late_rate: Percent = Percent(50),
    /// A step of the warm-up, or at the very end, belongs to the leak if it has at most this share of
    /// the size of the leak's steps.
    max_step: Percent = Percent(250),
    /// After a step of the warm-up, the next must also follow within this many mean pauses.
    max_early_pauses: i64 = 8,
    /// A cache that fills ever more slowly loses at least this share of its rate from the early to
    /// the middle third of the samples after the warm-up.
    min_slowdown: Percent = Percent(10),
    /// In the last third, a cache has less than this share of its early rate. A leak whose steps take
    /// time in proportion to what it has kept grows with the square root of time, and has 64%.
    max_cache_rate: Percent = Percent(58),
    /// A leak whose rate falls below this share may be a cache that is far from full, so its
    /// confidence is low.
    min_steady_rate: Percent = Percent(75),
    /// A cache slows down again, by at least this share of the first slowdown. After a warm-up, the
    /// rate of a leak settles instead.
    min_second_slowdown: Percent = Percent(33),
    /// Within the last third, a cache's rates differ by 75% of that second slowdown. Below this
    /// share, the rate has settled.
    min_last_slowdown: Percent = Percent(37),
    /// A cache's rate correlates with time below this value. Uneven steps do so by chance in 2% of
    /// runs.
    max_correlation: f64 = -0.6,
    /// A few late steps are `growth` if they add this share of the peak.
    min_late_growth: Percent = Percent(10),
    /// A sawtooth falls, in all, by this many times its range.
    min_teeth: i64 = 2,
}

/// A series to judge.
#[derive(Clone, Copy)]
pub struct Curve<'a> {
    pub sizes: &'a Steps,
    /// From where it is first known to the end of the work, both included.
    pub span: Span,
    pub min_growth: Bytes,
}

impl Curve<'_> {
    /// What the series did.
    pub fn judge(self) -> Trend {
        let floor = self.floor();
        (self.leak_before_last_jump(&floor))
            .or_else(|| self.leak(&floor))
            .or_else(|| self.leak_around_spike(&floor))
            .unwrap_or_else(|| self.other_shape(&floor))
    }

    /// The leak that goes on from the start until `stop`, if any.
    fn leak_until(self, stop: Nanos) -> Option<Trend> {
        let part = Self { span: Span::new(self.span.start, stop), ..self };
        part.leak_from(0, &part.floor()).filter(|_| !part.slows_like_a_cache())
    }

    /// The leak that leads up to a last jump, such as a program's results or a sawtooth's last tooth.
    /// The jump is the first rise of the last quarter that is too large to be of the leak before it.
    fn leak_before_last_jump(self, floor: &Envelope) -> Option<Trend> {
        let [_, q1, _, q3, end] = quarters(self.span);
        let largest = floor.within(Span::new(q1, q3)).iter().map(|rise| floor.size(rise)).max()?;
        let is_jump = |rise: &&Rise| floor.size(rise) > PARAMETERS.max_step.of(largest);
        let jump = floor.within(Span::new(q3, end)).iter().find(is_jump)?;
        self.leak_until(jump.time - Nanos::TICK)
    }

    /// The leak that goes on both before and after the highest temporary. Without the first of those,
    /// a sawtooth of two teeth would pass for a leak.
    fn leak_around_spike(self, floor: &Envelope) -> Option<Trend> {
        let (top, _) = self.levels(self.span).max_by_key(|&(_, size)| size)?;
        let kept = floor.at(top.start);
        let lows = || self.levels(self.span).filter(|&(_, size)| size <= kept).map(|it| it.0.start);
        let start = lows().take_while(|&time| time < top.start).last()?;
        let stop = lows().find(|&time| time > top.start)?;
        self.leak_until(start)?;
        let levels = self.levels(self.span).map(|(part, size)| (part.start, size));
        let sizes = Steps::from_levels(levels.filter(|&(time, _)| time <= start || time >= stop));
        Curve { sizes: &sizes, ..self }.leak_until(self.span.stop)
    }

    /// The leak, if any. It may start late, so the last half and the last quarter are tried too.
    fn leak(self, floor: &Envelope) -> Option<Trend> {
        let found = [0, 2, 3].into_iter().find_map(|at| Some((at, self.leak_from(at, floor)?)));
        // A cache that starts late slows down only in its own part of the series.
        let is_cache = |&(skipped, leak): &(usize, Trend)| {
            let own = Self { span: Span::new(leak.span.start, self.span.stop), ..self };
            self.slows_like_a_cache() || skipped > 0 && own.slows_like_a_cache()
        };
        found.filter(|it| !is_cache(it)).map(|it| it.1)
    }

    /// The leak in the window that leaves out the first `skipped` quarters of the series, if any.
    fn leak_from(&self, skipped: usize, floor: &Envelope) -> Option<Trend> {
        let window = Span::new(quarters(self.span)[skipped], self.span.stop);
        let [start, q1, q2, q3, end] = quarters(window);
        // The first quarter may be warm-up. Its steps are counted, but its growth is not judged.
        let (judged, middle, late) = (Span::new(q1, end), Span::new(q1, q3), Span::new(q3, end));
        if floor.within(window).len() < SHARED.min_steps {
            return None;
        }
        let ceiling = self.ceiling(judged);
        let gain = |span| floor.gain(span).min(ceiling.gain(span));
        let (pause, growth) = (floor.typical_pause(judged), gain(judged));
        let steps = floor.in_steps(pause);
        if growth < self.min_growth || !steps.has_enough_steps(window) {
            return None;
        }
        let min_rate = PARAMETERS.min_late_rate.fraction().powf(1.0 - skipped as f64 / 4.0);
        let keeps_growing = gain(Span::new(q2, q3)) > PARAMETERS.min_third_quarter.of(growth)
            && rate((late, gain(late))) >= min_rate * rate((middle, gain(middle)));
        // A late window could hold just one tooth of a sawtooth, which an earlier tooth has matched.
        let is_new = skipped == 0 || self.highest(Span::new(self.span.start, start)) < floor.at(q3);
        if !keeps_growing || !is_new {
            return None;
        }
        // Near its end the floor climbs to the last sizes, which overstates both rate and bytes.
        let slopes = [steps.slope(judged)?, ceiling.in_steps(pause).slope(judged)?];
        let slope = slopes.into_iter().min_by(|a, b| rate(*a).total_cmp(&rate(*b)))?;
        let leak = steps.leak(judged, slope, pause);
        let early = floor.gain(Span::new(leak.span.start - Nanos::TICK, q1)).max(Bytes::ZERO);
        Some(Trend { bytes: leak.bytes.min(early + growth), ..leak })
    }

    /// Of 16 equal parts, the last 13 give 12 gains after the warm-up, 4 for each third.
    fn gains(&self) -> Vec<f64> {
        let mean = |part| self.sizes.bin(part).mean;
        let means: Vec<_> = Bins::new(self.span, 16).iter().skip(3).map(mean).collect();
        means.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    /// Whether its last third grows about as fast as its first.
    pub fn is_steady(&self) -> bool {
        let thirds = Vec::from_iter(self.gains().chunks(4).map(|third| third.iter().sum::<f64>()));
        matches!(thirds[..], [early, _, late] if late >= PARAMETERS.min_steady_rate.fraction() * early)
    }

    /// Whether its rate keeps falling. A filling cache's falls by a like factor all the time, since
    /// ever more of the keys that are asked for are already in it.
    fn slows_like_a_cache(&self) -> bool {
        let gains = self.gains();
        let &[early, middle, last] = gains.as_chunks::<4>().0 else { return false };
        let [early, middle, late] = [early, middle, last].map(|third| third.iter().sum::<f64>());
        let (first_slowdown, second_slowdown) = ((early / middle).ln(), (middle / late).ln());
        let [lowest, highest] =
            [f64::min, f64::max].map(|pick| last.into_iter().fold(last[0], pick));
        late > 0.0
            && late < PARAMETERS.max_cache_rate.fraction() * early
            && middle <= (1.0 - PARAMETERS.min_slowdown.fraction()) * early
            && second_slowdown >= PARAMETERS.min_second_slowdown.fraction() * first_slowdown
            && highest >= lowest * (PARAMETERS.min_last_slowdown.fraction() * second_slowdown).exp()
            && correlation_with_time(&gains) < PARAMETERS.max_correlation
    }

    /// The shape of a series that is not a leak.
    fn other_shape(&self, floor: &Envelope) -> Trend {
        let (whole, peak) = (self.span, self.highest(self.span));
        let steps = floor.in_steps(floor.typical_pause(whole));
        let bytes = floor.at(whole.stop) - floor.base;

        let late = Span::new(whole.stop - SHARED.late_part.of(whole.len()), whole.stop);
        let late_gain = floor
            .gain(late)
            .min(self.highest(late) - self.highest(Span::new(whole.start, late.start)));
        let grows_late = late_gain >= self.min_growth.max(PARAMETERS.min_late_growth.of(peak));

        let sizes = || self.levels(whole).map(|(_, size)| size);
        let falls = sizes().zip(sizes().skip(1)).map(|(from, to)| (from - to).max(Bytes::ZERO));
        let range = peak - floor.base;

        let verdict = if grows_late && (2..SHARED.min_steps).contains(&steps.rises.len()) {
            Verdict::Growth
        } else if range >= self.min_growth && falls.sum::<Bytes>() >= range * PARAMETERS.min_teeth {
            Verdict::Sawtooth
        } else if bytes >= self.min_growth {
            Verdict::Plateau
        } else {
            Verdict::Level
        };
        let mut times = steps.rises.iter().map(|rise| rise.time);
        let span = Span::between(times.clone().next(), times.next_back()).unwrap_or(whole);
        let slope = steps.slope(whole).unwrap_or_default();
        Trend { verdict, steps: steps.rises.len(), span, bytes, slope }
    }

    fn floor(&self) -> Envelope {
        let mut lows = Vec::<Rise>::new();
        for (Span { start: mut time, .. }, level) in self.levels(self.span) {
            while let Some(undone) = lows.pop_if(|low| low.level >= level) {
                time = undone.time;
            }
            lows.push(Rise { time, level });
        }
        let base = lows.first().map_or(Bytes::ZERO, |low| low.level);
        Envelope { base, rises: lows.into_iter().skip(1).collect() }
    }

    fn ceiling(&self, span: Span) -> Envelope {
        let mut ceiling = Envelope { base: self.sizes.at(span.start), rises: Vec::new() };
        for (Span { start: time, .. }, level) in self.levels(span) {
            if level > ceiling.rises.last().map_or(ceiling.base, |rise| rise.level) {
                ceiling.rises.push(Rise { time, level });
            }
        }
        ceiling
    }

    fn levels(&self, span: Span) -> impl Iterator<Item = (Span, Bytes)> {
        self.sizes.segments(Span::new(span.start, span.stop + Nanos::TICK))
    }

    fn highest(&self, span: Span) -> Bytes {
        self.levels(span).map(|(_, size)| size).max().unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
struct Rise {
    time: Nanos,
    /// The level that it reaches.
    level: Bytes,
}

/// A floor or a ceiling: a starting level, and then each rise.
struct Envelope {
    base: Bytes,
    rises: Vec<Rise>,
}

impl Envelope {
    /// The number of rises up to and at `time`.
    fn count(&self, time: Nanos) -> usize {
        self.rises.partition_point(|rise| rise.time <= time)
    }

    fn at(&self, time: Nanos) -> Bytes {
        self.rises[..self.count(time)].last().map_or(self.base, |rise| rise.level)
    }

    fn gain(&self, span: Span) -> Bytes {
        self.at(span.stop) - self.at(span.start)
    }

    fn within(&self, span: Span) -> &[Rise] {
        &self.rises[self.count(span.start)..self.count(span.stop)]
    }

    fn size(&self, rise: &Rise) -> Bytes {
        rise.level - self.at(rise.time - Nanos::TICK)
    }

    /// The length of the pause between rises that a random moment of `span` falls in.
    fn typical_pause(&self, span: Span) -> Nanos {
        let times = self.within(span).iter().map(|rise| rise.time);
        let edges = [span.start].into_iter().chain(times).chain([span.stop]);
        let pauses = edges.clone().zip(edges.skip(1)).map(|(from, to)| to - from);
        weighted_median(&mut pauses.collect::<Vec<_>>()).unwrap_or_default()
    }

    /// The same with each burst of rises as one step, at its end.
    fn in_steps(&self, typical_pause: Nanos) -> Self {
        let max_pause = SHARED.same_step.of(typical_pause);
        let bursts = self.rises.chunk_by(|a, b| b.time - a.time <= max_pause);
        Self { base: self.base, rises: bursts.filter_map(<[_]>::last).copied().collect() }
    }

    fn has_enough_steps(&self, window: Span) -> bool {
        let [_, q1, _, q3, end] = quarters(window);
        let sizes = |span| self.within(span).iter().map(|rise| self.size(rise));
        let typical = weighted_median(&mut sizes(Span::new(q1, end)).collect::<Vec<_>>());
        let min_size = PARAMETERS.min_step_size.of(typical.unwrap_or_default());
        sizes(window).filter(|&size| size >= min_size).count() >= SHARED.min_steps
            && self.within(Span::new(q1, q3)).len() >= PARAMETERS.min_middle_steps
    }

    /// From the first rise in `span` to the last, and what was gained between them.
    fn slope(&self, span: Span) -> Option<(Span, Bytes)> {
        let [first, .., last] = self.within(span) else { return None };
        Some((Span::new(first.time, last.time), last.level - first.level))
    }

    /// Measures a leak that goes on during `judged`. It began with the earliest step from which all
    /// later ones are of about its size and pace.
    fn leak(&self, judged: Span, slope: (Span, Bytes), typical_pause: Nanos) -> Trend {
        let pause = (slope.0.len() / (self.within(judged).len() as i64 - 1)).max(typical_pause);
        let max_size = PARAMETERS.max_step.fraction() * rate(slope) * pause.as_f64();
        let is_in_pace = |pair: &&[Rise]| {
            self.size(&pair[0]).as_f64() <= max_size
                && pair[1].time - pair[0].time <= pause * PARAMETERS.max_early_pauses
        };
        let first_judged = self.count(judged.start);
        let earlier = self.rises[..=first_judged].windows(2).rev().take_while(is_in_pace).count();
        let rises = &self.rises[first_judged - earlier..];
        let sizes: Vec<_> = rises.iter().map(|rise| self.size(rise)).collect();
        // The last two rises also hold the arrays that were in use at the end, which are no leak.
        let largest = sizes.iter().rev().skip(2).max().copied().unwrap_or(Bytes::MAX);
        Trend {
            verdict: Verdict::Leak,
            steps: rises.len().max(SHARED.min_steps),
            span: Span::new(rises[0].time, rises[rises.len() - 1].time),
            bytes: sizes.into_iter().map(|size| size.min(largest)).sum(),
            slope,
        }
    }
}

/// The start of `span`, and the end of each of its quarters.
fn quarters(span: Span) -> [Nanos; 5] {
    [0, 1, 2, 3, 4].map(|count| span.start + Nanos((i128::from(span.len()) * count / 4) as i64))
}

fn rate((span, bytes): (Span, Bytes)) -> f64 {
    bytes.as_f64() / span.len().max(Nanos::TICK).as_f64()
}

/// Pearson's correlation of `values` with their positions.
fn correlation_with_time(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let (middle, mean) = ((count - 1.0) / 2.0, values.iter().sum::<f64>() / count);
    let centred = || values.iter().zip(0..).map(|(y, x)| (f64::from(x) - middle, y - mean));
    let sum = |term: fn((f64, f64)) -> f64| centred().map(term).sum::<f64>();
    sum(|(x, y)| x * y) / (sum(|(x, _)| x * x) * sum(|(_, y)| y * y)).sqrt()
}
