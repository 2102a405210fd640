//! The linked tables as Parquet files, for other tools.

use std::path::Path;

use rayon::prelude::*;

use crate::model::Error;
use crate::store::parquet::write_batches;
use crate::{Profile, catalog};

/// Writes every table that needs no event graph into `folder`. The large ones are never whole in
/// memory.
pub fn write_tables(profile: &Profile, folder: &Path) -> Result<(), Error> {
    let tables: Vec<_> = catalog::tables().filter(|table| !table.needs_events).collect();
    tables.par_iter().with_max_len(1).try_for_each(|table| {
        write_batches(&folder.join(format!("{}.parquet", table.name)), table.parts(profile))
    })
}
