//! Writes Arrow batches as a Parquet file, with one row group in memory at a time.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterProperties;

use crate::model::Error;

/// The most rows in a row group.
const GROUP_ROWS: usize = 1 << 18;

/// Writes `batches` as one file, which is empty if there are none.
pub fn write_batches(
    path: &Path,
    mut batches: impl Iterator<Item = Result<RecordBatch, Error>>,
) -> Result<(), Error> {
    write_file(&mut File::create(path)?, &mut batches)
}

/// The same file as bytes.
pub fn encode(
    mut batches: impl Iterator<Item = Result<RecordBatch, Error>>,
) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    write_file(&mut bytes, &mut batches).map(|()| bytes)
}

fn write_file(
    out: &mut (dyn Write + Send),
    batches: &mut dyn Iterator<Item = Result<RecordBatch, Error>>,
) -> Result<(), Error> {
    let Some(first) = batches.next().transpose()? else { return Ok(()) };
    let options = options(first.schema_ref());
    let mut writer =
        ArrowWriter::try_new_with_options(out, first.schema(), options).map_err(io::Error::from)?;
    for batch in [Ok(first)].into_iter().chain(batches) {
        writer.write(&batch?).map_err(io::Error::from)?;
    }
    writer.close().map_err(io::Error::from)?;
    Ok(())
}

fn options(schema: &Schema) -> ArrowWriterOptions {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(GROUP_ROWS));
    // Ids and times seldom repeat, but lie close to their neighbours.
    for field in schema.fields().iter().filter(|field| field.data_type().is_integer()) {
        let column = || field.name().as_str().into();
        properties = properties
            .set_column_dictionary_enabled(column(), false)
            .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
    }
    // Without Arrow's own schema in the file, readers get plain strings and not string views.
    ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true)
        .with_schema_root("table".into())
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, UInt64Array};
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_long_batch_keeps_its_nulls_and_high_bits_across_groups() {
        let value = |at: usize| (!at.is_multiple_of(3)).then(|| u64::MAX - at as u64);
        let values = || (0..GROUP_ROWS + 2).map(value);
        let column: ArrayRef = Arc::new(UInt64Array::from_iter(values()));
        let batch = RecordBatch::try_from_iter([("x", column)]).unwrap();
        let bytes = encode([Ok(batch)].into_iter()).unwrap();
        let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).unwrap();
        let rows = reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string());
        let expected = values().map(|value| match value {
            Some(value) => format!("{{x: {value}}}"),
            None => "{x: null}".to_owned(),
        });
        assert_eq!(reader.num_row_groups(), 2);
        assert!(rows.eq(expected));
    }
}
