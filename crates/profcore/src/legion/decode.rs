//! The record loop: runs a [`Plan`] over the bytes after the header.
//!
//! A record is a 4-byte id and packed fields, with no length or checksum. So the loop cannot
//! step over damage: it keeps what came before, and says where it stopped.

use rustc_hash::FxHashSet;

use super::buffer::Buffer;
use super::header::Header;
use super::plan::{Derived, Destination, Integer, Plan, RecordPlan, excess_bits, load};
use crate::model::{Nanos, NodeId, is_set};
use crate::store::records::{Kind, Machine, MaxDim, Meta, ProcDesc, SPECS, Task, Usage};
use crate::store::{Control, NodeLog, PageWriter, Problem, RawRow, Row, Wanted, limits};

const ID_BYTES: usize = 4;

/// Why the loop ended before the bytes did.
enum Stop {
    Damage(Problem),
    /// The file is not worth keeping at all.
    Refused(Problem),
    /// Zeros stand where an id should.
    Zeros,
    OtherNode,
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Damage(problem)
    }
}

/// The bytes of one record after its id, and at least 8 more.
#[derive(Clone, Copy)]
struct Body<'a> {
    bytes: &'a [u8],
    /// Where each field starts, then the end; empty if the plan's own offsets hold.
    offsets: &'a [usize],
}

impl<'a> Body<'a> {
    #[inline(always)]
    fn integer(self, integer: Integer) -> u64 {
        let offset = self.offsets.get(integer.field).copied().unwrap_or(integer.offset);
        load(self.bytes, offset, integer.excess_bits, integer.signed)
    }

    fn field(self, field: usize) -> &'a [u8] {
        &self.bytes[self.offsets[field]..self.offsets[field + 1]]
    }
}

struct Decoder<'a> {
    plan: &'a Plan,
    wanted: &'a Wanted,
    log: &'a mut NodeLog,
    tables: Vec<PageWriter>,
    /// The fingerprints of the timed usage records so far.
    usages: FxHashSet<u64>,
    counts: Vec<u64>,
    /// The latest valid timestamp so far.
    latest: Option<Nanos>,
    dimensions: Option<usize>,
    /// The field offsets of the last record of variable length.
    offsets: Vec<usize>,
    /// The last record's position in the plan, and its length. It stays in the buffer, so that
    /// it can be taken back if zeros turn out to have overwritten its end.
    last: (usize, usize),
}

/// Decodes every record that `buffer` has left into `log`.
pub fn records(
    header: Header,
    buffer: &mut Buffer,
    wanted: &Wanted,
    control: &Control,
    log: &mut NodeLog,
) {
    (log.file.format, log.file.build) = (header.format, header.build.clone());
    let plan = match Plan::compile(header, wanted) {
        Ok(plan) => plan,
        Err(problem) => return log.file.fail(problem, None),
    };
    let mut decoder = Decoder {
        plan: &plan,
        wanted,
        log,
        tables: SPECS
            .iter()
            .map(|spec| PageWriter::new(spec.fields.len(), control.spill()))
            .collect(),
        usages: FxHashSet::default(),
        counts: vec![0; plan.records.len()],
        latest: None,
        dimensions: None,
        offsets: Vec::new(),
        last: (0, 0),
    };
    let mut held = 0;
    let stop = decoder.run(buffer, control, &mut held);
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
            control.release(held);
            *log = NodeLog::new(&log.file.path);
            return log.file.fail(problem, None);
        }
    };
    decoder.finish(problem, offset);
}

