//! RMM's allocation log: `Thread,Time,Action,Pointer,Size,Stream`.
//!
//! An allocation is logged after it succeeds and a free before it happens, so the order of the
//! file is the true one. Each row's time is moved to just after the previous row's if need be.

use rustc_hash::FxHashMap;

use super::cells::{self, quoted};
use super::clock::{self, Clock};
use super::lines::Line;
use super::sheet::Sheet;
use crate::model::{Bytes, Code, Nanos};
use crate::read::records::{Allocation, Block, Failure, TextMemory};

const COLUMNS: [&str; 6] = ["thread", "time", "action", "pointer", "size", "stream"];
const IGNORED: usize = COLUMNS.len();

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
        ("allocate failure", Action::Failure),
    ];
    names
        .into_iter()
        .find(|(name, _)| cell == *name || cell.eq_ignore_ascii_case(name))
        .map(|(_, action)| action)
}

struct Live {
    size: Bytes,
    start: Nanos,
    stream: u64,
    thread: u64,
    /// How many failures came before it.
    failures: u32,
}

#[derive(Default)]
pub struct Rmm {
    /// The separator, and for each cell its place in `COLUMNS`.
    header: Option<(u8, Vec<usize>)>,
    live: FxHashMap<u64, Live>,
    live_bytes: i128,
    latest: Option<Nanos>,
    /// The lowest address so far, and the end of the highest allocation.
    extent: Option<(u64, u64)>,
    failures: u32,
}

/// The columns that a header names or, in a log that has lost its header, that a row implies.
fn header(line: &str) -> Option<(u8, Vec<usize>)> {
    let separator = cells::separator(line)?;
    let cells = cells::split(line, separator);
    let place = |cell: &str| {
        let name = cell.rsplit([' ', ':']).next().unwrap_or(cell);
        COLUMNS.iter().position(|column| name.eq_ignore_ascii_case(column)).unwrap_or(IGNORED)
    };
    let places: Vec<_> = cells.clone().map(place).collect();
    if (1..5).all(|needed| places.contains(&needed)) {
        return Some((separator, places));
    }
    let at =
        cells.clone().position(|cell| action(cell).is_some()).filter(|at| (1..=2).contains(at))?;
    clock::time_of_day(cells.clone().nth(at - 1)?)?;
    (cells.count() == at + 4).then(|| (separator, (2 - at..IGNORED).collect()))
}

impl Rmm {
    pub fn take(&mut self, line: Line, sheet: &mut Sheet) -> bool {
        let mut row = [""; IGNORED + 1];
        if let Some((separator, places)) = &self.header {
            places
                .iter()
                .zip(cells::split(line.text, *separator))
                .for_each(|(&place, cell)| row[place] = cell);
        }
        let [thread, time, word, pointer, size, stream, _] = row;
        let Some(action) = action(word) else {
            if let Some(new) = header(line.text).filter(|new| self.header.as_ref() != Some(new)) {
                self.header = Some(new);
                self.take(line, sheet);
                return true;
            }
            let is_row =
                clock::time_of_day(time).is_some() || line.open && cells::integer(thread).is_some();
            if is_row {
                sheet.skip(line, format_args!("{} for an action", quoted(word)));
            }
            return is_row;
        };
        let of_day =
            clock::time_of_day(time).or_else(|| Some(clock::stamp(time)?.1.rem_euclid(Clock::DAY)));
        // A refused request can be of any size, as after an underflow.
        let most = if action == Action::Failure { (1 << 60) - 1 } else { u64::MAX };
        let bytes = cells::integer(size).and_then(|count| cells::bytes(count.min(most), 1));
        let has_stream = self.header.as_ref().is_some_and(|(_, places)| places.contains(&5));
        match (of_day, cells::address(pointer), bytes, cells::address(stream)) {
            (None, ..) => sheet.skip(line, format_args!("{} for a time", quoted(time))),
            (_, None, ..) => sheet.skip(line, format_args!("{} for a pointer", quoted(pointer))),
            (_, _, None, _) => sheet.skip(line, format_args!("{} for a size", quoted(size))),
            (.., None) if has_stream => {
                sheet.skip(line, format_args!("{} for a stream", quoted(stream)))
            }
            (Some(time), Some(address), Some(size), stream) => {
                let start =
                    Clock::after(time, self.latest).max(self.latest.map_or(0, |latest| latest + 1));
                let (stream, thread) = (stream.unwrap_or(0), cells::integer(thread).unwrap_or(0));
                self.latest = Some(start);
                sheet.records += 1;
                self.apply(
                    action,
                    address,
                    Live { size, start, stream, thread, failures: self.failures },
                    line,
                    sheet,
                );
            }
        }
        true
    }

