//! Reads a stored log back.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt64Type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use serde::{Deserialize, Serialize};

use crate::model::{Nanos, Strings};
use crate::store::records::{DETAIL_FIELDS, SPECS};
use crate::store::{
    Control, FieldSource, FileReport, Group, NodeLog, PageWriter, Problem, RawRow, TableSpec,
    Wanted, limits,
};

pub(super) const DESCRIPTION: &str = "log.json";
pub(super) const COORDINATES: &str = "Coordinates";

/// What a stored log holds besides its tables.
#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    pub file: FileReport,
    pub latest: Option<Nanos>,
    pub repeated_usage: u64,
    /// The CRC-32 of each table's file. A table with no rows has none.
    pub checksums: BTreeMap<String, u32>,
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
        Err(error) => Err(format!("{name}.parquet: {}", Problem::describe(&error)).into()),
    }
}

fn description(folder: &Path) -> Outcome<Description> {
    Ok(serde_json::from_slice(&std::fs::read(folder.join(DESCRIPTION))?)?)
}

/// Whether `folder` holds a stored log, sound or not.
pub fn is_stored(folder: &Path) -> bool {
    folder.join(DESCRIPTION).is_file()
}

/// Whether every table of the log in `folder` is as it was written.
pub fn is_sound(folder: &Path) -> bool {
    description(folder).is_ok_and(|found| {
        found.checksums.iter().all(|(name, &sum)| verified(folder, name, sum).is_ok())
    })
}

fn open(
    folder: &Path,
    name: &str,
    sum: u32,
    detail: bool,
    control: &Control,
) -> Outcome<ParquetRecordBatchReader> {
    let path = verified(folder, name, sum)?;
    control.advance(path.metadata()?.len());
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
    let names = builder.schema().fields().iter().map(|field| field.name().as_str());
    let mask = ProjectionMask::columns(
        builder.parquet_schema(),
        names.filter(|name| detail || !DETAIL_FIELDS.contains(name)),
    );
    Ok(builder.with_projection(mask).build()?)
}

/// Columns are matched by name, and one that is missing reads as absent.
fn raw_rows(spec: &TableSpec, batch: &RecordBatch, strings: &mut Strings) -> Vec<RawRow> {
    let mut rows = vec![RawRow::default(); batch.num_rows()];
    for (at, field) in spec.fields.iter().enumerate() {
        rows.iter_mut().for_each(|row| row[at] = field.absent);
        let Some(column) = batch.column_by_name(field.names[0]) else { continue };
        let set = |(row, raw): (&mut RawRow, Option<u64>)| row[at] = raw.unwrap_or(field.absent);
        if let Some(texts) = column.as_string_opt::<i32>() {
            let raw = |text: Option<&str>| match field.source {
                FieldSource::Variant => {
                    spec.records.iter().position(|&name| Some(name) == text).map(|at| at as u64)
                }
                _ => Some(strings.intern(text?).bits()),
            };
            rows.iter_mut().zip(texts.iter().map(raw)).for_each(set);
        } else if let Some(values) = column.as_primitive_opt::<Int64Type>() {
            rows.iter_mut().zip(values.iter().map(|value| Some(value? as u64))).for_each(set);
        } else if let Some(values) = column.as_primitive_opt::<UInt64Type>() {
            rows.iter_mut().zip(values).for_each(set);
        }
    }
    rows
}

fn fill(log: &mut NodeLog, folder: &Path, wanted: &Wanted, control: &Control) -> Outcome<()> {
    let Description { file, latest, repeated_usage, checksums } = description(folder)?;
    if file.node.map(|node| node.0).max(file.run_nodes).map(u64::from) > Some(limits::NODES) {
        return Err(format!("{DESCRIPTION} names too many nodes").into());
    }
    (log.file, log.latest, log.repeated_usage) =
        (file, latest.and_then(|time| Nanos::logged(time.0)), repeated_usage);
    log.file.skipped = log.file.node.is_some_and(|node| !wanted.node(node));
    let detail = wanted.group(Group::Detail);
    for (table, spec) in
        SPECS.iter().enumerate().filter(|(_, spec)| wanted.group(spec.group) && !log.file.skipped)
    {
        let Some(&sum) = checksums.get(spec.name) else { continue };
        let mut writer = PageWriter::new(spec.fields.len(), control.spill());
        for batch in
            open(folder, spec.name, sum, detail, control)?.take_while(|_| !control.is_cancelled())
        {
            let held = writer.heap_bytes();
            for row in raw_rows(spec, &batch?, &mut log.strings) {
                writer.push(&row);
            }
            control.hold((writer.heap_bytes() - held) as u64);
        }
        log.tables[table] = writer.finish();
    }
    if let Some(&sum) = checksums.get(COORDINATES).filter(|_| detail) {
        for batch in open(folder, COORDINATES, sum, detail, control)? {
            let batch = batch?;
            log.coordinates.extend(
                batch
                    .columns()
                    .iter()
                    .filter_map(|column| column.as_primitive_opt::<Int64Type>())
                    .flat_map(|values| values.values()),
            );
        }
    }
    log.strings.seal();
    Ok(())
}

/// Reads the log in `folder`. If that is damaged, the result says so and holds nothing.
pub fn read(folder: &Path, wanted: &Wanted, control: &Control) -> NodeLog {
    let mut log = NodeLog::new(&folder.to_string_lossy());
    if let Err(error) = fill(&mut log, folder, wanted, control) {
        log = NodeLog::new(&folder.to_string_lossy());
        log.file.fail(Problem::Io(error.to_string()), None);
    }
    log
}
