//! Runs a [`Plan`] over the bytes after the header.
//!
//! A record is a 4-byte id and packed fields, with no length or checksum. So the decoder cannot
//! step over damage: it keeps what came before, and says where it stopped.
//!
//! For the same reason only one thread can find the records, and that thread should do little else.
//! It stores the few records that have texts or points. Of the others it only notes where they lie,
//! as [`RecordRun`]s, and leaves them to the [`packer`]. With cores to spare, other threads pack
//! one megabyte of a plain file while this one scans the next.

use std::ops::Range;

use super::packer::{self, Chunk, Packer, RecordRun, RecordRuns};
use super::plan::{
    Derived, Destination, FixedLayout, ID_BYTES, Integer, Plan, excess_bits, read_integer, word,
};
use super::plan_cache::Compiled;
use crate::import::own_line;
use crate::import::stream::buffer::Buffer;
use crate::model::{CommonTexts, Nanos, NodeId, Sym, is_set};
use crate::storage::records::{Kind, Machine, MaxDim, Meta, ProcDesc, SPECS, Task};
use crate::storage::{LoadContext, NodeLog, ReadError, RecordFilter, Row, limits};

/// How many buffers other threads are given at a time. One is too little to wake a thread for.
const BATCH: usize = 4;

/// Why decoding ended before the bytes did.
enum Stop {
    Damage(ReadError),
    /// The file is not worth keeping at all.
    Refused(ReadError),
    /// Zeros stand where an id should.
    Zeros,
    /// The file is of a node that the user left out.
    OtherNode,
}

impl From<ReadError> for Stop {
    fn from(error: ReadError) -> Self {
        Self::Damage(error)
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
        read_integer(self.bytes, self.offsets[integer.field], integer.excess_bits, integer.signed)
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
    filter: &'a RecordFilter,
    load: &'a LoadContext,
    log: &'a mut NodeLog,
    /// The tables that the decoder fills itself, which are those that are not numeric.
    tables: Vec<Packer>,
    /// How many records each table has had.
    arrivals: Vec<u64>,
    common: CommonTexts,
    /// How many records of each declaration it has had.
    counts: Vec<u64>,
    /// The latest valid timestamp so far, or else the lowest number.
    latest: i64,
    dimensions: Option<usize>,
    /// The bytes of the budget that this file has taken.
    held: u64,
    /// The field offsets of the last record that was measured.
    offsets: Vec<usize>,
    /// The last record stays in the buffer, so that it can be taken back if zeros turn out to have
    /// overwritten its end.
    last: LastRecord,
}

#[derive(Clone, Copy, Default)]
struct LastRecord {
    /// Its position in the plan.
    index: usize,
    /// Its length with the id, or 0 before the first record.
    length: usize,
}

/// Decodes every record that `buffer` has left into `log`. A file that is not compressed may be
/// `split` with other threads.
pub fn records(
    header: &Compiled,
    buffer: &mut Buffer,
    filter: &RecordFilter,
    load: &LoadContext,
    split: bool,
    log: &mut NodeLog,
) {
    (log.file.format, log.file.build) = (header.format, header.build.clone());
    let plan = match &header.plan {
        Ok(plan) => plan,
        Err(error) => return log.file.fail(error.clone(), None),
    };
    let mut decoder = Decoder {
        plan,
        filter,
        load,
        log,
        tables: Packer::all(load),
        arrivals: vec![0; SPECS.len()],
        common: CommonTexts::default(),
        counts: vec![0; plan.records.len()],
        latest: i64::MIN,
        dimensions: None,
        held: 0,
        offsets: Vec::new(),
        last: LastRecord::default(),
    };
    let mut packers = Packer::all(load);
    let stop = decoder.decode(buffer, &mut packers, split);
    for (table, packer) in
        packers.into_iter().enumerate().filter(|&(table, _)| plan.is_numeric[table])
    {
        decoder.tables[table] = packer;
    }
    let mut offset = buffer.offset() + decoder.last.length as u64;
    let error = match stop {
        Ok(()) => decoder.diagnose_end(buffer),
        Err(Stop::Damage(error)) => Some(error),
        Err(Stop::Zeros) => Some(decoder.diagnose_zeros(buffer, &mut offset)),
        Err(Stop::OtherNode) => {
            decoder.log.file.skipped = true;
            None
        }
        Err(Stop::Refused(error)) => {
            load.release(decoder.held);
            *log = NodeLog::new(&log.file.path);
            return log.file.fail(error, None);
        }
    };
    decoder.finish(error, offset);
}

impl Decoder<'_> {
    /// Scans and packs one buffer after another, until the bytes end.
    fn decode(
        &mut self,
        buffer: &mut Buffer,
        packers: &mut [Packer],
        split: bool,
    ) -> Result<(), Stop> {
        let mut runs = RecordRuns::new();
        loop {
            let outcome = self.scan(buffer, &mut runs);
            packers.iter_mut().for_each(|packer| packer.pack(self.plan, buffer.whole().0, &runs));
            outcome?;
            self.charge_budget(packers);
            let (compressed, records) = (buffer.source.bytes_in(), || self.rows(packers));
            if let Some(error) = limits::excess_inflation(compressed, buffer.offset(), records) {
                return Err(Stop::Refused(error));
            } else if split {
                return self.decode_split(buffer, packers);
            } else if !self.refill(buffer) {
                return Ok(());
            }
        }
    }

