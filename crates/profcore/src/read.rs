//! Reads each input alone into a [`NodeLog`]: a Legion log, a text log or a stored one, told apart
//! by their content.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::legion::buffer::{Buffer, Feed, Rest};
use crate::legion::{ahead, decode, header, sniff, source};
use crate::store::{Control, NodeLog, Problem, Status, Wanted, parquet};
use crate::text;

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
    if parquet::is_stored(path) {
        return parquet::read(path, wanted, control);
    }
    let name = path.to_string_lossy();
    let mut source = match File::open(path) {
        Ok(file) => source::Source::new(file, control),
        Err(error) => {
            let mut log = NodeLog::new(&name);
            log.file.fail(Problem::Io(Problem::describe(&error)), None);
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
