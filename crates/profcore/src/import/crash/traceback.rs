//! Finds the line of user code in a Python traceback: the innermost call outside installed
//! packages.

use crate::model::library::is_library;

/// Lines, of all ranks together, that may lie between a traceback's last call and its exception.
const TRACEBACK_LINES: u64 = 200;

/// Lines over which the message of an exception may go on.
const MESSAGE_LINES: u64 = 5;

/// The latest traceback of one rank.
#[derive(Default)]
pub struct Traceback {
    /// Its innermost call in user code, as `path:number`.
    user_line: Option<String>,
    /// The last line of the file at which its exception may speak of memory.
    until: u64,
}

impl Traceback {
    /// Notes a call from `line` of `path`, printed at line `at` of the file.
    pub fn call(&mut self, path: &str, line: u64, at: u64) {
        self.until = at + TRACEBACK_LINES;
        if !is_library(path) {
            self.user_line = Some(format!("{path}:{line}"));
        }
    }

    /// Notes another kind of exception at line `at`, so that a later error does not get these
    /// calls.
    pub fn raised(&mut self, at: u64) {
        self.until = self.until.min(at + MESSAGE_LINES);
    }

    /// The user's line, for an exception that is printed at line `at`.
    pub fn user_line(&self, at: u64) -> Option<&str> {
        self.user_line.as_deref().filter(|_| at <= self.until)
    }
}
