//! Finds the program's own frames in a backtrace, which is printed from the innermost call outward.
//!
//! Realm, Legate, Open MPI, UCX, gdb, gfortran and Python's `faulthandler` each have a layout of
//! their own. A frame has a file and a line only if its code was built with `-g`. Otherwise it may
//! have a function, and else only an address in its binary.

use super::quote::quotable;
use crate::import::text::lines::pattern;
use crate::model::Author;
use crate::model::library::{Owner, is_library, owner};

/// The most frames that are kept, from the innermost. Endless recursion has thousands.
pub const MAX_FRAMES: usize = 32;

pattern!(PYTHON = r#"^File "(.*)", line (\d+) in (.*)"#);
pattern!(
    WITH_LINE =
        r"^(?:.*?(?:0x[0-9a-f]+|\(inlined\)|#\d+)\s+(?:in )?(.*?) )?at (\S+?):(\d+)(?::\d+)?$"
);
pattern!(UCX_LINE = r"^\d+ 0x[0-9a-f]+ (\S+)\(\)\s+(\S+):(\d+)$");
pattern!(IN_BINARY = r"^(?:\[.*?\] )?(?:\[ ?\d+\] ?=?|\d+) +(\S+?)\((.*)\+(0x[0-9a-f]+)\) ?\[0x");
pattern!(
    NO_LINE = r"^(?:LEGATE ERROR: )?(?:#\d+ +)?0x[0-9a-f]+ +(?:in (.*?))? ?(?:(?:at|from) (\S+))?$"
);

/// The namespaces and prefixes of functions that are not the program's.
#[rustfmt::skip]
const LIBRARY_FUNCTIONS: &[&str] = &[
    "Legion::", "Realm::", "legate::", "cupynumeric::", "cunumeric::", "std::", "Kokkos::",
    "thrust::", "__", "_Py", "Py", "ucs_", "gasneti_", "_gfortran", "_start",
];
/// Parts of the paths at which the C library, Python, Legion and Legate have their source.
#[rustfmt::skip]
const LIBRARY_PATHS: &[&str] = &[
    "sysdeps/", "./nptl/", "./stdlib/", "./assert/", "./malloc/", "./libio/", "./debug/", "./csu/",
    "./stdio-common/", "/glibc-", "/libgfortran/", "/libstdc++", "/usr/include/", "/usr/lib/",
    "/python-3.", "/_deps/", "/include/legate/", "/runtime/legion/", "/runtime/realm/", "/src/realm/",
    "/runtime/mappers/", "/include/legion/", "/include/realm/", "/bindings/regent/", "/bindings/python/",
    "/src/cpp/legate/", "/src/cupynumeric/",
];

/// The function's own name, without its result, its template's arguments and its parameters.
fn name_of(function: &str) -> &str {
    let name = function.split(['(', '<']).next().unwrap_or_default().trim_end();
    name.rsplit([' ', '*', '&']).next().unwrap_or_default()
}

/// Whether a frame in `function`, at the source file `path`, is of the program's own code.
fn is_own(path: &str, function: &str) -> bool {
    let name = name_of(function);
    let has_part = |lower: String| LIBRARY_PATHS.iter().any(|part| lower.contains(part));
    !LIBRARY_FUNCTIONS.iter().any(|start| name.starts_with(start))
        && !has_part(path.to_ascii_lowercase())
        && !is_library(path)
}

/// The innermost line of the program, as `path:line`, in the backtrace that a profile has for a wait.
///
/// A profile has thousands of frames, in colour, so they are taken apart without a pattern. Most
/// builds print no lines at all.
pub fn own_line(backtrace: &[u8]) -> Option<String> {
    memchr::memmem::find(backtrace, b" at ")?;
    String::from_utf8_lossy(backtrace).lines().find_map(|frame| {
        let mut pieces = frame.split('\x1b');
        let mut frame = pieces.next()?.to_owned();
        frame.extend(pieces.filter_map(|piece| Some(piece.split_once('m')?.1)));
        let (function, place) = frame.rsplit_once(" at ")?;
        let function = function.split_once(" in ").or(function.split_once("] "))?.1;
        let (path, numbers) = place.split_once(':')?;
        let Frame(path, line, _) = Frame::of_native(path, numbers.split(':').next()?, function)?;
        Some(format!("{path}:{line}"))
    })
}

/// The runtime that a function or its file belongs to.
pub fn runtime_of(path: &str, function: &str) -> Option<Author> {
    let name = name_of(function);
    let runtimes = [
        ("Realm::", "/realm/", Author::Realm),
        ("Legion::", "/runtime/legion/", Author::Legion),
        ("legate::", "/cpp/legate/", Author::Legate),
    ];
    runtimes.iter().find(|row| name.starts_with(row.0) || path.contains(row.1)).map(|row| row.2)
}

/// A file, a line and a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Frame(String, u32, String);

impl Frame {
    /// A frame of Python code, unless that is a known library's.
    pub fn of_python(path: &str, line: &str, function: &str) -> Option<Self> {
        let function = if function.is_empty() { "<module>" } else { function };
        let frame = Self(path.into(), line.parse().ok()?, quotable(function));
        (owner(path) != Owner::KnownLibrary).then_some(frame)
    }

    /// A frame of compiled code, if that is the program's own.
    pub fn of_native(path: &str, line: &str, function: &str) -> Option<Self> {
        is_own(path, function).then(|| Self::of_python(path, line, name_of(function)))?
    }
}

/// Frames, the innermost first, as the provenance that the recorder gives a launch. Installed
/// packages count as the program only if there is nothing else.
pub fn provenance(frames: &[Frame]) -> Option<String> {
    let has_program = frames.iter().any(|frame| !is_library(&frame.0));
    let own = frames.iter().rev().filter(|frame| !has_program || !is_library(&frame.0));
    let stack: Vec<_> = own.collect();
    let Frame(path, line, _) = stack.last()?;
    Some(serde_json::json!([format!("{path}:{line}"), { "stack": stack }]).to_string())
}

/// What the frames so far say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Backtrace {
    /// The frames that may be the program's own, the innermost first.
    pub frames: Vec<Frame>,
    /// The innermost function that is not the C library's, if its frame has no line.
    pub function: String,
    /// The innermost frame in the executable, as `app+0x11c5`, if that has no line.
    pub address: String,
    /// Whether the thread is one of Realm's, which run behind the program.
    pub is_worker: bool,
}

