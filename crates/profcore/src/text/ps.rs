//! Tables from `ps` and `top -b`, with any columns. Sizes are in KiB unless they have a unit.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cells;
use super::clock::{self, Timestamp};
use super::lines::Line;
use super::ps_header::{Column, Fit, Header};
use super::reader::{Context, Reader};
use super::sampler::{Reading, Sampler, lost_digits};
use crate::model::{Bytes, Code, TextKind};

/// What a row says of a process.
pub struct Process {
    pub pid: Option<u64>,
    pub command: String,
    pub kind: TextKind,
    pub timestamp: Option<Timestamp>,
    pub bytes: Option<Bytes>,
    pub virtual_bytes: Option<Bytes>,
}

/// The command in a process's name.
pub fn command(name: &str) -> &str {
    name.rsplit_once(" (pid ").map_or(name, |(command, _)| command)
}

impl Process {
    fn of(header: &Header, fit: &Fit) -> Self {
        let cell = |wanted| Some(fit.cells[header.columns.iter().position(|&at| at == wanted)?]);
        // A dead process shows 0 until it is reaped, which measures nothing.
        let size = |column| cells::scaled(cell(column)?, 1024).filter(|&bytes| bytes > Bytes::ZERO);
        let (kind, bytes) = match cell(Column::Resident) {
            Some(_) => (TextKind::Resident, size(Column::Resident)),
            None => (TextKind::Virtual, size(Column::Virtual)),
        };
        let words: Vec<_> = cell(Column::Command).unwrap_or("process").split_whitespace().collect();
        Self {
            pid: cell(Column::Pid).and_then(cells::integer),
            command: words.join(" ").trim_end_matches(" <defunct>").chars().take(40).collect(),
            kind,
            timestamp: cell(Column::Timestamp).and_then(clock::timestamp),
            bytes,
            virtual_bytes: size(Column::Virtual),
        }
    }

    fn id(&self, place: usize) -> String {
        self.pid.map_or_else(|| format!("{}:{place}", self.command), |pid| format!("pid:{pid}"))
    }

    /// Without a pid, a process is known by its name and its place among its namesakes, which
    /// `places` counts through a round.
    pub fn reading(self, places: &mut FxHashMap<String, usize>) -> Reading {
        let place = match self.pid {
            Some(_) => 1,
            None => {
                *places.entry(self.command.clone()).and_modify(|place| *place += 1).or_insert(1)
            }
        };
        let id = self.id(place);
        let Self { pid, command, kind, timestamp, bytes, virtual_bytes } = self;
        let name = Some(match (pid, place) {
            (Some(pid), _) => format!("{command} (pid {pid})"),
            (None, 1) => command,
            (None, _) => format!("{command} {place}"),
        });
        Reading { id, name, kind, capacity: None, timestamp, bytes, virtual_bytes }
    }
}

/// Tells whether a file with no header is mostly rows in which the same processes come up again.
#[derive(Default)]
struct Headerless {
    first: u64,
    rows: usize,
    others: usize,
    subjects: FxHashSet<String>,
}

impl Headerless {
    fn note(&mut self, line: Line) {
        if self.others > 8 + 2 * self.rows {
            return;
        }
        let words = line.text.split([' ', '\t', ',', ';']).filter(|word| !word.is_empty());
        let numbers: Vec<u64> = words.clone().filter_map(|word| word.parse().ok()).collect();
        if clock::date_line(line.text).is_some() {
            return;
        } else if numbers.iter().all(|&number| number < 100) {
            return self.others += 1;
        }
        let subject = match numbers[..] {
            [first, _, ..] => first.to_string(),
            _ => words.filter(|word| word.parse::<u64>().is_err()).collect(),
        };
        self.subjects.insert(subject);
        self.first = if self.rows == 0 { line.number } else { self.first };
        self.rows += 1;
    }

    fn is_table(&self) -> bool {
        self.rows >= 3 && 2 * self.subjects.len() <= self.rows && self.others <= 2 + self.rows
    }
}

#[derive(Default)]
pub struct Ps {
    header: Option<Header>,
    sampler: Sampler,
    places: FxHashMap<String, usize>,
    /// Whether a row has lined up with its header, as the tools print them all.
    is_aligned: bool,
    /// How many headers and dates have started a round.
    starts: usize,
    /// The first line with a second process of one name and no pid.
    namesake: Option<u64>,
    headerless: Headerless,
}

impl Ps {
    /// A reader that starts with the `columns` that the user named, if they are its own.
    pub fn new(columns: &[String]) -> Self {
        Self { header: Header::named(columns.iter().map(String::as_str)), ..Self::default() }
    }

