//! Rows of 64-bit values, stored in about a third of their size and read back in a few cycles.
//!
//! Neighbouring rows share most of their bits: ids have the same tag and node, and times are close.
//! So a page of rows stores a base for each column, and of each value only the bits that it adds.
//! A column that does not vary takes no room. For example, the times 0x5a0310, 0x5a0370 and
//! 0x5a0330 are the base 0x5a0310 and 2 bits each. All rows of a page have one length, so any value
//! is a load, a rotation, a mask and an addition away, and analyses read the pages as they are.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::spill::{PageLocation, Spill};
use crate::model::{Nanos, Span};

/// The most columns that a row can have.
pub const MOST_COLUMNS: usize = 16;
const PAGE_ROWS: usize = 512;
/// So many rows are packed at a time, since they fit in the processor's nearest cache.
const BLOCK_ROWS: usize = 64;
/// How many bytes from a row's start can be addressed, so that no load needs a bounds check.
pub(super) const WINDOW: usize = MOST_COLUMNS * 8 + 8;

/// A row as it is written. Columns beyond the table's own are ignored.
pub type RawRow = [u64; MOST_COLUMNS];

/// A row type that can be packed.
pub trait Row: Sized {
    /// The row whose values are `column(0)`, `column(1)` and so on.
    fn from_columns(column: impl Fn(usize) -> u64) -> Self;
}

impl<const N: usize> Row for [u64; N] {
    #[inline(always)]
    fn from_columns(column: impl Fn(usize) -> u64) -> Self {
        // Unlike `array::from_fn`, a loop is always inlined.
        let mut row = [0; N];
        for (at, value) in row.iter_mut().enumerate() {
            *value = column(at);
        }
        row
    }
}

impl Row for Span {
    #[inline(always)]
    fn from_columns(column: impl Fn(usize) -> u64) -> Self {
        Self { start: Nanos(column(0) as i64), stop: Nanos(column(1) as i64) }
    }
}

/// How a page stores a column: a base, and the bits in each row that are added to it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(C, packed(2))]
struct ColumnEncoding {
    base: u64,
    /// The bits that may be added.
    mask: u64,
    /// They are in the row's 8 bytes from `offset` on, rotated to the right by `rotation`.
    offset: u8,
    rotation: u8,
}

/// The base and the mask of a column in which the bits `varying` differ from those of the first row.
fn base_and_mask<const N: usize>(rows: &[[u64; N]], column: usize, varying: u64) -> (u64, u64) {
    if varying.count_ones() <= 56 {
        return (rows[0][column] & !varying, varying);
    }
    // A time that is not set is -1: it shares few bits with the others, but is not far from them.
    let values = rows.iter().map(|row| row[column] as i64);
    let (low, high) = values.fold((i64::MAX, i64::MIN), |(a, b), at| (a.min(at), b.max(at)));
    (low as u64, u64::MAX >> high.abs_diff(low).leading_zeros())
}

/// The rotation to the right that brings the bits of `mask` lowest. An event that may be absent, for
/// one, varies in its highest bit as well as in its low ones.
fn lowest_rotation(mask: u64) -> u32 {
    let (mut run_starts, mut best) = (mask & !mask.rotate_left(1), 0);
    while run_starts != 0 {
        let start = run_starts.trailing_zeros();
        best = std::cmp::min_by_key(best, start, |&by| mask.rotate_right(by));
        run_starts &= run_starts - 1;
    }
    best
}

