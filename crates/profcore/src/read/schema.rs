//! The machinery behind [`records`](super::records): how a table and its fields are described,
//! and how a raw value becomes a typed one.

use super::records::Kind;
use crate::model::{EventId, MemId, Nanos, OpId, ProcId, Row, Sym, valid_time};

/// Tables that are kept or skipped together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// What every figure and diagnostic needs. It is always kept.
    Core,
    /// Geometry, backtraces and the fields that only describe single items.
    Detail,
    /// The event graph: two thirds of a large log's records.
    Events,
}

/// A row of one of a [`NodeLog`](super::NodeLog)'s tables.
pub trait Record: Row {
    /// The table.
    const KIND: Kind;
}

pub struct TableSpec {
    pub group: Group,
    /// The names of the records that go into this table.
    pub records: &'static [&'static str],
    /// The table whose length a [`ParentRows`] field notes.
    pub parent: Option<Kind>,
    pub fields: &'static [FieldSpec],
}

pub struct FieldSpec {
    /// Our name for the field, then any others that a header may use.
    pub names: &'static [&'static str],
    pub source: FieldSource,
    /// The raw value that stands for a field the record lacks.
    pub absent: u64,
}

/// Where a field's raw value comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum FieldSource {
    Unsigned,
    Signed,
    Text,
    Coordinates,
    Variant,
    ParentRows,
}

pub trait FieldType {
    const SOURCE: FieldSource;
    const ABSENT: u64;

    fn from_raw(raw: u64) -> Self;
}

/// Which of its table's record names a row was logged under, counting from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant(pub u8);

/// How many rows the parent table had when this record was read. Children follow their parent
/// in the file, and for some that order is the only link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ParentRows(pub usize);

/// A handle to a point or rectangle, for [`NodeLog::coordinates`](super::NodeLog::coordinates).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Coordinates(pub usize);

/// An index space or expression. Some records put a kind in the top byte, which is dropped so
/// that both spellings join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpaceId(pub u64);

macro_rules! field_types {
    ($($type:ty: $source:ident, $absent:expr, |$raw:ident| $value:expr;)*) => {$(
        impl FieldType for $type {
            const SOURCE: FieldSource = FieldSource::$source;
            const ABSENT: u64 = $absent;

            #[inline]
            fn from_raw($raw: u64) -> Self {
                $value
            }
        }
    )*};
}

field_types! {
    u64: Unsigned, 0, |raw| raw;
    u32: Unsigned, 0, |raw| raw as u32;
    i64: Signed, 0, |raw| raw as i64;
    bool: Unsigned, 0, |raw| raw != 0;
    Option<u32>: Unsigned, u32::MAX as u64, |raw| Some(raw as u32).filter(|&v| v != u32::MAX);
    Option<Nanos>: Signed, u64::MAX, |raw| valid_time(raw as i64);
    Option<EventId>: Unsigned, 0, |raw| EventId::new(raw);
    Option<MemId>: Unsigned, 0, |raw| MemId::new(raw);
    Option<OpId>: Unsigned, 0, |raw| OpId::new(raw);
    Option<ProcId>: Unsigned, 0, |raw| ProcId::new(raw);
    Option<SpaceId>: Unsigned, 0, |raw| Some(SpaceId(raw << 8 >> 8)).filter(|_| raw != 0);
    Option<Sym>: Text, 0, |raw| Sym::from_bits(raw);
    Coordinates: Coordinates, u64::MAX, |raw| Coordinates(raw as usize);
    Variant: Variant, 0, |raw| Variant(raw as u8);
    ParentRows: ParentRows, 0, |raw| ParentRows(raw as usize);
}

/// Declares the tables. Each gets a row type, a [`Kind`] and an entry in `SPECS`.
macro_rules! records {
    ($(
        $(#[$doc:meta])*
        $name:ident in $group:ident $(after $parent:ident)? = [$($record:literal),+] {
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
                group: Group::$group,
                records: &[$($record),+],
                parent: [$(Some(Kind::$parent),)? None][0],
                fields: &[$(FieldSpec {
                    names: &[stringify!($field) $(, stringify!($alias))*],
                    source: <$type as FieldType>::SOURCE,
                    absent: <$type as FieldType>::ABSENT,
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

pub(super) use records;
