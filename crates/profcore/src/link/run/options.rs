//! The user's options for linking.

use std::path::PathBuf;

use crate::import::text::Zone;
use crate::link::JobStatus;
use crate::model::{Bytes, Nanos, NodeId};

/// What part of a run to look at, and what its text logs do not say themselves.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The nodes that the user chose, if not all.
    pub nodes: Option<Vec<NodeId>>,
    /// The start of the window, on the run's clock.
    pub start: Option<Nanos>,
    /// The end of the window.
    pub stop: Option<Nanos>,
    /// The first and the last step to look at, if not all.
    pub steps: Option<(usize, usize)>,
    /// The capacity of RMM's memories or, if there are none, of sampled ones that declare none.
    pub capacity: Option<Bytes>,
    /// The time between samples that have no times.
    pub interval: Option<Nanos>,
    /// The zone of the local times in text logs, if not this machine's.
    pub zone: Option<Zone>,
    /// Whether to move every time to the nodes' common clock.
    pub align_clocks: bool,
    /// Whether a recording's times count from Legion's start, as a plain profile's do.
    pub keeps_legions_zero: bool,
    /// The flags, with their values, that leave records out and come from a Parquet folder
    /// instead of the user.
    pub stored_trim: Vec<String>,
    /// The folders that the user named, whose subfolders are not read.
    pub folders: Vec<PathBuf>,
    /// What the recorder saw of the job, if the run is a recording.
    pub job: Option<JobStatus>,
}
