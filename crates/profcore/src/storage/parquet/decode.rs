//! Reads a Parquet file's columns of integers and of texts, a batch of rows at a time.

use std::fs::File;
use std::path::Path;

use parquet::column::reader::ColumnReader;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::storage::LoadContext;

/// Few enough that a batch's rows stay in the cache while each column is copied into them.
const BATCH_ROWS: usize = 1024;

/// One column's part of a batch. A column of another type has neither integers nor texts.
pub(super) struct Column {
    pub name: String,
    /// The integers that are present. Unsigned ones keep their bits.
    pub integers: Vec<i64>,
    /// The texts that are present.
    pub texts: Vec<ByteArray>,
    /// For each row, 0 if it is null. Empty for a column that cannot hold nulls.
    levels: Vec<i16>,
    reader: ColumnReader,
}

impl Column {
    /// Those of the batch's `rows` that have a value, in the order of the values.
    pub fn present<'a, R>(&'a self, rows: &'a mut [R]) -> impl Iterator<Item = &'a mut R> {
        let rows = rows.iter_mut().enumerate();
        rows.filter(|(at, _)| self.levels.get(*at) != Some(&0)).map(|(_, row)| row)
    }

    fn advance(&mut self, rows: usize) -> Result<(), ParquetError> {
        self.integers.clear();
        self.texts.clear();
        self.levels.clear();
        let levels = Some(&mut self.levels);
        let (read, ..) = match &mut self.reader {
            ColumnReader::Int64ColumnReader(reader) => {
                reader.read_records(rows, levels, None, &mut self.integers)?
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                reader.read_records(rows, levels, None, &mut self.texts)?
            }
            _ => return Ok(()),
        };
        if read < rows {
            return Err(ParquetError::EOF(format!("column {} ends early", self.name)));
        }
        Ok(())
    }
}

/// Calls `each` with every batch's number of rows and its `wanted` columns, until cancelled.
pub(super) fn read_batches(
    path: &Path,
    wanted: impl Fn(&str) -> bool,
    control: &LoadContext,
    mut each: impl FnMut(usize, &[Column]) -> Result<(), ParquetError>,
) -> Result<(), ParquetError> {
    let file = SerializedFileReader::new(File::open(path)?)?;
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group)?;
        let mut columns = Vec::new();
        for (at, column) in group.metadata().schema_descr().columns().iter().enumerate() {
            let name = column.path().string();
            if wanted(&name) {
                let (integers, texts, levels) = Default::default();
                let reader = group.get_column_reader(at)?;
                columns.push(Column { name, integers, texts, levels, reader });
            }
        }
        let mut left = usize::try_from(group.metadata().num_rows())?;
        while left > 0 && !control.is_cancelled() {
            let rows = left.min(BATCH_ROWS);
            columns.iter_mut().try_for_each(|column| column.advance(rows))?;
            each(rows, &columns)?;
            left -= rows;
        }
    }
    Ok(())
}
