//! What to judge of a text log's memory: which values, and from when to when.

use super::LeakInputs;
use super::processes::Process;
use super::trend::{Curve, LEAK_STEPS, Trend, Verdict};
use crate::finding::Confidence;
use crate::link::TextSeries;
use crate::model::{Bytes, MemoryIndex, Nanos, Span, Steps, TextKind};

/// Allocations within this time of each other are one step.
const BURST: Nanos = Nanos::millis(1);

/// The most that a GPU's driver is taken to reserve. An H200's takes 615 MiB.
const RESERVED: Bytes = Bytes::mib(640);

/// A rise over this many samples is no longer brief, however long the log is.
const MANY_SAMPLES: usize = 20;

/// The work ends with its last request, however long the frees take; unless all is then held for
/// longer than the requests took, as a loaded model is.
fn requests(inputs: &LeakInputs, memory: MemoryIndex, series: &TextSeries) -> Span {
    let live = &inputs.occupancy[memory].live;
    let failed = inputs
        .run
        .failures
        .all
        .iter()
        .rfind(|failure| failure.memory == Some(memory))
        .and_then(|failure| failure.time);
    let granted =
        live.points().windows(2).rfind(|pair| pair[1].1 > pair[0].1).map(|pair| pair[1].0);
    let asking =
        Span::new(series.span.start - Nanos::TICK, granted.max(failed).unwrap_or(series.span.stop));
    let level = live.at(asking.stop);
    let freeing = live
        .segments(Span::new(asking.stop, series.span.stop))
        .find(|part| part.1 < level - level / 4);
    let held_until = freeing.map_or(series.span.stop, |part| part.0.start - Nanos::TICK);
    if failed.is_none() && held_until - asking.stop > asking.len() {
        Span::new(asking.start, held_until)
    } else {
        asking
    }
}

/// Each sample replaced by the median of its neighbourhood. That drops a brief spike or dip, and
/// leaves anything that only rises as it is.
fn smoothed(samples: &[(Nanos, Bytes)]) -> Steps {
    let widest = (samples.len() / 50).clamp(1, 15);
    let mut near = Vec::new();
    Steps::from_levels((0..samples.len()).map(|at| {
        let reach = widest.min(at).min(samples.len() - 1 - at);
        near.clear();
        near.extend(samples[at - reach..=at + reach].iter().map(|sample| sample.1));
        (samples[at].0, *near.select_nth_unstable(reach).1)
    }))
}

/// From the last sample before a GPU is used to the last in which it is.
fn in_use(samples: &[(Nanos, Bytes)], peak: Bytes) -> Option<&[(Nanos, Bytes)]> {
    let low = samples.iter().map(|sample| sample.1).min()?;
    let is_busy = |sample: &(Nanos, Bytes)| sample.1 > low + (peak - low) / 50;
    let first = samples.iter().position(is_busy)?.saturating_sub(1);
    Some(&samples[first..=samples.iter().rposition(is_busy)?])
}

/// Without the last samples of a final fall, which caught the program as it freed everything.
/// They must go before the smoothing, which would take the top before them for a spike.
fn before_exit(samples: &[(Nanos, Bytes)]) -> &[(Nanos, Bytes)] {
    let longest = (samples.len() / 10).max(3).min(samples.len() / 4);
    let falling = samples.windows(2).rev().take(longest).take_while(|pair| pair[1].1 <= pair[0].1);
    let exit = falling.enumerate().filter(|(_, pair)| pair[1].1 < pair[0].1).last();
    let Some((from_end, pair)) = exit else { return samples };
    // A fall that is small beside the late growth is noise.
    let (top, halfway, end) =
        (pair[0].1, samples[samples.len() / 2].1, samples[samples.len() - 1].1);
    if top - end > (top - halfway) / 8 { &samples[..samples.len() - from_end - 1] } else { samples }
}

/// Whether `rise` takes only the last few samples of `window`. One large allocation, as for
/// writing the results, looks like a step in each sample that it lasts.
fn is_brief(rise: Span, window: Span, samples: &[(Nanos, Bytes)]) -> bool {
    let count = |span: Span| {
        samples.iter().filter(|sample| (span.start..=span.stop).contains(&sample.0)).count()
    };
    let all = count(window);
    count(rise) < (all / 8).clamp(LEAK_STEPS + 1, MANY_SAMPLES).min(all / 2)
}

/// The level from which a static memory counts as full. A log may not say what a driver reserves.
fn brim(capacity: Bytes, series: &TextSeries) -> Bytes {
    let is_gpu = series.kind == Some(TextKind::Gpu);
    let reserved = if is_gpu { RESERVED.min(capacity / 16) } else { Bytes::ZERO };
    capacity - reserved.max(capacity / 50)
}

/// How sure a verdict on samples is. It is never high: a history, or a cache that is not yet
/// full, draws the same curve as a leak.
pub fn sample_confidence(
    series: &TextSeries,
    process: Option<&Process>,
    trend: &Trend,
) -> Confidence {
    let is_long = trend.steps >= 2 * LEAK_STEPS && trend.span.len() >= series.span.len() / 4;
    let is_slight = process.is_some_and(|process| process.climbs_little(trend));
    if trend.verdict == Verdict::Leak && is_long && !is_slight {
        Confidence::Medium
    } else {
        Confidence::Low
    }
}

/// The verdict on a memory that a text log tells of.
pub fn trend(
    inputs: &LeakInputs,
    memory: MemoryIndex,
    series: &TextSeries,
    process: Option<&Process>,
    least: Bytes,
) -> Trend {
    let (run, held) = (inputs.run, &inputs.occupancy[memory]);
    let capacity = run.machine.memories[memory].static_capacity();
    let judge = |steps: &Steps, mut span: Span, resolution| {
        // A long climb that only the capacity stopped is no plateau.
        let brim = capacity.map(|capacity| brim(capacity, series));
        if let Some(brim) = brim.filter(|&brim| steps.at(span.stop) >= brim)
            && let Some((full, _)) = steps.segments(span).find(|part| part.1 >= brim)
            && full.start - span.start >= span.len() / 4
        {
            span.stop = full.start;
        }
        Curve { steps, span, resolution, least, epilogue: span.len() / 8 }.judge()
    };
    let shown = |span: Span| if run.window.trimmed { span.clip(run.window.span) } else { span };
    if series.samples.is_empty() {
        return judge(&held.live, shown(requests(inputs, memory, series)), BURST);
    }
    let all: Vec<_> =
        series.samples.iter().filter_map(|sample| sample.time.zip(sample.bytes)).collect();
    let used =
        in_use(&all, held.peak).filter(|_| series.kind == Some(TextKind::Gpu)).unwrap_or(&all);
    let work_span = before_exit(process.map_or(used, |process| &process.at_work));
    let span = Span::between(
        work_span.first().map(|sample| sample.0),
        work_span.last().map(|sample| sample.0),
    );
    let mut trend = judge(&smoothed(work_span), shown(span.unwrap_or(series.span)), Nanos::ZERO);
    // A job that is still loading when the log ends is brief beside the idle time before it.
    let watched = if used.last() == all.last() { &all } else { work_span };
    if trend.verdict == Verdict::Leak && is_brief(trend.span, shown(series.span), watched) {
        trend.verdict = Verdict::Growth;
    }
    trend
}
