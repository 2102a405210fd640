//! How long the run lasted, and the part of it that the figures cover.

use super::Options;
use crate::model::{Error, Nanos, Span, Window};
use crate::node::LegionLog;
use crate::store::Problem;
use crate::store::records::{Meta, Task, Timeline, Transfer};

/// The latest timestamp in `logs`. In a corrupted log, one far beyond all others is garbage, and
/// would flatten every figure of the sound logs.
pub fn end(logs: &[LegionLog]) -> Nanos {
    let corrupted =
        |log: &&LegionLog| log.file.problem.as_ref().is_some_and(Problem::is_corruption);
    let sound = logs.iter().filter(|log| !corrupted(log)).filter_map(|log| log.latest).max();
    let credible = |log: &LegionLog| {
        let stops = (log.rows::<Task>().map(|row| row.stop))
            .chain(log.rows::<Meta>().map(|row| row.stop))
            .chain(log.rows::<Transfer>().map(|row| row.stop))
            .chain(log.rows::<Timeline>().map(|row| row.destroy));
        let mut stops: Vec<_> = stops.flatten().chain(log.latest).collect();
        stops.sort_unstable();
        let bulk = stops.get(stops.len() * 9 / 10).copied().max(sound)?;
        stops.into_iter().rfind(|&stop| stop / 2 <= bulk)
    };
    logs.iter()
        .filter(corrupted)
        .filter_map(credible)
        .max()
        .max(sound)
        .unwrap_or_default()
        .max(Nanos::ZERO)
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
