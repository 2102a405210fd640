//! The machinery behind [`records`](super::records): how a table and its fields are described,
//! and how a raw value becomes a typed one.

use serde::{Deserialize, Serialize};

use super::records::Kind;
use super::{RawRow, Row};
use crate::model::{Bytes, EventId, MemId, Nanos, OpId, ProcId, Sym, is_set};

/// Tables that are kept or skipped together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Group {
    /// What every metric and diagnostic needs. It is always kept.
    Core,
    /// Geometry, the runtime's backtraces and the fields that only describe single items.
    Detail,
    /// The event graph: two thirds of a large log's records.
    Events,
}

/// A row of one of a [`NodeLog`](super::NodeLog)'s tables.
pub trait Record: Row {
    /// The table.
    const KIND: Kind;

    /// The row as it is stored.
    fn to_raw(&self) -> RawRow;
}

/// A table, as [`records`] declares it.
pub struct TableSpec {
    pub name: &'static str,
    pub group: Group,
    /// The names of the records that go into this table.
    pub records: &'static [&'static str],
    /// The table whose length a [`ParentRows`] field notes.
    pub parent: Option<Kind>,
    pub fields: &'static [FieldSpec],
}

/// One column of a table.
pub struct FieldSpec {
    /// Our name for the field, then any others that a header may use.
    pub names: &'static [&'static str],
    pub source: FieldSource,
    /// The raw value that stands for a field the record lacks.
    pub absent: u64,
    pub id: Option<IdKind>,
}

/// The kinds of id that differ between the nodes of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdKind {
    /// A processor or a memory.
    Resource,
    Event,
    Operation,
    Space,
}

impl FieldSpec {
    /// Whether it is a timestamp, given that its table is one of Legion's.
    pub fn is_time(&self) -> bool {
        self.source == FieldSource::Signed && self.absent == u64::MAX
    }
}

/// Where a field's raw value comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum FieldSource {
    Unsigned,
    Signed,
    Text,
    Coordinates,
    /// Which of the table's records the row came from.
    Variant,
    ParentRows,
}

/// A type that a field can have, and how it is stored in 64 bits.
pub trait FieldType {
    const SOURCE: FieldSource;
    const ABSENT: u64;
    const ID: Option<IdKind> = None;

    fn from_raw(raw: u64) -> Self;
    fn to_raw(self) -> u64;
}

/// How many rows the parent table had when this record was read. Children follow their parent
/// in the file, and for some that order is the only link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ParentRows(pub usize);

/// A handle to a point or rectangle, for [`NodeLog::coordinates`](super::NodeLog::coordinates).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Coordinates(pub usize);

/// An index space or expression. Some records put a kind in the top byte, which is dropped so
/// that both spellings join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SpaceId(pub u64);

/// Implements [`FieldType`] from rows of `type: source, absent value, from_raw, to_raw;`.
macro_rules! field_types {
    ($($type:ty: $source:ident $(as $id:ident)?, $absent:expr, |$raw:ident| $value:expr, $store:expr;)*) => {$(
        impl FieldType for $type {
            const SOURCE: FieldSource = FieldSource::$source;
            const ABSENT: u64 = $absent;
            $(const ID: Option<IdKind> = Some(IdKind::$id);)?

            #[inline]
            fn from_raw($raw: u64) -> Self {
                $value
            }

            #[inline]
            fn to_raw(self) -> u64 {
                let store: fn(Self) -> Option<u64> = $store;
                store(self).unwrap_or($absent)
            }
        }
    )*};
}

