//! How long the run lasted, and the part of it that the figures cover.

use crate::link::{LogMetadata, Options};
use crate::model::{Error, Nanos, Span, Window};

/// The latest timestamp of any node. In a corrupted log, one far beyond all others is garbage, and
/// would flatten every figure of the sound logs.
pub fn end(heads: &[LogMetadata]) -> Nanos {
    let sound = heads.iter().filter(|head| head.late_stops.is_none());
    let sound = sound.filter_map(|head| head.latest).max();
    let credible = |head: &LogMetadata| {
        let stops = head.late_stops.as_ref()?;
        let bulk = stops.first().copied().max(sound)?;
        stops.iter().copied().rfind(|&stop| stop / 2 <= bulk)
    };
    heads.iter().filter_map(credible).max().max(sound).unwrap_or_default().max(Nanos::ZERO)
}

/// The part of `whole` that the user chose.
pub fn window(whole: Span, options: &Options) -> Result<Window, Error> {
    let (start, stop) =
        (options.start.unwrap_or(whole.start).max(whole.start), options.stop.unwrap_or(whole.stop));
    let trimmed = start > whole.start || stop < whole.stop;
    if trimmed && start >= stop.min(whole.stop) {
        let end = whole.stop;
        return Err(Error::BadSelection(format!(
            "the window from {start} to {stop} holds nothing of this run, which lasts {end}"
        )));
    }
    Ok(Window { span: Span::new(start, stop.min(whole.stop)), trimmed })
}
