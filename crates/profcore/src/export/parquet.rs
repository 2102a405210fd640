//! The linked tables as Parquet files, for other tools.

use std::fs::File;
use std::io;
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::link::{ChannelKey, Desk, Job, NodeRun};
use crate::model::Error;
use crate::storage::parquet::{Joined, encode, write_batches};
use crate::storage::{Letter, Post};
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
    fn of(&self, runs: &[&NodeRun], post: &Post) -> Option<Vec<Letter>> {
        let file = |(_, build): (_, BuildPart)| {
            let bytes = encode(runs.iter().map(|run| build(run, &self.0)));
            post.or_lose(bytes).map(|bytes| post.send_bytes(bytes))
        };
        tables_by_node().map(file).collect()
    }
}

impl Job for Encode {
    /// A Parquet file for each table.
    type Output = Vec<Letter>;
    const IS_BULKY: bool = true;

    fn run(&self, desks: &[Desk], post: &Post) -> Option<Vec<Letter>> {
        self.of(&desks.iter().map(Desk::run).collect::<Vec<_>>(), post)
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
    let (job, post, mut outcome) = (Encode(profile.channel_keys()), &run.nodes.post, Ok(()));
    let mut append = |letters: Vec<Letter>| {
        for (file, letter) in files.iter_mut().zip(letters) {
            if let Some(bytes) = post.open_bytes(&letter).filter(|_| outcome.is_ok()) {
                outcome = file.append(bytes.to_vec());
            }
        }
    };
    let (positions, mut items) = (Vec::from_iter(0..run.heads.len()), 0);
    let groups = positions.chunk_by(|&at, _| {
        items += run.heads[at].items + run.heads[at].instances;
        items *= usize::from(items < GROUP_ITEMS);
        items > 0
    });
    run.lend_layouts();
    run.nodes
        .each(&groups.map(|group| (group, &job)).collect::<Vec<_>>(), |_, letters| append(letters));
    append(job.of(&[&run.texts], post).unwrap_or_default());
    outcome?;
    Ok(files.into_iter().try_for_each(Joined::finish)?)
}
