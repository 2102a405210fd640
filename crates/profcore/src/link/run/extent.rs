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
