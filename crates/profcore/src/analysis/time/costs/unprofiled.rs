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
    /// A recording also has stacks and Legate's log, and writes each record at once. About this much
    /// of its overhead is left.
    left_of_recording: Percent = Percent(50),
    /// It is this much if the job's threads wait for cores, since that extra work then holds them up.
    left_of_waiting_recording: Percent = Percent(35),
}

/// The share for a node, from 0 to 1.
pub fn overhead_share(node: &LinkedNode, cores: &[CoreGroup]) -> f64 {
    share(node.is_recording, cores.iter().find(|group| group.nodes.contains(&node.local.id)))
}

fn share(is_recording: bool, cores: Option<&CoreGroup>) -> f64 {
    let left = match is_recording {
        true if cores.is_some_and(CoreGroup::is_waiting) => PARAMETERS.left_of_waiting_recording,
        true => PARAMETERS.left_of_recording,
        false => PARAMETERS.left_of_profile,
    };
    left.fraction() * (1.0 - cores.map_or(0.0, CoreGroup::lost_to_others))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn less_is_left_of_a_recording_and_still_less_if_it_waited_for_other_programs() {
        let left = |waiting, others, stolen| {
            let (host, nodes) = (String::new(), Vec::new());
            let group = CoreGroup { host, cores: 4, nodes, running: 1.0, waiting, others, stolen };
            share(true, Some(&group))
        };
        assert!(share(true, None) < share(false, None));
        let alone = left(3.0, 0.0, 0.0);
        assert!(alone < share(true, None));
        assert_eq!([left(3.0, 0.5, 0.0), left(3.0, 0.5, 0.5)], [alone / 2.0, alone / 4.0]);
        // Other programs do no harm while there are cores to spare.
        assert_eq!(left(0.0, 0.5, 0.0), share(true, None));
    }
}
