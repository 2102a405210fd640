//! Reads the notices in a job's output: exceptions, assertions, signals, and what launchers and
//! schedulers say as they end a job. [`crash`](super::crash) reads those about memory.
//!
//! A line that fits one of the [`patterns`] opens a notice, and the lines after it may add details
//! and a [`backtrace`]. Ranks write at the same time, so where a launcher labels the lines, each
//! rank has its own open notice. The reader does not judge which notice ended the job. For that
//! judgement, it notes where the program's ordinary output went on.

pub(super) mod backtrace;
mod notice;
mod patterns;
mod quote;
mod traceback;

use rustc_hash::FxHashMap;

use self::notice::Notice;
use self::patterns::Candidates;
use self::traceback::{Progress, Traceback};
use super::crash::{as_printed, is_only_mentioned};
use super::text::{Context, Line, Reader, rank_prefixes, realm_prefix};
use crate::model::{Author, Code, NoticeKind, Signal};

/// Lines, of all ranks together, that may lie between two lines of one notice.
const GAP_LINES: u64 = 24;
/// The most notices that differ. After that, each takes the place of the last.
const MAX_NOTICES: usize = 20_000;
/// So much of a line shows whether it has the form of the one before.
const FORM_BYTES: usize = 48;

/// A notice, and where in the file it stands.
struct Placed {
    notice: Notice,
    /// Its first line. That of a traceback is its exception's.
    line: u64,
    last_line: u64,
    /// Whether the program printed anything between it and the next notice.
    is_followed: bool,
    /// Whether it has had a backtrace with the program's lines, so that another adds none.
    has_stack: bool,
}

#[derive(Default)]
pub struct Endings {
    /// The notice that each rank may still add to.
    open: FxHashMap<Option<u32>, Placed>,
    tracebacks: FxHashMap<Option<u32>, Traceback>,
    /// The notices that are whole, each with its latest place.
    closed: FxHashMap<Notice, (u64, bool)>,
    /// The last notice that found no room among those.
    overflow: Option<Placed>,
    /// The start of the last line of ordinary output.
    previous: String,
    /// The last line at which the program was printing line after line of one form.
    output_until: u64,
}

/// Whether two lines are the same but for their numbers, as a loop's lines are.
fn have_one_form(first: &str, second: &str) -> bool {
    let letters =
        |text| str::bytes(text).filter(|byte| byte.is_ascii_alphabetic() && *byte != b'e');
    first != second && letters(first).eq(letters(second)) && first.contains(char::is_numeric)
}

impl Reader for Endings {
    fn offer(&mut self, line: Line, _: &mut Context) -> bool {
        let text = as_printed(line.text);
        // Backtraces number their frames much as launchers label their ranks.
        let labelled = rank_prefixes::rank(&text).filter(|(_, rest)| {
            !rest.trim_start().starts_with(['=', '<']) || rest.trim_start().starts_with("==")
        });
        let (rank, text) =
            labelled.map_or((None, &*text), |(rank, rest)| (Some(rank), rest.trim()));
        let logged = realm_prefix::first(text);
        if !text.is_empty() && logged.is_none_or(|logged| logged.level >= 5) {
            self.take(text, line.number, rank, logged);
        }
        false
    }

    fn finish(mut self: Box<Self>, context: &mut Context) {
        for placed in std::mem::take(&mut self.open).into_values().chain(self.overflow.take()) {
            let latest = self.closed.entry(placed.notice).or_default();
            *latest = (placed.line, placed.is_followed).max(*latest);
        }
        let mut all = Vec::from_iter(self.closed);
        all.sort_by_key(|(_, (line, _))| *line);
        // A line of the program's own makes no file a log, but for the output that a recording kept.
        let stream = ["stderr", "stdout"].iter().find_map(|name| context.stem.strip_prefix(name));
        if stream.is_none() && all.iter().all(|(notice, _)| notice.kind == NoticeKind::ErrorLine) {
            return;
        }
        // Where each rank has its own recorder, the file's name has the rank.
        let rank =
            stream.and_then(|rest| rest.strip_prefix('_')?.strip_suffix(".txt")?.parse().ok());
        for (mut notice, (line, is_followed)) in all {
            notice.rank = notice.rank.or(rank);
            let row = notice.row((line, is_followed), self.output_until, &mut context.out);
            context.out.push(row);
            context.out.records += 1;
            if let Some(death) = death(&notice) {
                let line = Line { text: "", number: line, unterminated: false };
                context.out.warn(Code::JobDied, line, format_args!("tells of {death}"));
            }
            context.found("error output");
        }
    }
}

/// What the diagnostic `job_died` says that a line tells of, if that is the death of a process.
fn death(notice: &Notice) -> Option<String> {
    match notice.kind {
        NoticeKind::Signal => notice.signal.map(|signal| signal.to_string()),
        NoticeKind::TimeLimit => Some("a time limit".into()),
        NoticeKind::Assertion | NoticeKind::Fatal => Some("an error".into()),
        _ => None,
    }
}

/// The same for a `line` that an earlier release has stored.
pub fn death_in(line: &str) -> Option<String> {
    let (kind, author, groups) = Candidates::of(line).opening()?;
    let mut notice = Notice::new(kind, author, None);
    notice.add(&groups);
    death(&notice)
}

