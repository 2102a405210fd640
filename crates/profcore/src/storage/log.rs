//! What reading one file gives: its tables, and a report on the file itself.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use rustc_hash::{FxHashSet, FxHasher};
use serde::{Deserialize, Deserializer, Serialize};

use super::records::{Coordinates, Kind, SPECS};
use super::schema::Record;
use super::{FieldSource, Group, LoadContext, PageWriter, Pages, RawRow, Rows, Spill};
use crate::model::{Nanos, NodeId, Strings, Sym, named, words};

named! {
    /// The state of an input file.
    Status {
        /// Read to its end.
        Ok = "ok",
        /// Read up to some damage.
        Truncated = "truncated",
        /// No bytes.
        Empty = "empty",
        /// Only NUL bytes.
        Zeroed = "zeroed",
        /// The same content as another input, or as the start of one.
        Duplicate = "duplicate",
        /// Not a log that we read.
        Foreign = "foreign",
        /// It could not be opened, or nothing in it can be trusted.
        Unreadable = "unreadable",
    }
}

/// Why a file was not read to its end. Each message continues a sentence that names the file.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant is described by its message")]
pub enum ReadError {
    #[error("is empty")]
    Empty,
    #[error("holds only NUL bytes")]
    Zeroed,
    #[error("is not a log that profview reads: it looks like {0}")]
    Foreign(String),
    #[error("has the same content as {0}")]
    Duplicate(String),
    #[error("is a copy of {0} that is cut short")]
    CutCopy(String),
    #[error("cannot be read: {0}")]
    Io(String),
    #[error("has a damaged header: {0}")]
    BadHeader(String),
    #[error("has no usable row: {0}")]
    BadText(String),
    #[error("is cut inside its header")]
    CutHeader,
    #[error("ends before its first record")]
    NoRecords,
    #[error("is cut inside a record ({0})")]
    CutRecord(String),
    #[error("holds record id {0}, which its header does not declare")]
    UndeclaredId(u32),
    #[error("holds a point before it gives the number of dimensions")]
    EarlyPoint,
    #[error("claims to be node {0} of {1}")]
    BadNode(u64, u64),
    #[error("turns into NUL bytes")]
    ZeroTail,
    #[error("is cut inside its gzip stream")]
    GzipCut,
    #[error("has damaged gzip data or a bad gzip checksum, which can garble values anywhere in it")]
    GzipDamaged,
    #[error("has other data after its gzip stream")]
    GzipTrailing,
    #[error("has a {what} of more than {} {unit}, which is the limit", words::number(*.most))]
    Limit { what: String, most: u64, unit: String },
    #[error("has no error, warning or samples that profview knows")]
    PlainOutput,
}

impl ReadError {
    pub(crate) fn limit(what: &'static str, most: impl TryInto<u64>, unit: &'static str) -> Self {
        let most = most.try_into().unwrap_or(u64::MAX);
        Self::Limit { what: what.into(), most, unit: unit.into() }
    }

    /// An I/O error without its error number.
    pub(crate) fn describe(error: &std::io::Error) -> String {
        let text = error.to_string();
        text.split(" (os error").next().unwrap_or_default().to_lowercase()
    }

    /// Whether a stated limit, not the file's own state, ended the reading.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::Limit { .. })
    }

    /// Whether bytes were changed rather than lost, so that the records before it may be garbage.
    pub fn is_corruption(&self) -> bool {
        matches!(
            self,
            Self::GzipDamaged | Self::UndeclaredId(_) | Self::EarlyPoint | Self::Limit { .. }
        )
    }

    /// The status of a file that gave no record before this problem.
    pub(crate) fn status(&self) -> Status {
        match self {
            Self::Empty => Status::Empty,
            Self::Zeroed => Status::Zeroed,
            Self::Foreign(_) | Self::PlainOutput => Status::Foreign,
            Self::Duplicate(_) | Self::CutCopy(_) => Status::Duplicate,
            Self::Io(_) | Self::BadHeader(_) | Self::BadNode(..) => Status::Unreadable,
            Self::Limit { .. } | Self::BadText(_) => Status::Unreadable,
            _ => Status::Truncated,
        }
    }
}

