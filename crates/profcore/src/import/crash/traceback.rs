//! The user's own line in a Python traceback.

/// Lines, of all ranks together, that may lie between a traceback's last call and its exception.
const REACH: u64 = 200;

/// Lines over which the message of an exception may go on.
const MESSAGE: u64 = 5;

/// The latest traceback of one rank.
#[derive(Default)]
pub struct Traceback {
    /// Its innermost call outside installed packages.
    own: Option<String>,
    /// The last line of the file at which its exception may speak of memory.
    until: u64,
}

/// Whether the file at `path` is part of Python or of an installed package.
fn is_installed(path: &str) -> bool {
    let path = path.replace('\\', "/").to_ascii_lowercase();
    ["site-packages/", "dist-packages/", "/lib/python", "/lib64/python"]
        .iter()
        .any(|part| path.contains(part))
        || path.starts_with("<frozen")
        || [".pyx", ".pxd", ".pxi"].iter().any(|end| path.ends_with(end))
}

impl Traceback {
    /// Notes a call from `line` of `path`, printed at line `at` of the file.
    pub fn call(&mut self, path: &str, line: u64, at: u64) {
        self.until = at + REACH;
        if !is_installed(path) {
            self.own = Some(format!("{path}:{line}"));
        }
    }

    /// Notes another kind of exception at line `at`, so that a later error does not get these calls.
    pub fn raised(&mut self, at: u64) {
        self.until = self.until.min(at + MESSAGE);
    }

    /// The user's line, for an exception that is printed at line `at`.
    pub fn own_line(&self, at: u64) -> Option<&str> {
        self.own.as_deref().filter(|_| at <= self.until)
    }
}