    /// Reads and scans each batch while other threads pack the one before it.
    fn decode_split(&mut self, buffer: &mut Buffer, packers: &mut [Packer]) -> Result<(), Stop> {
        let (plan, mut scanned, mut next) = (self.plan, Vec::new(), Vec::new());
        let mut more = self.scan_batch(buffer, &mut scanned);
        while !scanned.is_empty() {
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| packer::pack_in_parallel(packers, plan, &scanned));
                match more {
                    Ok(()) => more = self.scan_batch(buffer, &mut next),
                    Err(_) => next.clear(),
                }
            });
            self.charge_budget(packers);
            std::mem::swap(&mut scanned, &mut next);
        }
        more
    }

    /// Replaces `batch` with the next buffers, of which there are none at the end.
    fn scan_batch(&mut self, buffer: &mut Buffer, batch: &mut Vec<Chunk>) -> Result<(), Stop> {
        let mut spare = std::mem::take(batch);
        while batch.len() < BATCH && self.refill(buffer) {
            let mut chunk = spare.pop().unwrap_or_default();
            let outcome = self.scan(buffer, &mut chunk.runs);
            buffer.hand_over(&mut chunk.bytes);
            batch.push(chunk);
            outcome?;
        }
        Ok(())
    }

    fn refill(&self, buffer: &mut Buffer) -> bool {
        !self.load.is_cancelled() && buffer.refill()
    }

    /// Charges the memory budget with what the records have grown by.
    fn charge_budget(&mut self, packers: &[Packer]) {
        let tables: usize = self.tables.iter().chain(packers).map(Packer::heap_bytes).sum();
        let texts = self.log.strings.heap_bytes() + self.common.heap_bytes();
        let points = size_of_val(&self.log.coordinates[..]);
        // Linking takes a few bytes for every row, even for one that packs into none.
        let size = self.held.max((tables + texts + points + 4 * self.rows(packers)) as u64);
        self.load.hold(size - std::mem::replace(&mut self.held, size));
    }

    fn rows(&self, packers: &[Packer]) -> usize {
        self.tables.iter().chain(packers).map(|table| table.writer.rows()).sum()
    }

    /// Goes through the records that lie wholly in `buffer`, and consumes all but the last.
    fn scan(&mut self, buffer: &mut Buffer, runs: &mut RecordRuns) -> Result<(), Stop> {
        runs.resize_with(SPECS.len(), Vec::new);
        runs.iter_mut().for_each(Vec::clear);
        let (bytes, Range { start, end }) = buffer.whole();
        let mut left = start + self.last.length..end;
        let outcome = self.whole_records(bytes, &mut left, runs);
        buffer.consume(left.start - self.last.length - start);
        outcome
    }

    /// Decodes the records in `bytes[left]`, and moves `left` past those that are whole.
    fn whole_records(
        &mut self,
        bytes: &[u8],
        left: &mut Range<usize>,
        runs: &mut RecordRuns,
    ) -> Result<(), Stop> {
        let plan = self.plan;
        while let Some(&id) = bytes[left.clone()].first_chunk() {
            let id = u32::from_le_bytes(id);
            let Some(index) = plan.position(id) else {
                return Err(if id == 0 { Stop::Zeros } else { ReadError::UndeclaredId(id).into() });
            };
            let (record, at) = (&plan.records[index], left.start);
            let mut run = RecordRun { record: index, at, stride: 0, count: 0, derived: 0 };
            if let Some(layout) = &record.fixed_layout {
                run.stride = layout.stride;
                run.count = self.scan_fixed(id, layout, &bytes[at..left.end + Buffer::SLACK]);
                if let Some(Destination { derived, .. }) = &record.destination {
                    run.derived = self.derive_first(derived, Body { bytes, offsets: &[] });
                }
            } else {
                let mut offsets = std::mem::take(&mut self.offsets);
                let (bytes, available) = (&bytes[at + ID_BYTES..], left.len() - ID_BYTES);
                if let Some(length) =
                    record.measure(bytes, available, self.dimensions, &mut offsets)?
                {
                    (run.stride, run.count) = (ID_BYTES + length, 1);
                    self.keep(&mut run, Body { bytes, offsets: &offsets })?;
                }
                self.offsets = offsets;
            }
            if run.count == 0 {
                break;
            }
            if let Some(Destination { table, .. }) = record.destination {
                self.arrivals[table] += run.count as u64;
                if plan.is_numeric[table] {
                    runs[table].push(run);
                }
            }
            self.counts[index] += run.count as u64;
            self.last = LastRecord { index, length: run.stride };
            left.start += run.count * run.stride;
        }
        Ok(())
    }

    /// Counts the whole records of `id` that `padded` starts with, and notes their times.
    #[inline(always)]
    fn scan_fixed(&mut self, id: u32, layout: &FixedLayout, mut padded: &[u8]) -> usize {
        let (mut count, mut latest) = (0, self.latest);
        while let Some(window) = padded.first_chunk()
            && word(window, 0) as u32 == id
            && let Some(rest) =
                padded.get(layout.stride..).filter(|rest| rest.len() >= Buffer::SLACK)
        {
            let times = layout.times.iter().map(|&at| word(window, at) as i64);
            latest = latest_of(times, latest);
            (count, padded) = (count + 1, rest);
        }
        self.latest = latest;
        count
    }

    /// Notes the times of a measured record, and stores it unless the packer will.
    #[inline(always)]
    fn keep(&mut self, run: &mut RecordRun, body: Body) -> Result<(), Stop> {
        let record = &self.plan.records[run.record];
        let times = record.times.iter().map(|&time| body.integer(time) as i64);
        self.latest = latest_of(times, self.latest);
        let Some(Destination { table, template, integers, derived, .. }) = &record.destination
        else {
            return Ok(());
        };
        if self.plan.is_numeric[*table] {
            run.derived = self.derive_first(derived, body);
            return Ok(());
        }
        let mut row = *template;
        integers.iter().for_each(|&(column, integer)| row[column] = body.integer(integer));
        derived.iter().for_each(|&(column, derived)| row[column] = self.derive(derived, body));
        self.tables[*table].writer.push(&row);
        self.tables[*table].drop_repeat();
        self.apply_settings(*table, |column| row[column])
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
            Derived::OwnBacktrace { field } => {
                let has_line = own_line(body.field(field)).is_some();
                if has_line { body.text(field, |text| self.log.strings.intern(text)) } else { 0 }
            }
            Derived::Coordinates { field, width } => {
                let pool = &mut self.log.coordinates;
                let handle = pool.len() as u64;
                let offsets = (body.offsets[field]..body.offsets[field + 1]).step_by(width);
                pool.push(offsets.len() as i64);
                pool.extend(
                    offsets.map(|at| read_integer(body.bytes, at, excess_bits(width), true) as i64),
                );
                handle
            }
        }
    }

    /// Acts on the row just stored, if it gives the number of dimensions or the file's node.
    fn apply_settings(&mut self, table: usize, column: impl Fn(usize) -> u64) -> Result<(), Stop> {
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
            // A lone node may be one rank of a job, and gets its number only when it is linked.
            if num_nodes > 1 && !self.filter.node(NodeId(node_id as u32)) {
                return Err(Stop::OtherNode);
            }
        }
        Ok(())
    }

    /// What is wrong, if anything, now that the bytes have run out.
    fn diagnose_end(&self, buffer: &mut Buffer) -> Option<ReadError> {
        let damage = buffer.source.take_damage();
        let rest = &buffer.bytes()[self.last.length..];
        let record = rest.first_chunk().and_then(|id| self.plan.position(u32::from_le_bytes(*id)));
        damage.or(match (rest, record) {
            ([], _) => (self.last.length == 0).then_some(ReadError::NoRecords),
            (_, Some(index)) => {
                Some(ReadError::CutRecord(self.plan.records[index].declaration.name.clone()))
            }
            (_, None) => Some(ReadError::CutRecord("in its id".into())),
        })
    }

    /// What is wrong with a file that has 0 for an id. A crash can leave a file's tail filled with
    /// zeros, and if those began inside the last record, that record is taken back.
    fn diagnose_zeros(&mut self, buffer: &mut Buffer, offset: &mut u64) -> ReadError {
        let LastRecord { index, length } = self.last;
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
            record.measure(bytes, self.last.length - ID_BYTES, self.dimensions, &mut self.offsets)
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

    fn finish(self, error: Option<ReadError>, offset: u64) {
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
        if let Some(error) = error {
            log.file.fail(error, Some(offset));
        }
        if log.file.node.is_none() && log.file.records > 0 {
            // Without a MachineDesc, the node is where the file's work ran.
            let ran = log.rows::<Meta>().map(|meta| meta.proc_id);
            let ran = ran.chain(log.rows::<Task>().map(|task| task.proc_id));
            let first = ran.chain(log.rows::<ProcDesc>().map(|desc| desc.proc_id)).flatten().next();
            let node = first.map_or(NodeId(0), |processor| processor.node());
            (log.file.node, log.file.skipped) = (Some(node), !self.filter.node(node));
        }
    }
}

/// The latest valid one of `times` and `latest`. Few records raise it, so validity is tested last.
#[inline(always)]
fn latest_of(times: impl Iterator<Item = i64> + Clone, latest: i64) -> i64 {
    match times.clone().any(|time| time > latest) {
        true => times.filter(|&time| is_set(time)).fold(latest, i64::max),
        false => latest,
    }
}
