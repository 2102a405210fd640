//! Writes the linked tables as Parquet files, for other tools. A table with a row for each item may
//! not fit in memory, so the nodes encode their own rows, and those parts are joined in the file.

use std::fs::File;
use std::io;
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::analysis::{BuildPart, TableInputs, TableKind};
use crate::link::{Job, NodeContext};
use crate::model::Error;
use crate::storage::parquet::{Joined, encode, write_batches};
use crate::storage::{BlobRef, BlobStore};
use crate::{Report, catalog};

/// Small nodes share their row groups, until they have this many items together.
const GROUP_ITEMS: usize = 1 << 18;

fn tables_by_node() -> impl Iterator<Item = (&'static TableKind, BuildPart)> {
    catalog::tables().filter_map(|table| Some((table, table.part()?)))
}

/// Encodes some nodes' rows of each table.
#[derive(Serialize, Deserialize)]
pub struct Encode(TableInputs);

impl Job for Encode {
    /// A Parquet file for each table.
    type Output = Vec<BlobRef>;
    const HAS_LARGE_OUTPUT: bool = true;

    fn run(&self, contexts: &[NodeContext], blobs: &BlobStore) -> Result<Vec<BlobRef>, Error> {
        let file = |(_, build): (_, BuildPart)| {
            blobs.put_bytes(encode(contexts.iter().map(|context| build(context, &self.0)))?)
        };
        tables_by_node().map(file).collect()
    }
}

/// Writes every table that needs no event graph into `folder`.
pub fn write_tables(report: &Report, folder: &Path) -> Result<(), Error> {
    let run = &report.profile.run;
    let path = |table: &TableKind| folder.join(format!("{}.parquet", table.name));
    let small = catalog::tables().filter(|table| !table.needs_events && table.part().is_none());
    small.collect::<Vec<_>>().par_iter().with_max_len(1).try_for_each(|table| {
        write_batches(&path(table), catalog::table(report, table.name)?.into_iter().map(Ok))
    })?;

    let create = |(table, _)| Ok(Joined::new(File::create(path(table))?));
    let mut files = tables_by_node().map(create).collect::<io::Result<Vec<_>>>()?;
    let (job, blobs) = (Encode(TableInputs::new(&report.profile)?), &run.nodes.blobs);
    let mut append = |parts: Vec<BlobRef>| {
        let mut parts = files.iter_mut().zip(parts);
        parts.try_for_each(|(file, part)| Ok(file.append(blobs.get_bytes(&part)?.to_vec())?))
    };
    let (positions, mut items) = (Vec::from_iter(0..run.log_metadata.len()), 0);
    let groups = positions.chunk_by(|&at, _| {
        items += run.log_metadata[at].items + run.log_metadata[at].instances;
        items = if items < GROUP_ITEMS { items } else { 0 };
        items > 0
    });
    let jobs: Vec<_> = groups.map(|group| (group, &job)).collect();
    run.nodes.run_jobs(&jobs, |_, parts| append(parts))?;
    append(job.run(&[run.text_context()], blobs)?)?;
    Ok(files.into_iter().try_for_each(Joined::finish)?)
}
