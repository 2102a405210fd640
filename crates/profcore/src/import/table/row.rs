//! Splits a row into the cells of its header's columns, and reads them as a sample.

use std::ops::Range;

use super::header::{Header, Meaning, Tool, Unit};
use crate::import::nvidia_smi::row::{Row as GpuRow, Subject};
use crate::import::text::cells::{self, misfit};
use crate::import::text::command_line::{self, process_name};
use crate::import::text::{Clock, Reading, Timestamp, timestamps};
use crate::model::{Bytes, Nanos, TextKind};

/// The most words of a time, as in "Fri 25 Dec 2026 12:00:00 PM UTC".
const TIME_WORDS: usize = 7;

/// A spreadsheet's counts of days for the years 2009 to 2064, and its count at the start of 1970.
const SPREADSHEET_DAYS: Range<f64> = 4e4..6e4;
const DAYS_BEFORE_1970: f64 = 25_569.0;

/// Where each word of `line` is.
pub fn words(line: &str) -> Vec<Range<usize>> {
    let start = |word: &str| word.as_ptr().addr() - line.as_ptr().addr();
    line.split_whitespace().map(|word| start(word)..start(word) + word.len()).collect()
}

/// The cells of a row with spaces between them. Only a time and a last command may hold spaces.
pub fn spaced<'a>(header: &Header, line: &'a str) -> Option<Vec<&'a str>> {
    let words = words(line);
    let (mut rest, mut cells) = (&words[..], Vec::new());
    for (at, column) in header.columns.iter().enumerate() {
        let later = header.columns.len() - at - 1;
        let most = rest.len().checked_sub(later).filter(|&most| most > 0)?;
        let cell = |count: usize| &line[rest[0].start..rest[count - 1].end];
        let is_time = |&count: &usize| timestamps::timestamp(cell(count)).is_some();
        let count = match column.meaning {
            Meaning::Command if later == 0 => most,
            // A date and a time of day may have a column each.
            Meaning::Time
                if header.columns.iter().filter(|it| it.meaning == Meaning::Time).count() > 1 =>
            {
                1
            }
            // `pidstat` prints no date, and a user's id may look like a year.
            Meaning::Time if header.tool == Tool::Pidstat => {
                (2..=most.min(2)).find(is_time).unwrap_or(1)
            }
            Meaning::Time => (2..=most.min(TIME_WORDS)).rfind(is_time).unwrap_or(1),
            _ => 1,
        };
        cells.push(cell(count));
        rest = &rest[count..];
    }
    rest.is_empty().then_some(cells)
}

/// The cells of one of Slurm's rows, which may be blank and lie under the dashes at `widths`.
///
/// The line has lost its leading spaces. They are put back until every gap between two columns is
/// blank, and the job's id touches an edge of its column.
pub fn under_dashes<'a>(
    header: &Header,
    widths: &[Range<usize>],
    line: &'a str,
) -> Option<Vec<&'a str>> {
    let id = widths.get(header.find(Meaning::JobStep)?)?;
    (0..id.end).find_map(|indent| {
        let place = |at: usize| at.saturating_sub(indent).min(line.len());
        let cell = |range: &Range<usize>| line.get(place(range.start)..place(range.end));
        let is_blank = |at: usize| cell(&(at..at + 1)).is_some_and(|gap| gap.trim().is_empty());
        let fits = widths.iter().all(|width| is_blank(width.end))
            && !(is_blank(id.start) && is_blank(id.end - 1))
            && cell(id)?.trim().starts_with(|first: char| first.is_ascii_digit());
        widths.iter().map(|width| cell(width).filter(|_| fits).map(str::trim)).collect()
    })
}

/// A number, in which a comma before 3 digits is ambiguous unless the tool prints no fractions.
fn number(text: &str) -> Result<f64, String> {
    // In `1,200.5` and `1 200,5`, the mark that comes only once and last starts the fraction.
    if let Some((whole, fraction)) = text.rsplit_once([',', '.'])
        && !whole.contains(&text[whole.len()..=whole.len()])
        && let Some(whole) = cells::integer(whole).filter(|_| whole.parse::<u64>().is_err())
    {
        return cells::decimal(&format!("{whole}.{fraction}"))
            .ok_or_else(|| misfit(text, "a number"));
    }
    let is_grouped =
        text.matches([',', '.']).count() > 1 || text.contains(['\'', ' ', '\u{a0}', '\u{202f}']);
    let value = match text.split_once(',') {
        _ if is_grouped => cells::integer(text).map(|whole| whole as f64),
        Some((_, digits)) if digits.len() == 3 => {
            return Err("a number whose comma may mark thousands or a fraction".into());
        }
        Some(_) => cells::decimal(text),
        None => text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0),
    };
    value.ok_or_else(|| misfit(text, "a number"))
}

