//! Finds how long the run lasted, and the window: the part of it that the user wants measured.

use crate::link::{LogMetadata, Machine, Options};
use crate::model::{Error, Nanos, Span, Window};

/// The latest timestamp of any node.
///
/// A corrupted log can hold garbage timestamps, and one far beyond the others would make the whole
/// run look idle. So a time in such a log counts only if it is at most twice the later of the log's
/// 90th percentile and the end of the intact logs.
pub fn end(logs: &[LogMetadata]) -> Nanos {
    let intact = logs.iter().filter(|log| log.late_stops.is_none());
    let intact_end = intact.filter_map(|log| log.latest).max();
    let credible_end = |log: &LogMetadata| {
        let stops = log.late_stops.as_ref()?;
        let typical = stops.first().copied().max(intact_end)?;
        stops.iter().copied().rfind(|&stop| stop / 2 <= typical)
    };
    logs.iter().filter_map(credible_end).max().max(intact_end).unwrap_or_default().max(Nanos::ZERO)
}

/// The time that any log covers. Text logs can start before Legion's and last beyond their `end`.
pub fn span(machine: &Machine, end: Nanos) -> Span {
    let texts = machine.memories.iter().filter_map(|memory| Some(memory.text()?.span));
    texts.fold(Span::new(Nanos::ZERO, end), Span::hull)
}

/// Which time the profile tells of. [`RunMetadata`](crate::link::RunMetadata) explains the fields.
pub struct Extent {
    pub profiled: Span,
    pub wall: Span,
    pub not_profiled: Span,
}

impl Extent {
    /// Legion's `logs` end at `end`, and lack records if they are `cut_short`.
    pub fn new(
        logs: &[LogMetadata],
        machine: &Machine,
        end: Nanos,
        cut_short: bool,
        options: &Options,
    ) -> Self {
        let start = logs.first().map_or(Nanos::ZERO, |log| log.start).min(end);
        let profiled = Span::new(start, end);
        let series = machine.memories.iter().filter_map(|memory| memory.text());
        let recorded = series.filter(|series| series.recorded).map(|series| series.span);
        // A job that `--duration` ended has run that long, though its last sample is earlier.
        let limit = options.job.as_ref().and_then(|job| job.duration_ns).map(Nanos);
        let job = recorded.chain(limit.map(Span::at)).fold(profiled, Span::hull);
        let goes_on = cut_short || options.job.as_ref().is_some_and(|job| job.has_later_start);
        let stop = if goes_on { end } else { job.stop };
        Self { profiled, wall: Span::new(job.start, stop), not_profiled: Span::new(stop, job.stop) }
    }
}

/// The part of the `run` that the user chose.
pub fn window(run: Span, options: &Options) -> Result<Window, Error> {
    let (start, stop) =
        (options.start.unwrap_or(run.start).max(run.start), options.stop.unwrap_or(run.stop));
    let trimmed = start > run.start || stop < run.stop;
    if trimmed && start >= stop.min(run.stop) {
        let end = run.stop;
        return Err(Error::BadSelection(format!(
            "the window from {start} to {stop} holds nothing of this run, which lasts {end}"
        )));
    }
    Ok(Window { span: Span::new(start, stop.min(run.stop)), trimmed })
}
