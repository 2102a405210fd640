//! Tables from `ps`, with any columns. Sizes are in KiB.

use super::cells::{self, quoted};
use super::clock::Stamp;
use super::lines::Line;
use super::sampler::{Reading, Sampler, lost_digits};
use super::sheet::Sheet;
use crate::model::Code;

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

#[derive(Default)]
pub struct Ps {
    separator: Option<u8>,
    columns: Vec<Column>,
    sampler: Sampler,
    /// Lines that would be rows if there were a header, and how many others there are.
    bare: Vec<(u64, String, Option<Stamp>)>,
    others: usize,
}

fn words(line: &str, separator: Option<u8>) -> Vec<&str> {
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

impl Ps {
    pub fn take(&mut self, line: Line, date: &mut Option<Stamp>, sheet: &mut Sheet) -> bool {
        if self.take_header(line.text) {
            self.sampler.header(date.take());
            return true;
        } else if self.columns.is_empty() {
            return self.take_bare(line, date);
        }
        let words = words(line.text, self.separator);
        let number = |word: &&str| word.parse::<u32>().is_ok();
        let pid = self.columns.iter().position(|&column| column == Column::Pid);
        let starts_as_row = pid.is_some_and(|at| words.get(at).is_some_and(number));
        let is_date = || super::clock::date_line(line.text).is_some();
        match self.reading(&words) {
            Ok(reading) if line.open && self.is_cut(&reading) => sheet.skip(line, ""),
            Ok(_) | Err(_) if words.len() == 1 && is_date() => return false,
            Ok(reading) => {
                self.sampler.date(date.take());
                self.add(reading, pid.is_some());
                sheet.records += 1;
            }
            Err(fault) if starts_as_row && !is_date() => sheet.skip(line, fault),
            Err(_) => return false,
        }
        true
    }

    fn take_header(&mut self, line: &str) -> bool {
        let separator =
            cells::separator(line).filter(|&separator| separator != b'\t' || !line.contains("  "));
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
    fn take_bare(&mut self, line: Line, date: &mut Option<Stamp>) -> bool {
        let mut words = line.text.split_whitespace().map(|word| word.parse::<u64>().is_ok());
        let is_row = self.others < 8 + 2 * self.bare.len()
            && words.next() == Some(true)
            && words.next_back() == Some(true);
        match is_row && super::clock::date_line(line.text).is_none() {
            true => self.bare.push((line.number, line.text.into(), date.take())),
            false => self.others += 1,
        }
        false
    }

    /// A command may hold spaces, so the columns after the last one are counted from the right.
    fn reading(&self, mut words: &[&str]) -> Result<Reading, String> {
        let wide = self
            .columns
            .iter()
            .rposition(|&column| column == Column::Command)
            .filter(|_| self.separator.is_none());
        let mut reading = Reading { kind: "resident", ..Reading::default() };
        let mut command = None;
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
                Some(bytes) => Ok(Some(bytes).filter(|&bytes| bytes > 0)),
                None if cells::is_missing(cell[0]) => Ok(None),
                None => Err(format!("{} for a size", quoted(cell[0]))),
            };
            match column {
                Column::Pid => {
                    reading.id = format!("pid:{}", cells::integer(cell[0]).ok_or("no process id")?)
                }
                Column::Command if command.is_none() => command = Some(cell.join(" ")),
                Column::Resident => reading.bytes = size()?,
                Column::Virtual => reading.virtual_bytes = size()?,
                _ => {}
            }
            words = rest;
        }
        if !words.is_empty() && self.separator.is_none() {
            return Err("too many columns".into());
        } else if !self.columns.contains(&Column::Resident) {
            (reading.kind, reading.bytes) = ("virtual", reading.virtual_bytes);
        }
        let command: String = command
            .as_deref()
            .unwrap_or("process")
            .trim_end_matches(" <defunct>")
            .chars()
            .take(40)
            .collect();
        reading.name = Some(match reading.id.strip_prefix("pid:") {
            Some(pid) => format!("{command} (pid {pid})"),
            None => command,
        });
        Ok(reading)
    }

    fn is_cut(&self, reading: &Reading) -> bool {
        let (bytes, virtual_bytes) = self.sampler.last(&reading.id).unwrap_or_default();
        lost_digits(bytes, reading.bytes) || lost_digits(virtual_bytes, reading.virtual_bytes)
    }

    /// Without a pid, a process is known by its name and its place among its namesakes.
    fn add(&mut self, mut reading: Reading, has_pid: bool) {
        if !has_pid {
            let name = reading.name.take().unwrap_or_default();
            let place =
                (1..=64).find(|place| !self.sampler.has(&format!("{name}:{place}"))).unwrap_or(1);
            reading.id = format!("{name}:{place}");
            reading.name = Some(if place == 1 { name } else { format!("{name} {place}") });
        }
        self.sampler.add(reading);
    }

    /// Reads a file with no header, if most of it is rows in which processes come up again.
    fn read_bare(&mut self, sheet: &mut Sheet) {
        let bare = std::mem::take(&mut self.bare);
        let rows: Vec<_> = bare.iter().map(|row| words(&row.1, None)).collect();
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
        for (number, text, date) in &bare {
            let line = Line { text, number: *number, open: false };
            if *number == bare[0].0 {
                sheet.remark(
                    Code::AssumedColumns,
                    line,
                    "is read as a pid, a command and sizes in KiB from ps",
                );
            }
            self.take(line, &mut date.clone(), sheet);
        }
    }

    /// Whether the file held any row.
    pub fn finish(mut self, date: Option<Stamp>, sheet: &mut Sheet) -> bool {
        if self.columns.is_empty() && sheet.records == 0 && self.others <= 2 + self.bare.len() {
            self.read_bare(sheet);
        }
        self.sampler.finish(date, sheet)
    }
}