/// Gives each column its place in a row, and returns the bytes of a row.
///
/// An id varies in a few bits that lie far apart. Where it is worth the search to `fill_gaps`, the
/// widest column goes first, and each takes the first place in which its bits are free.
fn place(encodings: &mut [ColumnEncoding], fill_gaps: bool) -> usize {
    let varying = encodings.iter_mut().filter(|encoding| encoding.mask != 0);
    let mut columns = Vec::from_iter(varying.map(|it| (lowest_rotation(it.mask), it)));
    columns.sort_by_key(|(lowest, it)| Reverse(it.mask.rotate_right(*lowest)));
    let (mut taken, mut end) = ([0; WINDOW], 0);
    for (lowest, encoding) in columns {
        let (bits, mut at) = (encoding.mask.rotate_right(lowest), if fill_gaps { 0 } else { end });
        while let Some(word) = taken[at as usize / 8..].first_chunk_mut() {
            let (others, own) = (u64::from_le_bytes(*word), bits << (at % 8));
            if others & own == 0 && at % 8 <= bits.leading_zeros() {
                *word = (others | own).to_le_bytes();
                break;
            }
            at += 1;
        }
        (encoding.offset, encoding.rotation) =
            ((at / 8) as u8, (lowest.wrapping_sub(at % 8) % 64) as u8);
        end = end.max(at + 64 - bits.leading_zeros());
    }
    end.div_ceil(8) as usize
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Data {
    InMemory(#[serde(with = "serde_bytes")] Box<[u8]>),
    #[serde(skip)]
    Spilled(Arc<Spill>, PageLocation),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Page {
    encodings: [ColumnEncoding; MOST_COLUMNS],
    stride: usize,
    data: Data,
}

impl Page {
    fn new<const N: usize>(rows: &[[u64; N]], columns: usize) -> Self {
        let (first, mut varying) = (rows[0], [0; N]);
        for row in rows {
            (0..N).for_each(|column| varying[column] |= row[column] ^ first[column]);
        }
        let mut encodings = [ColumnEncoding::default(); MOST_COLUMNS];
        for (column, encoding) in encodings[..columns].iter_mut().enumerate() {
            (encoding.base, encoding.mask) = base_and_mask(rows, column, varying[column]);
        }
        let bytes = place(&mut encodings[..columns], rows.len() == PAGE_ROWS);
        // In shorter rows, the 8 bytes that are written for one would overlap the next's, which is slow.
        let stride = if bytes == 0 { 0 } else { bytes.max(8) };
        let mut data = vec![0; stride * rows.len() + WINDOW].into_boxed_slice();
        for (block, rows) in rows.chunks(BLOCK_ROWS).enumerate() {
            for (column, encoding) in encodings[..N].iter().enumerate().filter(|it| it.1.mask != 0)
            {
                let ColumnEncoding { base, offset, rotation, .. } = *encoding;
                let mut at = block * BLOCK_ROWS * stride + usize::from(offset);
                for row in rows {
                    let Some(word) = data[at..].first_chunk_mut() else { break };
                    let added = row[column].wrapping_sub(base).rotate_right(rotation.into());
                    *word = (u64::from_le_bytes(*word) | added).to_le_bytes();
                    at += stride;
                }
            }
        }
        Self { encodings, stride, data: Data::InMemory(data) }
    }

    #[inline(always)]
    fn row<R: Row>(&self, row: usize) -> R {
        let fetched;
        let window = match &self.data {
            Data::InMemory(data) => self.window(data, row),
            Data::Spilled(spill, location) => {
                fetched = spill.window(*location, row * self.stride);
                &fetched
            }
        };
        self.decode(window)
    }

    #[inline(always)]
    fn window<'a>(&self, data: &'a [u8], row: usize) -> &'a [u8; WINDOW] {
        data.get(row * self.stride..).and_then(<[u8]>::first_chunk).unwrap_or(&[0; WINDOW])
    }

    /// Nothing here can panic, so columns that a caller ignores are never loaded.
    #[inline(always)]
    fn decode<R: Row>(&self, window: &[u8; WINDOW]) -> R {
        R::from_columns(|column| {
            let ColumnEncoding { base, mask, offset, rotation } = self.encodings[column & 15];
            let bytes = window[usize::from(offset) & 127..].first_chunk().copied();
            let word = u64::from_le_bytes(bytes.unwrap_or_default());
            base.wrapping_add(word.rotate_left(rotation.into()) & mask)
        })
    }
}

/// A finished table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pages {
    pages: Vec<Page>,
    rows: usize,
}

impl Pages {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// A table of `items`, each of which has the columns that `row` gives.
    pub fn of<T, const N: usize>(items: &[T], row: impl Fn(&T) -> [u64; N]) -> Self {
        let page = |items: &[T]| Page::new(&Vec::from_iter(items.iter().map(&row)), N);
        Self { pages: items.chunks(PAGE_ROWS).map(page).collect(), rows: items.len() }
    }

    /// A table of `spans`.
    pub fn of_spans(spans: &[Span]) -> Self {
        Self::of(spans, |span| [span.start.0 as u64, span.stop.0 as u64])
    }

    /// The memory that it takes.
    pub fn heap_bytes(&self) -> usize {
        let data = |page: &Page| if let Data::InMemory(data) = &page.data { data.len() } else { 0 };
        self.pages.iter().map(|page| size_of::<Page>() + data(page)).sum()
    }

    /// Moves to `spill` the pages that it has room for.
    pub fn spill(&mut self, spill: &Arc<Spill>) {
        for page in self.pages.iter_mut().take(self.rows / PAGE_ROWS) {
            if let Data::InMemory(data) = &page.data
                && let Some(location) = spill.write(data)
            {
                page.data = Data::Spilled(spill.clone(), location);
            }
        }
    }

    /// One row, which must exist.
    #[inline(always)]
    pub fn row<R: Row>(&self, row: usize) -> R {
        self.pages[row / PAGE_ROWS].row(row % PAGE_ROWS)
    }

    /// Every row.
    #[inline(always)]
    pub fn rows<R: Row>(&self) -> Rows<'_, R> {
        Rows { pages: self, left: 0..self.rows, row: PhantomData }
    }
}

impl PartialEq for Pages {
    fn eq(&self, other: &Self) -> bool {
        self.rows::<RawRow>().eq(other.rows::<RawRow>())
    }
}

/// The rows of a table, in order.
pub struct Rows<'a, R> {
    pages: &'a Pages,
    left: std::ops::Range<usize>,
    row: PhantomData<fn() -> R>,
}

