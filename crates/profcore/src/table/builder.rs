//! Builds an Arrow table from rows, given each column's name, meaning and value.
//!
//! `Table::new().column("node", "Its node", |row| row.node).build(rows)` is a table of one column,
//! whose Arrow type follows from the [`Cell`] that the closure returns. There are hundreds of such
//! closures, so all but their own loop is kept out of line, which keeps the build fast and small.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::builder::{ArrayBuilder, BooleanBuilder, Float64Builder, Int64Builder};
use arrow_array::builder::{ListBuilder, StringBuilder, StringViewBuilder, UInt64Builder};
use arrow_schema::{Field, Schema};

use super::Built;
use crate::model::{Bytes, EventId, FailureIndex, ItemId, Nanos, NodeId, OpId, saturate};

/// The key under which a field's metadata holds the column's meaning.
pub const DOC: &str = "doc";

/// The columns are filled this many rows at a time, so that the rows never all exist at once.
const CHUNK_ROWS: usize = 512;

/// The values of one column so far.
pub trait Values: ArrayBuilder {
    fn empty() -> Self;
}

macro_rules! values {
    ($($builder:ty = $empty:expr;)*) => {$(
        impl Values for $builder {
            fn empty() -> Self {
                $empty
            }
        }
    )*};
}

values! {
    Int64Builder = Self::with_capacity(0);
    UInt64Builder = Self::with_capacity(0);
    Float64Builder = Self::with_capacity(0);
    BooleanBuilder = Self::with_capacity(0);
    ListBuilder<StringBuilder> = Self::default();
    // Views are the layout that polars keeps as it is.
    StringViewBuilder = Self::with_capacity(0).with_deduplicate_strings();
}

/// A Rust value that can stand in a column.
pub trait Cell: Sized {
    type Values: Values;

    fn append(value: Option<Self>, values: &mut Self::Values);
}

impl<T: Cell> Cell for Option<T> {
    type Values = T::Values;

    #[inline]
    fn append(value: Option<Self>, values: &mut Self::Values) {
        T::append(value.flatten(), values);
    }
}

/// A number that is a name, such as an event's id. Every other integer column is signed, so that
/// arithmetic on it cannot wrap.
#[derive(Clone, Copy)]
pub struct Bits(pub u64);

macro_rules! cells {
    ($($type:ty => $values:ty, $convert:expr;)*) => {$(
        impl Cell for $type {
            type Values = $values;

            #[inline(never)]
            fn append(value: Option<Self>, values: &mut Self::Values) {
                values.append_option(value.map($convert));
            }
        }
    )*};
}

cells! {
    i64 => Int64Builder, |value| value;
    u32 => Int64Builder, i64::from;
    u64 => Int64Builder, saturate;
    usize => Int64Builder, |value| value as i64;
    Nanos => Int64Builder, i64::from;
    Bytes => Int64Builder, i64::from;
    NodeId => Int64Builder, |node| i64::from(node.0);
    ItemId => Int64Builder, |id| saturate(id.0);
    FailureIndex => Int64Builder, |at| usize::from(at) as i64;
    f64 => Float64Builder, |value| value;
    bool => BooleanBuilder, |value| value;
    Bits => UInt64Builder, |bits| bits.0;
    EventId => UInt64Builder, EventId::bits;
    OpId => UInt64Builder, OpId::bits;
    Vec<String> => ListBuilder<StringBuilder>, |texts| texts.into_iter().map(Some);
    &str => StringViewBuilder, |text| text;
    String => StringViewBuilder, |text| text;
    Cow<'_, str> => StringViewBuilder, |text| text;
}

struct Column {
    name: &'static str,
    doc: &'static str,
    values: Box<dyn ArrayBuilder>,
}

/// Adds the values of some rows to a column.
type Fill<'a, R> = Box<dyn Fn(&[R], &mut dyn ArrayBuilder) + 'a>;

/// The columns of a table whose rows are `R`.
pub struct Table<'a, R> {
    columns: Vec<Column>,
    fills: Vec<Fill<'a, R>>,
}

impl<'a, R> Table<'a, R> {
    pub fn new() -> Self {
        Self { columns: Vec::new(), fills: Vec::new() }
    }

    #[inline]
    pub fn column<C: Cell>(
        self,
        name: &'static str,
        doc: &'static str,
        value: impl Fn(&R) -> C + 'a,
    ) -> Self {
        let fill = move |rows: &[R], values: &mut dyn ArrayBuilder| {
            let Some(values) = values.as_any_mut().downcast_mut() else { return };
            for row in rows {
                C::append(Some(value(row)), values);
            }
        };
        self.add(name, doc, boxed::<C::Values>, Box::new(fill))
    }

    #[inline(never)]
    fn add(
        mut self,
        name: &'static str,
        doc: &'static str,
        values: fn() -> Box<dyn ArrayBuilder>,
        fill: Fill<'a, R>,
    ) -> Self {
        self.columns.push(Column { name, doc, values: values() });
        self.fills.push(fill);
        self
    }

    /// Applies `more`, which adds columns that several tables share.
    pub fn with(self, more: impl FnOnce(Self) -> Self) -> Self {
        more(self)
    }

    pub fn build(mut self, rows: impl IntoIterator<Item = R>) -> Built {
        let (mut rows, mut chunk) = (rows.into_iter().fuse(), Vec::new());
        loop {
            chunk.clear();
            chunk.extend(rows.by_ref().take(CHUNK_ROWS));
            if chunk.is_empty() {
                return finish(self.columns);
            }
            for (fill, column) in self.fills.iter().zip(&mut self.columns) {
                fill(&chunk, column.values.as_mut());
            }
        }
    }
}

fn boxed<V: Values>() -> Box<dyn ArrayBuilder> {
    Box::new(V::empty())
}

fn finish(columns: Vec<Column>) -> Built {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for Column { name, doc, mut values } in columns {
        let array = values.finish();
        let metadata = HashMap::from([(DOC.to_owned(), doc.to_owned())]);
        fields.push(Field::new(name, array.data_type().clone(), true).with_metadata(metadata));
        arrays.push(array);
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}
