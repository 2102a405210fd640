//! Writes Arrow batches as a Parquet file.
//!
//! This and `decode` use parquet's column API. Its `arrow` feature compiles readers, writers and
//! kernels for every Arrow type, which adds more than a CPU minute to a first build.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrowPrimitiveType, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::{ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use rustc_hash::FxHashMap;

use crate::model::Error;

pub(super) const BATCH_ROWS: usize = 8192;
/// A row group ends with the batch that takes it to this many rows.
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

type Out<'a> = &'a mut (dyn io::Write + Send);

fn write_file(
    out: Out,
    batches: &mut dyn Iterator<Item = Result<RecordBatch, Error>>,
) -> Result<(), Error> {
    let Some(first) = batches.next().transpose()? else { return Ok(()) };
    let mut file = create(out, first.schema_ref())?;
    let mut pieces = [Ok(first)].into_iter().chain(batches).flat_map(pieces).peekable();
    while pieces.peek().is_some() {
        write_group(&mut file, &mut pieces)?;
    }
    file.close().map_err(io::Error::from)?;
    Ok(())
}

fn pieces(batch: Result<RecordBatch, Error>) -> Vec<Result<RecordBatch, Error>> {
    let Ok(batch) = batch else { return vec![batch] };
    let rows = batch.num_rows();
    (0..rows).step_by(BATCH_ROWS).map(|at| Ok(batch.slice(at, BATCH_ROWS.min(rows - at)))).collect()
}