impl<R> Clone for Rows<'_, R> {
    fn clone(&self) -> Self {
        Self { left: self.left.clone(), ..*self }
    }
}

impl<R: Row> Iterator for Rows<'_, R> {
    type Item = R;

    #[inline(always)]
    fn next(&mut self) -> Option<R> {
        Some(self.pages.row(self.left.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }

    /// A page at a time, so that its encodings and its bytes are looked up once.
    #[inline(always)]
    fn fold<B, F: FnMut(B, R) -> B>(self, mut state: B, mut step: F) -> B {
        let mut next = self.left.start;
        while next < self.left.end {
            let (page, first) = (&self.pages.pages[next / PAGE_ROWS], next % PAGE_ROWS);
            let end = PAGE_ROWS.min(first + self.left.end - next);
            let data = match &page.data {
                Data::InMemory(data) => Cow::Borrowed(&**data),
                Data::Spilled(spill, location) => spill.page(*location).into(),
            };
            for row in first..end {
                state = step(state, page.decode(page.window(&data, row)));
            }
            next += end - first;
        }
        state
    }
}

impl<R: Row> ExactSizeIterator for Rows<'_, R> {}

/// A table being written. With a [`Spill`], its pages go to disk as they fill.
#[derive(Debug)]
pub struct PageWriter {
    columns: usize,
    pages: Vec<Page>,
    /// The rows after the last page. The latest row stays here until another follows it.
    open: Vec<RawRow>,
    spill: Option<Arc<Spill>>,
    heap_bytes: usize,
}

impl PageWriter {
    /// A table of `columns` columns.
    pub fn new(columns: usize, spill: Option<&Arc<Spill>>) -> Self {
        Self { columns, pages: Vec::new(), open: Vec::new(), spill: spill.cloned(), heap_bytes: 0 }
    }

    /// Adds a row, which the caller may go on to change.
    #[inline(always)]
    pub fn push(&mut self, row: &RawRow) -> &mut RawRow {
        if self.open.len() == PAGE_ROWS {
            self.seal();
        }
        let last = self.open.len();
        self.open.push(*row);
        &mut self.open[last]
    }

    /// Adds a row given by its own columns.
    #[inline(always)]
    pub fn push_values<const N: usize>(&mut self, values: [u64; N]) {
        self.push(&RawRow::default())[..N].copy_from_slice(&values);
    }

    /// The row just added.
    pub fn last(&mut self) -> Option<&mut RawRow> {
        self.open.last_mut()
    }

    /// Takes back the row just added.
    pub fn pop(&mut self) {
        self.open.pop();
    }

    /// The number of rows so far.
    pub fn rows(&self) -> usize {
        self.pages.len() * PAGE_ROWS + self.open.len()
    }

    /// The memory that the full pages take.
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    #[inline(never)]
    fn seal(&mut self) {
        let mut page = Page::new(&self.open, self.columns);
        if let Data::InMemory(data) = &page.data {
            // A short last page is not worth a read, and one that cannot be written stays here.
            let spill = self.spill.as_ref().filter(|_| self.open.len() > PAGE_ROWS / 16);
            match spill.and_then(|spill| Some(Data::Spilled(spill.clone(), spill.write(data)?))) {
                Some(spilled) => page.data = spilled,
                None => self.heap_bytes += data.len(),
            }
        }
        self.heap_bytes += size_of::<Page>();
        self.pages.push(page);
        self.open.clear();
    }

    /// The finished table.
    pub fn finish(mut self) -> Pages {
        let rows = self.rows();
        if !self.open.is_empty() {
            self.seal();
        }
        self.pages.shrink_to_fit();
        Pages { pages: self.pages, rows }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn rows_come_back_as_written(
            seeds in prop::collection::vec(any::<u64>(), 0..1200),
            shifts in any::<[u8; MOST_COLUMNS]>(),
            base in prop_oneof![Just(0), Just(1 << 63), any::<u64>()],
            rotation in prop_oneof![Just(0), 0..64u32],
            constant in prop_oneof![Just(0), Just(0xfff00), any::<u64>()],
            spilled: bool,
        ) {
            // Values on both sides of `base`, from none to 64 bits away.
            let value = |seed: u64, shift: u8| {
                let added = (seed as i64).checked_shr((shift % 72).into()).unwrap_or(0);
                let added = if shift < 128 { added } else { added.wrapping_abs() };
                base.wrapping_add_signed(added).rotate_left(rotation) | constant
            };
            let rows: Vec<_> = seeds.iter().map(|&seed| shifts.map(|by| value(seed, by))).collect();
            let spill = spilled.then(|| Spill::new(&std::env::temp_dir()).unwrap());
            let mut writer = PageWriter::new(MOST_COLUMNS, spill.as_ref());
            rows.iter().for_each(|row| writer.push_values(*row));
            prop_assert_eq!(writer.finish().rows::<RawRow>().collect::<Vec<_>>(), rows);
        }
    }
}
