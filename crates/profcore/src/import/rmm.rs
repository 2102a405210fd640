//! RMM's allocation log: `Thread,Time,Action,Pointer,Size,Stream`.
//!
//! Each free is paired with the live allocation at its address, which gives one [`Allocation`]. RMM
//! logs an allocation after it succeeds and a free before it happens, so the order of the file is
//! the true one even where the threads' times disagree. A time that runs backwards is therefore
//! moved to just after the previous row's.
//!
//! A [`Failure`] needs the allocations that were live at it, and a log can have thousands of both.
//! So each allocation is written once, as a [`Block`] with the range of failures that it lived
//! through.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::text::cells::{self, Separator, described, misfit};
use super::text::{Clock, Context, Line, Reader, RecordWriter, timestamps};
use crate::model::{Bytes, Code, Nanos, TextKind};
use crate::storage::records::{Allocation, Block, Failure, TextMemory};

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Thread,
    Time,
    Action,
    Pointer,
    Size,
    Stream,
    Other,
}

/// The columns, in the order in which RMM writes them.
const COLUMNS: [(&str, Column); 6] = [
    ("thread", Column::Thread),
    ("time", Column::Time),
    ("action", Column::Action),
    ("pointer", Column::Pointer),
    ("size", Column::Size),
    ("stream", Column::Stream),
];

#[derive(PartialEq)]
struct Header {
    separator: Separator,
    columns: Vec<Column>,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Allocate,
    Free,
    Failure,
}

fn action(cell: &str) -> Option<Action> {
    let names = [
        ("allocate", Action::Allocate),
        ("free", Action::Free),
        ("deallocate", Action::Free),
        ("allocate failure", Action::Failure),
    ];
    let found = names.iter().find(|(name, _)| cell == *name || cell.eq_ignore_ascii_case(name));
    found.map(|&(_, action)| action)
}

/// An allocation that has not been freed yet.
struct Live {
    size: Bytes,
    start: Nanos,
    stream: u64,
    thread: u64,
    /// The row that the first [`Failure`] after it has, or will have.
    next_failure: u32,
}

#[derive(Default)]
pub struct Rmm {
    header: Option<Header>,
    /// The row of its [`TextMemory`], once the log has had a row.
    memory: Option<u32>,
    live: FxHashMap<u64, Live>,
    live_bytes: i128,
    latest: Option<Nanos>,
    /// The lowest address so far, and the end of the highest allocation.
    extent: Option<(u64, u64)>,
    /// The rows of its [`Failure`]s, if it has any.
    failures: Option<Range<u32>>,
    /// How many rows were read, and how many had an unknown action.
    rows: u64,
    unknown: u64,
    first_unknown: Option<String>,
}

/// The columns that a header names or, in a log that has lost its header, that a row implies.
fn header(line: &str) -> Option<Header> {
    let separator = cells::separator(line).filter(|separator| separator.count_in(line) >= 3)?;
    let cells = cells::split(line, separator);
    let column = |cell: &str| {
        let name = cell.rsplit([' ', ':']).next().unwrap_or(cell);
        let known = COLUMNS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known));
        known.map_or(Column::Other, |&(_, column)| column)
    };
    let columns: Vec<_> = cells.clone().map(column).collect();
    let needed = [Column::Time, Column::Action, Column::Pointer, Column::Size];
    if needed.iter().all(|column| columns.contains(column)) {
        return Some(Header { separator, columns });
    }
    let at =
        cells.clone().position(|cell| action(cell).is_some()).filter(|at| (1..=2).contains(at))?;
    timestamps::time_of_day(cells.clone().nth(at - 1)?)?;
    let columns = COLUMNS[2 - at..].iter().map(|&(_, column)| column).collect();
    (cells.count() == at + 4).then_some(Header { separator, columns })
}

