//! What a cluster's worker does with a task.

use std::path::Path;

use crate::catalog;
use crate::export::{self, timeline};
use crate::link::{self, JobKind};
use crate::model::Error;

/// Does a task that a [`Cluster`](link::Cluster) was given, for the run whose letters are in `folder`.
pub fn work(folder: &Path, task: &[u8]) -> Result<Vec<u8>, Error> {
    let writing = [
        JobKind::of::<export::Encode>(),
        JobKind::of::<timeline::Strays>(),
        JobKind::of::<timeline::Tiles>(),
    ];
    link::work(catalog::jobs().chain(writing), folder, task)
}