    fn start_round(&mut self) {
        self.places.clear();
        self.starts += 1;
    }
}

impl Reader for Ps {
    fn name(&self) -> &'static str {
        if self.header.as_ref().is_some_and(|header| header.is_top) { "top" } else { "ps" }
    }

    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        if let Some(rest) = line.text.strip_prefix("top - ")
            && let Some(time) = rest.split(' ').next().and_then(clock::timestamp)
        {
            last_date.get_or_insert(time);
            return true;
        } else if let Some(header) = Header::parse(line.text) {
            self.header = Some(header);
            self.sampler.header(last_date.take());
            self.start_round();
            return true;
        } else if self.header.is_none() {
            self.header = Header::implied_by(line.text);
        }
        let Some(header) = &self.header else {
            self.headerless.note(line);
            return false;
        };
        if clock::date_line(line.text).is_some() {
            return false;
        }
        let fit = match header.fit(line.text) {
            Ok(fit) => fit,
            Err(fault) => {
                let is_row = header.starts_row(line.text) || fault.contains("two ways");
                if is_row {
                    out.skip(line, fault);
                }
                return is_row;
            }
        };
        let process = Process::of(header, &fit);
        let last = self.sampler.last(&process.id(1));
        // A wide value pushes later columns to the right, but nothing pulls them to the left.
        let is_astray = fit.overflows && fit.shift.is_some_and(|shift| shift > 3)
            || self.is_aligned && fit.shift.is_some_and(|shift| shift < -3);
        let is_cut = |(bytes, virtual_bytes)| {
            lost_digits(bytes, process.bytes) || lost_digits(virtual_bytes, process.virtual_bytes)
        };
        if last.is_none() && is_astray {
            out.skip(line, "values that are not under their headings");
            return false;
        } else if line.unterminated && process.pid.is_some() && last.is_some_and(is_cut) {
            out.skip_cut(line);
            return true;
        }
        self.is_aligned |= fit.shift == Some(0);
        if last_date.is_some() || process.timestamp.is_some() {
            self.start_round();
        }
        if self.places.contains_key(&process.command) {
            self.namesake.get_or_insert(line.number);
        }
        self.sampler.add(process.reading(&mut self.places), last_date.take());
        out.records += 1;
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) -> bool {
        if self.header.is_none() && self.headerless.is_table() {
            context.refusal = Some(format!(
                "line {} has no header before it; name the columns, as in --columns pid,comm,rss",
                self.headerless.first
            ));
        }
        if let Some(number) = self.namesake.filter(|_| self.starts < 2) {
            let line = Line { text: "", number, unterminated: false };
            let what = "is read as another process, since no pid, date or header parts the samples";
            context.out.remark(Code::AssumedColumns, line, what);
        }
        self.sampler.finish(context)
    }
}

#[cfg(test)]
mod tests {
    use crate::text::testing::{memories, read, remarks, sizes};

    #[test]
    fn command_may_hold_spaces() {
        let log = read("PID CMD RSS\n7 python app.py 3 100\n");
        assert_eq!(memories(&log), [("pid:7", "python app.py 3 (pid 7)")]);
        assert_eq!(sizes(&log), [100 << 10]);
    }

    #[test]
    fn start_time_may_take_five_words() {
        let log = read("PID STARTED RSS CMD\n7 Fri Dec 25 10:07:59 2026 100 app\n");
        assert_eq!(
            (memories(&log), sizes(&log)),
            (vec![("pid:7", "app (pid 7)")], vec![100 << 10])
        );
    }

    #[test]
    fn namesakes_without_pids_are_numbered_anew_after_each_date() {
        let log = read("RSS CMD\n1 app\n2 app\n10:00:00\n3 app\n4 app\n");
        assert_eq!(memories(&log), [("app:1", "app"), ("app:2", "app 2")]);
        assert_eq!(sizes(&log), [1 << 10, 3 << 10, 2 << 10, 4 << 10]);
    }

    #[test]
    fn dead_process_measures_nothing() {
        let log = read("PID RSS CMD\n7 0 app <defunct>\n");
        assert_eq!(log.row::<crate::store::records::Sample>(0).bytes, None);
    }

    #[test]
    fn last_row_that_lost_digits_is_skipped() {
        let log = read("PID RSS\n7 12345\n7 123");
        assert_eq!(
            (sizes(&log), remarks(&log)),
            (vec![12345 << 10], vec![("skipped_line", "line 3 is cut short")])
        );
    }
}
