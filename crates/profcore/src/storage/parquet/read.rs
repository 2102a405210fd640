//! Reads a stored log back.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use parquet::errors::ParquetError;
use serde::{Deserialize, Serialize};

use super::decode::{Column, read_batches};
use crate::model::{Nanos, Strings};
use crate::storage::records::{DETAIL_FIELDS, SPECS};
use crate::storage::{
    FieldSource, FileReport, Group, LoadContext, NodeLog, PageWriter, RawRow, ReadError,
    RecordFilter, TableSpec, limits,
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
    /// Whether command lines were left out as it was read. The first release kept them.
    #[serde(default)]
    pub omits_arguments: bool,
}

impl Description {
    /// Only text has command lines, and no text is a node's log.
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
        !matches!(found.file.problem, Some(ReadError::Io(_) | ReadError::TooLarge(_)))
            && !found.may_hold_command_lines()
            && found.checksums.iter().all(|(name, &sum)| verified(folder, name, sum).is_ok())
    })
}

/// Columns are matched by name, and one that is missing reads as absent.
fn raw_rows(
    spec: &TableSpec,
    count: usize,
    columns: &[Column],
    strings: &mut Strings,
) -> Result<Vec<RawRow>, ParquetError> {
    let mut absent = RawRow::default();
    spec.fields.iter().enumerate().for_each(|(at, field)| absent[at] = field.absent);
    let mut rows = vec![absent; count];
    for (at, field) in spec.fields.iter().enumerate() {
        let column = columns.iter().find(|column| column.name == field.names[0]);
        let Some(column) = column else { continue };
        for (&value, row) in column.integers.iter().zip(column.present(&mut rows)) {
            row[at] = value.cast_unsigned();
        }
        for (text, row) in column.texts.iter().zip(column.present(&mut rows)) {
            row[at] = match field.source {
                FieldSource::Variant => {
                    let named = spec.records.iter().position(|name| name.as_bytes() == text.data());
                    named.map_or(field.absent, |at| at as u64)
                }
                _ => strings.intern(text.as_utf8()?).bits(),
            };
        }
    }
    Ok(rows)
}

fn fill(
    log: &mut NodeLog,
    folder: &Path,
    description: Description,
    wanted: &RecordFilter,
    control: &LoadContext,
) -> Outcome<()> {
    let Description { file, latest, repeated_usage, checksums, .. } = description;
    if file.node.map(|node| node.0).max(file.run_nodes).map(u64::from) > Some(limits::NODES) {
        return Err(format!("{DESCRIPTION} names too many nodes").into());
    }
    (log.file, log.latest, log.repeated_usage) =
        (file, latest.and_then(|time| Nanos::logged(time.0)), repeated_usage);
    log.file.skipped = log.file.node.is_some_and(|node| !wanted.node(node));
    let detail = wanted.group(Group::Detail);
    let is_wanted = |column: &str| detail || !DETAIL_FIELDS.contains(&column);
    let open = |name, sum| -> Outcome<PathBuf> {
        let path = verified(folder, name, sum)?;
        control.advance(path.metadata()?.len());
        Ok(path)
    };
    for (table, spec) in
        SPECS.iter().enumerate().filter(|(_, spec)| wanted.group(spec.group) && !log.file.skipped)
    {
        let Some(&sum) = checksums.get(spec.name) else { continue };
        let mut writer = PageWriter::new(spec.fields.len(), control.spill());
        read_batches(&open(spec.name, sum)?, is_wanted, control, |count, columns| {
            let held = writer.heap_bytes();
            for row in &raw_rows(spec, count, columns, &mut log.strings)? {
                writer.push(row);
            }
            control.hold((writer.heap_bytes() - held) as u64);
            Ok(())
        })?;
        log.tables[table] = writer.finish();
    }
    if let Some(&sum) = checksums.get(COORDINATES).filter(|_| detail) {
        read_batches(&open(COORDINATES, sum)?, is_wanted, control, |_, columns| {
            log.coordinates.extend(columns.iter().flat_map(|column| &column.integers));
            Ok(())
        })?;
    }
    log.strings.seal();
    Ok(())
}

/// Reads the log in `folder`, and says whether it may hold command lines. If the folder is
/// damaged, the log says so and holds nothing.
pub fn read(folder: &Path, wanted: &RecordFilter, control: &LoadContext) -> (NodeLog, bool) {
    let mut log = NodeLog::new(&folder.to_string_lossy());
    let filled = description(folder).and_then(|description| {
        let may_hold_command_lines = description.may_hold_command_lines();
        fill(&mut log, folder, description, wanted, control).map(|()| may_hold_command_lines)
    });
    if let Err(error) = &filled {
        log = NodeLog::new(&folder.to_string_lossy());
        log.file.fail(ReadError::Io(error.to_string()), None);
    }
    (log, filled.unwrap_or(false))
}
