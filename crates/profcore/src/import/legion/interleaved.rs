//! Repairs a log in which Legion wrote one record into the middle of others.
//!
//! At shutdown Legion writes its `CalibrationErr` without taking the log's lock. Under
//! `-lg:prof_footprint` another thread may be writing just then, which happens in about 1 run of
//! 100. The record's 4-byte id and its 8-byte value then land between the fields of other records,
//! together or apart. Records have no length, so all that follows would be lost: most of the log.
//!
//! So where reading stops, this tries each way to take such an id and value out of the bytes
//! around that place. A way fits if what remains is whole records. Where several fit, only the
//! records that they agree on are kept.

use std::ops::Range;

use super::plan::{ID_BYTES, Plan};
use crate::import::stream::buffer::{Buffer, Feed};
use crate::storage::ReadError;

const VALUE_BYTES: usize = 8;
/// How far before the place where reading stopped the id may lie, and how far after it the value.
const REACH: usize = 4096;
/// The bytes after that place which must be whole records, and how many records those are at least.
const PROOF_BYTES: usize = 2 * REACH;
const PROOF_RECORDS: usize = 32;
/// A size or a count can look like the id. Only so many of the nearest are tried.
const MAX_IDS: usize = 16;
/// No clock is off by 18 minutes.
const MAX_CLOCK_ERROR: u64 = 1 << 40;

/// Bytes that take the place of a range of the log.
pub struct Repair {
    range: Range<u64>,
    bytes: Vec<u8>,
}

/// One way to take the stray id and value out of the bytes.
struct Candidate {
    value: i64,
    /// The records that remain.
    records: Vec<Vec<u8>>,
}

/// Steps over records without decoding them.
struct Walker<'a> {
    plan: &'a Plan,
    dimensions: Option<usize>,
    offsets: Vec<usize>,
}

impl Walker<'_> {
    /// The length of the record that the first `available` of `padded` start with, or 0 if it goes
    /// on beyond them. None if they start with no record.
    fn length(&mut self, padded: &[u8], available: usize) -> Option<usize> {
        let Some(&id) = padded[..available].first_chunk() else { return Some(0) };
        let record = &self.plan.records[self.plan.position(u32::from_le_bytes(id))?];
        let (body, available) = (&padded[ID_BYTES..], available - ID_BYTES);
        let length = record.measure(body, available, self.dimensions, &mut self.offsets).ok()?;
        Some(length.map_or(0, |length| ID_BYTES + length))
    }

    /// The whole records of `bytes`, unless there is anything else.
    fn records(&mut self, mut bytes: Vec<u8>) -> Option<Vec<Vec<u8>>> {
        let (end, mut starts) = (bytes.len(), vec![0]);
        bytes.resize(end + Buffer::SLACK, 0);
        let mut at = 0;
        while let length @ 1.. = self.length(&bytes[at..], end - at)? {
            at += length;
            starts.push(at);
        }
        Some(starts.windows(2).map(|pair| bytes[pair[0]..pair[1]].to_vec()).collect())
    }

    /// Consumes the records that end more than [`REACH`] before the offset `stopped`.
    fn skip_to(&mut self, buffer: &mut Buffer, stopped: u64) -> Option<()> {
        loop {
            match self.length(buffer.padded(), buffer.bytes().len())? {
                0 if buffer.refill() => {}
                0 => return None,
                length if buffer.offset() + (length + REACH) as u64 > stopped => return Some(()),
                length => buffer.consume(length),
            }
        }
    }

    /// The ways that fit if the stray id is at `id_at` in `window`. Reading stopped at `stop`.
    fn candidates(&mut self, window: &[u8], id_at: usize, stop: usize) -> Vec<Candidate> {
        let (after_id, mut found) = (id_at + ID_BYTES, Vec::new());
        for value_at in after_id..after_id + REACH {
            let Some((value, rest)) = window[value_at..].split_first_chunk::<VALUE_BYTES>() else {
                break;
            };
            let value = i64::from_le_bytes(*value);
            if value.unsigned_abs() < MAX_CLOCK_ERROR
                && let Some(records) =
                    self.records([&window[..id_at], &window[after_id..value_at], rest].concat())
                && records.len() >= PROOF_RECORDS
                && records.iter().map(Vec::len).sum::<usize>() > value_at.max(stop) + REACH / 2
            {
                found.push(Candidate { value, records });
                // The id and the value nearly always come together.
                if value_at == after_id {
                    break;
                }
            }
        }
        found
    }
}

/// The repair of the log in `buffer`, which stands at its first record and stopped at `stopped`.
pub fn find(
    plan: &Plan,
    dimensions: Option<usize>,
    buffer: &mut Buffer,
    stopped: u64,
) -> Option<Repair> {
    let declared =
        plan.records.iter().find(|record| record.declaration.name == "CalibrationErr")?;
    let id = declared.declaration.id.to_le_bytes();
    let mut walker = Walker { plan, dimensions, offsets: Vec::new() };
    walker.skip_to(buffer, stopped)?;
    buffer.refill();
    let stop = usize::try_from(stopped.checked_sub(buffer.offset())?).ok()?;
    let window = &buffer.bytes()[..buffer.bytes().len().min(stop + PROOF_BYTES)];
    let ids = memchr::memmem::rfind_iter(window.get(..stop + ID_BYTES)?, &id).take(MAX_IDS);
    let ways = ids.map(|at| walker.candidates(window, at, stop)).find(|ways| !ways.is_empty())?;

    let first = &ways.first()?.records;
    let length = first.iter().map(Vec::len).sum::<usize>() + ID_BYTES + VALUE_BYTES;
    let is_agreed = |at: &usize| ways.iter().all(|way| way.records.get(*at) == first.get(*at));
    let mut bytes: Vec<u8> =
        (0..first.len()).filter(is_agreed).flat_map(|at| first[at].iter().copied()).collect();
    let value = ways.iter().map(|way| way.value).min_by_key(|value| value.unsigned_abs())?;
    bytes.extend(id.into_iter().chain(value.to_le_bytes()));
    Some(Repair { range: buffer.offset()..buffer.offset() + length as u64, bytes })
}

/// A log's bytes, with a repair in its place.
pub struct Repaired<'a> {
    feed: &'a mut dyn Feed,
    repair: Repair,
    /// How many bytes `feed` has given.
    taken: u64,
}

impl<'a> Repaired<'a> {
    pub fn new(feed: &'a mut dyn Feed, repair: Repair) -> Self {
        Self { feed, repair, taken: 0 }
    }

    fn take_up_to(&mut self, end: u64, out: &mut [u8]) -> usize {
        let room = (end - self.taken).min(out.len() as u64) as usize;
        let count = self.feed.read(&mut out[..room]);
        self.taken += count as u64;
        count
    }
}

impl Feed for Repaired<'_> {
    fn read(&mut self, out: &mut [u8]) -> usize {
        let Range { start, end } = self.repair.range;
        if self.taken < start {
            return self.take_up_to(start, out);
        }
        while self.taken < end && self.take_up_to(end, out) > 0 {}
        match self.repair.bytes.len().min(out.len()) {
            0 => self.feed.read(out),
            count => {
                out[..count].copy_from_slice(self.repair.bytes.drain(..count).as_slice());
                count
            }
        }
    }

    fn bytes_in(&self) -> u64 {
        self.feed.bytes_in()
    }

    fn take_damage(&mut self) -> Option<ReadError> {
        self.feed.take_damage()
    }
}
