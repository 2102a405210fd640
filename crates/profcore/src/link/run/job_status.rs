//! What `profview record` saw of its job. Python reads that from a recording's folder `state`.

use serde::Deserialize;

/// A recorded job, at the time of reading. `record/job_status.py` documents the fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[allow(missing_docs, reason = "Python documents each")]
pub struct JobStatus {
    pub is_running: bool,
    pub exit_code: Option<i32>,
    pub rank: Option<u32>,
    pub was_stopped: bool,
    pub stop_signal: Option<u32>,
    pub duration_ns: Option<i64>,
    pub has_uncaught_exception: bool,
    pub oom_kills: Option<u64>,
    pub memory_limit: Option<u64>,
    pub memory_peak: Option<u64>,
    pub has_output: bool,
    pub has_later_start: bool,
}

impl JobStatus {
    /// The status that `json` gives, unless a damaged Parquet folder has spoiled it.
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }
}