field_types! {
    u64: Unsigned, 0, |raw| raw, Some;
    u32: Unsigned, 0, |raw| raw as u32, |value| Some(value.into());
    bool: Unsigned, 0, |raw| raw != 0, |value| Some(value.into());
    Option<u32>: Unsigned, u32::MAX as u64,
        |raw| Some(raw as u32).filter(|&v| v != u32::MAX), |value| value.map(u64::from);
    Option<Nanos>: Signed, u64::MAX, |raw| Nanos::logged(raw as i64), |time| Some(time?.0 as u64);
    Option<Bytes>: Signed, u64::MAX,
        |raw| is_set(raw as i64).then_some(Bytes(raw as i64)), |bytes| Some(bytes?.0 as u64);
    Nanos: Signed, 0, |raw| Nanos(raw as i64), |time| Some(time.0 as u64);
    Bytes: Unsigned, 0, |raw| Bytes::logged(raw), |bytes| Some(bytes.0 as u64);
    Option<EventId>: Unsigned as Event, 0, |raw| EventId::new(raw), |id| id.map(EventId::bits);
    Option<MemId>: Unsigned as Resource, 0, |raw| MemId::new(raw), |id| id.map(MemId::bits);
    Option<OpId>: Unsigned as Operation, 0, |raw| OpId::new(raw), |id| id.map(OpId::bits);
    Option<ProcId>: Unsigned as Resource, 0, |raw| ProcId::new(raw), |id| id.map(ProcId::bits);
    Option<SpaceId>: Unsigned as Space, 0,
        |raw| Some(SpaceId(raw << 8 >> 8)).filter(|_| raw != 0), |id| Some(id?.0);
    Option<Sym>: Text, 0, |raw| Sym::from_bits(raw), |sym| sym.map(Sym::bits);
    Coordinates: Coordinates, u64::MAX, |raw| Coordinates(raw as usize), |at| Some(at.0 as u64);
    ParentRows: ParentRows, 0, |raw| ParentRows(raw as usize), |rows| Some(rows.0 as u64);
}

/// Declares the records that share a table, as an enum that tells its rows apart.
macro_rules! variants {
    ($(
        $(#[$doc:meta])*
        $name:ident { $first:ident = $first_record:literal $(, $variant:ident = $record:literal)* $(,)? }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            #[doc = concat!("Logged as `", $first_record, "`.")] $first,
            $(#[doc = concat!("Logged as `", $record, "`.")] $variant,)*
        }

        impl $name {
            const RECORDS: &[&str] = &[$first_record $(, $record)*];
        }

        impl FieldType for $name {
            const SOURCE: FieldSource = FieldSource::Variant;
            const ABSENT: u64 = 0;

            #[inline(always)]
            fn from_raw(raw: u64) -> Self {
                $(if raw == Self::$variant as u64 { return Self::$variant; })*
                Self::$first
            }

            #[inline]
            fn to_raw(self) -> u64 {
                self as u64
            }
        }
    )*};
}

/// The records of a table: a list of names, or an enum that [`variants`] declared.
macro_rules! record_names {
    ([$($record:literal),*]) => { &[$($record),*] };
    ($variants:ident) => { $variants::RECORDS };
}

/// Declares the tables. Each gets a row type, a [`Kind`] and an entry in `SPECS`. A table is
/// `Name in Group = [the names of Legion's records] { field: Type }`, and `after Parent` gives its
/// [`ParentRows`]. Stored logs use the names of the tables and fields, so a field keeps its name,
/// and a renamed table keeps its old one with `as "Old"`.
macro_rules! records {
    ($(
        $(#[$doc:meta])*
        $name:ident $(as $stored:literal)? in $group:ident $(after $parent:ident)? = $records:tt {
            $($field:ident $(| $alias:ident)*: $type:ty),* $(,)?
        }
    )*) => {
        /// The tables of a log.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$doc])* $name,)*
        }

        pub(crate) static SPECS: &[TableSpec] = &[$(
            TableSpec {
                name: [$($stored,)? stringify!($name)][0],
                group: Group::$group,
                records: record_names!($records),
                parent: [$(Some(Kind::$parent),)? None][0],
                fields: &[$(FieldSpec {
                    names: &[stringify!($field) $(, stringify!($alias))*],
                    source: <$type as FieldType>::SOURCE,
                    absent: <$type as FieldType>::ABSENT,
                    id: <$type as FieldType>::ID,
                }),*],
            },
        )*];

        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            #[allow(missing_docs, reason = "the fields have the names that the log declares")]
            pub struct $name {
                $(pub $field: $type,)*
            }

            impl Record for $name {
                const KIND: Kind = Kind::$name;

                #[inline]
                fn to_raw(&self) -> RawRow {
                    let (mut row, values) = (RawRow::default(), [$(self.$field.to_raw()),*]);
                    row[..values.len()].copy_from_slice(&values);
                    row
                }
            }

            impl Row for $name {
                #[inline(always)]
                fn from_columns(column: impl Fn(usize) -> u64) -> Self {
                    let mut columns = 0..;
                    Self { $($field: <$type>::from_raw(column(columns.next().unwrap_or(0))),)* }
                }
            }
        )*
    };
}

pub(super) use {record_names, records, variants};
