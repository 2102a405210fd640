//! Samples from any table whose header names a size: `pidstat`, `vmstat`, `nvidia-smi dmon` and
//! `pmon`, `rocm-smi --csv`, `sacct`, `sstat`, and a script's own columns.
//!
//! A job prints tables too, so a heading counts only if it can mean one thing, as `RSS` does and
//! "memory" does not. The unit comes from the cell, the heading or the tool. A size with none is
//! refused, and every assumption is a warning. Rows are held to the end, since only the whole table
//! shows whether its times are a clock, and how much `vmstat` ever had available.

pub(super) mod header;
pub(super) mod row;

use std::ops::Range;

use rustc_hash::FxHashMap;

use self::header::{Column, Header, Meaning, Tool, Unit};
use self::row::Row;
use super::process::ps_header;
use super::text::headerless::HeldRow;
use super::text::{
    Clock, Context, Line, Reader, Reading, Sampler, Timestamp, cells, lost_digits, timestamps,
};
use crate::model::{Bytes, Code};

/// How far into a file its first header is awaited. Tools repeat theirs about every 50 lines.
const EARLY_LINES: u64 = 256;

struct HeldSample {
    tool: Tool,
    reading: Reading,
    /// That of a `date` line just before it.
    date: Option<Timestamp>,
    line: Line<'static>,
}

#[derive(Default)]
pub struct Table {
    header: Option<Header>,
    /// A script's header that has no row yet, and so may only be a sentence.
    proposed: Option<Header>,
    /// Lines before the first header, which are rows if the file has lost its start.
    early: Vec<HeldRow>,
    /// The unit that `--columns 'free[MiB]'` gives to `vmstat`.
    vmstat_unit: Option<Unit>,
    /// Where the dashes under Slurm's header are.
    widths: Vec<Range<usize>>,
    samples: Vec<HeldSample>,
    has_warned: bool,
}

impl Table {
    /// A reader that starts with the `columns` that the user named, if they are its own.
    pub fn new(columns: &[String]) -> Self {
        let header = Header::stated(columns);
        let first = columns.first().map(|name| Column::stated(name));
        let vmstat_unit = first.filter(|it| it.meaning == Meaning::Free).and_then(|it| it.unit);
        Self { header, vmstat_unit, ..Self::default() }
    }

    /// Starts a table at `line`, which is `header`, unless that is one of `ps` or `top`.
    fn start(&mut self, mut header: Header, line: Line, context: &mut Context) {
        if header.tool == Tool::Vmstat {
            let unit = self.vmstat_unit.or(Some(Unit::exactly(1 << 10)));
            let sizes = header.columns.iter_mut().filter(|it| it.meaning != Meaning::Time);
            sizes.for_each(|it| it.unit = unit);
        }
        let size = header.size().map(|column| column.meaning);
        let is_of_ps = !header.has_unit() && ps_header::Header::parse(line.text).is_some();
        // What a job prints of a GPU may be its own part, a pool's or a plan.
        let is_jobs_own = context.is_job_output && size == Some(Meaning::GpuUsed);
        self.proposed = None;
        match header.tool {
            Tool::Script if is_of_ps || is_jobs_own => self.header = None,
            Tool::Script => self.proposed = Some(header),
            Tool::NvidiaSmi if size.is_none() => {
                context.out.skip(line, "no column fb; run nvidia-smi dmon or pmon with -s m");
                self.header = None;
            }
            _ => {
                for row in std::mem::take(&mut self.early) {
                    let cells = self.cells(&header, &row.text);
                    if cells.is_some_and(|cells| Row::new(&header, &cells).reading().is_ok()) {
                        context
                            .out
                            .skip(row.line(), "no header before it; --columns names the columns");
                    }
                }
                self.header = Some(header);
            }
        }
    }