/// Writes the memory that a log tells of, and returns its row. RMM puts the device in the file's
/// name.
fn write_memory(Context { stem, out, .. }: &mut Context) -> u32 {
    let device =
        stem.rsplit_once(".dev").and_then(|(_, rest)| rest.split('.').next()?.parse::<u32>().ok());
    let name = device.map_or("RMM".into(), |device| format!("RMM device {device}"));
    let id = format!("rmm:{}", device.unwrap_or(0));
    let (id, name, kind) = (out.intern(&id), out.intern(&name), out.intern(TextKind::Rmm.name()));
    let row = out.next_row::<TextMemory>();
    let clock = Clock::TimeOfDay as u32;
    out.push(TextMemory { id, name, subject: name, kind, clock, ..TextMemory::blank() });
    row
}

/// A row's cells, in the order of [`Column`].
type Cells<'a> = [&'a str; COLUMNS.len() + 1];

impl Reader for Rmm {
    fn offer(&mut self, line: Line, context: &mut Context) -> bool {
        let mut row = Cells::default();
        if let Some(Header { separator, columns }) = &self.header {
            for (&column, cell) in columns.iter().zip(cells::split(line.text, *separator)) {
                row[column as usize] = cell;
            }
        }
        if let Some(action) = action(row[Column::Action as usize]) {
            if let Err(fault) = self.read_row(action, &row, line, context) {
                context.out.skip(line, fault);
            }
        } else if let Some(new) = header(line.text).filter(|new| self.header.as_ref() != Some(new))
        {
            // The line may be a row that implied the columns, and must then be read with them.
            self.header = Some(new);
            self.offer(line, context);
        } else {
            return self.skip_unknown_action(&row, line, &mut context.out);
        }
        true
    }

    fn finish(mut self: Box<Self>, context: &mut Context) {
        let Some(memory) = self.memory else { return };
        context.found("rmm");
        // A few unknown actions are damaged rows. Many are a word that we do not know, perhaps for
        // a free, and leaving frees out would show a leak that is not there.
        if let Some(first) = self.first_unknown.take()
            && self.unknown > 2.max(self.rows / 20)
        {
            context.rejection = Some(format!(
                "{first}, and {} rows in all have an unknown one, so what is live cannot be told; \
                 the actions are allocate, free and allocate failure",
                self.unknown
            ));
        }
        let mut left: Vec<_> = self.live.drain().collect();
        left.sort_unstable_by_key(|(_, live)| live.start);
        for (address, live) in &left {
            self.close(memory, *address, live, None, &mut context.out);
        }
    }
}

impl Rmm {
    /// Reads a row with a known action, or says which of its cells is wrong.
    #[inline(always)]
    fn read_row(
        &mut self,
        action: Action,
        row: &Cells,
        line: Line,
        context: &mut Context,
    ) -> Result<(), String> {
        let &[thread, time, _, pointer, size, stream, _] = row;
        let time = timestamps::time_of_day(time)
            .or_else(|| Some(Clock::within_day(timestamps::timestamp(time)?.time)))
            .ok_or_else(|| misfit(time, "a time"))?;
        let address = cells::address(pointer).ok_or_else(|| misfit(pointer, "a pointer"))?;
        // A failed request can be of any size, as after an underflow.
        let most = if action == Action::Failure { (1 << 60) - 1 } else { u64::MAX };
        let size = cells::integer(size)
            .and_then(|count| cells::bytes(count.min(most), 1))
            .ok_or_else(|| misfit(size, "a size"))?;
        let has_stream =
            self.header.as_ref().is_some_and(|header| header.columns.contains(&Column::Stream));
        let stream = cells::address(stream)
            .or((!has_stream).then_some(0))
            .ok_or_else(|| misfit(stream, "a stream"))?;
        let thread = cells::integer(thread).unwrap_or(0);

        let earliest = self.latest.map_or(Nanos::ZERO, |latest| latest + Nanos::TICK);
        let start = Clock::after(time, self.latest).max(earliest);
        self.latest = Some(start);
        self.rows += 1;
        context.out.records += 1;
        let next_failure = context.out.next_row::<Failure>();
        let memory = *self.memory.get_or_insert_with(|| write_memory(context));
        let row = Live { size, start, stream, thread, next_failure };
        self.apply(memory, action, address, row, line, &mut context.out);
        Ok(())
    }

