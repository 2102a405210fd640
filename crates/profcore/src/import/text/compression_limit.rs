//! The limit on compression, for text. A line counts as a record, whether a reader knows it or not.
//!
//! Readers take far longer over a line than inflating it does. So text that is compressed beyond
//! the limit is only counted at first, and held back until it ends or is compressed less. What
//! passes the limit is then refused before any time is spent on it.

use std::io::{self, Read};

use crate::import::stream::buffer::Buffer;
use crate::storage::{ReadError, limits};

/// The rest of a buffer, as a stream. Once it has inflated too far it fails, with the
/// [`ReadError`] inside the error.
pub struct LimitedText<'a, 'b> {
    buffer: &'a mut Buffer<'b>,
    /// How many `\n` and how many `\r` it has counted. A file may end its lines with either or
    /// both.
    line_ends: [usize; 2],
}

impl<'a, 'b> LimitedText<'a, 'b> {
    pub fn new(buffer: &'a mut Buffer<'b>) -> Self {
        let mut text = Self { buffer, line_ends: [0; 2] };
        text.count_lines(0);
        text
    }

    /// Counts the lines that the buffer holds after its first `counted` bytes.
    fn count_lines(&mut self, counted: usize) {
        for (count, end) in self.line_ends.iter_mut().zip(*b"\n\r") {
            *count += memchr::memchr_iter(end, &self.buffer.bytes()[counted..]).count();
        }
    }

    /// Fills the empty buffer, which grows for as long as the text is held back.
    fn refill(&mut self) -> Result<(), ReadError> {
        let mut counted = 0;
        while self.buffer.refill() {
            self.count_lines(counted);
            counted = self.buffer.bytes().len();
            let (compressed, inflated) = (self.buffer.source.bytes_in(), self.buffer.end_offset());
            let lines = || self.line_ends[0].max(self.line_ends[1]);
            limits::excess_inflation(compressed, inflated, lines).map_or(Ok(()), Err)?;
            if !limits::is_highly_compressed(compressed, inflated) {
                break;
            }
        }
        Ok(())
    }
}

impl Read for LimitedText<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffer.bytes().is_empty() {
            self.refill().map_err(io::Error::other)?;
        }
        let count = self.buffer.bytes().read(out)?;
        self.buffer.consume(count);
        Ok(count)
    }
}
