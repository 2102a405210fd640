//! Judges a series of sizes: of a process, a GPU, a variable or a line of the heap.
//!
//! A series covers more than the work. The program frees everything as it exits, and its first
//! quarter may be warm-up. Of the rest, the floor is the least that it holds from each moment on. The
//! sawtooth 1 2 3 1 2 3 has the floor 1 1 1 1 2 3, which rises only in its last tooth, and to nothing
//! new. With a leak under it, 1 2 3 2 3 4 3 4 5, the floor rises with each tooth.

use super::trend::{self, Climb, Point, Rise, Trend};
use super::{Doubt, Evidence, Growth, LeakInputs, PARAMETERS as SHARED, Verdict};
use crate::model::statistics::{Middle, median, weighted_median};
use crate::model::{Bytes, MemoryIndex, Percent, Span, TextKind, parameters};

parameters! {
    /// A program's exit is looked for in this last part of the samples, or else in the last 3.
    max_exit_part: Percent = Percent(10),
    /// A last fall is the exit if it undoes this share of the second half's growth. Less is noise.
    min_exit_fall: Percent = Percent(12),
    /// The last third must gain this share of the best one. A leak whose steps take time in
    /// proportion to what it has kept grows with the square root of time, and has 64%.
    min_late_rate: Percent = Percent(58),
    /// Noise makes a floor creep up towards its end. So growth must also exceed this many times the
    /// fall that 33% of the late samples have, which temporaries alone never give.
    min_noise_ratio: i64 = 18,
    /// A dip hides the floor before it. So a series is tried again without the dips and spikes that
    /// last for this share of its samples, or for 25 samples.
    max_dip: Percent = Percent(6),
    /// Those that last for this share are noise, and no sawtooth.
    max_noise: Percent = Percent(2),
    /// A static memory is full within this share of its capacity, since few requests fit exactly.
    full_margin: Percent = Percent(2),
    /// A GPU is also full within this size, up to 6% of it, since a log may not say what the driver
    /// reserves. An H200's driver takes 615 MiB.
    gpu_reserve: Bytes = Bytes::mib(640),
    /// A few late rises are `growth` if they add this share of the peak.
    min_late_growth: Percent = Percent(10),
}

/// Where a series lies, and how much it must grow.
#[derive(Clone, Copy)]
pub struct Series<'a> {
    pub inputs: &'a LeakInputs<'a>,
    pub memory: MemoryIndex,
    pub evidence: Evidence,
    pub min_growth: Bytes,
}

impl<'a> Series<'a> {
    pub fn new(inputs: &'a LeakInputs, memory: MemoryIndex, evidence: Evidence) -> Self {
        let min_growth = super::min_growth(inputs.occupancy[memory].live.peak, evidence);
        Self { inputs, memory, evidence, min_growth }
    }

    pub fn judge(&self, points: &[Point]) -> Growth {
        let window = &self.inputs.run.window;
        let is_shown = |point: &&Point| !window.trimmed || window.span.contains(point.0);
        let shown: Vec<_> = points.iter().filter(is_shown).copied().collect();
        let points = self.until_full(self.before_exit(&shown));
        let changes = points[points.len() / 2..].windows(2).map(|pair| pair[1].1 - pair[0].1);
        let mut changes: Vec<_> = changes.collect();
        changes.sort_unstable();
        let noise = changes.get(changes.len() / 3).map_or(Bytes::ZERO, |&it| -it.min(Bytes::ZERO));
        let least = self.min_growth + noise * PARAMETERS.min_noise_ratio;
        let exact = self.leak(points, least);
        let length = |row: &Growth| row.trend.span.len();
        let is_longer = |it: &Growth| exact.as_ref().is_none_or(|row| length(it) > length(row) * 2);
        let leak =
            self.leak(&smoothed(points, PARAMETERS.max_dip), least).filter(is_longer).or(exact);
        leak.unwrap_or_else(|| self.other_shape(&smoothed(points, PARAMETERS.max_noise)))
    }

