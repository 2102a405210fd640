//! Stores a log as a folder: a Parquet file for each table that has rows, and a description.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, UInt64Array};

use super::encode::write_batches;
use super::read::{COORDINATES, DESCRIPTION, Description, checksum};
use crate::model::{Error, Sym};
use crate::storage::records::SPECS;
use crate::storage::{FieldSource, NodeLog, RawRow, TableSpec};

/// How many rows are unpacked at a time.
const BATCH_ROWS: usize = 8192;

/// `rows` of a table as Arrow columns, with texts in place of their handles.
fn to_batch(log: &NodeLog, spec: &TableSpec, rows: &[RawRow]) -> Result<RecordBatch, Error> {
    let columns = spec.fields.iter().enumerate().map(|(at, field)| {
        let values =
            rows.iter().map(|row| Some(row[at]).filter(|&raw| raw != field.absent || raw == 0));
        let array: ArrayRef = match field.source {
            FieldSource::Text => Arc::new(StringArray::from_iter(
                values.map(|raw| log.strings.get(Sym::from_bits(raw?))),
            )),
            FieldSource::Variant => {
                Arc::new(StringArray::from_iter(values.map(|raw| spec.records.get(raw? as usize))))
            }
            FieldSource::Signed => {
                Arc::new(Int64Array::from_iter(values.map(|raw| Some(raw? as i64))))
            }
            _ => Arc::new(UInt64Array::from_iter(values)),
        };
        (field.names[0], array, true)
    });
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

/// Writes `log` into `folder`, which must exist.
pub fn write_log(log: &NodeLog, folder: &Path) -> Result<(), Error> {
    let path = |name: &str| folder.join(format!("{name}.parquet"));
    let mut checksums = BTreeMap::new();
    for (spec, table) in SPECS.iter().zip(&log.tables).filter(|(_, table)| !table.is_empty()) {
        let mut rows = table.rows::<RawRow>();
        let batches = (0..table.len().div_ceil(BATCH_ROWS))
            .map(|_| to_batch(log, spec, &rows.by_ref().take(BATCH_ROWS).collect::<Vec<_>>()));
        write_batches(&path(spec.name), batches)?;
        checksums.insert(spec.name.to_owned(), checksum(&path(spec.name))?);
    }
    if !log.coordinates.is_empty() {
        let batch = |values: &[i64]| {
            let column: ArrayRef = Arc::new(Int64Array::from(values.to_vec()));
            Ok(RecordBatch::try_from_iter([("value", column)])?)
        };
        write_batches(&path(COORDINATES), log.coordinates.chunks(BATCH_ROWS).map(batch))?;
        checksums.insert(COORDINATES.to_owned(), checksum(&path(COORDINATES))?);
    }
    let description = Description {
        file: log.file.clone(),
        latest: log.latest,
        repeated_usage: log.repeated_usage,
        checksums,
        omits_arguments: true,
    };
    let json = serde_json::to_vec(&description).map_err(io::Error::from)?;
    Ok(std::fs::write(folder.join(DESCRIPTION), json)?)
}
