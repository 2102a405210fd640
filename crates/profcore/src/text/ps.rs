//! Tables from `ps`, with any columns. Sizes are in KiB.

use super::cells::{self, Separator, quoted};
use super::clock::Timestamp;
use super::lines::Line;
use super::reader::{Context, Reader};
use super::sampler::{Reading, Sampler, lost_digits};
use super::writer::RecordWriter;
use crate::model::{Bytes, Code, TextKind};

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Pid,
    Command,
    Resident,
    Virtual,
    Started,
    Other,
}

fn column(name: &str) -> Column {
    match name.to_ascii_uppercase().as_str() {
        "PID" => Column::Pid,
        "COMMAND" | "CMD" | "COMM" | "ARGS" | "UCOMM" => Column::Command,
        "RSS" | "RSZ" | "RSSIZE" => Column::Resident,
        "VSZ" | "VSIZE" => Column::Virtual,
        "STARTED" | "START" => Column::Started,
        _ => Column::Other,
    }
}

/// What a row says of a process.
struct Process {
    pid: Option<u64>,
    command: String,
    kind: TextKind,
    bytes: Option<Bytes>,
    virtual_bytes: Option<Bytes>,
}

/// The command in a process's name.
pub fn command(name: &str) -> &str {
    name.rsplit_once(" (pid ").map_or(name, |(command, _)| command)
}

fn pid_id(pid: u64) -> String {
    format!("pid:{pid}")
}

struct HeaderlessRow {
    number: u64,
    text: String,
    date: Option<Timestamp>,
}

#[derive(Default)]
pub struct Ps {
    separator: Option<Separator>,
    columns: Vec<Column>,
    sampler: Sampler,
    /// Lines that would be rows if there were a header, and how many others there are.
    headerless: Vec<HeaderlessRow>,
    others: usize,
}

fn words(line: &str, separator: Option<Separator>) -> Vec<&str> {
    match separator {
        Some(separator) => cells::split(line, separator).collect(),
        None => line.split_whitespace().collect(),
    }
}

/// How many words a start time takes: "Fri Dec 25 10:07:59 2026", "Dec 25" or "10:07".
fn start_words(words: &[&str]) -> usize {
    let is_name = |at: usize| {
        words.get(at).is_some_and(|word| {
            word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_alphabetic())
        })
    };
    if !is_name(0) {
        1
    } else if is_name(1) {
        5
    } else {
        2
    }
}

impl Reader for Ps {
    fn name(&self) -> &'static str {
        "ps"
    }

    fn offer(&mut self, line: Line, context: &mut Context) -> bool {
        self.take(line, &mut context.last_date, &mut context.out)
    }

    fn finish(mut self: Box<Self>, Context { last_date, out, .. }: &mut Context) -> bool {
        if self.columns.is_empty() && out.records == 0 && self.others <= 2 + self.headerless.len() {
            self.read_headerless(out);
        }
        self.sampler.finish(*last_date, out)
    }
}

impl Ps {
    fn take(&mut self, line: Line, date: &mut Option<Timestamp>, out: &mut RecordWriter) -> bool {
        if self.take_header(line.text) {
            self.sampler.header(date.take());
            return true;
        } else if self.columns.is_empty() {
            self.keep_headerless(line, date);
            return false;
        }
        let words = words(line.text, self.separator);
        let number = |word: &&str| word.parse::<u32>().is_ok();
        let pid = self.columns.iter().position(|&column| column == Column::Pid);
        let starts_as_row = pid.is_some_and(|at| words.get(at).is_some_and(number));
        let is_date = || super::clock::date_line(line.text).is_some();
        match self.process(&words) {
            Ok(process) if line.unterminated && self.is_cut(&process) => out.skip_cut(line),
            Ok(_) | Err(_) if words.len() == 1 && is_date() => return false,
            Ok(process) => {
                self.add(process, date.take());
                out.records += 1;
            }
            Err(fault) if starts_as_row && !is_date() => out.skip(line, fault),
            Err(_) => return false,
        }
        true
    }

    fn take_header(&mut self, line: &str) -> bool {
        let separator = cells::separator(line)
            .filter(|&separator| separator != Separator::Tab || !line.contains("  "));
        let names = words(line, separator);
        let columns: Vec<_> = names.iter().map(|name| column(name)).collect();
        let is_heading = |name: &&str| {
            !name.bytes().any(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        };
        let plain = |name: &&str| {
            name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"%_".contains(&byte))
        };
        let is_header = (columns.contains(&Column::Resident) || columns.contains(&Column::Virtual))
            && (names.iter().all(is_heading)
                || columns.contains(&Column::Pid) && names.iter().all(plain));
        if is_header {
            (self.separator, self.columns) = (separator, columns);
        }
        is_header
    }

    /// Keeps a line such as `ps -o pid=,comm=,rss=` prints, in case the file has little else.
    fn keep_headerless(&mut self, line: Line, date: &mut Option<Timestamp>) {
        let mut words = line.text.split_whitespace().map(|word| word.parse::<u64>().is_ok());
        let is_row = self.others < 8 + 2 * self.headerless.len()
            && words.next() == Some(true)
            && words.next_back() == Some(true);
        match is_row && super::clock::date_line(line.text).is_none() {
            true => self.headerless.push(HeaderlessRow {
                number: line.number,
                text: line.text.into(),
                date: date.take(),
            }),
            false => self.others += 1,
        }
    }

