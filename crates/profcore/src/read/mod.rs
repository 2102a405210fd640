//! Bytes to records. A file is read alone, through a fixed buffer, into a [`NodeLog`].
//!
//! The header drives the decoder: [`header`] parses its declarations, [`plan`] compiles them
//! against our [`records`], and [`decode`] runs the plan. No code asks for a version number.
//! A file that is text instead goes to the readers in [`text`].

mod ahead;
mod buffer;
mod decode;
mod dump;
mod header;
pub mod limits;
mod log;
mod plan;
pub mod records;
mod schema;
mod sniff;
mod source;
pub(crate) mod stored;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::buffer::{Buffer, Feed, Rest};
use crate::control::Control;
use crate::model::NodeId;
use crate::text;

pub use dump::dump;
pub use log::{FileReport, NodeLog, Problem, Status};
pub(crate) use schema::{FieldSource, TableSpec};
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

/// Reads files in parallel, and returns them in the order given.
pub fn read_files(paths: &[PathBuf], wanted: &Wanted, control: &Control) -> Vec<NodeLog> {
    each_file(paths, |path, spare_core| read_path(path, wanted, control, spare_core))
}

/// Calls `job` for each file in parallel, with whether it may use a second core.
///
/// The largest go first, so that no core is left alone with one of them at the end.
pub(crate) fn each_file<T: Send>(
    paths: &[PathBuf],
    job: impl Fn(&Path, bool) -> T + Sync,
) -> Vec<T> {
    const WORTH_A_THREAD: u64 = 2 << 20;
    let size = |path: &PathBuf| path.metadata().map_or(0, |found| found.len());
    let mut order: Vec<_> = paths.par_iter().map(size).enumerate().collect();
    order.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    let (total, threads) =
        (order.iter().map(|file| file.1 as f64).sum::<f64>(), rayon::current_num_threads());
    let outlasts_others =
        |size| size > WORTH_A_THREAD && size as f64 * threads as f64 > 1.2 * total;
    let run = |(index, size): (usize, u64)| (index, job(&paths[index], outlasts_others(size)));
    let mut done: Vec<_> = order.into_iter().par_bridge().map(run).collect();
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Reads one file. Whatever is wrong with it is recorded in the result.
pub fn read_file(path: &Path, wanted: &Wanted, control: &Control) -> NodeLog {
    read_path(path, wanted, control, false)
}

pub(crate) fn read_path(
    path: &Path,
    wanted: &Wanted,
    control: &Control,
    spare_core: bool,
) -> NodeLog {
    if path.join(stored::DESCRIPTION).is_file() {
        return stored::read(path, wanted, control);
    }
    let name = path.to_string_lossy();
    let mut source = match File::open(path) {
        Ok(file) => source::Source::new(file, control),
        Err(error) => {
            let mut log = NodeLog::new(&name);
            log.file.fail(Problem::Io(source::describe(&error)), None);
            return log;
        }
    };
    let consume = |feed: &mut dyn Feed| read_feed(&name, feed, wanted, control);
    let overlapped = if spare_core { ahead::read_ahead(&mut source, consume) } else { None };
    overlapped.unwrap_or_else(|| consume(&mut source))
}

/// Reads a log, gzip or plain, from any stream. `name` stands for it in reports.
pub fn read(name: &str, input: impl Read, wanted: &Wanted, control: &Control) -> NodeLog {
    read_feed(name, &mut source::Source::new(input, control), wanted, control)
}

fn read_feed(name: &str, feed: &mut dyn Feed, wanted: &Wanted, control: &Control) -> NodeLog {
    let mut log = NodeLog::new(name);
    let mut buffer = Buffer::new(feed);
    match header::read(&mut buffer) {
        Ok(header) => decode::records(header, &mut buffer, wanted, control, &mut log),
        Err(Problem::Foreign(what)) if sniff::is_text(buffer.bytes()) => {
            match text::read(name, Rest(&mut buffer), control) {
                Ok(Some(mut log)) => {
                    if let Some(damage) = buffer.source.take_damage() {
                        log.file.fail(damage, None);
                    }
                    return log;
                }
                Ok(None) => log.file.fail(Problem::Foreign(what), None),
                Err(problem) => log.file.fail(problem, None),
            }
        }
        Err(problem) => {
            let offset = (problem.status() == Status::Truncated).then(|| buffer.end_offset());
            log.file.fail(problem, offset);
        }
    }
    log
}
