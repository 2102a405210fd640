//! Tables from `ps` and `top -b`, with any columns. Sizes are in KiB unless they have a unit.
//!
//! The table often shares a file with the job's own output, and `100 steps took 5000` fits the
//! columns `PID COMMAND RSS` as well as a real row does. Two things keep such lines out. The tools
//! line their rows up with the header, so a new process whose values lie elsewhere is skipped. And
//! a real process comes up in more than one round, so a doubtful one that does not is dropped at
//! the end.

use rustc_hash::FxHashMap;

use super::ps_header::{AMBIGUOUS, Column, Fit, Header};
use super::ps_headerless::Headerless;
use crate::import::text::command_line::{self, process_name};
use crate::import::text::{
    Context, Line, Reader, Reading, Sampler, Timestamp, cells, headerless, lost_digits, timestamps,
};
use crate::model::{Bytes, Code, TextKind};

/// What a row says of a process.
#[derive(Clone)]
pub struct Process {
    pub pid: Option<u64>,
    /// The start of its command line, which tells it from others and is never stored.
    pub command: String,
    pub program: String,
    pub kind: TextKind,
    pub timestamp: Option<Timestamp>,
    pub bytes: Option<Bytes>,
    pub virtual_bytes: Option<Bytes>,
}

impl Process {
    fn of(header: &Header, fit: &Fit) -> Self {
        let cell = |wanted| header.cell(fit, wanted);
        // A dead process shows 0 until it is reaped, which measures nothing.
        let size = |column| cells::scaled(cell(column)?, 1024).filter(|&bytes| bytes > Bytes::ZERO);
        let (kind, bytes) = match cell(Column::Resident) {
            Some(_) => (TextKind::Resident, size(Column::Resident)),
            None => (TextKind::Virtual, size(Column::Virtual)),
        };
        let command = cell(Column::Command).unwrap_or(command_line::UNKNOWN);
        let words: Vec<_> = command.split_whitespace().collect();
        Self {
            pid: cell(Column::Pid).and_then(cells::integer),
            command: words.join(" ").trim_end_matches(" <defunct>").chars().take(40).collect(),
            program: process_name(command),
            kind,
            timestamp: cell(Column::Timestamp).and_then(timestamps::timestamp),
            bytes,
            virtual_bytes: size(Column::Virtual),
        }
    }

    fn id(&self, number: usize) -> String {
        self.pid.map_or_else(|| format!("{}:{number}", self.program), |pid| format!("pid:{pid}"))
    }

    /// Its id, if it is the first of its round with its command.
    fn first_id(&self, numbers: &ProcessNumbers) -> String {
        self.id(if self.pid.is_some() { 1 } else { numbers.number_at(self, 1) })
    }

    /// Its row as a sample. One with no pid gets its number from `numbers`.
    pub fn reading(self, numbers: &mut ProcessNumbers) -> Reading {
        let number = if self.pid.is_some() { 1 } else { numbers.add(&self) };
        let id = self.id(number);
        let Self { pid, program, kind, timestamp, bytes, virtual_bytes, .. } = self;
        let subject = if number == 1 { program } else { format!("{program} {number}") };
        let name =
            Some(pid.map_or_else(|| subject.clone(), |pid| format!("{subject} (pid {pid})")));
        let subject = Some(subject);
        Reading { name, subject, timestamp, bytes, virtual_bytes, ..Reading::of(id, kind) }
    }
}

/// Numbers the processes of each program that have no pid.
///
/// Such a process is known by its command, and by how many rows with that command came before it in
/// the round. A name may not show the arguments, so `app a` and `app b` become `app` and `app 2`.
#[derive(Default)]
pub struct ProcessNumbers {
    /// How many rows of this round have each command.
    in_round: FxHashMap<String, usize>,
    /// The number of each command and occurrence.
    numbers: FxHashMap<(String, usize), usize>,
    /// How many numbers each program has had.
    counts: FxHashMap<String, usize>,
}

impl ProcessNumbers {
    pub fn start_round(&mut self) {
        self.in_round.clear();
    }

    /// The number that `process` has, or would get, as this `occurrence` of its command.
    fn number_at(&self, process: &Process, occurrence: usize) -> usize {
        let known = self.numbers.get(&(process.command.clone(), occurrence)).copied();
        known.unwrap_or_else(|| self.counts.get(&process.program).map_or(1, |count| count + 1))
    }

    /// Counts a row of `process` in this round, and returns its number.
    fn add(&mut self, process: &Process) -> usize {
        let occurrence = self.in_round.entry(process.command.clone()).or_default();
        *occurrence += 1;
        *self.numbers.entry((process.command.clone(), *occurrence)).or_insert_with(|| {
            let count = self.counts.entry(process.program.clone()).or_default();
            *count += 1;
            *count
        })
    }
}

