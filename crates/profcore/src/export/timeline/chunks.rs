//! Stores the items' details in chunks of neighbouring ids, so that a click loads only one chunk.
//!
//! An item is a list of keys with values. One column holds the keys, with a 0 after each item, and
//! each key has a column for its values. A key that opens a list owns the keys after it: in
//! `Name, Waits, Duration, Waits, Duration`, each of two waits has a duration.
//!
//! Two indexes spare the viewer from loading every chunk. `terms` leads from each searchable text
//! to the chunks that have it, and `waiters` from a chunk to those whose items waited for its own.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde_json::json;

use super::pack::{Column, Out, blob, write_script};
use super::rows::RowId;
use crate::link::Item;
use crate::model::ItemId;
use crate::storage::records::SpaceId;

pub const CHUNK_ITEMS: u64 = 4096;
pub const FILE_CHUNKS: u64 = 4;

macro_rules! keys {
    ($($key:ident $coding:literal)*) => {
        #[derive(Clone, Copy)]
        pub enum Key { $($key,)* }
        /// Each key's name, and how its values are stored: as a `number`, as a `step` from the
        /// last, or as a `text`, which is a `term` if search looks at it. A `list` is a step.
        pub const KEYS: &[(&str, &str)] = &[$((stringify!($key), $coding),)*];
    };
}

keys! {
    Kind "term" Name "term" Row "text" Node "number"
    Start "step" Duration "number" Delay "number" Deferral "number" Latency "number" Running "number"
    GpuStart "step" GpuDuration "number" Variant "text" Mapper "term"
    Op "step" Operation "term" Source "term" Provenance "text" Serves "text" ServedSource "text"
    Creator "step" Caller "step" Cause "step" Because "text" Lag "number"
    Size "number" Padding "number" Region "term" Fields "term" FieldSpace "term" IndexSpace "text"
    Layout "text" LastUse "step" LastSource "term" UserCount "number" Address "text" Unfreed "number"
    Previous "step" Reduction "number" Collective "text" Hops "number" From "step" To "step"
    Field "text" Access "text" Backtrace "text" Tag "term" Writer "term" WriterItem "step"
    Stack "number" ApiFunction "term" Scope "term"
    Holder "text" Holders "list" Moves "list" Instances "list" Users "list" Waits "list"
}

/// Search counts these apart, since a task's copies and instances go by the task's name.
pub const CATEGORIES: [&str; 5] = ["tasks", "transfers", "instances", "meta tasks", "calls"];
/// How many items of each of the [`CATEGORIES`] have a term.
type TermCounts = [u64; CATEGORIES.len()];

/// Something that many items name, and whose text is slow to make.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Row(RowId),
    Space(SpaceId),
}

#[derive(Default)]
pub struct Chunk<'a> {
    keys: Column,
    values: Vec<Column>,
    /// Each text's number, and how many items search finds by it.
    texts: FxHashMap<Cow<'a, str>, (u64, TermCounts)>,
    subject_texts: FxHashMap<Subject, Option<u64>>,
    /// The current item's terms, and its position in [`CATEGORIES`].
    terms: Vec<u64>,
    category: usize,
    /// The chunks with an item that one of this chunk's waited for.
    awaited: BTreeSet<u64>,
}

impl<'a> Chunk<'a> {
    pub fn new() -> Self {
        Self { values: vec![Column::default(); KEYS.len()], ..Self::default() }
    }

    /// Adds the next item, whose values `describe` gives.
    #[inline]
    pub fn add(&mut self, item: &Item, describe: impl FnOnce(&mut Self)) {
        self.category = match item {
            Item::Work(work) if work.kind.is_task() => 0,
            Item::Transfer(_) => 1,
            Item::Instance(_) => 2,
            Item::Work(_) => 3,
            Item::Call(_) => 4,
        };
        describe(self);
        self.terms.clear();
        self.keys.push(0);
    }

    #[inline]
    fn column(&mut self, key: Key) -> &mut Column {
        self.keys.push(key as u64 + 1);
        &mut self.values[key as usize]
    }

