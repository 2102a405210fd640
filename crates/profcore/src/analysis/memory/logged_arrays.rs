//! Finds the launch that made each array of Legate's own log, in a profile that was cut short.
//!
//! Such a profile has the launches and their lines, but not which arrays they wrote. Legate's log
//! has each array and its size, but no lines. One thread writes both, and an array's field is taken
//! just before the launch that first writes it. So where the profile tells when each launch was
//! issued, an array belongs to the next one.
//!
//! Where it does not, the order has to do. The log's k-th free is the profile's k-th discard, so the
//! arrays between two frees belong to the launches between two discards. That settles it if there
//! is one launch for each array, or if they are all on one line. A recording names each launch's
//! function, so those that write in place, as `a += b` does, are left out of that count.

use std::ops::Range;

use crate::analysis::time::costs;
use crate::analysis::time::thread::Thread;
use crate::legate::arrays::LaunchBytes;
use crate::legate::names::{self, TaskKind, task_kind};
use crate::link::{LaunchIndex, LegateLog, LinkedNode, LoggedArray, Role};
use crate::model::Bytes;

/// The launch that first wrote an array.
#[derive(Clone, Copy)]
pub struct Maker {
    pub launch: LaunchIndex,
    pub known: Known,
}

/// How much is known of an array's maker, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Known {
    /// It may have been a later launch, on another line.
    Nothing,
    /// It may have been a later launch of the same line.
    Line,
    Launch,
}

/// How a node's log from Legate fits its unfinished profile.
pub struct LoggedArrays {
    /// For each of the log's arrays, as far as the profile goes.
    pub makers: Vec<Maker>,
    /// Each launch's new arrays, at this node's share of their size. Writes in place are unknown.
    pub launch_bytes: Vec<LaunchBytes>,
}

impl LoggedArrays {
    fn new(node: &LinkedNode, log: &LegateLog, thread: &Thread) -> Self {
        let program = node.program();
        let frees = log.discards.iter().map(|(issued, _)| issued.arrays_before as usize);
        let array_ends = frees.chain([log.arrays.len()]);
        let launch_ends = program.discards.iter().copied().chain([program.end()]);
        let (mut makers, mut first_launch) = (Vec::new(), 0);
        for (array_end, LaunchIndex(launch_end)) in array_ends.zip(launch_ends) {
            let arrays = &log.arrays[makers.len()..array_end];
            makers.extend(makers_among(node, thread, arrays, first_launch..launch_end));
            if makers.len() < array_end {
                break;
            }
            first_launch = launch_end;
        }
        let mut launch_bytes = vec![LaunchBytes::default(); program.launches.len()];
        for (array, maker) in
            log.arrays.iter().zip(&makers).filter(|(_, maker)| maker.known == Known::Launch)
        {
            let share = Bytes(array.size.0 / i64::from(node.nodes_per_runtime.max(1)));
            let bytes = &mut launch_bytes[maker.launch.0 as usize];
            bytes.written += share;
            bytes.held += if array.dropped.is_none() { share } else { Bytes::ZERO };
        }
        Self { makers, launch_bytes }
    }
}

/// The makers of the `arrays` between two frees, which are among `launches`. The list stops at the
/// first array that was made after the profile's end.
fn makers_among(
    node: &LinkedNode,
    thread: &Thread,
    arrays: &[LoggedArray],
    launches: Range<u32>,
) -> Vec<Maker> {
    let program = node.program();
    let is_last = launches.end == program.end().0;
    let may_make_array = |&index: &LaunchIndex| {
        let launch = program.launch(index);
        let kind = launch.task.and_then(|task| task_kind(node, task));
        launch.role != Role::InlineMapping && kind != Some(TaskKind::Scalar)
    };
    let before = LaunchIndex(launches.start.saturating_sub(1));
    let mut launches: Vec<_> = launches.map(LaunchIndex).filter(may_make_array).collect();
    launches.retain(|&launch| {
        launch < thread.timed
            || !recorded_function(node, launch).is_some_and(names::writes_in_place)
    });
    let source = |index| program.launch(index).source;
    let is_one_line = launches.windows(2).all(|pair| source(pair[0]) == source(pair[1]));
    let maker = |(at, array): (usize, &LoggedArray)| {
        let is_earlier = |index: &LaunchIndex| Some(thread.issued[index.0 as usize]) < array.made;
        Some(match launches.get(launches.partition_point(is_earlier)).copied() {
            Some(launch) if launch < thread.timed => Maker { launch, known: Known::Launch },
            None if is_last => return None,
            // Only a read or a reduction needed it, and its values may be older.
            None => {
                Maker { launch: launches.last().copied().unwrap_or(before), known: Known::Nothing }
            }
            Some(_) if launches.len() == arrays.len() && !is_last => {
                Maker { launch: launches[at], known: Known::Launch }
            }
            Some(launch) if is_one_line => Maker { launch, known: Known::Line },
            Some(launch) => Maker { launch, known: Known::Nothing },
        })
    };
    arrays.iter().enumerate().map_while(maker).collect()
}

/// The last word of the name of the function that issued a launch, if a recording has it.
pub fn recorded_function(node: &LinkedNode, launch: LaunchIndex) -> Option<&str> {
    let origin = node.origin(Some(node.program().launch(launch).op))?;
    node.strings.get(node.places().call(origin).function)?.rsplit('.').next()
}

/// The join for a node that has Legate's log and an unfinished profile with launches.
pub fn of(node: &LinkedNode) -> Option<&LoggedArrays> {
    let join = || {
        let (log, _) = node.lone_legate_logs().find(|(log, _)| log.node == node.local.id)?;
        let costs = costs::of(node).filter(|_| !node.program().launches.is_empty())?;
        Some(LoggedArrays::new(node, log, &costs.thread))
    };
    node.cache.get(join).as_ref()
}