    /// The cells of `line`, if it has one for each column.
    fn cells<'a>(&self, header: &Header, line: &'a str) -> Option<Vec<&'a str>> {
        let separator = if header.is_stated { cells::separator(line) } else { header.separator };
        let cells = match separator {
            Some(separator) => cells::split(line, separator).collect(),
            None if header.tool != Tool::Slurm || self.widths.is_empty() => {
                row::spaced(header, line)?
            }
            None => row::under_dashes(header, &self.widths, line)?,
        };
        (cells.len() == header.columns.len()).then_some(cells)
    }

    /// Whether `line` is a row under `header`, be it a good or a damaged one.
    fn read_row(&mut self, header: &Header, line: Line, context: &mut Context) -> bool {
        let has_digit = |cell: &&str| cell.starts_with(|first: char| first.is_ascii_digit());
        let has_rows = !self.samples.is_empty();
        let Some(cells) = self.cells(header, line.text) else {
            let is_numbers = line.text.chars().filter(|c| c.is_alphabetic()).count() <= 2;
            let is_damaged = has_rows && has_digit(&line.text) && (is_numbers || line.unterminated);
            if is_damaged {
                context.out.skip(line, "too few or too many columns");
            }
            return is_damaged;
        };
        // A sentence that mentions a size is no header, and the next sentence no row.
        let is_name = |meaning| {
            matches!(meaning, Meaning::Host | Meaning::Command | Meaning::Device | Meaning::Time)
        };
        let values = cells.iter().zip(&header.columns).filter(|(_, it)| !is_name(it.meaning));
        let is_value = |(cell, _): &(&&str, _)| has_digit(cell) || cells::is_missing(cell);
        let is_numbers = 2 * values.clone().filter(is_value).count() >= values.count();
        let has_words = matches!(header.tool, Tool::Pidstat | Tool::RocmSmi | Tool::Slurm);
        let goes_on = has_rows
            && header.separator.is_some()
            && has_digit(&cells[0])
            && !context.is_job_output;
        if !cells.iter().any(has_digit) || !is_numbers && !has_words && !goes_on {
            return false;
        } else if header.size().is_none() {
            if !context.is_job_output && header.find(Meaning::Time).is_some() {
                context.hint.get_or_insert(format!(
                    "line {} has a size whose heading does not say what it measures; if it is a \
                     process's memory, name the columns, as in --columns 'time[s],rss[MiB]'",
                    line.number
                ));
            }
            return false;
        }
        let mut row = Row::new(header, &cells);
        match row.reading() {
            _ if row.is_left_out() => {}
            Ok(_) if !has_rows && row.may_count_days() => {
                let cause = format!(
                    "line {} has a time that may count seconds or a spreadsheet's days; \
                     name its unit, as in --columns 'time[days],rss[MiB]'",
                    line.number
                );
                match context.is_job_output {
                    true => return false,
                    false => context.rejection.get_or_insert(cause),
                };
            }
            Ok(reading) if line.unterminated && self.has_lost_digits(&reading) => {
                context.out.skip_cut(line)
            }
            Ok(reading) => {
                let assumed = row.assumed.or(self.assumed_of(header.tool));
                if let Some(what) = assumed.filter(|_| !self.has_warned) {
                    context.out.warn(Code::AssumedColumns, line, what);
                    self.has_warned = true;
                }
                context.out.records += 1;
                let (date, line) = (
                    context.last_date.take(),
                    Line { text: "", number: line.number, unterminated: false },
                );
                self.samples.push(HeldSample { tool: header.tool, reading, date, line });
            }
            Err(_) if !has_digit(&cells[0]) && header.columns[0].meaning == Meaning::Time => {
                return false;
            }
            Err(_) if context.is_job_output && !has_rows => return false,
            Err(fault) => context.out.skip(line, fault),
        }
        true
    }

    fn assumed_of(&self, tool: Tool) -> Option<&'static str> {
        (tool == Tool::Vmstat && self.vmstat_unit.is_none()).then_some(
            "has no unit and is read in KiB; after vmstat -S M, pass --columns 'free[MiB]'",
        )
    }

    fn has_lost_digits(&self, now: &Reading) -> bool {
        let before = self.samples.iter().rfind(|held| held.reading.id == now.id);
        before.is_some_and(|held| lost_digits(held.reading.bytes, now.bytes))
    }

    /// Deals with times that are plain numbers and go back. If most do, the column is no clock, but
    /// something like the length of each step. If a few do, those rows are damaged or of another run.
    fn check_times(&mut self, context: &mut Context) {
        let mut latest = FxHashMap::default();
        let goes_back = |held: &HeldSample| {
            held.reading.timestamp.filter(|it| it.clock == Clock::None).is_some_and(|it| {
                let latest = latest.entry(held.reading.id.clone()).or_insert(it.time);
                *latest = it.time.max(*latest);
                it.time < *latest
            })
        };
        let back: Vec<_> = self.samples.iter().map(goes_back).collect();
        let Some(first) = back.iter().position(|&back| back) else { return };
        if 2 * back.iter().filter(|&&back| back).count() > back.len() {
            let what = "has a time that goes back, as most rows do, so the times are not used";
            context.out.warn(Code::SkippedLine, self.samples[first].line, what);
            return self.samples.iter_mut().for_each(|held| held.reading.timestamp = None);
        }
        let mut back = back.into_iter();
        for held in self.samples.extract_if(.., |_| back.next() == Some(true)) {
            context.out.skip(held.line, "a time that goes back");
        }
    }

    /// `vmstat` prints no total. So its memory in use is counted from the moment when most was
    /// available, and is full when none is.
    fn count_from_most_available(&mut self) {
        let of_vmstat = self.samples.iter_mut().filter(|held| held.tool == Tool::Vmstat);
        let readings: Vec<_> = of_vmstat.map(|held| &mut held.reading).collect();
        let most: Option<Bytes> = readings.iter().filter_map(|reading| reading.bytes).max();
        for reading in readings {
            reading.bytes = most.zip(reading.bytes).map(|(most, available)| most - available);
            reading.capacity = most;
        }
    }
}

