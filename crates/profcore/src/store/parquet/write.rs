//! Writes Parquet files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, UInt64Array};
use arrow_schema::DataType;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterProperties;

use super::read::{COORDINATES, DESCRIPTION, Description, checksum};
use crate::model::{Error, Sym};
use crate::store::records::SPECS;
use crate::store::{FieldSource, NodeLog, RawRow, TableSpec};

const BATCH_ROWS: usize = 8192;
const GROUP_ROWS: usize = 1 << 18;

/// Writes `batches` as one file, or nothing if there are none.
pub fn write_batches(
    path: &Path,
    mut batches: impl Iterator<Item = Result<RecordBatch, Error>>,
) -> Result<(), Error> {
    let Some(first) = batches.next().transpose()? else { return Ok(()) };
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(GROUP_ROWS));
    // Ids and times seldom repeat, but lie close to their neighbours.
    for field in first
        .schema_ref()
        .fields()
        .iter()
        .filter(|field| matches!(field.data_type(), DataType::Int64 | DataType::UInt64))
    {
        let column = || field.name().as_str().into();
        properties = properties
            .set_column_dictionary_enabled(column(), false)
            .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
    }
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(File::create(path)?, first.schema(), options)
            .map_err(io::Error::from)?;
    for batch in [Ok(first)].into_iter().chain(batches) {
        writer.write(&batch?).map_err(io::Error::from)?;
    }
    writer.close().map_err(io::Error::from)?;
    Ok(())
}

fn raw_batch(log: &NodeLog, spec: &TableSpec, rows: &[RawRow]) -> Result<RecordBatch, Error> {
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
            .map(|_| raw_batch(log, spec, &rows.by_ref().take(BATCH_ROWS).collect::<Vec<_>>()));
        write_batches(&path(spec.name), batches)?;
        checksums.insert(spec.name.to_owned(), checksum(&path(spec.name))?);
    }
    if !log.coordinates.is_empty() {
        let batch = |values: &[i64]| {
            Ok(RecordBatch::try_from_iter([(
                "value",
                Arc::new(Int64Array::from(values.to_vec())) as ArrayRef,
            )])?)
        };
        write_batches(&path(COORDINATES), log.coordinates.chunks(BATCH_ROWS).map(batch))?;
        checksums.insert(COORDINATES.to_owned(), checksum(&path(COORDINATES))?);
    }
    let description = Description {
        file: log.file.clone(),
        latest: log.latest,
        repeated_usage: log.repeated_usage,
        checksums,
    };
    Ok(std::fs::write(
        folder.join(DESCRIPTION),
        serde_json::to_vec(&description).map_err(io::Error::from)?,
    )?)
}
