//! The bytes of a file, inflated if it is gzip.
//!
//! Logs of crashed jobs are cut short or end in zeros, and everything before the damage is wanted.
//! flate2's readers can lose output on an error and inflate zeros, so this drives the inflater
//! itself.

use std::io::{self, Read};

use flate2::{Decompress, FlushDecompress, Status};

use super::buffer::Feed;
use crate::storage::{LoadContext, ReadError};

const INPUT_BYTES: usize = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A stream that is inflated if it starts as gzip. It yields every byte before any damage.
///
/// A file system that loses a file's tail fills it with zeros, and zeros inflate to plausible
/// garbage. So a run of zeros is inflated only once something other than the end follows it.
pub struct Source<'a, R> {
    input: R,
    load: &'a LoadContext,
    /// Input not yet consumed is `pending[start..]`.
    pending: Vec<u8>,
    start: usize,
    input_ended: bool,
    bytes_in: u64,
    mode: Mode,
    /// Why the stream ended early, once it has.
    damage: Option<ReadError>,
}

enum Mode {
    Unknown,
    Plain,
    InMember(Box<Decompress>),
    AfterMember,
    Ended,
}

impl<'a, R: Read> Source<'a, R> {
    pub fn new(input: R, load: &'a LoadContext) -> Self {
        Self {
            input,
            load,
            pending: Vec::new(),
            start: 0,
            input_ended: false,
            bytes_in: 0,
            mode: Mode::Unknown,
            damage: None,
        }
    }

    /// Whether the stream starts as gzip. Ask before reading from it.
    pub fn is_gzip(&mut self) -> bool {
        if matches!(self.mode, Mode::Unknown) {
            self.look_for_member();
        }
        !matches!(self.mode, Mode::Plain)
    }
}

impl<R: Read> Feed for Source<'_, R> {
    fn bytes_in(&self) -> u64 {
        self.bytes_in
    }

    fn take_damage(&mut self) -> Option<ReadError> {
        self.damage.take()
    }

    fn read(&mut self, out: &mut [u8]) -> usize {
        loop {
            let written = match &self.mode {
                Mode::Ended => return 0,
                Mode::Plain => return self.read_plain(out),
                Mode::InMember(_) => self.inflate(out),
                Mode::Unknown | Mode::AfterMember => {
                    self.look_for_member();
                    0
                }
            };
            if written > 0 {
                return written;
            }
        }
    }
}

impl<R: Read> Source<'_, R> {
    fn read_input(&mut self, out: &mut [u8]) -> usize {
        while !self.input_ended && !self.load.is_cancelled() {
            match self.input.read(out) {
                Ok(0) => break,
                Ok(count) => {
                    self.bytes_in += count as u64;
                    self.load.advance(count as u64);
                    return count;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.damage = Some(ReadError::Io(ReadError::describe(&error)));
                    break;
                }
            }
        }
        self.input_ended = true;
        0
    }

    fn read_plain(&mut self, out: &mut [u8]) -> usize {
        let count = out.len().min(self.pending.len() - self.start);
        if count == 0 {
            return self.read_input(out);
        }
        out[..count].copy_from_slice(&self.pending[self.start..self.start + count]);
        self.start += count;
        count
    }

    fn pull(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        pending.drain(..std::mem::take(&mut self.start));
        let kept = pending.len();
        pending.resize(kept + INPUT_BYTES, 0);
        let count = self.read_input(&mut pending[kept..]);
        pending.truncate(kept + count);
        self.pending = pending;
    }

    fn look_for_member(&mut self) {
        while self.pending.len() - self.start < GZIP_MAGIC.len() && !self.input_ended {
            self.pull();
        }
        let next = &self.pending[self.start..];
        if next.starts_with(&GZIP_MAGIC) {
            self.mode = Mode::InMember(Box::new(Decompress::new_gzip(15)));
        } else if matches!(self.mode, Mode::Unknown) && next != &GZIP_MAGIC[..1] {
            self.mode = Mode::Plain;
        } else if next.iter().all(|&byte| byte == 0) {
            // Padding after a whole member, as from tar or a tape, loses nothing.
            self.mode = Mode::Ended;
        } else {
            self.end(if next.len() == 1 { ReadError::GzipCut } else { ReadError::GzipTrailing });
        }
    }

    fn end(&mut self, error: ReadError) {
        self.damage.get_or_insert(error);
        self.mode = Mode::Ended;
    }

    fn inflate(&mut self, out: &mut [u8]) -> usize {
        let Mode::InMember(inflater) = &mut self.mode else { return 0 };
        let pending = &self.pending[self.start..];
        let zeros = pending.iter().rev().take_while(|&&byte| byte == 0).count();
        let trusted = &pending[..pending.len() - zeros];
        let (consumed, written, status) = step(inflater, trusted, out);
        self.start += consumed;
        match status {
            Some(Status::StreamEnd) => self.mode = Mode::AfterMember,
            None => self.end(ReadError::GzipDamaged),
            Some(_) if consumed > 0 || written > 0 => {}
            Some(_) if consumed < trusted.len() => self.end(ReadError::GzipDamaged),
            // No log compresses to this many zeros in a row, so the rest need not be read.
            Some(_) if !self.input_ended && zeros < 16 * INPUT_BYTES => self.pull(),
            // Zeros at the very end are real only as the top of the trailer's length field.
            Some(_) => match step(inflater, pending, out) {
                (_, 0, Some(Status::StreamEnd)) => self.mode = Mode::Ended,
                _ => self.end(if zeros > 8 { ReadError::ZeroTail } else { ReadError::GzipCut }),
            },
        }
        written
    }
}

/// Bytes consumed, bytes written and the status. Output counts even when the call fails.
fn step(inflater: &mut Decompress, input: &[u8], out: &mut [u8]) -> (usize, usize, Option<Status>) {
    let (consumed, written) = (inflater.total_in(), inflater.total_out());
    let status = inflater.decompress(input, out, FlushDecompress::None).ok();
    ((inflater.total_in() - consumed) as usize, (inflater.total_out() - written) as usize, status)
}
