//! The record loop: runs a [`Plan`] over the bytes after the header.
//!
//! A record is a 4-byte id and packed fields, with no length or checksum. So the loop cannot
//! step over damage: it keeps what came before, and says where it stopped.
//!
//! For the same reason only one thread can find the records. That thread keeps those with texts
//! or points, and leaves the rest to [`bulk`], which other threads can run meanwhile.

use std::ops::Range;

use super::packer::{self, Chunk, Packer, RecordRun, RecordRuns};
use super::plan::{
    Derived, Destination, FixedLayout, ID_BYTES, Integer, Plan, excess_bits, load, word,
};
use super::plan_cache::Compiled;
use crate::import::stream::buffer::Buffer;
use crate::model::{CommonTexts, Nanos, NodeId, Sym, is_set};
use crate::storage::records::{Kind, Machine, MaxDim, Meta, ProcDesc, SPECS, Task};
use crate::storage::{LoadContext, NodeLog, ReadError, RecordFilter, Row, limits};

/// How many buffers other threads are given at a time. One is too little to wake a thread for.
const BATCH: usize = 4;

/// Why the loop ended before the bytes did.
enum Stop {
    Damage(ReadError),
    /// The file is not worth keeping at all.
    Refused(ReadError),
    /// Zeros stand where an id should.
    Zeros,
    OtherNode,
}

impl From<ReadError> for Stop {
    fn from(problem: ReadError) -> Self {
        Self::Damage(problem)
    }
}

/// The bytes of one record after its id, and at least 8 more.
#[derive(Clone, Copy)]
struct Body<'a> {
    bytes: &'a [u8],
    /// Where each field starts, then the end.
    offsets: &'a [usize],
}

impl<'a> Body<'a> {
    #[inline(always)]
    fn integer(self, integer: Integer) -> u64 {
        load(self.bytes, self.offsets[integer.field], integer.excess_bits, integer.signed)
    }

    fn field(self, field: usize) -> &'a [u8] {
        &self.bytes[self.offsets[field]..self.offsets[field + 1]]
    }

    /// The handle that `add` gives a text, or 0 for an empty one.
    fn text(self, field: usize, add: impl FnOnce(&str) -> Sym) -> u64 {
        match self.field(field) {
            [] | [_] => 0,
            [text @ .., _] => match str::from_utf8(text) {
                Ok(text) => add(text).bits(),
                Err(_) => add(&String::from_utf8_lossy(text)).bits(),
            },
        }
    }
}

struct Decoder<'a> {
    plan: &'a Plan,
    wanted: &'a RecordFilter,
    control: &'a LoadContext,
    log: &'a mut NodeLog,
    /// The tables that are not packed in bulk.
    tables: Vec<Packer>,
    /// How many records each table has had.
    arrivals: Vec<u64>,
    common: CommonTexts,
    counts: Vec<u64>,
    /// The latest valid timestamp so far, or else the lowest number.
    latest: i64,
    dimensions: Option<usize>,
    /// The bytes of the budget that this file has taken.
    held: u64,
    /// The field offsets of the last record that was measured.
    offsets: Vec<usize>,
    /// The last record's position in the plan, and its length. It stays in the buffer, so that
    /// it can be taken back if zeros turn out to have overwritten its end.
    last: (usize, usize),
}

/// Decodes every record that `buffer` has left into `log`. A file that is not compressed may be
/// `split` with other threads.
pub fn records(
    header: &Compiled,
    buffer: &mut Buffer,
    wanted: &RecordFilter,
    control: &LoadContext,
    split: bool,
    log: &mut NodeLog,
) {
    (log.file.format, log.file.build) = (header.format, header.build.clone());
    let plan = match &header.plan {
        Ok(plan) => plan,
        Err(problem) => return log.file.fail(problem.clone(), None),
    };
    let mut decoder = Decoder {
        plan,
        wanted,
        control,
        log,
        tables: Packer::all(control),
        arrivals: vec![0; SPECS.len()],
        common: CommonTexts::default(),
        counts: vec![0; plan.records.len()],
        latest: i64::MIN,
        dimensions: None,
        held: 0,
        offsets: Vec::new(),
        last: (0, 0),
    };
    let mut bulk = Packer::all(control);
    let stop = decoder.run(buffer, &mut bulk, split);
    for (table, packer) in bulk.into_iter().enumerate().filter(|&(table, _)| plan.in_bulk[table]) {
        decoder.tables[table] = packer;
    }
    let mut offset = buffer.offset() + decoder.last.1 as u64;
    let problem = match stop {
        Ok(()) => decoder.unfinished(buffer),
        Err(Stop::Damage(problem)) => Some(problem),
        Err(Stop::Zeros) => Some(decoder.zeros(buffer, &mut offset)),
        Err(Stop::OtherNode) => {
            decoder.log.file.skipped = true;
            None
        }
        Err(Stop::Refused(problem)) => {
            control.release(decoder.held);
            *log = NodeLog::new(&log.file.path);
            return log.file.fail(problem, None);
        }
    };
    decoder.finish(problem, offset);
}

