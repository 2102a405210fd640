//! Builds an Arrow table from rows, given each column's name, meaning and value.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{
    BooleanBuilder, ListBuilder, PrimitiveBuilder, StringBuilder, make_view,
};
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, RecordBatch, StringViewArray};
use arrow_buffer::{Buffer, NullBufferBuilder};
use arrow_schema::{ArrowError, Field, Schema};
use rustc_hash::FxHashMap;

use crate::Error;
use crate::model::{EventId, OpId};

/// The key under which a field's metadata holds the column's meaning.
pub const DOC: &str = "doc";

/// A Rust value that can stand in a column.
pub trait Cell {
    type Builder: Finish + Default;

    fn append(value: Option<Self>, builder: &mut Self::Builder)
    where
        Self: Sized;
}

pub trait Finish {
    fn into_array(self) -> Result<ArrayRef, ArrowError>;
}

impl<T: Cell> Cell for Option<T> {
    type Builder = T::Builder;

    fn append(value: Option<Self>, builder: &mut Self::Builder) {
        T::append(value.flatten(), builder);
    }
}

/// A number that is a name, such as an event's id. Every other integer column is signed, so that
/// arithmetic on it cannot wrap.
#[derive(Clone, Copy)]
pub struct Bits(pub u64);

macro_rules! cells {
    ($($type:ty => $builder:ty, $convert:expr;)*) => {$(
        impl Cell for $type {
            type Builder = $builder;

            #[inline]
            fn append(value: Option<Self>, builder: &mut Self::Builder) {
                builder.append_option(value.map($convert));
            }
        }
    )*};
}

cells! {
    i64 => PrimitiveBuilder<Int64Type>, |value| value;
    u32 => PrimitiveBuilder<Int64Type>, i64::from;
    u64 => PrimitiveBuilder<Int64Type>, crate::model::saturate;
    usize => PrimitiveBuilder<Int64Type>, |value| value as i64;
    f64 => PrimitiveBuilder<Float64Type>, |value| value;
    bool => BooleanBuilder, |value| value;
    Bits => PrimitiveBuilder<UInt64Type>, |bits| bits.0;
    EventId => PrimitiveBuilder<UInt64Type>, EventId::bits;
    OpId => PrimitiveBuilder<UInt64Type>, OpId::bits;
    Vec<String> => ListBuilder<StringBuilder>, |texts| texts.into_iter().map(Some);
}

macro_rules! finish {
    ($($builder:ty),*) => {$(
        impl Finish for $builder {
            fn into_array(mut self) -> Result<ArrayRef, ArrowError> {
                Ok(Arc::new(self.finish()))
            }
        }
    )*};
}

finish!(
    PrimitiveBuilder<Int64Type>,
    PrimitiveBuilder<UInt64Type>,
    PrimitiveBuilder<Float64Type>,
    BooleanBuilder,
    ListBuilder<StringBuilder>
);

/// Builds string views, the layout that polars keeps as it is. Each distinct text is stored once.
pub struct TextBuilder {
    views: Vec<u128>,
    nulls: NullBufferBuilder,
    blocks: Vec<Vec<u8>>,
    known: FxHashMap<Box<str>, u128>,
}

impl Default for TextBuilder {
    fn default() -> Self {
        let (views, blocks, known) = Default::default();
        Self { views, nulls: NullBufferBuilder::new(0), blocks, known }
    }
}

impl TextBuilder {
    fn push(&mut self, text: Option<&str>) {
        self.nulls.append(text.is_some());
        let text = text.unwrap_or_default();
        let view = match text.len() {
            ..=12 => make_view(text.as_bytes(), 0, 0),
            _ => self.known.get(text).copied().unwrap_or_else(|| self.store(text)),
        };
        self.views.push(view);
    }

    fn store(&mut self, text: &str) -> u128 {
        if self.blocks.last().is_none_or(|block| block.len() > 1 << 28) {
            self.blocks.push(Vec::new());
        }
        let index = self.blocks.len() - 1;
        let view = make_view(text.as_bytes(), index as u32, self.blocks[index].len() as u32);
        self.blocks[index].extend(text.as_bytes());
        self.known.insert(text.into(), view);
        view
    }
}

impl Finish for TextBuilder {
    fn into_array(mut self) -> Result<ArrayRef, ArrowError> {
        let blocks: Vec<_> = self.blocks.into_iter().map(Buffer::from_vec).collect();
        Ok(Arc::new(StringViewArray::try_new(self.views.into(), blocks, self.nulls.finish())?))
    }
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            type Builder = TextBuilder;

            fn append(value: Option<Self>, builder: &mut TextBuilder) {
                builder.push(value.as_ref().map(|text| &text[..]));
            }
        }
    )*};
}

texts!(&str, String, Cow<'_, str>);

trait Sink<R> {
    fn extend(&mut self, rows: &[R]);
    fn finish(self: Box<Self>) -> Result<ArrayRef, ArrowError>;
}

struct Column<F, B> {
    value: F,
    builder: B,
}

impl<R, C: Cell, F: Fn(&R) -> C> Sink<R> for Column<F, C::Builder> {
    fn extend(&mut self, rows: &[R]) {
        rows.iter().for_each(|row| C::append(Some((self.value)(row)), &mut self.builder));
    }

    fn finish(self: Box<Self>) -> Result<ArrayRef, ArrowError> {
        self.builder.into_array()
    }
}

/// The columns of a table whose rows are `R`.
pub struct Table<'a, R> {
    columns: Vec<(&'static str, &'static str, Box<dyn Sink<R> + 'a>)>,
}

impl<'a, R> Table<'a, R> {
    pub fn new() -> Self {
        Self { columns: Vec::new() }
    }

    pub fn column<C: Cell<Builder: 'a>>(
        mut self,
        name: &'static str,
        doc: &'static str,
        value: impl Fn(&R) -> C + 'a,
    ) -> Self {
        self.columns.push((name, doc, Box::new(Column { value, builder: C::Builder::default() })));
        self
    }

    /// Applies `more`, which adds columns that several tables share.
    pub fn with(self, more: impl FnOnce(Self) -> Self) -> Self {
        more(self)
    }

    /// Fills the columns a few rows at a time, so that the rows never all exist at once.
    pub fn build(mut self, rows: impl IntoIterator<Item = R>) -> Result<RecordBatch, Error> {
        let (mut rows, mut chunk) = (rows.into_iter().fuse(), Vec::new());
        loop {
            chunk.clear();
            chunk.extend(rows.by_ref().take(512));
            if chunk.is_empty() {
                break;
            }
            self.columns.iter_mut().for_each(|(_, _, sink)| sink.extend(&chunk));
        }
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (name, doc, sink) in self.columns {
            let array = sink.finish()?;
            let metadata = HashMap::from([(DOC.to_owned(), doc.to_owned())]);
            fields.push(Field::new(name, array.data_type().clone(), true).with_metadata(metadata));
            arrays.push(array);
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
    }
}