#[derive(Default)]
pub struct Ps {
    header: Option<Header>,
    sampler: Sampler,
    numbers: ProcessNumbers,
    /// Whether a row has lined up with its header, as the tools print them all.
    is_aligned: bool,
    /// How many headers and dates have started a round.
    rounds: usize,
    /// The first line with a second process of one name and no pid.
    first_duplicate: Option<u64>,
    /// The processes with no pid, kept in case the file never starts a second round.
    first_round: Vec<Process>,
    /// The ids and first lines of processes that look like the job's own output.
    doubtful: Vec<(String, u64)>,
    /// Whether the file has a header, or rows that imply one.
    has_header: bool,
    headerless: Headerless,
}

impl Ps {
    /// A reader that starts with the `columns` that the user named, if they are its own.
    pub fn new(columns: &[String]) -> Self {
        Self { header: Header::named(columns.iter().map(String::as_str)), ..Self::default() }
    }

    fn start_round(&mut self) {
        self.numbers.start_round();
        self.rounds += 1;
    }

    /// Adds the row of `process`. `date` is that of a `date` line just before it.
    fn add(&mut self, process: Process, line: Line, date: Option<Timestamp>) {
        if date.is_some() || process.timestamp.is_some() {
            self.start_round();
        }
        if self.numbers.in_round.contains_key(&process.command) {
            self.first_duplicate.get_or_insert(line.number);
        }
        if self.rounds < 2 && process.pid.is_none() {
            self.first_round.push(process.clone());
        }
        self.sampler.add(process.reading(&mut self.numbers), date);
    }

    /// Reads a table that had no header, or else says what it needs.
    fn read_headerless(&mut self, context: &mut Context) {
        let held = std::mem::take(&mut self.headerless);
        if self.has_header || !held.is_table() {
            return;
        }
        let first = held.rows[0].line();
        let may_guess =
            !context.is_job_output && (context.out.records == 0 || !context.rank.is_empty());
        let fault = match held.columns() {
            _ if !context.columns.is_empty() => "does not fit the names in --columns",
            Some(names) if may_guess => {
                let what = format_args!("has no header, and is read as {names}");
                context.out.warn(Code::AssumedColumns, first, what);
                (self.header, self.has_header) = (Header::named(names.split(',')), true);
                return headerless::replay(&held.rows, self, context);
            }
            _ => {
                "has no header before it; name the columns, as in --columns pid,comm,rss for ps \
                 or --columns index,memory.used for nvidia-smi"
            }
        };
        context.hint.get_or_insert(format!("line {} {fault}", first.number));
    }

    /// If the file has no pid, date or second header, rereads rows of one name as samples of one
    /// process, and no longer as several processes in one round.
    fn join_duplicates(&mut self, context: &mut Context) {
        let Some(number) = self.first_duplicate.filter(|_| self.rounds < 2) else { return };
        let what =
            "is read as the same process again, since no pid, date or header parts the samples";
        context.out.warn(Code::AssumedColumns, line_at(number), what);
        self.sampler = Sampler::default();
        let mut numbers = ProcessNumbers::default();
        for process in self.first_round.drain(..) {
            numbers.start_round();
            self.sampler.add(process.reading(&mut numbers), None);
        }
    }
}

fn line_at(number: u64) -> Line<'static> {
    Line { text: "", number, unterminated: false }
}

