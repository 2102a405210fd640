//! What a cluster's worker does with a task.

use std::path::Path;

use crate::model::Error;
use crate::run::JobKind;
use crate::{catalog, export, run, timeline};

/// Does a task that a [`Cluster`](run::Cluster) was given, for the run whose letters are in `folder`.
pub fn work(folder: &Path, task: &[u8]) -> Result<Vec<u8>, Error> {
    let writing = [
        JobKind::of::<export::Encode>(),
        JobKind::of::<timeline::Strays>(),
        JobKind::of::<timeline::Tiles>(),
    ];
    run::work(catalog::jobs().chain(writing), folder, task)
}
