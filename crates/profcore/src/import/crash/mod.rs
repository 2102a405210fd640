//! What a job prints when memory runs out, from Legate's long report to the kernel's one line.
//!
//! Each line is split into messages, and [`message`] matches each against the [`patterns`]. A
//! message either opens a [`Report`], or adds a detail to one: the totals, an array that holds
//! memory, a frame of a Python traceback. Ranks write at the same time, so a detail goes to the
//! latest report of its own *writer*. That is the thread in the prefix of Realm's logger, or else
//! the launcher's rank.

mod figures;
mod message;
mod patterns;
mod report;
mod shell_notice;
mod template;
mod traceback;

use rustc_hash::FxHashMap;

use self::figures::{FIGURE_LINES, Preceding};
use self::message::{Message, Opening};
pub(super) use self::message::{as_printed, is_only_mentioned};
use self::patterns::Role;
use self::report::{Report, provenance};
use self::template::Values;
use self::traceback::Traceback;
use super::text::realm_prefix::{self, Logged};
use super::text::{Context, Line, Reader, RecordWriter};
use crate::model::{Nanos, ReportedCause, Reporter, Software};

/// Lines after a report's first in which a message that was wrapped may go on.
const WRAPPED_LINES: u64 = 3;
/// Lines after it in which Legion gives the provenance, with other ranks writing between.
const PROVENANCE_LINES: u64 = 16;

/// What one thread or rank has written so far.
#[derive(Default)]
struct Writer {
    /// Its latest report.
    report: Option<usize>,
    traceback: Traceback,
    /// Whether that traceback is of an exception that its latest report led to.
    is_chained: bool,
    /// The last message that started a report or gave its totals. Two streams in one file repeat
    /// it.
    last: String,
}

#[derive(Default)]
pub struct Crash {
    reports: Vec<Report>,
    preceding: Preceding,
    writers: FxHashMap<String, Writer>,
}

/// What a launcher has put before a rank's line: `3:`, `[1,3]` or `[rank3]`.
fn rank(text: &str) -> &str {
    let end = match text.as_bytes().first() {
        Some(b'[') => text.find(']').filter(|&end| !text[..end].contains([' ', '.'])),
        _ => text
            .bytes()
            .position(|byte| !byte.is_ascii_digit())
            .filter(|&end| text[end..].starts_with(": ")),
    };
    &text[..end.unwrap_or(0)]
}

/// `text` without the label of its `rank`. Any other tag stays, since it may say "warning".
fn unlabelled<'a>(text: &'a str, rank: &str) -> &'a str {
    let after = text[rank.len()..].trim_start_matches(']');
    let is_number = rank.trim_start_matches('[').trim_start_matches("rank").parse::<u32>().is_ok();
    let rest = ["<stdout>", "<stderr>"].iter().find_map(|stream| after.strip_prefix(stream));
    rest.or(is_number.then_some(after)).map_or(text, |rest| rest.trim_start_matches([':', ' ']))
}

/// Who reports `opening`. An error of CUDA's while Realm starts is about Realm's own pools.
fn reporter(opening: &Opening, logged: Option<Logged>) -> Reporter {
    let starts = |logged: Logged| {
        logged.logger == "gpu" && logged.time.is_none_or(|time| time == Nanos::ZERO)
    };
    match opening.reporter {
        Reporter::Cuda if logged.is_some_and(starts) => Reporter::Realm,
        other => other,
    }
}

/// Whether `text` holds a shell's notice, and so a command line.
pub fn has_shell_notice(text: &str) -> bool {
    shell_notice::before_notice(text).is_some()
}

impl Reader for Crash {
    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        let (text, before) = (message::as_printed(line.text), out.records);
        let rank = rank(&text);
        let mut rest = unlabelled(&text, rank);
        // One rank's line can start in the middle of another's.
        let mut logged = realm_prefix::first(rest);
        while let Some(first) = logged {
            logged = realm_prefix::first(first.message);
            let end = logged.map_or(first.message.len(), |next| next.start);
            let text = first.message[..end].trim();
            let unterminated = line.unterminated && logged.is_none();
            self.take(Line { text, unterminated, ..line }, rank, Some(first), out);
            rest = "";
        }
        if !rest.is_empty() {
            self.take(Line { text: rest, ..line }, rank, None, out);
        }
        out.records > before
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        if !self.reports.is_empty() {
            context.found("error output");
        }
        self.reports.into_iter().for_each(|report| report.write(&mut context.out));
    }
}

impl Crash {
    fn writer(&mut self, name: &str) -> &mut Writer {
        self.writers.entry(name.into()).or_default()
    }

    fn latest(&mut self, writer: &str) -> Option<&mut Report> {
        self.reports.get_mut(self.writers.get(writer)?.report?)
    }