impl Backtrace {
    /// Takes `text` if it is a frame. `is_complete` says that only its thread is still of interest.
    pub fn take(&mut self, text: &str, is_complete: bool) -> bool {
        if !(text.contains("0x") || text.contains("at ") || text.starts_with("File ")) {
            return false;
        }
        let python = PYTHON.groups(text).map(|[path, line, function]| [function, path, line]);
        let with_line = python.or_else(|| WITH_LINE.groups(text)).or_else(|| UCX_LINE.groups(text));
        let (function, binary) = if let Some([function, path, line]) = with_line {
            let frame = match python {
                Some(_) => Frame::of_python(path, line, function),
                None => Frame::of_native(path, line, function),
            };
            let has_room = !is_complete && self.frames.len() < MAX_FRAMES;
            let is_new = self.frames.last() != frame.as_ref();
            self.frames.extend(frame.filter(|_| has_room && is_new));
            (function, "")
        } else if let Some([binary, function, offset]) = IN_BINARY.groups(text) {
            if function.is_empty() && self.address.is_empty() && !binary.contains(".so") {
                let name = binary.rsplit('/').next().unwrap_or(binary);
                self.address = quotable(&format!("{name}+{offset}"));
            }
            self.add_function(function, binary);
            (function, binary)
        } else if let Some([function, binary]) = NO_LINE.groups(text) {
            self.add_function(function, binary);
            (function, binary)
        } else {
            return false;
        };
        // The last frames decide: a thread starts in Realm, or else in `main`.
        if binary.contains("librealm") || name_of(function).starts_with("Realm::") {
            self.is_worker = true;
        } else if binary.contains("python") || ["main", "Py_BytesMain"].contains(&name_of(function))
        {
            self.is_worker = false;
        }
        true
    }

    fn add_function(&mut self, function: &str, binary: &str) {
        let is_system = ["libc.so", "libpthread", "libstdc++", "libucs", "libgcc"]
            .iter()
            .any(|library| binary.contains(library));
        let name = name_of(function);
        let is_handler = name.starts_with("__") || name.contains("backtrace") || name == "???";
        if self.function.is_empty() && !is_system && !is_handler {
            self.function = quotable(name);
        }
    }
}