impl Reader for Ps {
    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        if let Some(rest) = line.text.strip_prefix("top - ")
            && let Some(time) = rest.split(' ').next().and_then(timestamps::timestamp)
        {
            last_date.get_or_insert(time);
            return true;
        } else if let Some(header) = Header::parse(line.text) {
            (self.header, self.has_header) = (Some(header), true);
            self.sampler.header(last_date.take());
            self.start_round();
            return true;
        } else if self.header.is_none() {
            self.header = Header::implied_by(line.text);
            self.has_header = self.header.is_some();
        }
        let Some(header) = &self.header else {
            self.headerless.note(line, last_date);
            return false;
        };
        if timestamps::date_line(line.text).is_some() {
            return false;
        }
        let fit = match header.fit(line.text) {
            Ok(fit) => fit,
            Err(fault) => {
                let is_row = header.starts_row(line.text) || fault == AMBIGUOUS;
                if is_row {
                    out.skip(line, fault);
                } else if !self.has_header {
                    self.headerless.note(line, &mut None);
                }
                return is_row;
            }
        };
        let process = Process::of(header, &fit);
        let thread = header.cell(&fit, Column::Thread).and_then(cells::integer);
        // Threads repeat their process's sizes, and the grep that picks rows finds itself too.
        if thread.zip(process.pid).is_some_and(|(thread, pid)| thread != pid)
            || ["grep ", "egrep "].iter().any(|name| process.command.starts_with(name))
        {
            return true;
        }
        let id = process.first_id(&self.numbers);
        let last = self.sampler.last(&id);
        let is_cut = |(bytes, virtual_bytes)| {
            lost_digits(bytes, process.bytes) || lost_digits(virtual_bytes, process.virtual_bytes)
        };
        if last.is_none() && fit.is_misaligned(self.is_aligned) {
            out.skip(line, "values that are not under their headings");
            return false;
        } else if line.unterminated && process.pid.is_some() && last.is_some_and(is_cut) {
            out.skip_cut(line);
            return true;
        }
        let is_unlike_a_row =
            fit.shift != Some(0) && (self.is_aligned || process.command.contains(' '));
        if last.is_none() && header.is_loose() && is_unlike_a_row {
            self.doubtful.push((id, line.number));
        }
        self.is_aligned |= fit.shift == Some(0);
        self.add(process, line, last_date.take());
        out.records += 1;
        true
    }

    fn finish(mut self: Box<Self>, context: &mut Context) {
        let is_top = self.header.as_ref().is_some_and(|header| header.is_top);
        self.read_headerless(context);
        self.join_duplicates(context);
        for (id, number) in &self.doubtful {
            if self.sampler.drop_if_seen_once(id) {
                let has = "a process that is in no other sample and may be the job's own output";
                context.out.skip(line_at(*number), has);
            }
        }
        self.sampler.finish(if is_top { "top" } else { "ps" }, context)
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{memories, read, sizes, times, warnings};
    use crate::import::text::timestamps::SECOND;

    #[test]
    fn command_may_hold_spaces() {
        let log = read("PID CMD RSS\n7 python app.py 3 100\n");
        assert_eq!(memories(&log), [("pid:7", "python app.py (pid 7)")]);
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
    fn processes_without_pids_are_numbered_anew_after_each_date() {
        let log = read("RSS CMD\n1 app\n2 app\n10:00:00\n3 app\n4 app\n");
        assert_eq!(memories(&log), [("app:1", "app"), ("app:2", "app 2")]);
        assert_eq!(sizes(&log), [1 << 10, 3 << 10, 2 << 10, 4 << 10]);
    }

    #[test]
    fn arguments_tell_processes_without_pids_apart_and_are_not_kept() {
        let log = read("RSS CMD\n1 app a\n2 app b\n10:00:00\n4 app b\n3 app a\n");
        assert_eq!(memories(&log), [("app:1", "app"), ("app:2", "app 2")]);
        assert_eq!(sizes(&log), [1 << 10, 3 << 10, 2 << 10, 4 << 10]);
    }

    #[test]
    fn number_in_a_name_is_no_size() {
        let header = "    PID COMMAND           RSS COMMAND\n";
        let log = read(&format!("{header}   4101 Worker 3        90000 python train.py 7\n"));
        assert_eq!(memories(&log), [("pid:4101", "Worker (pid 4101)")]);
        assert_eq!(sizes(&log), [90000 << 10]);
    }

    #[test]
    fn output_of_the_job_is_no_process() {
        for output in ["steps 5000", "steps took in all 5000", "steps of a long solve took 5000"] {
            let round = |at| {
                format!(
                    "  PID COMMAND           RSS\n 4101 solver          90000\n{at}00 {output}\n"
                )
            };
            let log = read(&(1..5).map(round).collect::<String>());
            assert_eq!(memories(&log), [("pid:4101", "solver (pid 4101)")], "{output}");
        }
    }

    #[test]
    fn top_has_its_own_times_and_scales_large_sizes() {
        let round = |time, size| {
            format!(
                "top - {time} up 3 min,  0 user,  load average: 2.81, 0.97, 0.35\n\
                 MiB Mem :  24102.7 total,  22028.8 free,   1013.0 used,   1320.6 buff/cache\n\
                 PID USER      PR  NI    VIRT    RES    SHR S  %CPU  %MEM     TIME+ COMMAND\n\
                 600 me        rt   0   0.1t  {size} 138552 S  1600   1,3   0:05.50 app\n"
            )
        };
        let log = read(&(round("10:00:00", "999999") + &round("10:00:03", "  1,5g")));
        assert_eq!(sizes(&log), [999_999 << 10, 3 << 29]);
        assert_eq!(times(&log)[1] - times(&log)[0], 3 * SECOND);
    }

    #[test]
    fn rows_of_ps_aux_need_no_header_and_grep_is_left_out() {
        let log = read(
            "me 700 1250 0.1 9000 500 ? Rl 19:06 10:00 ./app -n 4\n\
             me 701 0.0 0.0 3892 1932 pts/0 S+ 19:06 0:00 grep --color=auto app\n",
        );
        assert_eq!(memories(&log), [("pid:700", "app (pid 700)")]);
        assert_eq!((sizes(&log), warnings(&log)), (vec![500 << 10], vec![]));
    }

    #[test]
    fn threads_are_no_samples() {
        assert_eq!(
            sizes(&read("PID TID RSS\n7 7 100\n7 8 100\n7 7 200\n")),
            [100 << 10, 200 << 10]
        );
    }

    #[test]
    fn rows_that_nothing_separates_are_one_process() {
        let log = read("RSS\n100\n200\n");
        assert_eq!((memories(&log).len(), warnings(&log)[0].0), (1, "assumed_columns"));
    }

    #[test]
    fn dead_process_measures_nothing() {
        let log = read("PID RSS CMD\n7 0 app <defunct>\n");
        assert_eq!(log.row::<crate::storage::records::Sample>(0).bytes, None);
    }

    #[test]
    fn last_row_that_lost_digits_is_skipped() {
        let log = read("PID RSS\n7 12345\n7 123");
        assert_eq!(
            (sizes(&log), warnings(&log)),
            (vec![12345 << 10], vec![("skipped_line", "line 3 is cut short")])
        );
    }
}
