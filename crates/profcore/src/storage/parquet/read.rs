//! Reads a stored log back. Each table's checksum is compared first, so that damage is an error.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use serde::{Deserialize, Serialize};

use crate::model::{Nanos, Strings};
use crate::storage::records::{SPECS, is_detail};
use crate::storage::{
    FieldSource, FileReport, Group, LoadContext, NodeLog, PageWriter, RawRow, ReadError,
    RecordFilter, TableSpec, limits,
};

pub(super) const DESCRIPTION: &str = "log.json";
pub(super) const COORDINATES: &str = "Coordinates";
/// Few enough that a batch's rows stay in the CPU's cache while each column is copied into them.
const BATCH_ROWS: usize = 1024;

/// What a stored log holds besides its tables.
#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub file: FileReport,
    pub latest: Option<Nanos>,
    pub repeated_usage: u64,
    /// The CRC-32 of each table's file. A table with no rows has none.
    pub checksums: BTreeMap<String, u32>,
    /// Whether command lines were left out as it was read. The first release kept them.
    #[serde(default)]
    pub omits_arguments: bool,
}

impl Description {
    /// Only text logs have command lines, and they are the logs without a node.
    fn may_hold_command_lines(&self) -> bool {
        !self.omits_arguments && self.file.node.is_none()
    }
}

/// The CRC-32 of a file.
pub(super) fn checksum(path: &Path) -> io::Result<u32> {
    let mut reader = flate2::CrcReader::new(BufReader::new(File::open(path)?));
    io::copy(&mut reader, &mut io::sink())?;
    Ok(reader.crc().sum())
}

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The path of a table, if its file is still as it was written.
fn verified(folder: &Path, name: &str, sum: u32) -> Outcome<PathBuf> {
    let path = folder.join(format!("{name}.parquet"));
    match checksum(&path) {
        Ok(found) if found == sum => Ok(path),
        Ok(_) => Err(format!("{name}.parquet has changed since it was written").into()),
        Err(error) => Err(format!("{name}.parquet: {}", ReadError::describe(&error)).into()),
    }
}

fn description(folder: &Path) -> Outcome<Description> {
    Ok(serde_json::from_slice(&std::fs::read(folder.join(DESCRIPTION))?)?)
}

/// Whether `folder` holds a stored log, sound or not.
pub fn is_stored(folder: &Path) -> bool {
    folder.join(DESCRIPTION).is_file()
}

/// Whether every table of the log in `folder` is as it was written, and converting its file again
/// would give the same.
pub fn is_sound(folder: &Path) -> bool {
    description(folder).is_ok_and(|found| {
        !matches!(found.file.problem, Some(ReadError::Io(_)))
            && !found.may_hold_command_lines()
            && found.checksums.iter().all(|(name, &sum)| verified(folder, name, sum).is_ok())
    })
}

/// The batches of the table at `path`, until the load is cancelled.
fn batches(
    path: &Path,
    is_kept: impl Fn(&str) -> bool,
    load: &LoadContext,
) -> Outcome<impl Iterator<Item = Outcome<RecordBatch>>> {
    load.advance(path.metadata()?.len());
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder =
        ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path)?, options)?;
    let names = builder.schema().fields().iter().map(|field| field.name().as_str());
    let kept = names.filter(|name| is_kept(name));
    let columns = ProjectionMask::columns(builder.parquet_schema(), kept);
    let reader = builder.with_projection(columns).with_batch_size(BATCH_ROWS).build()?;
    Ok(reader.take_while(|_| !load.is_cancelled()).map(|batch| Ok(batch?)))
}

/// The rows of `batch`. Columns are matched by name, and one that is missing reads as absent.
fn raw_rows(spec: &TableSpec, batch: &RecordBatch, strings: &mut Strings) -> Vec<RawRow> {
    let mut absent = RawRow::default();
    spec.fields.iter().enumerate().for_each(|(at, field)| absent[at] = field.absent);
    let mut rows = vec![absent; batch.num_rows()];
    for (at, field) in spec.fields.iter().enumerate() {
        let Some(column) = batch.column_by_name(field.names[0]) else { continue };
        let set =
            |(row, value): (&mut RawRow, Option<u64>)| row[at] = value.unwrap_or(field.absent);
        if let Some(numbers) = column.as_primitive_opt::<UInt64Type>() {
            rows.iter_mut().zip(numbers).for_each(set);
        } else if let Some(numbers) = column.as_primitive_opt::<Int64Type>() {
            rows.iter_mut().zip(numbers.iter().map(|number| Some(number? as u64))).for_each(set);
        } else if let Some(texts) = column.as_string_opt::<i32>() {
            let raw = |text: Option<&str>| match field.source {
                FieldSource::Variant => {
                    spec.records.iter().position(|&name| Some(name) == text).map(|at| at as u64)
                }
                _ => Some(strings.intern(text?).bits()),
            };
            rows.iter_mut().zip(texts.iter().map(raw)).for_each(set);
        }
    }
    rows
}

/// Fills `log` with the tables in `folder` that the filter keeps.
fn fill(
    log: &mut NodeLog,
    folder: &Path,
    description: Description,
    filter: &RecordFilter,
    load: &LoadContext,
) -> Outcome<()> {
    let Description { file, latest, repeated_usage, checksums, .. } = description;
    if file.node.map(|node| node.0).max(file.run_nodes).map(u64::from) > Some(limits::NODES) {
        return Err(format!("{DESCRIPTION} names too many nodes").into());
    }
    (log.file, log.latest, log.repeated_usage) =
        (file, latest.and_then(|time| Nanos::logged(time.0)), repeated_usage);
    log.file.skipped =
        log.file.run_nodes != Some(1) && log.file.node.is_some_and(|node| !filter.node(node));
    for (table, spec) in
        SPECS.iter().enumerate().filter(|(_, spec)| filter.group(spec.group) && !log.file.skipped)
    {
        let Some(&sum) = checksums.get(spec.name) else { continue };
        let mut writer = PageWriter::new(spec.fields.len(), load.spill());
        let is_kept = |field: &str| filter.group(Group::Detail) || !is_detail(spec, field);
        for batch in batches(&verified(folder, spec.name, sum)?, is_kept, load)? {
            let held = writer.heap_bytes();
            for row in &raw_rows(spec, &batch?, &mut log.strings) {
                writer.push(row);
            }
            load.hold((writer.heap_bytes() - held) as u64);
        }
        log.tables[table] = writer.finish();
    }
    if let Some(&sum) = checksums.get(COORDINATES).filter(|_| filter.group(Group::Detail)) {
        for batch in batches(&verified(folder, COORDINATES, sum)?, |_| true, load)? {
            let batch = batch?;
            let columns = batch.columns().iter().filter_map(AsArray::as_primitive_opt::<Int64Type>);
            log.coordinates.extend(columns.flat_map(|column| column.values().iter()));
        }
    }
    log.strings.seal();
    Ok(())
}

/// Reads the log in `folder`, and says whether it may hold command lines. If the folder is
/// damaged, the log says so and holds nothing.
pub fn read(folder: &Path, filter: &RecordFilter, load: &LoadContext) -> (NodeLog, bool) {
    let mut log = NodeLog::new(&folder.to_string_lossy());
    let filled = description(folder).and_then(|description| {
        let may_hold_command_lines = description.may_hold_command_lines();
        fill(&mut log, folder, description, filter, load).map(|()| may_hold_command_lines)
    });
    if let Err(error) = &filled {
        log = NodeLog::new(&folder.to_string_lossy());
        log.file.fail(ReadError::Io(error.to_string()), None);
    }
    (log, filled.unwrap_or(false))
}