/// A row with a cell for each column of its header.
pub struct Row<'a> {
    header: &'a Header,
    cells: &'a [&'a str],
    /// What had to be assumed to read it.
    pub assumed: Option<&'static str>,
}

impl<'a> Row<'a> {
    pub fn new(header: &'a Header, cells: &'a [&'a str]) -> Self {
        Self { header, cells, assumed: None }
    }

    /// The cell with this `meaning`, if it has a value, and its column's unit.
    fn find(&self, meaning: Meaning) -> Option<(&'a str, Option<Unit>)> {
        let at = self.header.find(meaning)?;
        let cell = self.cells.get(at).filter(|cell| !cells::is_missing(cell))?;
        Some((cell, self.header.columns[at].unit))
    }

    pub fn cell(&self, meaning: Meaning) -> Option<&'a str> {
        self.find(meaning).map(|(cell, _)| cell)
    }

    /// Whether it is left out on purpose: a thread of `pidstat -t`, a job beside its steps, or an
    /// idle GPU in a list of processes.
    pub fn is_left_out(&self) -> bool {
        match self.header.tool {
            Tool::Pidstat | Tool::NvidiaSmi => {
                self.header.find(Meaning::Pid).is_some() && self.cell(Meaning::Pid).is_none()
            }
            Tool::Slurm => self.cell(Meaning::Resident).is_none(),
            _ => false,
        }
    }

    pub fn size(&mut self, meaning: Meaning) -> Result<Option<Bytes>, String> {
        let Some((cell, unit)) = self.find(meaning) else { return Ok(None) };
        let digits = cell.trim_end_matches(|last: char| last.is_ascii_alphabetic());
        let suffix = cell[digits.len()..].to_ascii_lowercase();
        let unit = match suffix.as_str() {
            "" => unit.ok_or("a size with no unit; name it, as in --columns 'time[s],rss[MiB]'")?,
            _ => Unit::of_size(&suffix).ok_or_else(|| misfit(cell, "a size"))?,
        };
        let count = match cells::integer(digits) {
            Some(whole) if self.header.tool != Tool::Script && suffix.is_empty() => whole as f64,
            // It prints no fractions, so a mark in its number is one of thousands.
            _ if self.header.tool == Tool::NvidiaSmi => {
                cells::integer(digits.trim_end()).ok_or_else(|| misfit(cell, "a size"))? as f64
            }
            _ => number(digits.trim_end())?,
        };
        if unit.is_ambiguous && self.header.tool == Tool::Script {
            self.assumed = Some(
                "has kB, MB or GB, which is read as a power of 1024; \
                 --columns 'time[s],rss[MiB]' states the unit, and there MB is a million bytes",
            );
        }
        cells::fractional(count, unit.size).map(Some).ok_or_else(|| misfit(cell, "a size"))
    }

    /// Its time. A plain number counts from a start that is not known.
    pub fn time(&mut self) -> Result<Option<Timestamp>, String> {
        let Some(at) = self.header.find(Meaning::Time) else { return Ok(None) };
        let (cell, unit) = (self.cells[at], self.header.columns[at].unit);
        let is_in_seconds = unit.is_none_or(|unit| unit.size == 1_000_000_000);
        // A date and a time of day may have a column each.
        let joined =
            self.cells.get(at + 1).filter(|_| self.header.columns[at + 1].meaning == Meaning::Time);
        let joined = joined.and_then(|time| timestamps::timestamp(&format!("{cell} {time}")));
        if let Some(timestamp) = joined.or(timestamps::timestamp(cell)).filter(|_| is_in_seconds) {
            return Ok(Some(timestamp));
        }
        let digits = cell.trim_end_matches(|last: char| last.is_ascii_alphabetic());
        let own = Unit::of_time(&cell[digits.len()..]);
        let (cell, unit) = if own.is_some() { (digits.trim_end(), own) } else { (cell, unit) };
        let count = number(cell).ok().filter(|_| self.header.tool == Tool::Script);
        let is_date = unit.is_some_and(|unit| unit.size == Clock::DAY.0.unsigned_abs())
            && count.is_some_and(|days| SPREADSHEET_DAYS.contains(&days));
        let count = count.map(|count| if is_date { count - DAYS_BEFORE_1970 } else { count });
        let nanos = count.map(|count| count * unit.map_or(1e9, |unit| unit.size as f64));
        let time = nanos.and_then(|nanos| Nanos::logged(nanos.round() as i64));
        if unit.is_none() {
            self.assumed = Some(
                "has a time with no unit, which is read as seconds; \
                 --columns 'time[s],rss[MiB]' states the units",
            );
        }
        let time = time.ok_or_else(|| misfit(cell, "a time"))?;
        Ok(Some(Timestamp { clock: if is_date { Clock::Local } else { Clock::None }, time }))
    }

