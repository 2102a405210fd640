//! The fixed buffer that readers see a file through.

use std::ops::Range;

use crate::storage::ReadError;

pub const BUFFER_BYTES: usize = 256 << 10;

/// Where the uncompressed bytes come from.
pub trait Feed {
    /// Writes some bytes to `out`, and returns how many. Zero means the end.
    fn read(&mut self, out: &mut [u8]) -> usize;

    /// Bytes taken from the file so far.
    fn bytes_in(&self) -> u64;

    /// Why the bytes ended early, once they have.
    fn take_damage(&mut self) -> Option<ReadError>;
}

/// A sliding view of a [`Feed`]. It grows only while one record is longer than half of it.
pub struct Buffer<'a> {
    pub source: &'a mut dyn Feed,
    /// The unconsumed bytes are `data[start..end]`, and [`Self::SLACK`] more can be addressed.
    data: Vec<u8>,
    start: usize,
    end: usize,
    /// The stream offset of `data[0]`.
    base: u64,
}

impl<'a> Buffer<'a> {
    /// Lets the decoder load 8 bytes at any one-byte offset from a record's start, and mask them.
    pub const SLACK: usize = 256 + 8;

    /// The first bytes of `source`.
    pub fn new(source: &'a mut dyn Feed) -> Self {
        let data = vec![0; BUFFER_BYTES + Self::SLACK];
        let mut buffer = Self { source, data, start: 0, end: 0, base: 0 };
        buffer.refill();
        buffer
    }

    pub fn bytes(&self) -> &[u8] {
        &self.data[self.start..self.end]
    }

    /// [`Self::bytes`], followed by [`Self::SLACK`] bytes that mean nothing.
    pub fn padded(&self) -> &[u8] {
        &self.data[self.start..self.end + Self::SLACK]
    }

    /// Every byte consumed since the start of the stream, if they are all still here.
    pub fn consumed(&self) -> Option<&[u8]> {
        (self.base == 0).then(|| &self.data[..self.start])
    }

    /// The whole buffer, and the range of its unconsumed bytes.
    pub fn whole(&self) -> (&[u8], Range<usize>) {
        (&self.data, self.start..self.end)
    }

    /// Swaps its memory with `spare`, so that another thread can read [`Self::whole`] without a
    /// copy.
    pub fn hand_over(&mut self, spare: &mut Vec<u8>) {
        let kept = self.end - self.start;
        Self::make_room(spare, kept);
        spare[..kept].copy_from_slice(self.bytes());
        std::mem::swap(&mut self.data, spare);
        (self.base, self.start, self.end) = (self.offset(), 0, kept);
    }

    fn make_room(data: &mut Vec<u8>, kept: usize) {
        data.resize(BUFFER_BYTES.max(2 * kept) + Self::SLACK, 0);
        data.shrink_to_fit();
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// The stream offset of the first unconsumed byte.
    pub fn offset(&self) -> u64 {
        self.base + self.start as u64
    }

    /// The stream offset after the last byte read.
    pub fn end_offset(&self) -> u64 {
        self.base + self.end as u64
    }

    /// Fills the buffer. False means that no bytes were left.
    pub fn refill(&mut self) -> bool {
        self.data.copy_within(self.start..self.end, 0);
        self.base += self.start as u64;
        (self.start, self.end) = (0, self.end - self.start);
        Self::make_room(&mut self.data, self.end);
        let (before, capacity) = (self.end, self.data.len() - Self::SLACK);
        while self.end < capacity {
            match self.source.read(&mut self.data[self.end..capacity]) {
                0 => break,
                count => self.end += count,
            }
        }
        self.end > before
    }

    /// Whether only zeros remain, judged by the next 64 MiB. It consumes what it looks at.
    pub fn rest_is_zero(&mut self) -> bool {
        let enough = self.offset() + (64 << 20);
        while self.bytes().iter().all(|&byte| byte == 0) {
            self.start = self.end;
            if self.offset() > enough || !self.refill() {
                return true;
            }
        }
        false
    }
}