    /// Warns of `line` if it is a row in all but its action, and says whether it is one.
    fn skip_unknown_action(&mut self, row: &Cells, line: Line, out: &mut RecordWriter) -> bool {
        let &[thread, time, word, pointer, size, ..] = row;
        let (has_time, has_pointer) =
            (timestamps::timestamp(time).is_some(), pointer.starts_with("0x"));
        let is_row = has_time
            || has_pointer && cells::integer(size).is_some()
            || line.unterminated && cells::integer(thread).is_some();
        if !is_row {
            return false;
        }
        // A word between a time and a pointer is RMM's and no secret, so it may be quoted.
        let is_quotable = has_time
            && has_pointer
            && word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b' ');
        let word = if is_quotable {
            format!("{:?}", &word[..word.len().min(40)])
        } else {
            described(word)
        };
        if has_pointer {
            self.unknown += 1;
            let first = || format!("line {} has {word} for an action", line.number);
            self.first_unknown.get_or_insert_with(first);
        }
        out.skip(line, format_args!("{word} for an action"));
        true
    }

    /// Updates the live allocations with one row.
    fn apply(
        &mut self,
        memory: u32,
        action: Action,
        address: u64,
        row: Live,
        line: Line,
        out: &mut RecordWriter,
    ) {
        let now = Some(row.start);
        match action {
            Action::Failure => {
                let (low, high) = self.extent.unwrap_or_default();
                let held = Some(Bytes(self.live_bytes.min(1 << 60) as i64));
                out.push(Failure {
                    memory: Some(memory),
                    time: now,
                    requested: Some(row.size),
                    held,
                    low,
                    high,
                    ..Failure::at(line.number)
                });
                let first = self.failures.as_ref().map_or(row.next_failure, |rows| rows.start);
                self.failures = Some(first..row.next_failure + 1);
            }
            _ if address == 0 => {}
            Action::Allocate => {
                let (low, high) = self.extent.unwrap_or((address, address));
                self.extent =
                    Some((low.min(address), high.max(address.saturating_add(row.size.0 as u64))));
                self.live_bytes += i128::from(row.size);
                if let Some(earlier) = self.live.insert(address, row) {
                    out.warn(Code::MissingFree, line, format_args!("allocates {address:#x} again"));
                    self.close(memory, address, &earlier, now, out);
                }
            }
            Action::Free => match self.live.remove(&address) {
                Some(live) => self.close(memory, address, &live, now, out),
                None => {
                    out.warn(Code::UnmatchedFree, line, format_args!("frees {address:#x}"));
                    // It was made before the log began, and so before every failure.
                    if let Some(rows) = &self.failures {
                        self.block(address, &Live { next_failure: rows.start, ..row }, out);
                    }
                }
            },
        }
    }

    /// Writes an allocation that was freed at `stop`, or never.
    fn close(
        &mut self,
        memory: u32,
        address: u64,
        live: &Live,
        stop: Option<Nanos>,
        out: &mut RecordWriter,
    ) {
        let &Live { size, start, stream, thread, .. } = live;
        self.live_bytes -= i128::from(size);
        let (size, start) = (Some(size), Some(start));
        out.push(Allocation { memory, address, size, start, stop, stream, thread });
        self.block(address, live, out);
    }

    /// Notes that an allocation was in the way of the failures since it was made.
    fn block(
        &self,
        address: u64,
        &Live { size, stream, next_failure, .. }: &Live,
        out: &mut RecordWriter,
    ) {
        if let Some(rows) = self.failures.as_ref().filter(|rows| next_failure < rows.end) {
            let (first, end) = (next_failure, rows.end);
            out.push(Block { first, end, address, size: Some(size), stream, ..Block::blank() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::text::testing::{memories, read, read_as, warnings};
    use crate::import::text::timestamps::SECOND;
    use crate::storage::NodeLog;

    fn log(rows: &str) -> NodeLog {
        read(&format!("Thread,Time,Action,Pointer,Size,Stream\n{rows}"))
    }

    fn lifetimes(log: &NodeLog) -> Vec<(u64, Option<Nanos>, Option<Nanos>)> {
        log.rows::<Allocation>().map(|row| (row.address, row.start, row.stop)).collect()
    }

    #[test]
    fn columns_may_come_in_any_order() {
        let row = read("size;note;action;time;pointer\n64;x;allocate;00:00:01;0x10\n")
            .row::<Allocation>(0);
        assert_eq!(
            (row.address, row.size, row.start, row.stop),
            (16, Some(Bytes(64)), Some(SECOND), None)
        );
    }

    #[test]
    fn file_order_wins_over_the_clock() {
        let log = log("1,00:00:02,allocate,0x10,8,0\n2,00:00:01,free,0x10,8,0\n");
        assert_eq!(lifetimes(&log), [(16, Some(2 * SECOND), Some(2 * SECOND + Nanos::TICK))]);
    }

    #[test]
    fn address_allocated_again_ends_the_earlier_allocation() {
        let log = log("1,00:00:01,allocate,0x10,8,0\n1,00:00:02,allocate,0x10,8,0\n");
        assert_eq!(
            lifetimes(&log),
            [(16, Some(SECOND), Some(2 * SECOND)), (16, Some(2 * SECOND), None)]
        );
        assert_eq!(warnings(&log), [("missing_free", "line 3 allocates 0x10 again")]);
    }

    #[test]
    fn failure_is_blocked_only_by_what_was_made_before_it() {
        let log = log("1,00:00:01,allocate,0x10,8,0\n\
        1,00:00:02,allocate failure,(nil),99,0\n\
        1,00:00:03,allocate,0x20,8,0\n\
        1,00:00:04,free,0x30,8,0\n");
        let failure = log.row::<Failure>(0);
        assert_eq!((failure.requested, failure.held), (Some(Bytes(99)), Some(Bytes(8))));
        let blocks: Vec<_> =
            log.rows::<Block>().map(|row| (row.address, row.first..row.end)).collect();
        assert_eq!(blocks, [(0x30, 0..1), (0x10, 0..1)]);
    }

    #[test]
    fn deallocate_is_a_free() {
        let log = log("1,00:00:01,allocate,0x10,8,0\n1,00:00:02,deallocate,0x10,8,0\n");
        assert_eq!(lifetimes(&log), [(16, Some(SECOND), Some(2 * SECOND))]);
    }

    #[test]
    fn unknown_action_is_named_and_many_refuse_the_log() {
        let pair = "1,00:00:01,allocate,0x10,8,0\n1,00:00:02,release,0x10,8,0\n";
        assert_eq!(
            warnings(&log(pair)),
            [("skipped_line", "line 3 has \"release\" for an action")]
        );
        let refusal = read_as("", &pair.repeat(3)).err().unwrap();
        assert!(refusal.contains("line 2 has \"release\" for an action, and 3 rows"), "{refusal}");
    }

    #[test]
    fn cut_last_row_is_skipped() {
        let log = log("1,00:00:01,allocate,0x10,8,0\n1,00:00:02,allocate,0x20,8");
        assert_eq!(
            (log.file.records, warnings(&log)),
            (1, vec![("skipped_line", "line 3 is cut short")])
        );
    }

    #[test]
    fn device_comes_from_the_file_name() {
        let row = &b"1,00:00:01,allocate,0x10,8,0\n"[..];
        let log = crate::import::registry::read("a.dev1/log.dev3.csv.gz", row, &Default::default());
        assert_eq!(memories(&log.unwrap().unwrap()), [("rmm:3", "RMM device 3")]);
    }
}
