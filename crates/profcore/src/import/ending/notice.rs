//! One notice, as its lines come in.

use regex_lite::Captures;

use super::backtrace::{self, Backtrace, Frame};
use super::quote::quotable;
use crate::import::text::RecordWriter;
use crate::model::{Author, NoticeKind, Signal};
use crate::storage::records::EndNotice;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub kind: NoticeKind,
    pub author: Author,
    pub words: String,
    pub signal: Option<Signal>,
    pub code: Option<u32>,
    pub rank: Option<u32>,
    pub host: String,
    pub task: String,
    /// The program's own line that the message itself names.
    pub source: Option<Frame>,
    pub backtrace: Backtrace,
    /// The seconds that the job used, and those that it was allowed.
    pub seconds: [Option<u32>; 2],
}

impl Notice {
    pub fn new(kind: NoticeKind, author: Author, rank: Option<u32>) -> Self {
        let (words, signal, code, host, task, source, backtrace, seconds) = Default::default();
        Self { kind, author, words, signal, code, rank, host, task, source, backtrace, seconds }
    }

    /// Takes what the groups of a pattern matched. A name may end in 2, to occur twice in a pattern.
    pub fn add(&mut self, groups: &Captures) {
        let text = |name: &str| {
            groups.name(name).or(groups.name(&format!("{name}2"))).map(|group| group.as_str())
        };
        let number = |name| text(name)?.parse::<u32>().ok();
        self.signal = text("signal").and_then(Signal::parse).or(self.signal);
        self.code = number("code").or(self.code);
        self.rank = number("rank").or(self.rank);
        self.seconds = [number("used").or(self.seconds[0]), number("limit").or(self.seconds[1])];
        text("host").inspect(|host| self.host = quotable(host));
        text("task").inspect(|task| self.task = quotable(task));
        text("words").inspect(|words| self.add_words(words));
        let Some((file, line)) = text("file").zip(text("line")) else { return };
        let function = text("function").unwrap_or_default();
        if let Some(frame) = Frame::of_native(file, line, function) {
            self.source.get_or_insert(frame);
        } else if self.kind == NoticeKind::Assertion {
            self.author = backtrace::runtime_of(file, function).unwrap_or(self.author);
            let name = file.rsplit('/').next().unwrap_or(file);
            self.words += &format!(" at {}:{line}", quotable(name));
        }
    }

    /// Adds the error's own words. A message may give them in two parts, such as a type and a text.
    pub fn add_words(&mut self, words: &str) {
        self.words = match self.words.is_empty() {
            true => quotable(words),
            false => quotable(&format!("{}: {words}", self.words)),
        };
    }

    /// Its record, with what [`EndNotice`] notes of its place in the file.
    pub fn row(
        &self,
        (line, is_followed): (u64, bool),
        output_until: u64,
        out: &mut RecordWriter,
    ) -> EndNotice {
        let stack = backtrace::provenance(&self.backtrace.frames)
            .or_else(|| backtrace::provenance(self.source.as_slice()));
        EndNotice {
            kind: out.intern(self.kind.name()),
            author: out.intern(self.author.name()),
            words: out.intern(&self.words),
            signal: self.signal.map(|signal| signal.0),
            code: self.code,
            rank: self.rank,
            host: out.intern(&self.host),
            task: out.intern(&self.task),
            stack: stack.and_then(|stack| out.intern(&stack)),
            frame: out.intern(&self.backtrace.address).or(out.intern(&self.backtrace.function)),
            on_worker: self.backtrace.is_worker,
            used_seconds: self.seconds[0],
            limit_seconds: self.seconds[1],
            line,
            is_followed,
            output_until,
        }
    }
}