    #[inline]
    pub fn number(&mut self, key: Key, value: Option<impl Into<i64>>) {
        match (value.map(Into::into), KEYS[key as usize].1) {
            (Some(value), "number") => self.column(key).push_signed(value),
            (Some(value), _) => self.column(key).push_delta(value),
            (None, _) => {}
        }
    }

    /// Adds the id of another item. A cause also goes into the index of waiters.
    #[inline]
    pub fn link(&mut self, key: Key, id: Option<ItemId>) {
        self.number(key, id.map(|id| id.0 as i64));
        self.awaited.extend(id.filter(|_| matches!(key, Key::Cause)).map(|id| id.0 / CHUNK_ITEMS));
    }

    /// Adds a text, and returns its number.
    #[inline]
    pub fn text(&mut self, key: Key, text: Option<impl Into<Cow<'a, str>>>) -> Option<u64> {
        let unseen = (self.texts.len() as u64, TermCounts::default());
        let &mut (number, ref mut counts) = self.texts.entry(text?.into()).or_insert(unseen);
        if KEYS[key as usize].1 == "term" && !self.terms.contains(&number) {
            self.terms.push(number);
            counts[self.category] += 1;
        }
        self.column(key).push(number);
        Some(number)
    }

    /// Adds the text of `subject`, and calls `make` only the first time.
    pub fn text_of(&mut self, key: Key, subject: Subject, make: impl Fn() -> Option<Cow<'a, str>>) {
        match self.subject_texts.get(&subject).copied() {
            Some(number) => number.into_iter().for_each(|number| self.column(key).push(number)),
            None => {
                let number = self.text(key, make());
                self.subject_texts.insert(subject, number);
            }
        }
    }

    fn finish(mut self) -> io::Result<(String, IndexEntry)> {
        let mut texts = Vec::from_iter(self.texts);
        texts.sort_unstable_by_key(|(_, (number, _))| *number);
        self.values.push(self.keys);
        let blob = blob(&texts.iter().map(|(text, _)| &**text).collect(), &self.values)?;
        let terms = texts.into_iter().filter(|(_, (_, counts))| *counts != TermCounts::default());
        let terms = terms.map(|(text, (_, counts))| (text.into_owned(), counts)).collect();
        Ok((blob, IndexEntry { terms, awaited: self.awaited }))
    }
}

/// What the two indexes need to know of a chunk.
struct IndexEntry {
    terms: Vec<(String, TermCounts)>,
    awaited: BTreeSet<u64>,
}

/// Writes the chunks and their indexes. `chunk_of` makes the chunk for a range of ids.
pub fn write<'a>(
    item_count: u64,
    out: Out,
    chunk_of: impl Fn(Range<u64>) -> Chunk<'a> + Sync,
) -> io::Result<()> {
    let count = item_count.div_ceil(CHUNK_ITEMS);
    let write_file = |file: u64| {
        let numbers = file * FILE_CHUNKS..count.min((file + 1) * FILE_CHUNKS);
        let chunks = numbers.map(|at| chunk_of(at * CHUNK_ITEMS..(at + 1) * CHUNK_ITEMS).finish());
        let (blobs, entries): (Vec<_>, Vec<_>) = chunks.collect::<io::Result<_>>()?;
        write_script(out, &format!("items{file}"), &blobs).map(|()| entries)
    };
    let files = (0..count.div_ceil(FILE_CHUNKS)).into_par_iter().map(write_file);
    let mut terms = BTreeMap::<_, (TermCounts, Vec<usize>)>::new();
    let mut waiters = vec![Vec::new(); count as usize];
    for (chunk, entry) in files.collect::<io::Result<Vec<_>>>()?.into_iter().flatten().enumerate() {
        for (term, counts) in entry.terms {
            let (totals, chunks) = terms.entry(term).or_default();
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            chunks.push(chunk);
        }
        entry.awaited.into_iter().for_each(|cause| waiters[cause as usize].push(chunk));
    }
    let terms = terms.into_iter().map(|(term, (counts, chunks))| json!([term, counts, chunks]));
    write_script(out, "terms", &[blob(&terms.collect(), &[])?])?;
    write_script(out, "waiters", &[blob(&json!(waiters), &[])?])
}
