//! The few reasons for which no report can be made at all.

use super::{Bytes, words};

/// Why a load gave nothing.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No input holds a record. Each entry is one file's reason.
    #[error("no input is a readable log:\n  {}", words::some_of(.0.iter().cloned(), 20, "\n  "))]
    NothingReadable(Vec<String>),
    /// The inputs cannot be one run. Each entry describes a group of files.
    #[error(
        "these logs are from different runs ({reason}); pass one run at a time:\n  {}",
        words::some_of(.groups.iter().cloned(), 10, "\n  ")
    )]
    MixedRuns {
        /// What conflicts.
        reason: String,
        /// The files, by run.
        groups: Vec<String>,
    },
    /// The chosen nodes, window or table do not exist.
    #[error("{0}")]
    BadSelection(String),
    /// The records need more than this many bytes.
    #[error(
        "the logs need more memory than is available (their records exceed {}); \
         `profview export` them to Parquet and open that folder, choose fewer nodes, \
         or raise PROFVIEW_MEMORY_LIMIT", Bytes::logged(*.0)
    )]
    TooLarge(u64),
    /// The critical path keeps going between more nodes than fit in memory together.
    #[error(
        "the critical path needs more memory than is available: it keeps going between nodes that \
         do not fit together; choose fewer with --nodes, or raise the limit (`ulimit -v`, the \
         job's, or PROFVIEW_MEMORY_LIMIT)"
    )]
    PathTooLarge,
    /// The load was cancelled.
    #[error("cancelled")]
    Cancelled,
    /// A scratch file could not be written or read back, or a cluster failed.
    #[error("{0}")]
    Lost(Box<dyn std::error::Error + Send + Sync>),
    /// A file could not be written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A table could not be built.
    #[error(transparent)]
    Arrow(#[from] arrow_schema::ArrowError),
}