impl Decoder<'_> {
    fn run(&mut self, buffer: &mut Buffer, control: &Control, held: &mut u64) -> Result<(), Stop> {
        loop {
            let mut position = self.last.1;
            let outcome = self.whole_records(buffer.padded(), buffer.bytes().len(), &mut position);
            buffer.consume(position - self.last.1);
            outcome?;
            let size = self.heap_bytes().max(*held);
            control.hold(size - std::mem::replace(held, size));
            let inflation = buffer.offset() / buffer.source.bytes_in().max(1);
            if inflation > limits::INFLATION && self.rows() > limits::INFLATION_GRACE_RECORDS {
                let problem = Problem::limit("compression ratio", limits::INFLATION, "to 1");
                return Err(Stop::Refused(problem));
            }
            if control.is_cancelled() || !buffer.refill() {
                return Ok(());
            }
        }
    }

    fn heap_bytes(&self) -> u64 {
        let tables: usize = self.tables.iter().map(PageWriter::heap_bytes).sum();
        let pools = self.log.strings.heap_bytes() + size_of_val(&self.log.coordinates[..]);
        // Linking takes a few bytes for every row, even for one that packs into none.
        (tables + pools + 4 * self.rows() + 16 * self.usages.len()) as u64
    }

    fn rows(&self) -> usize {
        self.tables.iter().map(PageWriter::rows).sum()
    }

    /// Decodes the records that lie wholly in `padded[*position..end]`.
    fn whole_records(
        &mut self,
        padded: &[u8],
        end: usize,
        position: &mut usize,
    ) -> Result<(), Stop> {
        let plan = self.plan;
        while let Some(id) = padded[*position..end].first_chunk() {
            let id = u32::from_le_bytes(*id);
            let Some(index) = plan.position(id) else {
                return Err(if id == 0 { Stop::Zeros } else { Problem::UndeclaredId(id).into() });
            };
            let record = &plan.records[index];
            let start = *position + ID_BYTES;
            let bytes = &padded[start..];
            let length = match record.fixed {
                Some(length) if length <= end - start => {
                    self.keep(record, Body { bytes, offsets: &[] });
                    length
                }
                Some(_) => break,
                None => {
                    let Some(length) =
                        record.measure(bytes, end - start, self.dimensions, &mut self.offsets)?
                    else {
                        break;
                    };
                    let offsets = std::mem::take(&mut self.offsets);
                    self.keep(record, Body { bytes, offsets: &offsets });
                    self.offsets = offsets;
                    length
                }
            };
            if record.inspected {
                self.inspect(record)?;
            }
            self.counts[index] += 1;
            self.last = (index, ID_BYTES + length);
            *position = start + length;
        }
        Ok(())
    }

    #[inline(always)]
    fn keep(&mut self, record: &RecordPlan, body: Body) {
        for time in &record.times {
            // An unset or garbage time is rare, and the test for one is left until it would matter.
            let time = body.integer(*time) as i64;
            if Some(Nanos(time)) > self.latest && is_set(time) {
                self.latest = Some(Nanos(time));
            }
        }
        let Some(Destination { table, template, integers, derived }) = &record.destination else {
            return;
        };
        let row = self.tables[*table].push(template);
        for &(column, integer) in integers {
            row[column % row.len()] = body.integer(integer);
        }
        for &(column, derived) in derived {
            let value = self.derive(derived, body);
            self.tables[*table].last().into_iter().for_each(|row| row[column] = value);
        }
    }

    fn derive(&mut self, derived: Derived, body: Body) -> u64 {
        match derived {
            Derived::RowsOf(table) => self.tables[table].rows() as u64,
            Derived::Optional { integer, absent } => match body.field(integer.field) {
                [] => absent,
                _ => body.integer(integer),
            },
            Derived::Text { field } => match body.field(field) {
                [] | [_] => 0,
                [text @ .., _] => match str::from_utf8(text) {
                    Ok(text) => self.log.strings.intern(text).bits(),
                    Err(_) => self.log.strings.intern(&String::from_utf8_lossy(text)).bits(),
                },
            },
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
    fn inspect(&mut self, record: &RecordPlan) -> Result<(), Stop> {
        let Some(Destination { table, .. }) = record.destination else { return Ok(()) };
        let log = &mut *self.log;
        let Some(&mut row) = self.tables[table].last() else { return Ok(()) };
        let column = |column: usize| row[column];
        if table == Kind::Usage as usize {
            // One faulty runtime repeats records, under some flags without end.
            if Usage::from_columns(column).mode.is_some() && !self.usages.insert(fingerprint(&row))
            {
                self.tables[table].pop();
                log.repeated_usage += 1;
            }
        } else if table == Kind::MaxDim as usize {
            let MaxDim { max_dim } = Row::from_columns(column);
            if max_dim > limits::DIMENSIONS {
                return Err(Problem::limit("point", limits::DIMENSIONS, "dimensions").into());
            }
            self.dimensions = Some(max_dim as usize);
        } else if self.tables[table].rows() == 1 {
            let Machine { node_id, num_nodes, version, .. } = Row::from_columns(column);
            if num_nodes > limits::NODES {
                return Err(Stop::Refused(Problem::limit("run", limits::NODES, "nodes")));
            } else if node_id >= num_nodes {
                return Err(Stop::Refused(Problem::BadNode(node_id, num_nodes)));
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
    fn unfinished(&self, buffer: &mut Buffer) -> Option<Problem> {
        let damage = buffer.source.take_damage();
        let rest = &buffer.bytes()[self.last.1..];
        let record = rest.first_chunk().and_then(|id| self.plan.position(u32::from_le_bytes(*id)));
        damage.or(match (rest, record) {
            ([], _) => (self.last.1 == 0).then_some(Problem::NoRecords),
            (_, Some(index)) => {
                Some(Problem::CutRecord(self.plan.records[index].declaration.name.clone()))
            }
            (_, None) => Some(Problem::CutRecord("in its id".into())),
        })
    }

    /// Tells a zeroed tail from a stray id of 0, and takes back a record that the zeros began in.
    fn zeros(&mut self, buffer: &mut Buffer, offset: &mut u64) -> Problem {
        let (index, length) = self.last;
        let overwritten = length > 0 && self.lost_its_end(index, &buffer.padded()[ID_BYTES..]);
        buffer.consume(length);
        if !buffer.rest_is_zero() {
            return Problem::UndeclaredId(0);
        }
        if overwritten {
            if let Some(destination) = &self.plan.records[index].destination {
                self.tables[destination.table].pop();
            }
            self.counts[index] -= 1;
            *offset -= length as u64;
        }
        Problem::ZeroTail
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

    fn finish(self, problem: Option<Problem>, offset: u64) {
        let log = self.log;
        let names = self.plan.records.iter().map(|record| record.declaration.name.clone());
        log.tables = self.tables.into_iter().map(PageWriter::finish).collect();
        log.strings.seal();
        log.file.records = self.counts.iter().sum();
        log.file.record_counts = names.zip(self.counts).collect();
        log.latest = self.latest;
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

/// 64 well-mixed bits: two of a billion different rows share them once in 37 such logs.
fn fingerprint(row: &RawRow) -> u64 {
    row.as_chunks().0.iter().fold(0, |state, &[a, b]| {
        let wide = u128::from(state ^ a ^ 0x9e37_79b9_7f4a_7c15) * 0xd6e8_feb8_6659_fd93;
        let wide = u128::from(wide as u64 ^ (wide >> 64) as u64 ^ b) * 0xa076_1d64_78bd_642f;
        wide as u64 ^ (wide >> 64) as u64
    })
}
