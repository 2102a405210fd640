//! Joins text logs to the run: memory samples, failed allocations, Legate's log and line samples.

pub(super) mod core_samples;
pub(super) mod end_notices;
pub(super) mod failures;
pub(super) mod heap_samples;
mod job_totals;
pub(super) mod legate_logs;
pub(super) mod line_samples;
pub(super) mod placement;
pub(super) mod runtime_warnings;
pub(super) mod text_logs;
pub(super) mod threads;
pub(super) mod variables;