    /// Makes `report` the latest of both its thread and its rank.
    fn begin(&mut self, writers: [&str; 2], report: Report) {
        for name in writers {
            let at = self.reports.len();
            let writer = self.writer(name);
            (writer.report, writer.is_chained) = (Some(at), false);
        }
        self.reports.push(report);
    }

    /// Whether a thread of Realm's has just said the same.
    fn is_repeated(&mut self, logged: Option<Logged>, text: &str) -> bool {
        logged.is_some_and(|logged| {
            std::mem::replace(&mut self.writer(logged.thread).last, text.into()) == text
        })
    }

    /// Whether `opening` is only the driver's error, which a library quotes inside its own report.
    fn is_echo(&mut self, opening: &Opening, line: Line, writer: &str) -> bool {
        (opening.reporter, opening.software) == (Reporter::Cuda, Software::Other)
            && self.latest(writer).is_some_and(|report| {
                report.reporter == Reporter::Cuda
                    && report.software != Software::Other
                    && line.number - report.failure.line <= FIGURE_LINES
            })
    }

    /// Reads one message, which is the text of `line`.
    fn take(&mut self, line: Line, rank: &str, logged: Option<Logged>, out: &mut RecordWriter) {
        // Realm and the mappers also warn of failures that they go on to recover from.
        if logged.is_some_and(|logged| logged.level < 5) {
            return;
        }
        let writer = logged.map_or(rank, |logged| logged.thread);
        match message::read(line.text) {
            Some(Message::Opening(_)) if self.is_repeated(logged, line.text) => {}
            Some(Message::Opening(opening)) if self.is_echo(&opening, line, writer) => {}
            Some(Message::Opening(opening)) => {
                let Some(opening) = self.preceding.complete(opening) else { return };
                let mut report = Report::new(reporter(&opening, logged), line.number, logged);
                report.open(&opening, out);
                let traceback = std::mem::take(&mut self.writer(rank).traceback);
                let user_line = traceback.user_line(line.number).filter(|_| opening.is_exception);
                report.add(&Values { source: user_line, ..Values::default() }, out);
                self.begin([writer, rank], report);
            }
            Some(Message::Detail(role, values)) => {
                if self.take_detail(role, values, line, [writer, rank], logged, out).is_none() {
                    return;
                }
            }
            None => return self.take_wrapped(line, writer, out),
        }
        out.records += 1;
    }

    /// Reads the rest of PyTorch's message, which is so long that terminals and people wrap it.
    fn take_wrapped(&mut self, line: Line, writer: &str, out: &mut RecordWriter) {
        let goes_on = |report: &Report| {
            report.reporter == Reporter::PyTorch
                && line.number - report.failure.line <= WRAPPED_LINES
        };
        if self.reports.last().is_some_and(goes_on)
            && let Some(report) = self.latest(writer).filter(|report| goes_on(report))
        {
            let mut values = Values::default();
            message::add_values(line.text, &mut values);
            report.add(&values, out);
        }
    }

    /// Adds a detail to its report. It returns none if the line does not count as a record.
    fn take_detail(
        &mut self,
        role: Role,
        mut values: Values,
        line: Line,
        writers: [&str; 2],
        logged: Option<Logged>,
        out: &mut RecordWriter,
    ) -> Option<()> {
        let [writer, rank] = writers;
        // A line that is cut short may name another source line than it did.
        values.source = values.source.filter(|_| !line.unterminated || role == Role::Store);
        let is_listing = |report: &&mut Report| report.reporter == Reporter::Legate;
        match role {
            Role::Totals if self.is_repeated(logged, line.text) => {}
            Role::Totals => {
                // The start of a report is lost when only the end of the output was kept.
                if self
                    .latest(writer)
                    .filter(is_listing)
                    .is_none_or(|known| known.failure.held.is_some())
                {
                    self.begin(writers, Report::new(Reporter::Legate, line.number, logged));
                }
                let report = self.latest(writer)?;
                report.cause = line
                    .text
                    .contains("minus the eager pool")
                    .then_some(ReportedCause::EagerIncluded);
                report.add(&values, out);
            }
            Role::Request => {
                // Legate 24.11 goes on in the same line.
                let (source, totals) = values.source?.split_once(" There is not enough").unzip();
                let source = source.or(values.source);
                self.latest(writer).filter(is_listing)?.add(&Values { source, ..values }, out);
                if let Some(text) = totals.filter(|text| !text.contains("corresponding to")) {
                    self.take(Line { text, ..line }, rank, logged, out);
                }
            }
            Role::Store => {
                let source = provenance(Some(values.source?.strip_suffix(':')?), out);
                if self.latest(writer).filter(is_listing).is_none() {
                    self.begin(writers, Report::new(Reporter::Legate, line.number, logged));
                }
                self.latest(writer)?.list_store(source);
            }
            Role::Instance => self.latest(writer).filter(is_listing)?.list_instance(&values),
            Role::Created => self.latest(writer)?.list_creator(provenance(values.source, out)),
            Role::Provenance => {
                let awaits = |report: &&mut Report| {
                    report.reporter == Reporter::Legion
                        && line.number - report.failure.line <= PROVENANCE_LINES
                };
                self.latest(rank).filter(awaits)?.add(&values, out);
            }
            Role::Figure(software, figure) => {
                self.preceding.note(figure, &values, line.text);
                let report = self.latest(writer).filter(|report| report.software == software);
                // A line that is cut short may have lost digits or a unit.
                let report =
                    report.filter(|_| !line.unterminated || line.text.ends_with(['B', ')']));
                figures::add(report?, figure, &values, line.number, out)?;
            }
            Role::Raised => {
                self.writers.get_mut(rank)?.traceback.raised(line.number);
                return None;
            }
            Role::NotebookFrame => {
                let (path, number) = values.source?.rsplit_once(':')?;
                (values.source, values.line) = (Some(path), Some(number.parse().ok()?));
                self.take_traceback(role, &values, line.number, rank, out);
                return None;
            }
            Role::Traceback | Role::Frame | Role::Cell | Role::Chain => {
                self.take_traceback(role, &values, line.number, rank, out);
                return None;
            }
        }
        Some(())
    }

