//! Counts a recording's times from the start of its job.
//!
//! Legion's clock starts with the runtime, which is seconds into a job that imports Python modules
//! first. On that clock the job's first samples would have negative times, and its start-up would
//! be shorter in a table than on a stopwatch. So every time on Legion's clock is delayed by the
//! time from the recorder's first sample to Legion's start, before anything is joined. If the job
//! starts Legion after 1.5 s, a task that was logged at 2 s is at 3.5 s in every table and view.
//!
//! A profile with no recording keeps its own times, which are those of `legion_prof`.

use crate::link::LogMetadata;
use crate::link::text::placement::{self, MAX_GAP};
use crate::model::{Nanos, Span};
use crate::storage::records::{Failure, FieldEvent, TextMemory};
use crate::storage::{LoadContext, NodeLog, Record, Row};

/// How long after the recorder's first sample Legion started, if `texts` are its job's recording.
pub fn delay(logs: &[LogMetadata], texts: &[NodeLog]) -> Option<Nanos> {
    let zero = Nanos::logged(logs.iter().find_map(|log| log.zero_time)?.0)?;
    let is_recorded = |log: &&NodeLog| log.rows::<TextMemory>().any(|memory| memory.recorded);
    let sampled = texts.iter().filter(is_recorded).flat_map(placement::logged_spans);
    let job = sampled.flatten().reduce(Span::hull)?;
    (job.start < zero && zero <= job.stop + MAX_GAP).then(|| zero - job.start)
}

/// Delays the rows of a text log that Legion or Legate printed with a time on Legion's clock.
pub fn delay_text(log: &mut NodeLog, delay: Nanos, load: &LoadContext) {
    let delayed = |time: Option<Nanos>| Nanos::logged((time? + delay).0);
    log.rewrite(FieldEvent::KIND as usize, load, |row| {
        let event = FieldEvent::from_columns(|column| row[column]);
        *row = FieldEvent { time: delayed(event.time), ..event }.to_raw();
        true
    });
    log.rewrite(Failure::KIND as usize, load, |row| {
        let failure = Failure::from_columns(|column| row[column]);
        if failure.memory.is_none() {
            *row = Failure { time: delayed(failure.time), ..failure }.to_raw();
        }
        true
    });
}
