//! Estimates how much of a node's overhead a run without the profiler would have too.
//!
//! A saving is a promise about the user's own runs, and profiling makes each launch and each wait
//! dearer. Most of that cost is inside the runtime's own work, so the profiler's tasks in a log show
//! little of it. `benches/overhead.py` measures the share that is left, for each kind of run. It
//! differs much between loops, and a promise should err low, so these are from the low end. A
//! recording also tells how much time it lost to other programs, and that is taken off as well.

use crate::analysis::time::cores::CoreGroup;
use crate::link::LinkedNode;
use crate::model::{Percent, parameters};

parameters! {
    /// The profiler makes each launch and each wait cost more. Without it, about this much of that
    /// overhead is left. Tasks on large arrays, copies and the program's own code are not affected.
    left_of_profile: Percent = Percent(60),
    /// A recording also has stacks and Legate's log, and writes each record at once. That makes small
    /// operations about 1.7 times as slow again, and about this much of its overhead is left.
    left_of_recording: Percent = Percent(35),
}

/// The share, from 0 to 1.
pub fn overhead_share(node: &LinkedNode, cores: &[CoreGroup]) -> f64 {
    let left = match node.is_recording {
        true => PARAMETERS.left_of_recording,
        false => PARAMETERS.left_of_profile,
    };
    let own = cores.iter().find(|group| group.nodes.contains(&node.local.id));
    left.fraction() * (1.0 - own.map_or(0.0, CoreGroup::lost_to_others))
}