impl Decoder<'_> {
    fn run(&mut self, buffer: &mut Buffer, bulk: &mut [Packer], split: bool) -> Result<(), Stop> {
        let mut streaks = RecordRuns::new();
        loop {
            let outcome = self.scan(buffer, &mut streaks);
            bulk.iter_mut().for_each(|packer| packer.pack(self.plan, buffer.whole().0, &streaks));
            outcome?;
            self.hold(bulk);
            let (compressed, records) = (buffer.source.bytes_in(), || self.rows(bulk));
            if let Some(problem) = limits::excess_inflation(compressed, buffer.offset(), records) {
                return Err(Stop::Refused(problem));
            } else if split {
                return self.run_split(buffer, bulk);
            } else if !self.refill(buffer) {
                return Ok(());
            }
        }
    }

    /// Reads and scans each batch while other threads pack the one before it.
    fn run_split(&mut self, buffer: &mut Buffer, bulk: &mut [Packer]) -> Result<(), Stop> {
        let (plan, mut scanned, mut next) = (self.plan, Vec::new(), Vec::new());
        let mut more = self.scan_batch(buffer, &mut scanned);
        while !scanned.is_empty() {
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| packer::pack_in_parallel(bulk, plan, &scanned));
                match more {
                    Ok(()) => more = self.scan_batch(buffer, &mut next),
                    Err(_) => next.clear(),
                }
            });
            self.hold(bulk);
            std::mem::swap(&mut scanned, &mut next);
        }
        more
    }

    /// Replaces `batch` with the next buffers, of which there are none at the end.
    fn scan_batch(&mut self, buffer: &mut Buffer, batch: &mut Vec<Chunk>) -> Result<(), Stop> {
        let mut spare = std::mem::take(batch);
        while batch.len() < BATCH && self.refill(buffer) {
            let mut chunk = spare.pop().unwrap_or_default();
            let outcome = self.scan(buffer, &mut chunk.streaks);
            buffer.hand_over(&mut chunk.bytes);
            batch.push(chunk);
            outcome?;
        }
        Ok(())
    }

    fn refill(&self, buffer: &mut Buffer) -> bool {
        !self.control.is_cancelled() && buffer.refill()
    }

    /// Takes from the budget what the records have grown by.
    fn hold(&mut self, bulk: &[Packer]) {
        let tables: usize = self.tables.iter().chain(bulk).map(Packer::heap_bytes).sum();
        let texts = self.log.strings.heap_bytes() + self.common.heap_bytes();
        let points = size_of_val(&self.log.coordinates[..]);
        // Linking takes a few bytes for every row, even for one that packs into none.
        let size = self.held.max((tables + texts + points + 4 * self.rows(bulk)) as u64);
        self.control.hold(size - std::mem::replace(&mut self.held, size));
    }

    fn rows(&self, bulk: &[Packer]) -> usize {
        self.tables.iter().chain(bulk).map(|table| table.writer.rows()).sum()
    }

    /// Goes through the records that lie wholly in `buffer`, and consumes all but the last.
    fn scan(&mut self, buffer: &mut Buffer, streaks: &mut RecordRuns) -> Result<(), Stop> {
        streaks.resize_with(SPECS.len(), Vec::new);
        streaks.iter_mut().for_each(Vec::clear);
        let (bytes, Range { start, end }) = buffer.whole();
        let mut left = start + self.last.1..end;
        let outcome = self.whole_records(bytes, &mut left, streaks);
        buffer.consume(left.start - self.last.1 - start);
        outcome
    }

    fn whole_records(
        &mut self,
        bytes: &[u8],
        left: &mut Range<usize>,
        streaks: &mut RecordRuns,
    ) -> Result<(), Stop> {
        let plan = self.plan;
        while let Some(&id) = bytes[left.clone()].first_chunk() {
            let id = u32::from_le_bytes(id);
            let Some(index) = plan.position(id) else {
                return Err(if id == 0 { Stop::Zeros } else { ReadError::UndeclaredId(id).into() });
            };
            let (record, at) = (&plan.records[index], left.start);
            let mut streak = RecordRun { record: index, at, stride: 0, count: 0, derived: 0 };
            if let Some(skim) = &record.skim {
                streak.stride = skim.stride;
                streak.count = self.skim(id, skim, &bytes[at..left.end + Buffer::SLACK]);
                if let Some(Destination { derived, .. }) = &record.destination {
                    streak.derived = self.derive_first(derived, Body { bytes, offsets: &[] });
                }
            } else {
                let mut offsets = std::mem::take(&mut self.offsets);
                let (bytes, available) = (&bytes[at + ID_BYTES..], left.len() - ID_BYTES);
                if let Some(length) =
                    record.measure(bytes, available, self.dimensions, &mut offsets)?
                {
                    (streak.stride, streak.count) = (ID_BYTES + length, 1);
                    self.keep(&mut streak, Body { bytes, offsets: &offsets })?;
                }
                self.offsets = offsets;
            }
            if streak.count == 0 {
                break;
            }
            if let Some(Destination { table, .. }) = record.destination {
                self.arrivals[table] += streak.count as u64;
                if plan.in_bulk[table] {
                    streaks[table].push(streak);
                }
            }
            self.counts[index] += streak.count as u64;
            self.last = (index, streak.stride);
            left.start += streak.count * streak.stride;
        }
        Ok(())
    }

    /// Counts the whole records of `id` that `padded` starts with, and notes their times.
    #[inline(always)]
    fn skim(&mut self, id: u32, skim: &FixedLayout, mut padded: &[u8]) -> usize {
        let (mut count, mut latest) = (0, self.latest);
        while let Some(window) = padded.first_chunk()
            && word(window, 0) as u32 == id
            && let Some(rest) = padded.get(skim.stride..).filter(|rest| rest.len() >= Buffer::SLACK)
        {
            let times = skim.times.iter().map(|&at| word(window, at) as i64);
            latest = latest_of(times, latest);
            (count, padded) = (count + 1, rest);
        }
        self.latest = latest;
        count
    }

    /// Takes what the record loop needs of one measured record.
    #[inline(always)]
    fn keep(&mut self, streak: &mut RecordRun, body: Body) -> Result<(), Stop> {
        let record = &self.plan.records[streak.record];
        let times = record.times.iter().map(|&time| body.integer(time) as i64);
        self.latest = latest_of(times, self.latest);
        let Some(Destination { table, template, integers, derived, .. }) = &record.destination
        else {
            return Ok(());
        };
        if self.plan.in_bulk[*table] {
            streak.derived = self.derive_first(derived, body);
            return Ok(());
        }
        let mut row = *template;
        integers.iter().for_each(|&(column, integer)| row[column] = body.integer(integer));
        derived.iter().for_each(|&(column, derived)| row[column] = self.derive(derived, body));
        self.tables[*table].writer.push(&row);
        self.tables[*table].drop_repeat();
        self.steer(*table, |column| row[column])
    }

    #[inline(always)]
    fn derive_first(&mut self, derived: &[(usize, Derived)], body: Body) -> u64 {
        derived.first().map_or(0, |&(_, derived)| self.derive(derived, body))
    }

    fn derive(&mut self, derived: Derived, body: Body) -> u64 {
        match derived {
            Derived::RowsOf(table) => self.arrivals[table],
            Derived::Optional { integer, absent } => match body.field(integer.field) {
                [] => absent,
                _ => body.integer(integer),
            },
            Derived::Text { field } => body.text(field, |text| self.log.strings.intern(text)),
            Derived::CommonText { field } => body.text(field, |text| self.common.add(text)),
            Derived::Coordinates { field, width } => {
                let pool = &mut self.log.coordinates;
                let handle = pool.len() as u64;
                let offsets = (body.offsets[field]..body.offsets[field + 1]).step_by(width);
                pool.push(offsets.len() as i64);
                pool.extend(
                    offsets.map(|at| load(body.bytes, at, excess_bits(width), true) as i64),
                );
                handle
            }
        }
    }

    /// Acts on the row just kept, for the few records that steer the reading.
    fn steer(&mut self, table: usize, column: impl Fn(usize) -> u64) -> Result<(), Stop> {
        let log = &mut *self.log;
        if table == Kind::MaxDim as usize {
            let MaxDim { max_dim } = Row::from_columns(column);
            if max_dim > limits::DIMENSIONS {
                return Err(ReadError::limit("point", limits::DIMENSIONS, "dimensions").into());
            }
            self.dimensions = Some(max_dim as usize);
        } else if table == Kind::Machine as usize && self.arrivals[table] == 0 {
            let Machine { node_id, num_nodes, version, .. } = Row::from_columns(column);
            if num_nodes > limits::NODES {
                return Err(Stop::Refused(ReadError::limit("run", limits::NODES, "nodes")));
            } else if node_id >= num_nodes {
                return Err(Stop::Refused(ReadError::BadNode(node_id, num_nodes)));
            }
            (log.file.node, log.file.run_nodes) =
                (Some(NodeId(node_id as u32)), Some(num_nodes as u32));
            log.file.format = log.file.format.or(version);
            if !self.wanted.node(NodeId(node_id as u32)) {
                return Err(Stop::OtherNode);
            }
        }
        Ok(())
    }

    /// What is wrong, if anything, now that the bytes have run out.
    fn unfinished(&self, buffer: &mut Buffer) -> Option<ReadError> {
        let damage = buffer.source.take_damage();
        let rest = &buffer.bytes()[self.last.1..];
        let record = rest.first_chunk().and_then(|id| self.plan.position(u32::from_le_bytes(*id)));
        damage.or(match (rest, record) {
            ([], _) => (self.last.1 == 0).then_some(ReadError::NoRecords),
            (_, Some(index)) => {
                Some(ReadError::CutRecord(self.plan.records[index].declaration.name.clone()))
            }
            (_, None) => Some(ReadError::CutRecord("in its id".into())),
        })
    }

    /// Tells a zeroed tail from a stray id of 0, and takes back a record that the zeros began in.
    fn zeros(&mut self, buffer: &mut Buffer, offset: &mut u64) -> ReadError {
        let (index, length) = self.last;
        let overwritten = length > 0 && self.lost_its_end(index, &buffer.padded()[ID_BYTES..]);
        buffer.consume(length);
        if !buffer.rest_is_zero() {
            return ReadError::UndeclaredId(0);
        }
        if overwritten {
            if let Some(destination) = &self.plan.records[index].destination {
                self.tables[destination.table].writer.pop();
            }
            self.counts[index] -= 1;
            *offset -= length as u64;
        }
        ReadError::ZeroTail
    }

    /// Whether the last record ends in zeros that a whole one cannot have.
    ///
    /// Many whole records end in zeros. But Realm's ids have a tag in their last byte, and an
    /// item's last timestamp is neither 0 nor before its first.
    fn lost_its_end(&mut self, index: usize, bytes: &[u8]) -> bool {
        const TAGGED: [&str; 6] = ["fevent", "proc_id", "mem_id", "inst_uid", "result", "creator"];
        let record = &self.plan.records[index];
        let Ok(Some(length)) =
            record.measure(bytes, self.last.1 - ID_BYTES, self.dimensions, &mut self.offsets)
        else {
            return false;
        };
        let zeros_from = bytes[..length].iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1);
        let reached = |field: usize| self.offsets[field + 1] > zeros_from;
        let body = Body { bytes, offsets: &self.offsets };
        let mut fields = record.declaration.fields.iter().enumerate();
        let time = |integer: &Integer| body.integer(*integer) as i64;
        fields.any(|(index, field)| TAGGED.contains(&field.name.as_str()) && reached(index))
            || record.times.last().is_some_and(|last| {
                let too_early = record.times.iter().any(|other| time(other) > time(last));
                reached(last.field) && (too_early || time(last) == 0)
            })
    }

    fn finish(self, problem: Option<ReadError>, offset: u64) {
        let log = self.log;
        let names = self.plan.records.iter().map(|record| record.name.clone());
        log.repeated_usage = self.tables.iter().map(|table| table.repeats as u64).sum();
        for (pages, table) in log.tables.iter_mut().zip(self.tables) {
            *pages = table.writer.finish();
        }
        log.strings.share(self.common);
        log.strings.seal();
        log.file.records = self.counts.iter().sum();
        log.file.record_counts = names.zip(self.counts).collect();
        log.latest = Nanos::logged(self.latest);
        if let Some(problem) = problem {
            log.file.fail(problem, Some(offset));
        }
        if log.file.node.is_none() && log.file.records > 0 {
            // Without a MachineDesc, the node is where the file's work ran.
            let ran = log.rows::<Meta>().map(|meta| meta.proc_id);
            let ran = ran.chain(log.rows::<Task>().map(|task| task.proc_id));
            let first = ran.chain(log.rows::<ProcDesc>().map(|desc| desc.proc_id)).flatten().next();
            let node = first.map_or(NodeId(0), |processor| processor.node());
            (log.file.node, log.file.skipped) = (Some(node), !self.wanted.node(node));
        }
    }
}

/// Few records hold a new latest time, so the test for an unset or garbage one is left until then.
#[inline(always)]
fn latest_of(times: impl Iterator<Item = i64> + Clone, latest: i64) -> i64 {
    match times.clone().any(|time| time > latest) {
        true => times.filter(|&time| is_set(time)).fold(latest, i64::max),
        false => latest,
    }
}
