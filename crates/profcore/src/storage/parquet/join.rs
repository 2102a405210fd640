//! Joins Parquet files of one schema into one, without decoding their rows.
//!
//! The nodes of a run encode their own rows of a table, perhaps on other machines. `ArrowWriter`
//! takes only decoded rows, so this copies each part's compressed columns and writes a new footer.

use std::fs::File;
use std::io;

use bytes::Bytes;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::writer::SerializedFileWriter;

/// A file that is being joined.
pub struct Joined {
    file: File,
    /// It is made when the first part comes, since that gives the schema.
    writer: Option<SerializedFileWriter<File>>,
}

impl Joined {
    /// Starts to write `file`.
    pub fn new(file: File) -> Self {
        Self { file, writer: None }
    }

    /// Adds the row groups of a whole Parquet file.
    pub fn append(&mut self, part: Vec<u8>) -> io::Result<()> {
        let part = Bytes::from(part);
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&part)?;
        let schema = metadata.file_metadata().schema_descr().root_schema_ptr();
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(SerializedFileWriter::new(
                self.file.try_clone()?,
                schema,
                Default::default(),
            )?),
        };
        for rows in metadata.row_groups() {
            let mut group = writer.next_row_group()?;
            for column in rows.columns() {
                let closed = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: rows.num_rows() as u64,
                    metadata: column.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                group.append_column(&part, closed)?;
            }
            group.close()?;
        }
        Ok(())
    }

    /// Writes the footer.
    pub fn finish(self) -> io::Result<()> {
        self.writer.map(SerializedFileWriter::close).transpose()?;
        Ok(())
    }
}