    /// Follows a traceback, in which this is line number `at` of the file.
    fn take_traceback(
        &mut self,
        role: Role,
        values: &Values,
        at: u64,
        rank: &str,
        out: &mut RecordWriter,
    ) {
        let lacks_line = self.latest(rank).is_some_and(|report| {
            report.failure.source.is_none() && at - report.failure.line <= PROVENANCE_LINES
        });
        let writer = self.writer(rank);
        match (role, values.source.zip(values.line)) {
            (Role::Chain, _) => writer.is_chained = lacks_line,
            (Role::Traceback, _) => writer.traceback = Traceback::default(),
            (_, Some((path, line))) => writer.traceback.call(path, line, at),
            (_, None) => {}
        }
        // A library's own traceback has none of the user's calls; the one that it leads to does.
        let user_line = writer
            .traceback
            .user_line(at)
            .filter(|_| writer.is_chained)
            .and_then(|user_line| out.intern(user_line));
        if let Some(report) = self.latest(rank).filter(|_| user_line.is_some()) {
            report.failure.source = user_line;
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::read;
    use crate::model::{Bytes, Nanos};
    use crate::storage::records::{Block, Failure};

    const REQUEST: &str = "Failed to allocate 4,096 bytes on memory 1e00000000000000 (of kind SYSTEM_MEM) \
    for region requirement 1 of Task add[app.py:9] (UID 7)";

    fn logged(rank: u32, level: u32, message: &str) -> String {
        format!("[{rank} - 7f00] 1.500000 {{{level}}}{{legate.mapper}}: {message}\n")
    }

    #[test]
    fn request_gives_its_size_time_task_and_line() {
        let log = read(&logged(0, 5, REQUEST));
        let row = log.row::<Failure>(0);
        assert_eq!(
            (row.requested, row.time, row.mem_kind),
            (Some(Bytes(4096)), Some(Nanos::millis(1500)), Some(2))
        );
        assert_eq!(
            [row.task, row.source].map(|text| log.strings.get(text)),
            [Some("add"), Some("app.py:9")]
        );
    }

    #[test]
    fn warning_is_no_failure() {
        let log = read(&(logged(0, 4, REQUEST) + &logged(0, 5, REQUEST)));
        assert_eq!(log.rows::<Failure>().map(|row| row.line).collect::<Vec<_>>(), [2]);
    }

    #[test]
    fn ranks_that_share_a_line_keep_their_own_reports() {
        let both = logged(0, 5, REQUEST).replace('\n', "") + &logged(1, 5, REQUEST);
        let log = read(&(both + &logged(0, 5, "Instance 4a of size 64 covering <0>..<7>")));
        let block = log.row::<Block>(0);
        assert_eq!(
            (log.row_count::<Failure>(), block.first..block.end, block.size),
            (2, 0..1, Some(Bytes(64)))
        );
    }

    #[test]
    fn instance_of_two_stores_is_listed_once_even_without_the_request() {
        let store = |line| {
            format!(
                "LogicalStore allocated at app.py:{line}:\nInstance 4a of size 64 covering <0>\n"
            )
        };
        let log = read(&(store(3) + &store(4)));
        let sources: Vec<_> = log.rows::<Block>().map(|row| log.strings.get(row.source)).collect();
        assert_eq!((sources, log.row::<Failure>(0).requested), (vec![Some("app.py:3")], None));
    }
}