impl Reader for Table {
    fn offer(&mut self, line: Line, context: &mut Context) -> bool {
        // `--columns` overrides a script's header, but not a tool's.
        let is_stated = self.header.as_ref().is_some_and(|header| header.is_stated);
        if let Some(header) =
            Header::parse(line.text).filter(|it| !is_stated || it.tool != Tool::Script)
        {
            self.start(header, line, context);
            // It may only be a sentence, such as an error that another reader knows.
            return false;
        }
        let starts_as_row = line.text.starts_with(|first: char| first.is_ascii_digit());
        if self.header.is_none() && line.number < EARLY_LINES && starts_as_row {
            self.early.push(HeldRow::new(line, None));
        }
        if self.header.is_none() && self.proposed.is_none()
            || timestamps::date_line(line.text).is_some()
        {
            return false;
        }
        let is_rule = !line.text.contains(char::is_alphanumeric);
        if let Some(header) = self.proposed.take_if(|_| !is_rule) {
            if self.cells(&header, line.text).is_some() && self.read_row(&header, line, context) {
                (self.header, self.early) = (Some(header), Vec::new());
                return true;
            }
            self.proposed =
                Some(header).filter(|_| self.header.is_none() && !context.is_job_output);
        }
        let Some(header) = self.header.take() else { return false };
        let is_slurm = header.tool == Tool::Slurm;
        if is_slurm && is_rule {
            self.widths = row::words(line.text);
        }
        // The rows of `pidstat -u` would fit the columns of `pidstat -r`.
        let is_other_report = header.tool == Tool::Pidstat && line.text.ends_with(" Command");
        let is_row = !is_other_report && self.read_row(&header, line, context);
        // In a job's output, later numbers may be anything.
        let is_over = context.is_job_output
            && header.tool == Tool::Script
            && !is_stated
            && !is_row
            && !is_rule;
        self.header = Some(header).filter(|_| !is_other_report && !is_over);
        // Slurm's rows also tell how the job ended, which other readers look for.
        is_row && !is_slurm
    }

    fn finish(mut self: Box<Self>, context: &mut Context) {
        self.check_times(context);
        self.count_from_most_available();
        let mut samplers = Vec::<(Tool, Sampler)>::new();
        for HeldSample { tool, reading, date, .. } in self.samples {
            let at = samplers.iter().position(|known| known.0 == tool).unwrap_or(samplers.len());
            if at == samplers.len() {
                samplers.push((tool, Sampler::default()));
            }
            samplers[at].1.add(reading, date);
        }
        samplers.into_iter().for_each(|(tool, sampler)| sampler.finish(tool.format(), context));
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{memories, read, read_as, sizes, times, warnings};
    use crate::import::text::timestamps::SECOND;

    #[test]
    fn dmon_has_the_memory_in_fb_and_not_in_mem() {
        let log = read(
            "#Date Time gpu sm mem fb bar1\n#YYYYMMDD HH:MM:SS Idx % % MB MB\n\
             20261225 23:59:59 0 90 40 5 6\n20261225 23:59:59 1 - - 7 8\n\
             20261226 00:00:01 0 90 40 9 10\n",
        );
        assert_eq!(sizes(&log), [5 << 20, 9 << 20, 7 << 20]);
        assert_eq!(times(&log)[1] - times(&log)[0], 2 * SECOND);
    }

    #[test]
    fn pmon_has_no_process_on_an_idle_gpu() {
        let log = read("# gpu pid type fb command\n0 - - - -\n1 700 C+G 5 app --key x\n");
        assert_eq!(memories(&log), [("gpu:1:pid:700", "app (pid 700) on GPU 1")]);
    }

    #[test]
    fn rows_before_the_first_header_are_named() {
        let text = "0 5 6\n# gpu fb bar1\n0 7 8\n";
        assert!(warnings(&read(text))[0].1.starts_with("line 1 has no header before it"));
        assert_eq!(sizes(&read_as("gpu,fb,bar1", text).unwrap()), [5 << 20, 7 << 20]);
    }

    #[test]
    fn table_with_no_memory_names_the_flag() {
        let refusal = read_as("", "# gpu pwr sm mem\n0 150 90 40\n").err().unwrap();
        assert!(refusal.ends_with("with -s m"), "{refusal}");
    }
}