/// What is known about an input file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileReport {
    /// The path as given.
    pub path: String,
    /// What a text log holds, such as "rmm". A Legion log has none.
    pub text: Option<String>,
    /// The node that wrote it.
    pub node: Option<NodeId>,
    /// The number of nodes in its run.
    pub run_nodes: Option<u32>,
    /// The format number. Logs before 24.03 have none.
    pub format: Option<u32>,
    /// The version of Legion, from format 1009 on.
    pub build: Option<String>,
    /// The number of whole records.
    pub records: u64,
    /// How many records of each declared name it holds.
    #[serde(deserialize_with = "record_counts")]
    pub record_counts: Vec<(Cow<'static, str>, u64)>,
    /// Why it was not read to its end. Stored logs have this name for it.
    pub problem: Option<ReadError>,
    /// Where in the uncompressed bytes the problem lies.
    pub offset: Option<u64>,
    /// Whether it belongs to a node that the user left out.
    pub skipped: bool,
}

static RECORD_NAMES: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| SPECS.iter().flat_map(|spec| spec.records).copied().collect());

/// A record's name, which costs a file no memory if we know it.
pub(crate) fn record_name(name: &str) -> Cow<'static, str> {
    RECORD_NAMES.get(name).map_or_else(|| name.to_owned().into(), |&known| known.into())
}

fn record_counts<'a, D: Deserializer<'a>>(
    from: D,
) -> Result<Vec<(Cow<'static, str>, u64)>, D::Error> {
    #[derive(Deserialize)]
    struct Count<'a>(#[serde(borrow)] Cow<'a, str>, u64);
    let counts = Vec::<Count>::deserialize(from)?;
    Ok(counts.into_iter().map(|Count(name, count)| (record_name(&name), count)).collect())
}

impl FileReport {
    pub(crate) fn fail(&mut self, error: ReadError, offset: Option<u64>) {
        (self.problem, self.offset) = (Some(error), offset);
    }

    /// How many records of this name the file holds; none if its header does not declare them.
    pub fn count(&self, record: &str) -> Option<u64> {
        self.record_counts.iter().find(|(name, _)| name == record).map(|&(_, count)| count)
    }

    /// The declared names that we have no table for, with their counts.
    pub fn unknown_records(&self) -> impl Iterator<Item = &(Cow<'static, str>, u64)> {
        self.record_counts
            .iter()
            .filter(|(name, count)| *count > 0 && !RECORD_NAMES.contains(&**name))
    }

    /// The state of the file.
    pub fn status(&self) -> Status {
        match &self.problem {
            None => Status::Ok,
            Some(ReadError::Duplicate(_) | ReadError::CutCopy(_)) => Status::Duplicate,
            Some(_) if self.records > 0 => Status::Truncated,
            Some(error) => error.status(),
        }
    }

    /// What is wrong, as the rest of a sentence that names the file.
    pub fn detail(&self) -> Option<String> {
        let error = self.problem.as_ref()?;
        Some(match self.offset {
            Some(offset) => format!("{error}, at byte {}", words::number(offset)),
            None => error.to_string(),
        })
    }

    /// What is wrong, as a sentence without its full stop.
    pub fn sentence(&self) -> String {
        format!("{} {}", self.path, self.detail().unwrap_or("has no usable row".into()))
    }
}

/// One node's records, as tables. It depends on no other file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeLog {
    /// The file that they came from.
    pub file: FileReport,
    /// The texts that the tables' handles stand for.
    pub strings: Strings,
    /// The latest valid timestamp in any record, whether kept or not.
    pub latest: Option<Nanos>,
    /// How many usage records were dropped as exact repeats.
    pub repeated_usage: u64,
    pub(crate) tables: Vec<Pages>,
    /// Each point or rectangle: its number of values, then the values.
    pub(crate) coordinates: Vec<i64>,
}

impl NodeLog {
    pub(crate) fn new(path: &str) -> Self {
        Self {
            file: FileReport { path: path.into(), ..FileReport::default() },
            strings: Strings::default(),
            latest: None,
            repeated_usage: 0,
            tables: vec![Pages::default(); SPECS.len()],
            coordinates: Vec::new(),
        }
    }

    /// Changes each row of a table, and keeps those for which `change` is true.
    pub(crate) fn rewrite(
        &mut self,
        table: usize,
        load: &LoadContext,
        mut change: impl FnMut(&mut RawRow) -> bool,
    ) {
        let mut writer = PageWriter::new(SPECS[table].fields.len(), load.spill());
        for mut row in self.tables[table].rows::<RawRow>() {
            if change(&mut row) {
                writer.push(&row);
            }
        }
        self.tables[table] = writer.finish();
    }

    /// The number of rows in a table.
    pub fn row_count<R: Record>(&self) -> usize {
        self.tables[R::KIND as usize].len()
    }

    /// One row of a table.
    #[inline(always)]
    pub fn row<R: Record>(&self, row: usize) -> R {
        self.tables[R::KIND as usize].row(row)
    }

