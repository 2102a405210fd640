//! A line that issues many operations which cost the runtime more than they run.

use super::{Fault, Suspect, blocking_read, findings, growing_array, indirect_copies, wall};
use crate::finding::{FindingKind, Gravity};
use crate::link::Role;
use crate::model::{Nanos, words};

pub const TINY_TASKS: FindingKind = FindingKind {
    code: "tiny_tasks",
    title: "Tiny tasks",
    meaning: "A line issues many tasks, fills or copies that cost the runtime more than they run.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, &TINY_TASKS),
};

const FEWEST_OPERATIONS: usize = 100;
const FEW_AFTER_A_STALL: usize = 10;

fn median(times: impl Iterator<Item = Nanos>) -> Nanos {
    let mut times: Vec<_> = times.collect();
    let middle = times.len() / 2;
    if times.is_empty() { Nanos::ZERO } else { *times.select_nth_unstable(middle).1 }
}

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    // One line can launch large tasks too, so each launch is judged by itself.
    let tiny = suspect.launches().filter(|(_, launch)| {
        launch.role != Some(Role::InlineMapping) && launch.runtime > launch.task_time
    });
    let count = tiny.clone().count();
    if count < FEWEST_OPERATIONS || suspect.has(&[indirect_copies::fault, growing_array::fault]) {
        return None;
    }
    // After a blocking read the runtime cannot work ahead, so it holds up each of the next few launches.
    let stalls = |line| {
        let fault = blocking_read::fault(Suspect { line, ..suspect })?;
        suspect.working.is_worth(fault.cost).then_some(fault.count)
    };
    let waiting =
        suspect.costs.lines.iter().filter(|line| count < FEW_AFTER_A_STALL * line.stalls.len());
    if waiting.filter_map(stalls).any(|stalls| count < FEW_AFTER_A_STALL * stalls) {
        return None;
    }
    // One large operation would have to do the tasks' own work too.
    let work: Nanos =
        tiny.clone().map(|(_, launch)| launch.task_time / i64::from(launch.points.max(1))).sum();
    Some(Fault {
        cost: wall(tiny.clone()) - work,
        count,
        evidence: format!(
            "issues {} small operations{}, and the runtime spends {} on each, against {} in its tasks",
            words::number(count as u64),
            suspect.functions(tiny.clone().map(|(tick, _)| tick)),
            median(tiny.clone().map(|(_, launch)| launch.runtime)),
            median(tiny.map(|(_, launch)| launch.task_time)),
        ),
        advice: "Work on the whole array at once instead of looping over its rows or elements, or use NumPy for arrays this small.".into(),
    })
}