fn create<'a>(out: Out<'a>, schema: &Schema) -> io::Result<SerializedFileWriter<Out<'a>>> {
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let mut columns = String::new();
    for field in schema.fields() {
        columns += &declaration(field)?;
        // Ids and times seldom repeat, but lie close to their neighbours.
        if field.data_type().is_integer() {
            let column = || field.name().as_str().into();
            properties = properties
                .set_column_dictionary_enabled(column(), false)
                .set_column_encoding(column(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    let schema = parse_message_type(&format!("message table {{ {columns} }}"))?;
    Ok(SerializedFileWriter::new(out, schema.into(), properties.build().into())?)
}

fn declaration(field: &Field) -> Result<String, ParquetError> {
    let name = field.name();
    let nulls = if field.is_nullable() { "optional" } else { "required" };
    Ok(match field.data_type() {
        DataType::Boolean => format!("{nulls} boolean {name};"),
        DataType::Int64 => format!("{nulls} int64 {name};"),
        DataType::UInt64 => format!("{nulls} int64 {name} (INTEGER(64, false));"),
        DataType::Float64 => format!("{nulls} double {name};"),
        DataType::Utf8 | DataType::Utf8View => format!("{nulls} binary {name} (STRING);"),
        DataType::List(item) if item.data_type() == &DataType::Utf8 => {
            let item = declaration(item)?;
            format!("{nulls} group {name} (LIST) {{ repeated group list {{ {item} }} }}")
        }
        other => return Err(unsupported(other)),
    })
}

fn unsupported(data_type: &DataType) -> ParquetError {
    ParquetError::NYI(format!("a column of {data_type}"))
}

/// A group's columns follow each other in the file, so each waits in memory, already compressed.
fn write_group(
    file: &mut SerializedFileWriter<Out>,
    pieces: &mut dyn Iterator<Item = Result<RecordBatch, Error>>,
) -> Result<(), Error> {
    let columns = file.schema_descr().columns();
    let mut chunks: Vec<_> = columns.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
    let mut writers = Vec::new();
    for (column, chunk) in columns.iter().zip(&mut chunks) {
        let pages = Box::new(SerializedPageWriter::new(chunk));
        writers.push(get_column_writer(Arc::clone(column), Arc::clone(file.properties()), pages));
    }
    let mut rows = 0;
    while rows < GROUP_ROWS
        && let Some(piece) = pieces.next().transpose()?
    {
        rows += piece.num_rows();
        for (writer, array) in writers.iter_mut().zip(piece.columns()) {
            write_column(writer, array).map_err(io::Error::from)?;
        }
    }
    let closed: Vec<_> = writers.into_iter().map(ColumnWriter::close).collect();
    let append = || -> io::Result<()> {
        let mut group = file.next_row_group()?;
        for (chunk, closed) in chunks.into_iter().zip(closed) {
            group.append_column(&Bytes::from(chunk.into_inner()?), closed?)?;
        }
        group.close()?;
        Ok(())
    };
    Ok(append()?)
}

/// Parquet takes the values that are present, and for each row a level: 1 if it has one, else 0.
fn write_column(writer: &mut ColumnWriter, array: &dyn Array) -> Result<usize, ParquetError> {
    let levels = match array.nulls() {
        Some(present) => present.iter().map(i16::from).collect(),
        None => vec![1; array.len()],
    };
    let levels = Some(&levels[..]);
    match (writer, array.data_type()) {
        (ColumnWriter::BoolColumnWriter(writer), DataType::Boolean) => {
            let values: Vec<_> = array.as_boolean().iter().flatten().collect();
            writer.write_batch(&values, levels, None)
        }
        (ColumnWriter::Int64ColumnWriter(writer), DataType::Int64) => {
            writer.write_batch(&numbers::<Int64Type, _>(array, |value| value), levels, None)
        }
        (ColumnWriter::Int64ColumnWriter(writer), DataType::UInt64) => {
            writer.write_batch(&numbers::<UInt64Type, _>(array, u64::cast_signed), levels, None)
        }
        (ColumnWriter::DoubleColumnWriter(writer), DataType::Float64) => {
            writer.write_batch(&numbers::<Float64Type, _>(array, |value| value), levels, None)
        }
        (ColumnWriter::ByteArrayColumnWriter(writer), DataType::Utf8) => {
            writer.write_batch(&texts(array.as_string::<i32>()), levels, None)
        }
        (ColumnWriter::ByteArrayColumnWriter(writer), DataType::Utf8View) => {
            writer.write_batch(&texts(array.as_string_view()), levels, None)
        }
        (ColumnWriter::ByteArrayColumnWriter(writer), DataType::List(_)) => {
            let Lists { values, levels, repeats } = Lists::of(array);
            writer.write_batch(&values, Some(&levels), Some(&repeats))
        }
        (_, other) => Err(unsupported(other)),
    }
}

fn numbers<T: ArrowPrimitiveType, V>(array: &dyn Array, cast: impl Fn(T::Native) -> V) -> Vec<V> {
    let values = array.as_primitive::<T>().values();
    match array.nulls() {
        Some(present) => present.valid_indices().map(|at| cast(values[at])).collect(),
        None => values.iter().copied().map(cast).collect(),
    }
}

/// Texts repeat, so equal ones share an allocation.
fn texts<'a>(array: impl IntoIterator<Item = Option<&'a str>>) -> Vec<ByteArray> {
    let mut known = FxHashMap::<&str, ByteArray>::default();
    let shared = |text| known.entry(text).or_insert_with(|| text.into()).clone();
    array.into_iter().flatten().map(shared).collect()
}

/// A column of lists of texts, with an entry for each item and for each row that has none.
#[derive(Default)]
struct Lists {
    values: Vec<ByteArray>,
    /// 0 for a null list, 1 for an empty one, 2 for a null item and 3 for a text.
    levels: Vec<i16>,
    /// 0 where a row starts, and 1 for its further items.
    repeats: Vec<i16>,
}

impl Lists {
    fn of(array: &dyn Array) -> Self {
        let mut lists = Self::default();
        for row in array.as_list::<i32>().iter() {
            let Some(items) = row.as_ref().filter(|items| !items.is_empty()) else {
                lists.levels.push(i16::from(row.is_some()));
                lists.repeats.push(0);
                continue;
            };
            for (at, item) in items.as_string::<i32>().iter().enumerate() {
                lists.values.extend(item.map(ByteArray::from));
                lists.levels.push(2 + i16::from(item.is_some()));
                lists.repeats.push(i16::from(at > 0));
            }
        }
        lists
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::{ListBuilder, StringBuilder};
    use arrow_array::{ArrayRef, UInt64Array};
    use parquet::file::reader::{FileReader, SerializedFileReader};

    use super::*;

    /// The number of row groups, and each row as parquet's own record reader prints it.
    fn written(column: ArrayRef) -> (usize, Vec<String>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        let batch = RecordBatch::try_from_iter([("x", column)]).unwrap();
        write_batches(file.path(), [Ok(batch)].into_iter()).unwrap();
        let reader = SerializedFileReader::new(file.reopen().unwrap()).unwrap();
        let rows = reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string());
        (reader.num_row_groups(), rows.collect())
    }

    #[test]
    fn null_and_empty_lists_stay_apart() {
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.extend([Some(vec![Some("a"), None, Some("")]), None, Some(vec![])]);
        let (_, rows) = written(Arc::new(lists.finish()));
        assert_eq!(rows, [r#"{x: ["a", null, ""]}"#, "{x: null}", "{x: []}"]);
    }

    #[test]
    fn a_long_batch_keeps_its_nulls_and_high_bits_across_groups() {
        let value = |at: usize| (!at.is_multiple_of(3)).then(|| u64::MAX - at as u64);
        let values = || (0..GROUP_ROWS + 2).map(value);
        let (groups, rows) = written(Arc::new(UInt64Array::from_iter(values())));
        let expected = values().map(|value| match value {
            Some(value) => format!("{{x: {value}}}"),
            None => "{x: null}".to_owned(),
        });
        assert_eq!(groups, 2);
        assert!(rows.into_iter().eq(expected));
    }
}
