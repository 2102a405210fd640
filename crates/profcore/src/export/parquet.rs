//! The linked tables as Parquet files, for other tools.

use std::fs::File;
use std::io;
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::link::{ChannelKey, Job, LinkedNode, NodeContext};
use crate::model::Error;
use crate::storage::parquet::{Joined, encode, write_batches};
use crate::storage::{BlobRef, BlobStore};
use crate::table::{BuildPart, TableKind};
use crate::{Profile, catalog};

/// Small nodes share their row groups, until they have this many items together.
const GROUP_ITEMS: usize = 1 << 18;

fn tables_by_node() -> impl Iterator<Item = (&'static TableKind, BuildPart)> {
    catalog::tables().filter_map(|table| Some((table, table.part()?)))
}

/// Has some nodes encode their rows of each table, given the run's channels.
#[derive(Serialize, Deserialize)]
pub struct Encode(Vec<ChannelKey>);

impl Encode {
    fn of(&self, runs: &[&LinkedNode], blobs: &BlobStore) -> Option<Vec<BlobRef>> {
        let file = |(_, build): (_, BuildPart)| {
            let bytes = encode(runs.iter().map(|run| build(run, &self.0)));
            blobs.or_lose(bytes).map(|bytes| blobs.send_bytes(bytes))
        };
        tables_by_node().map(file).collect()
    }
}

impl Job for Encode {
    /// A Parquet file for each table.
    type Output = Vec<BlobRef>;
    const IS_BULKY: bool = true;

    fn run(&self, contexts: &[NodeContext], blobs: &BlobStore) -> Option<Vec<BlobRef>> {
        self.of(&contexts.iter().map(NodeContext::run).collect::<Vec<_>>(), blobs)
    }
}

/// Writes every table that needs no event graph into `folder`. The nodes encode the large ones,
/// which are never whole in memory.
pub fn write_tables(profile: &Profile, folder: &Path) -> Result<(), Error> {
    let (run, path) =
        (&profile.run, |table: &TableKind| folder.join(format!("{}.parquet", table.name)));
    let whole = catalog::tables().filter(|table| !table.needs_events && table.part().is_none());
    whole.collect::<Vec<_>>().par_iter().with_max_len(1).try_for_each(|table| {
        write_batches(&path(table), catalog::table(profile, table.name)?.into_iter().map(Ok))
    })?;

    let create = |(table, _)| Ok(Joined::new(File::create(path(table))?));
    let mut files = tables_by_node().map(create).collect::<io::Result<Vec<_>>>()?;
    let (job, blobs, mut outcome) = (Encode(profile.channel_keys()), &run.nodes.blobs, Ok(()));
    let mut append = |letters: Vec<BlobRef>| {
        for (file, letter) in files.iter_mut().zip(letters) {
            if let Some(bytes) = blobs.open_bytes(&letter).filter(|_| outcome.is_ok()) {
                outcome = file.append(bytes.to_vec());
            }
        }
    };
    let (positions, mut items) = (Vec::from_iter(0..run.log_metadata.len()), 0);
    let groups = positions.chunk_by(|&at, _| {
        items += run.log_metadata[at].items + run.log_metadata[at].instances;
        items *= usize::from(items < GROUP_ITEMS);
        items > 0
    });
    run.lend_layouts();
    run.nodes
        .each(&groups.map(|group| (group, &job)).collect::<Vec<_>>(), |_, letters| append(letters));
    append(job.of(&[&run.texts], blobs).unwrap_or_default());
    outcome?;
    Ok(files.into_iter().try_for_each(Joined::finish)?)
}
