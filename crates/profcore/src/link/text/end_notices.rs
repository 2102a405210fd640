//! Collects all that the run's files say of its end: the notices in its output, and the line that
//! each rank's program was last seen on.

use std::collections::BTreeMap;

use super::text_logs::TextLogs;
use crate::link::{Origin, RunMetadata};
use crate::model::{Author, Code, Nanos, NoticeKind, Signal};
use crate::storage::NodeLog;
use crate::storage::records::{EndNotice, LineSample, ParseWarning, Sample, TextMemory};

/// A message about the end of a process or of the job. [`EndNotice`] explains the fields.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the record documents each")]
pub struct Notice {
    pub kind: NoticeKind,
    pub author: Author,
    pub words: Option<String>,
    pub signal: Option<Signal>,
    pub code: Option<u32>,
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub task: Option<String>,
    /// The program's own line and its stack.
    pub origin: Option<Origin>,
    pub frame: Option<String>,
    pub on_worker: bool,
    pub used: Option<Nanos>,
    pub limit: Option<Nanos>,
    /// The file that has it, which is empty for what the recorder saw itself.
    pub file: String,
    pub line: u64,
    pub is_followed: bool,
    pub output_until: u64,
}

impl Notice {
    /// A notice that says nothing more.
    pub fn new(kind: NoticeKind, author: Author) -> Self {
        let (words, signal, code, rank, host, task, origin, frame) = Default::default();
        let (on_worker, used, limit, file, line, is_followed, output_until) = Default::default();
        #[rustfmt::skip]
        let notice = Self {
            kind, author, words, signal, code, rank, host, task, origin, frame,
            on_worker, used, limit, file, line, is_followed, output_until,
        };
        notice
    }

    /// The same, with an exit code that stands for a signal or for `timeout` read as that.
    pub fn decoded(self) -> Self {
        const TIMEOUT_CODE: u32 = 124;
        match self.code.filter(|_| self.kind == NoticeKind::ExitCode && self.author != Author::Mpi)
        {
            Some(TIMEOUT_CODE) => {
                Self { kind: NoticeKind::TimeLimit, author: Author::Timeout, ..self }
            }
            code => match code.and_then(Signal::of_exit_code) {
                Some(signal) => Self { kind: NoticeKind::Signal, signal: Some(signal), ..self },
                None => self,
            },
        }
    }

    /// Whether the program's loop went on printing after it.
    pub fn was_survived(&self) -> bool {
        self.output_until > self.line
    }
}

/// Where a rank's program was when its samples end.
#[derive(Clone, Debug)]
pub struct LastLine {
    /// The program's own line and its stack.
    pub origin: Origin,
    /// How long the recording went on after that.
    pub before_end: Nanos,
}

/// What the files say of the job's end.
#[derive(Debug, Default)]
pub struct EndNotices {
    /// In the order of the files, and of the lines in each.
    pub all: Vec<Notice>,
    /// By rank.
    pub last_lines: BTreeMap<u32, LastLine>,
}

impl EndNotices {
    pub(crate) fn new(texts: &TextLogs, run: &mut RunMetadata) -> Self {
        let logs = || texts.0.iter().map(|text| &text.records);
        let mut origin = |text: Option<&str>| {
            let origin = run.names.origin_of_text(run.strings.intern(text?))?;
            Some(origin).filter(|&origin| !run.places().is_library(origin))
        };
        let mut all = Vec::new();
        for log in logs() {
            all.extend(log.rows().filter_map(|row| notice(log, row, &mut origin)));
            all.extend((log.row_count::<EndNotice>() == 0).then(|| stored_death(log)).flatten());
        }
        let is_recorded = |log: &&NodeLog| log.rows::<TextMemory>().any(|memory| memory.recorded);
        let end = logs().filter(is_recorded).flat_map(|log| log.rows::<Sample>());
        let end = end.filter_map(|sample| sample.time).max().unwrap_or_default();
        let mut last_lines = BTreeMap::<u32, LastLine>::new();
        for log in logs() {
            let rows =
                (0..log.row_count::<LineSample>()).rev().map(|row| log.row::<LineSample>(row));
            let mut own = rows.filter_map(|row| Some((row, origin(log.strings.get(row.source))?)));
            let Some((last, origin)) = own.next() else { continue };
            let line = LastLine { origin, before_end: end - last.last };
            if last_lines.get(&last.rank).is_none_or(|known| known.before_end > line.before_end) {
                last_lines.insert(last.rank, line);
            }
        }
        Self { all, last_lines }
    }
}

fn notice(
    log: &NodeLog,
    row: EndNotice,
    origin: &mut impl FnMut(Option<&str>) -> Option<Origin>,
) -> Option<Notice> {
    let text = |text| log.strings.get(text).map(str::to_owned);
    let seconds = |seconds: Option<u32>| Some(Nanos::millis(1000 * i64::from(seconds?)));
    let notice = Notice {
        kind: NoticeKind::named(log.strings.get(row.kind)?)?,
        author: Author::named(log.strings.get(row.author)?)?,
        words: text(row.words),
        signal: row.signal.map(Signal),
        code: row.code,
        rank: row.rank,
        host: text(row.host),
        task: text(row.task),
        origin: origin(log.strings.get(row.stack)),
        frame: text(row.frame),
        on_worker: row.on_worker,
        used: seconds(row.used_seconds),
        limit: seconds(row.limit_seconds),
        file: log.file.path.clone(),
        line: row.line,
        is_followed: row.is_followed,
        output_until: row.output_until,
    };
    (notice.kind != NoticeKind::Signal || notice.signal.is_some()).then(|| notice.decoded())
}

/// The notice in a log that was stored by 0.2.0 or earlier, which has only a warning such as
/// `line 3 says "exited on signal 9"`.
fn stored_death(log: &NodeLog) -> Option<Notice> {
    let is_death = |row: &ParseWarning| log.strings.get(row.code) == Some(Code::JobDied.name());
    let example = log.strings.get(log.rows().find(is_death)?.example)?;
    let (_, words) = example.split_once('"').or(example.split_once("tells of "))?;
    let words = words.trim_end_matches('"');
    let last_part = words.rsplit(": ").next().unwrap_or(words);
    let signal = Signal::parse(last_part).or_else(|| words.split(' ').find_map(Signal::parse));
    let notice = match signal {
        Some(_) => Notice { signal, ..Notice::new(NoticeKind::Signal, Author::Program) },
        None if words.to_lowercase().contains("time limit") => {
            Notice::new(NoticeKind::TimeLimit, Author::Slurm)
        }
        None if words.contains("Legate") || words == "an error" => {
            Notice::new(NoticeKind::Fatal, Author::Legate)
        }
        None => return None,
    };
    Some(Notice { file: log.file.path.clone(), ..notice })
}