    /// The rows of a table, in the order of the file.
    #[inline(always)]
    pub fn rows<R: Record>(&self) -> Rows<'_, R> {
        self.tables[R::KIND as usize].rows()
    }

    /// The values of a point, or a rectangle's lower bounds followed by its upper bounds. Each is
    /// padded to the file's number of dimensions.
    pub fn coordinates(&self, Coordinates(at): Coordinates) -> &[i64] {
        let values = self.coordinates.get(at..).and_then(<[i64]>::split_first);
        values.and_then(|(&count, rest)| rest.get(..count as usize)).unwrap_or_default()
    }

    /// Whether any table of a group has a row.
    pub fn has_rows(&self, group: Group) -> bool {
        SPECS.iter().zip(&self.tables).any(|(spec, table)| spec.group == group && !table.is_empty())
    }

    fn tables_of(&mut self, group: Group) -> impl Iterator<Item = &mut Pages> {
        let tables = self.tables.iter_mut().zip(SPECS);
        tables.filter(move |(_, spec)| spec.group == group).map(|(table, _)| table)
    }

    /// Takes a group's tables out of it.
    pub(crate) fn take_tables(&mut self, group: Group) -> Vec<Pages> {
        self.tables_of(group).map(std::mem::take).collect()
    }

    /// The reverse of [`Self::take_tables`].
    pub(crate) fn put_tables(&mut self, group: Group, tables: Vec<Pages>) {
        self.tables_of(group).zip(tables).for_each(|(place, table)| *place = table);
    }

    /// Frees the names of the runtime's kinds, which are most of a small log.
    pub(crate) fn forget_kind_names(&mut self) {
        self.tables[Kind::KindName as usize] = Pages::default();
        self.strings.forget_common();
    }

    /// Moves its pages to disk.
    pub(crate) fn spill(&mut self, spill: &Arc<Spill>) {
        self.tables.iter_mut().for_each(|table| table.spill(spill));
    }

    /// The memory that it takes, with a few bytes a row for its joins.
    pub fn heap_bytes(&self) -> u64 {
        let tables: usize = self.tables.iter().map(|rows| rows.heap_bytes() + 4 * rows.len()).sum();
        (tables + self.strings.heap_bytes() + size_of_val(&self.coordinates[..])) as u64
    }

    /// Whether the node died before it logged anything but its start-up tables.
    pub fn is_startup_only(&self) -> bool {
        self.latest.is_none() && self.file.count("CalibrationErr").unwrap_or(0) == 0
    }

    /// Whether two logs hold the same records.
    pub fn same_content(&self, other: &Self) -> bool {
        self.file.record_counts == other.file.record_counts
            && self.latest == other.latest
            && self.tables == other.tables
            && self.strings == other.strings
    }

    /// A number that two logs with the same content share, and few others do.
    pub fn content_hash(&self) -> u64 {
        const ROWS: usize = 1024;
        let mut hasher = FxHasher::default();
        self.strings.hash(&mut hasher);
        for table in &self.tables {
            table.len().hash(&mut hasher);
            table.rows::<RawRow>().take(ROWS).for_each(|row| row.hash(&mut hasher));
        }
        hasher.finish()
    }

    /// Whether it holds the first records of `whole`, and not all of them.
    pub fn is_start_of(&self, whole: &Self) -> bool {
        let same = |source: &FieldSource, ours: u64, theirs: u64| match source {
            FieldSource::Text => {
                self.strings.get(Sym::from_bits(ours)) == whole.strings.get(Sym::from_bits(theirs))
            }
            _ => ours == theirs,
        };
        let mut tables = SPECS.iter().zip(self.tables.iter().zip(&whole.tables));
        (1..whole.file.records).contains(&self.file.records)
            && self.latest <= whole.latest
            && tables.all(|(spec, (ours, theirs))| {
                ours.len() <= theirs.len()
                    && ours.rows::<RawRow>().zip(theirs.rows::<RawRow>()).all(|(a, b)| {
                        let mut columns = spec.fields.iter().zip(a.into_iter().zip(b));
                        columns.all(|(field, (a, b))| same(&field.source, a, b))
                    })
            })
    }
}

/// What to keep of a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordFilter {
    /// The tables beyond [`Group::Core`] to keep.
    pub groups: Vec<Group>,
    /// The nodes to keep; all if none are given. Another node's file is read no further than
    /// its first record.
    pub nodes: Option<Vec<NodeId>>,
}

impl RecordFilter {
    /// Whether the tables of `group` are kept.
    pub fn group(&self, group: Group) -> bool {
        group == Group::Core || self.groups.contains(&group)
    }

    pub(crate) fn node(&self, node: NodeId) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.contains(&node))
    }
}