    /// Without the last samples, if they caught the program as it freed everything.
    fn before_exit<'p>(&self, points: &'p [Point]) -> &'p [Point] {
        let count = points.len();
        let longest = (PARAMETERS.max_exit_part.of(count as i64) as usize).max(3).min(count / 4);
        let last = points.iter().rev().take(longest + 1);
        let Some(top) = last.clone().map(|point| point.1).max() else { return points };
        if top - points[count - 1].1 <= PARAMETERS.min_exit_fall.of(top - points[count / 2].1) {
            return points;
        }
        &points[..count - last.take_while(|point| point.1 < top - self.min_growth).count()]
    }

    /// A climb that fills its memory ends there. One that does so during the warm-up is a pool.
    fn until_full<'p>(&self, points: &'p [Point]) -> &'p [Point] {
        let memory = &self.inputs.run.machine.memories[self.memory];
        let Some(capacity) = memory.static_capacity() else { return points };
        let mut margin = PARAMETERS.full_margin.of(capacity);
        if memory.text().is_some_and(|series| series.kind == Some(TextKind::Gpu)) {
            margin = PARAMETERS.gpu_reserve.min(Percent(6).of(capacity)).max(margin);
        }
        let is_full = |point: &Point| point.1 >= capacity - margin;
        let first = points.iter().position(is_full).filter(|_| points.last().is_some_and(is_full));
        first.filter(|&at| at >= points.len() / 4).map_or(points, |at| &points[..=at])
    }

    fn leak(&self, points: &[Point], least: Bytes) -> Option<Growth> {
        let (whole, floor) = (Span::new(points.first()?.0, points.last()?.0), floor(points));
        let judged = Span::new(whole.start + whole.len() / 4, whole.stop);
        let climb = Climb::find(&floor, judged, least, PARAMETERS.min_late_rate)?;
        let all = rises(&floor);
        let (earlier, own) = all.split_at(all.partition_point(|it| it.time <= climb.span.start));
        let own: Vec<_> = own.iter().map(|&rise| climb.without_jump(rise)).collect();
        // A climb that starts late may be the last tooth, which an earlier one has matched.
        let is_late = climb.span.start > judged.start;
        let before = highest(points, Span::new(whole.start, climb.span.start));
        if is_late && highest(points, climb.span) - before < trend::total(&own) / 2 {
            return None;
        }
        // It began in the warm-up, with the first rise from which none is a jump.
        let typical = weighted_median(&mut Vec::from_iter(own.iter().map(|rise| rise.bytes)))?;
        let is_jump = |rise: &Rise| is_late || rise.bytes > trend::PARAMETERS.max_gain.of(typical);
        let began = earlier.iter().rposition(is_jump).map_or(0, |jump| jump + 1);
        let rises = trend::bursts(&[&earlier[began..], &own].concat());
        let mut row = Growth::new(self.memory, self.evidence, Verdict::Leak, Trend::of(&rises));
        row.doubt(Doubt::NoReads, true);
        row.doubt(Doubt::Irregular, !climb.is_regular(rises.len()));
        let large =
            rises.iter().filter(|rise| rise.bytes >= trend::PARAMETERS.min_gain.of(typical));
        (large.count() >= SHARED.min_rises).then_some(row)
    }

    fn other_shape(&self, points: &[Point]) -> Growth {
        let whole = Span::between(points.first().map(|it| it.0), points.last().map(|it| it.0));
        let (whole, rises) = (whole.unwrap_or_default(), rises(&floor(points)));
        let (peak, trend) = (highest(points, whole), Trend::of(&trend::bursts(&rises)));
        let early = Span::new(whole.start, whole.stop - SHARED.late_part.of(whole.len()));
        let late = &rises[rises.partition_point(|rise| rise.time <= early.stop)..];
        let late_gain = trend::total(late).min(peak - highest(points, early));
        let grows_late = late_gain >= self.min_growth.max(PARAMETERS.min_late_growth.of(peak));
        let range = peak - points.iter().map(|point| point.1).min().unwrap_or_default();
        let falls = points.windows(2).map(|pair| (pair[0].1 - pair[1].1).max(Bytes::ZERO));
        let verdict = match () {
            _ if grows_late && trend.rises > 1 => Verdict::Growth,
            _ if range >= self.min_growth && falls.sum::<Bytes>() >= range * 2 => Verdict::Sawtooth,
            _ if trend.bytes >= self.min_growth => Verdict::Plateau,
            _ => Verdict::Level,
        };
        let span = if rises.is_empty() { whole } else { trend.span };
        let mut row = Growth::new(self.memory, self.evidence, verdict, Trend { span, ..trend });
        row.doubt(Doubt::TooShort, true);
        row
    }
}

fn floor(points: &[Point]) -> Vec<Point> {
    let mut floor = points.to_vec();
    for at in (1..floor.len()).rev() {
        floor[at - 1].1 = floor[at - 1].1.min(floor[at].1);
    }
    floor
}

fn rises(floor: &[Point]) -> Vec<Rise> {
    let rise = |it: &[Point]| Rise { at: it[1].0.0, time: it[1].0, bytes: it[1].1 - it[0].1 };
    floor.windows(2).map(rise).filter(|rise| rise.bytes > Bytes::ZERO).collect()
}

fn highest(points: &[Point], Span { start, stop }: Span) -> Bytes {
    let within = points.iter().filter(|point| (start..=stop).contains(&point.0));
    within.map(|point| point.1).max().unwrap_or_default()
}

/// Each sample as the median of so many on either side.
fn smoothed(points: &[Point], reach: Percent) -> Vec<Point> {
    let widest = (reach.of(points.len() as i64) as usize).clamp(1, 25);
    let smooth = |(at, &(time, size)): (usize, &Point)| {
        let reach = widest.min(at).min(points.len() - 1 - at);
        let mut near: Vec<_> = points[at - reach..=at + reach].iter().map(|it| it.1).collect();
        (time, median(&mut near, Middle::Lower).unwrap_or(size))
    };
    points.iter().enumerate().map(smooth).collect()
}