    /// Whether its time has no unit, and could be a spreadsheet's count of days.
    pub fn may_count_days(&self) -> bool {
        let days = self.find(Meaning::Time).filter(|(_, unit)| unit.is_none());
        days.and_then(|(cell, _)| number(cell).ok())
            .is_some_and(|days| SPREADSHEET_DAYS.contains(&days))
    }

    /// The row as a sample, or what is wrong with it.
    pub fn reading(&mut self) -> Result<Reading, String> {
        let timestamp = self.time()?;
        let mut reading = match self.header.size().map(|column| column.meaning) {
            Some(Meaning::Free) => self.host()?,
            Some(Meaning::GpuUsed) => self.gpu()?,
            _ => self.process()?,
        };
        let rank = self.cell(Meaning::Rank).map(|rank| format!("rank {rank}"));
        for place in [rank.as_deref(), self.cell(Meaning::Host)].into_iter().flatten() {
            reading.id = format!("{}:{}", place.replace(' ', ":"), reading.id);
            reading.gpu = reading.gpu.map(|gpu| format!("{}:{gpu}", place.replace(' ', ":")));
            reading.name = reading.name.map(|name| format!("{place}: {name}"));
        }
        Ok(Reading { timestamp, ..reading })
    }

    /// For `vmstat`, the size is what is still available.
    fn host(&mut self) -> Result<Reading, String> {
        if self.header.find(Meaning::Cache).is_none() {
            return Err("no column for the page cache; run vmstat without -a".into());
        }
        let mut available = Bytes::ZERO;
        for meaning in [Meaning::Free, Meaning::Buffers, Meaning::Cache] {
            available += self.size(meaning)?.ok_or("nothing for a size")?;
        }
        let name = Some("Host memory above its lowest use".into());
        Ok(Reading {
            name,
            bytes: Some(available),
            ..Reading::of("host:rise".into(), TextKind::Host)
        })
    }

    fn gpu(&mut self) -> Result<Reading, String> {
        let index = self.cell(Meaning::Device).map_or("0", |cell| cell.trim_start_matches("card"));
        if self.header.tool != Tool::Script && cells::integer(index).is_none() {
            return Err(misfit(index, "an index"));
        }
        let name = Some(self.cell(Meaning::Command).unwrap_or(command_line::UNKNOWN).into());
        let subject = match self.pid()? {
            None => Subject::Gpu { model: None },
            pid => Subject::Process { pid, name },
        };
        let row = GpuRow::of(index.into(), subject, self.size(Meaning::GpuUsed)?);
        Ok(GpuRow { capacity: self.size(Meaning::GpuTotal)?, ..row }.reading(1))
    }

    pub fn pid(&self) -> Result<Option<u64>, String> {
        let parse = |pid| cells::integer(pid).ok_or_else(|| misfit(pid, "a process id"));
        self.cell(Meaning::Pid).map(parse).transpose()
    }

    fn process(&mut self) -> Result<Reading, String> {
        let (kind, bytes) = match self.header.find(Meaning::Resident) {
            Some(_) => (TextKind::Resident, self.size(Meaning::Resident)?),
            None => (TextKind::Virtual, self.size(Meaning::Virtual)?),
        };
        let virtual_bytes = self.size(Meaning::Virtual).unwrap_or_default();
        let program = process_name(self.cell(Meaning::Command).unwrap_or(command_line::UNKNOWN));
        let step = self.cell(Meaning::JobStep).filter(|_| self.header.tool == Tool::Slurm);
        let (id, name) = match (step, self.pid()?) {
            (Some(step), _) => {
                (format!("step:{step}"), format!("Peak of the largest task of {step}"))
            }
            (_, Some(pid)) => (format!("pid:{pid}"), format!("{program} (pid {pid})")),
            _ => (format!("{program}:1"), program.clone()),
        };
        // A dead process shows 0 until it is reaped, which measures nothing.
        let bytes = bytes.filter(|&bytes| bytes > Bytes::ZERO);
        let (name, subject) = (Some(name), step.is_none().then_some(program));
        Ok(Reading { name, subject, bytes, virtual_bytes, ..Reading::of(id, kind) })
    }
}
