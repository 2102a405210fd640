//! Bytes to records. A file is read alone, through a fixed buffer, into a [`NodeLog`].
//!
//! The header drives the decoder: [`header`] parses its declarations, [`plan`] compiles them
//! against our [`records`], and [`decode`] runs the plan. No code asks for a version number.

mod decode;
mod header;
pub mod limits;
mod log;
mod plan;
pub mod records;
mod schema;
mod sniff;
mod source;
mod store;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::control::Control;
use crate::model::NodeId;

pub use log::{FileReport, NodeLog, Problem, Status};
pub use schema::{Group, Record};

/// What to keep of a file.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// The tables beyond [`Group::Core`] to keep.
    pub groups: Vec<Group>,
    /// The nodes to keep; all if none are given. Another node's file is read no further than
    /// its first record.
    pub nodes: Option<Vec<NodeId>>,
}

impl Wanted {
    /// Whether the tables of `group` are kept.
    pub fn group(&self, group: Group) -> bool {
        group == Group::Core || self.groups.contains(&group)
    }

    pub(crate) fn node(&self, node: NodeId) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.contains(&node))
    }
}

/// Reads one file. Whatever is wrong with it is recorded in the result.
pub fn read_file(path: &Path, wanted: &Wanted, control: &Control) -> NodeLog {
    let name = path.to_string_lossy();
    match File::open(path) {
        Ok(file) => read(&name, file, wanted, control),
        Err(error) => {
            let mut log = NodeLog::new(&name);
            log.file.fail(Problem::Io(source::describe(&error)), None);
            log
        }
    }
}

/// Reads a log, gzip or plain, from any stream. `name` stands for it in reports.
pub fn read(name: &str, input: impl Read, wanted: &Wanted, control: &Control) -> NodeLog {
    let mut log = NodeLog::new(name);
    let mut buffer = source::Buffer::new(source::Source::new(input, control));
    match header::read(&mut buffer) {
        Ok(header) => decode::records(&header, &mut buffer, wanted, control, &mut log),
        Err(problem) => {
            let offset = (problem.status() == Status::Truncated).then(|| buffer.end_offset());
            log.file.fail(problem, offset);
        }
    }
    log
}