    fn apply(&mut self, action: Action, address: u64, row: Live, line: Line, sheet: &mut Sheet) {
        let now = Some(row.start);
        match action {
            Action::Failure => {
                let (low, high) = self.extent.unwrap_or_default();
                let held = Some(self.live_bytes.min(1 << 60) as Bytes);
                sheet.push(Failure {
                    memory: Some(0),
                    time: now,
                    requested: Some(row.size),
                    held,
                    low,
                    high,
                    ..Failure::at(line.number)
                });
                self.failures += 1;
            }
            _ if address == 0 => {}
            Action::Allocate => {
                let (low, high) = self.extent.unwrap_or((address, address));
                self.extent =
                    Some((low.min(address), high.max(address.saturating_add(row.size as u64))));
                self.live_bytes += i128::from(row.size);
                if let Some(earlier) = self.live.insert(address, row) {
                    sheet.remark(
                        Code::MissingFree,
                        line,
                        format_args!("allocates {address:#x} again"),
                    );
                    self.close(address, &earlier, now, sheet);
                }
            }
            Action::Free => match self.live.remove(&address) {
                Some(live) => self.close(address, &live, now, sheet),
                None => {
                    sheet.remark(Code::UnmatchedFree, line, format_args!("frees {address:#x}"));
                    self.block(address, &Live { failures: 0, ..row }, sheet);
                }
            },
        }
    }

    fn close(&mut self, address: u64, live: &Live, stop: Option<Nanos>, sheet: &mut Sheet) {
        let &Live { size, start, stream, thread, .. } = live;
        self.live_bytes -= i128::from(size);
        sheet.push(Allocation {
            memory: 0,
            address,
            size: Some(size),
            start: Some(start),
            stop,
            stream,
            thread,
        });
        self.block(address, live, sheet);
    }

    /// Notes that an allocation was in the way of the failures since it was made.
    fn block(&self, address: u64, &Live { size, stream, failures, .. }: &Live, sheet: &mut Sheet) {
        if failures < self.failures {
            sheet.push(Block {
                first: failures,
                end: self.failures,
                instance: 0,
                address,
                size: Some(size),
                source: None,
                created: None,
                stream,
            });
        }
    }

    /// Whether the file held any row. Its memory is the first, so this reader must finish first.
    pub fn finish(mut self, file: &str, sheet: &mut Sheet) -> bool {
        let mut left: Vec<_> = self.live.drain().collect();
        left.sort_unstable_by_key(|(_, live)| live.start);
        left.iter().for_each(|(address, live)| self.close(*address, live, None, sheet));
        if self.latest.is_some() {
            let device = file
                .rsplit_once(".dev")
                .and_then(|(_, rest)| rest.split('.').next()?.parse::<u32>().ok());
            let name = device.map_or("RMM".into(), |device| format!("RMM device {device}"));
            let id = format!("rmm:{}", device.unwrap_or(0));
            let (id, name, kind) = (sheet.text(&id), sheet.text(&name), sheet.text("rmm"));
            sheet.push(TextMemory {
                id,
                name,
                kind,
                capacity: None,
                clock: Clock::TimeOfDay as u32,
                counted: false,
                origin: None,
            });
        }
        self.latest.is_some()
    }
}
