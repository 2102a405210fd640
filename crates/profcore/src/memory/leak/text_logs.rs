//! What to judge of a text log's memory: which values, and from when to when.

use super::trend::{Curve, Trend};
use crate::Profile;
use crate::model::{Bytes, MemoryIndex, Nanos, Span, Steps, TextKind};
use crate::run::TextSeries;

/// Allocations within this time of each other are one step.
const BURST: Nanos = Nanos::millis(1);

/// The work ends with its last request, however long the frees take; unless all is then held for
/// longer than the requests took, as a loaded model is.
fn requests(profile: &Profile, memory: MemoryIndex, series: &TextSeries) -> Span {
    let live = &profile.occupancy()[memory].live;
    let failed = profile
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
fn in_use(samples: &[(Nanos, Bytes)], peak: Bytes) -> Option<Span> {
    let low = samples.iter().map(|sample| sample.1).min()?;
    let is_busy = |sample: &(Nanos, Bytes)| sample.1 > low + (peak - low) / 50;
    let first = samples.iter().position(is_busy)?.saturating_sub(1);
    Some(Span::new(samples[first].0, samples.iter().copied().rfind(is_busy)?.0))
}

/// The verdict on a memory that a text log tells of.
pub fn trend(profile: &Profile, memory: MemoryIndex, series: &TextSeries, least: Bytes) -> Trend {
    let (run, held) = (&profile.run, &profile.occupancy()[memory]);
    let described = &run.machine.memories[memory];
    let judge = |steps: &Steps, span: Span, resolution| {
        let mut span = if run.window.trimmed { span.clip(run.window.span) } else { span };
        // A long climb that only the capacity stopped is no plateau.
        let brim = described.static_capacity().map(|capacity| capacity - capacity / 50);
        if let Some(brim) = brim.filter(|&brim| steps.at(span.stop) >= brim)
            && let Some((full, _)) = steps.segments(span).find(|part| part.1 >= brim)
            && full.start - span.start >= span.len() / 4
        {
            span.stop = full.start;
        }
        Curve { steps, span, resolution, least, epilogue: span.len() / 8 }.judge()
    };
    if series.samples.is_empty() {
        return judge(&held.live, requests(profile, memory, series), BURST);
    }
    let samples: Vec<_> =
        series.samples.iter().filter_map(|sample| sample.time.zip(sample.bytes)).collect();
    let whole = Span::between(
        samples.first().map(|sample| sample.0),
        samples.last().map(|sample| sample.0),
    );
    let used = in_use(&samples, held.peak).filter(|_| series.kind == Some(TextKind::Gpu));
    judge(&smoothed(&samples), used.or(whole).unwrap_or(series.span), Nanos::ZERO)
}