impl Endings {
    fn take(
        &mut self,
        text: &str,
        at: u64,
        rank: Option<u32>,
        logged: Option<realm_prefix::Logged>,
    ) {
        if self.take_traceback(text, at, rank) {
            return;
        }
        let candidates = Candidates::of(text);
        let open = self.open.get_mut(&rank).filter(|open| at - open.last_line <= GAP_LINES);
        if open.is_some_and(|open| open.add(text, &candidates, at)) {
            return;
        }
        let opening = candidates.opening().filter(|(_, _, groups)| {
            !is_only_mentioned(&text[..groups.get(0).map_or(0, |all| all.start())])
        });
        let rank_or_node = rank.or(logged.map(|logged| logged.node));
        if let Some((kind, author, groups)) = opening {
            let mut notice = Notice::new(kind, author, rank_or_node);
            notice.add(&groups);
            self.begin(notice, at, rank);
        } else if let Some(logged) = logged.filter(|logged| logged.level > 5) {
            let mut notice = Notice::new(NoticeKind::Fatal, Author::Realm, rank_or_node);
            notice.add_words(logged.message);
            self.begin(notice, at, rank);
        } else if logged.is_none() && !is_framing(text) {
            self.note_output(text, at, rank);
        }
    }

    /// Whether `text` is part of a traceback.
    fn take_traceback(&mut self, text: &str, at: u64, rank: Option<u32>) -> bool {
        let is_heading = text.contains("Traceback (");
        match self.tracebacks.get_mut(&rank).filter(|_| !is_heading).map(|open| open.take(text, at))
        {
            // A job may be ended while it prints.
            Some(Progress::GoesOn) => {
                let opening = Candidates::of(text).opening();
                return opening.is_none_or(|(kind, ..)| kind == NoticeKind::ErrorLine);
            }
            Some(Progress::Ends(notice)) => {
                self.tracebacks.remove(&rank);
                self.begin(*notice, at, rank);
                return true;
            }
            Some(Progress::IsOver) => drop(self.tracebacks.remove(&rank)),
            None => {}
        }
        let started = Traceback::start(text, &self.previous, at, rank);
        started.map(|traceback| self.tracebacks.insert(rank, traceback)).is_some()
    }

    /// Makes `notice` the open one of `rank`, unless it only goes on with that one.
    fn begin(&mut self, notice: Notice, at: u64, rank: Option<u32>) {
        if self.open.get_mut(&rank).is_some_and(|open| open.absorb(&notice, at)) {
            return;
        }
        let placed =
            Placed { notice, line: at, last_line: at, is_followed: false, has_stack: false };
        match self.open.insert(rank, placed) {
            Some(done) if self.closed.len() < MAX_NOTICES => {
                self.closed.insert(done.notice, (done.line, done.is_followed));
            }
            done => self.overflow = done.or(self.overflow.take()),
        }
    }

    fn note_output(&mut self, text: &str, at: u64, rank: Option<u32>) {
        let end = (0..=text.len().min(FORM_BYTES)).rfind(|&end| text.is_char_boundary(end));
        let start = &text[..end.unwrap_or(0)];
        if have_one_form(start, &self.previous) {
            self.output_until = at;
        }
        self.open.entry(rank).and_modify(|open| open.is_followed = true);
        start.clone_into(&mut self.previous);
    }
}

/// Whether `text` is part of what Python, Legate and the launchers print around a notice.
fn is_framing(text: &str) -> bool {
    const STARTS: &[&str] = &[
        "During handling of",
        "The above exception",
        "Primary job ",
        "a non-zero exit code",
        "srun: ",
        "LEGATE ERROR",
    ];
    !text.contains(char::is_alphanumeric) || STARTS.iter().any(|start| text.starts_with(start))
}

impl Placed {
    /// Takes `text`, if it is one of this notice's details or frames.
    fn add(&mut self, text: &str, candidates: &Candidates, at: u64) -> bool {
        let notice = &mut self.notice;
        let has_backtrace =
            matches!(notice.kind, NoticeKind::Signal | NoticeKind::Assertion | NoticeKind::Fatal);
        if let Some((kind, groups)) = candidates.detail(notice.author) {
            notice.kind = kind.unwrap_or(notice.kind);
            notice.add(&groups);
        } else if text.ends_with("(most recent call first):") && notice.author == Author::Python {
            // `faulthandler` lists every thread, and marks the one that failed.
            self.has_stack = !text.starts_with("Current thread") && !text.starts_with("Stack");
        } else if !(has_backtrace && notice.backtrace.take(text, self.has_stack)) {
            return false;
        }
        self.last_line = at;
        true
    }

    /// Takes `next`, if that is how this notice goes on: an error ends in SIGABRT, Realm names a
    /// signal twice, and Legate quotes the traceback of a task.
    fn absorb(&mut self, next: &Notice, at: u64) -> bool {
        let notice = &mut self.notice;
        let is_error = matches!(notice.kind, NoticeKind::Assertion | NoticeKind::Fatal);
        let is_own_signal = next.kind == NoticeKind::Signal
            && matches!(next.author, Author::Realm | Author::Program | Author::Python)
            && (next.rank.is_none() || notice.rank.is_none() || next.rank == notice.rank);
        if next.kind == NoticeKind::InnerException
            && !notice.task.is_empty()
            && notice.words.is_empty()
        {
            (notice.words, notice.backtrace) = (next.words.clone(), next.backtrace.clone());
        } else if at - self.last_line > GAP_LINES
            || !(is_own_signal
                && next.signal == if is_error { Some(Signal::ABRT) } else { notice.signal })
        {
            return false;
        }
        notice.rank = notice.rank.or(next.rank);
        (self.last_line, self.has_stack) = (at, !notice.backtrace.frames.is_empty());
        true
    }
}
