//! Reads a Python traceback, from its first line to its exception.
//!
//! Lines come here without their indentation, so the exception is told from a quoted line of code
//! by its form: the name of a class, alone or before a colon.

use super::backtrace::{Frame, MAX_FRAMES};
use super::notice::Notice;
use crate::import::text::lines::pattern;
use crate::model::{Author, NoticeKind, Signal};

/// Lines, of all ranks together, that may lie between two calls, or the last call and the exception.
const GAP_LINES: u64 = 200;

pattern!(CALL = r#"^[| ]*File "(.*)", line (\d+)(?:, in (.*))?$"#);
pattern!(NOTEBOOK_CALL = r"^File (.*):(\d+), in (.*)$");
pattern!(EXCEPTION = r"^[| ]*((?:[\w<>]+\.)*([A-Za-z_]\w*))(:(?: .*)?)?$");

/// What Python prints before the traceback of an exception that does not end the program.
#[rustfmt::skip]
const SIDE_HEADINGS: &[&str] = &[
    "Exception ignored", "Exception in thread", "Exception in callback", "Process ", "future: <",
    "--- Logging error", "Error in atexit", "Error in sys.excepthook",
];

/// A traceback whose exception has not come yet.
pub struct Traceback {
    notice: Notice,
    /// The line of the file that has its latest call, or its heading.
    last_call: u64,
    has_call: bool,
}

/// What a line does to a traceback.
pub enum Progress {
    GoesOn,
    /// It is the exception.
    Ends(Box<Notice>),
    /// The traceback was cut short long ago.
    IsOver,
}

impl Traceback {
    /// The traceback that `text` starts, at line number `at` and after the line `before`.
    pub fn start(text: &str, before: &str, at: u64, rank: Option<u32>) -> Option<Self> {
        // A script that does not compile has no heading.
        let is_syntax_error = text.starts_with("File \"")
            && CALL.groups(text).is_some_and(|[_, _, name]| name.is_empty());
        if !text.contains("Traceback (most recent call last)") && !is_syntax_error {
            return None;
        }
        let is_side = SIDE_HEADINGS.iter().any(|heading| before.starts_with(heading));
        let kind = if is_side { NoticeKind::SideException } else { NoticeKind::InnerException };
        let notice = Notice::new(kind, Author::Python, rank);
        let mut traceback = Self { notice, last_call: at, has_call: false };
        traceback.take(text, at);
        Some(traceback)
    }

    pub fn take(&mut self, text: &str, at: u64) -> Progress {
        if at - self.last_call > GAP_LINES {
            return Progress::IsOver;
        }
        if let Some([path, line, function]) =
            CALL.groups(text).or_else(|| NOTEBOOK_CALL.groups(text))
        {
            self.add_call(path, line, function);
            self.last_call = at;
            return Progress::GoesOn;
        }
        let Some([class, name, message]) = EXCEPTION.groups(text) else { return Progress::GoesOn };
        let is_usual = ["Error", "Exception", "Interrupt", "Warning", "Group"]
            .iter()
            .any(|end| name.ends_with(end));
        // The line right after a call is its code, unless the file is not at hand.
        let is_class = name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
            || class.contains('.') && !message.is_empty();
        if !self.has_call
            || !(is_usual || is_class && at > self.last_call + 1 && !text.ends_with(','))
        {
            return Progress::GoesOn;
        }
        let mut notice = self.notice.clone();
        notice.backtrace.frames.reverse();
        if name == "KeyboardInterrupt" {
            (notice.kind, notice.signal) = (NoticeKind::Signal, Some(Signal::INT));
        } else {
            notice.add_words(&format!("{class}{}", message.trim_end_matches(':')));
        }
        Progress::Ends(Box::new(notice))
    }

    fn add_call(&mut self, path: &str, line: &str, function: &str) {
        let is_top = matches!(function, "<module>" | "_run_module_as_main" | "");
        if !self.has_call && is_top && self.notice.kind == NoticeKind::InnerException {
            self.notice.kind = NoticeKind::Exception;
        }
        self.has_call = true;
        // Ranks that print the same traceback together repeat each call.
        let (frames, frame) =
            (&mut self.notice.backtrace.frames, Frame::of_python(path, line, function));
        if let Some(frame) = frame.filter(|frame| frames.last() != Some(frame)) {
            frames.drain(..(frames.len() + 1).saturating_sub(MAX_FRAMES));
            frames.push(frame);
        }
    }
}