    /// A command may hold spaces, so the columns after the last one are counted from the right.
    fn process(&self, mut words: &[&str]) -> Result<Process, String> {
        let wide = self
            .columns
            .iter()
            .rposition(|&column| column == Column::Command)
            .filter(|_| self.separator.is_none());
        let (mut pid, mut command, mut resident, mut virtual_bytes) = (None, None, None, None);
        for (at, &column) in self.columns.iter().enumerate() {
            let count = match column {
                Column::Started if self.separator.is_none() => start_words(words),
                _ if Some(at) == wide => {
                    let starts = self.columns[at..].contains(&Column::Started);
                    let extra = (1..words.len())
                        .map(|from| start_words(&words[from..]))
                        .max()
                        .filter(|&most| starts && most == 5);
                    words
                        .len()
                        .saturating_sub(
                            self.columns.len() - at - 1 + extra.map_or(0, |most| most - 1),
                        )
                        .max(1)
                }
                _ => 1,
            };
            let (cell, rest) = words.split_at_checked(count).ok_or("too few columns")?;
            let size = || match cells::integer(cell[0]).and_then(|count| cells::bytes(count, 1024))
            {
                // A dead process shows 0 until it is reaped, which measures nothing.
                Some(bytes) => Ok(Some(bytes).filter(|&bytes| bytes > Bytes::ZERO)),
                None if cells::is_missing(cell[0]) => Ok(None),
                None => Err(format!("{} for a size", quoted(cell[0]))),
            };
            match column {
                Column::Pid => pid = Some(cells::integer(cell[0]).ok_or("no process id")?),
                Column::Command if command.is_none() => command = Some(cell.join(" ")),
                Column::Resident => resident = size()?,
                Column::Virtual => virtual_bytes = size()?,
                _ => {}
            }
            words = rest;
        }
        if !words.is_empty() && self.separator.is_none() {
            return Err("too many columns".into());
        }
        let (kind, bytes) = match self.columns.contains(&Column::Resident) {
            true => (TextKind::Resident, resident),
            false => (TextKind::Virtual, virtual_bytes),
        };
        let command: String = command
            .as_deref()
            .unwrap_or("process")
            .trim_end_matches(" <defunct>")
            .chars()
            .take(40)
            .collect();
        Ok(Process { pid, command, kind, bytes, virtual_bytes })
    }

    fn is_cut(&self, process: &Process) -> bool {
        let last = process.pid.and_then(|pid| self.sampler.last(&pid_id(pid)));
        last.is_some_and(|(bytes, virtual_bytes)| {
            lost_digits(bytes, process.bytes) || lost_digits(virtual_bytes, process.virtual_bytes)
        })
    }

    /// Without a pid, a process is known by its name and its place among its namesakes.
    fn add(&mut self, process: Process, date: Option<Timestamp>) {
        let Process { pid, command, kind, bytes, virtual_bytes } = process;
        let (id, name) = match pid {
            Some(pid) => (pid_id(pid), format!("{command} (pid {pid})")),
            None => {
                let id = |place| format!("{command}:{place}");
                let place =
                    (1..=64).find(|&place| !self.sampler.has(&id(place), date)).unwrap_or(1);
                (id(place), if place == 1 { command } else { format!("{command} {place}") })
            }
        };
        let reading = Reading {
            id,
            name: Some(name),
            kind,
            capacity: None,
            timestamp: None,
            bytes,
            virtual_bytes,
        };
        self.sampler.add(reading, date);
    }

    /// Reads a file with no header, if most of it is rows in which processes come up again.
    fn read_headerless(&mut self, out: &mut RecordWriter) {
        let kept = std::mem::take(&mut self.headerless);
        let rows: Vec<_> = kept.iter().map(|row| words(&row.text, None)).collect();
        let pids: rustc_hash::FxHashSet<_> = rows.iter().map(|row| row[0]).collect();
        let numbers = |row: &Vec<&str>| {
            row[1..].iter().rev().map_while(|word| word.parse::<u64>().ok()).collect::<Vec<_>>()
        };
        if rows.len() < 3
            || pids.len() * 2 > rows.len()
            || rows.iter().any(|row| numbers(row).len() + 1 == row.len())
        {
            return;
        }
        // Of two sizes the larger is virtual. A number that never changes is more likely a user.
        let (first, all) = (numbers(&rows[0]), rows.iter().map(numbers));
        let two = all.clone().all(|row| row.len() > 1) && all.clone().any(|row| row[1] != first[1]);
        let sizes = match two {
            true if first[0] < first[1] => &[Column::Virtual, Column::Resident][..],
            true => &[Column::Resident, Column::Virtual],
            false => &[Column::Resident],
        };
        self.columns = [&[Column::Pid, Column::Command], sizes].concat();
        for HeaderlessRow { number, text, date } in &kept {
            let line = Line { text, number: *number, unterminated: false };
            if *number == kept[0].number {
                out.remark(
                    Code::AssumedColumns,
                    line,
                    "is read as a pid, a command and sizes in KiB from ps",
                );
            }
            self.take(line, &mut date.clone(), out);
        }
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

    #[test]
    fn without_a_header_the_smaller_size_is_resident() {
        let log = read("7 app 900 10\n7 app 910 20\n7 app 920 30\n");
        assert_eq!(sizes(&log), [10 << 10, 20 << 10, 30 << 10]);
        assert_eq!(remarks(&log)[0].0, "assumed_columns");
    }
}
