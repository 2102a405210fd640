//! A line whose tasks run on one processor while the others wait.

use super::{Fault, Suspect, findings, growing_array, indirect_copies};
use crate::analysis::time::costs::LaunchCost;
use crate::finding::{FindingKind, Gravity};
use crate::model::{Nanos, words};

pub const SERIAL_TASK: FindingKind = FindingKind {
    code: "serial_task",
    title: "Serial task",
    meaning: "A line runs on one processor while the others wait.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, &SERIAL_TASK),
};

/// A shorter task is not worth splitting, and Legate leaves it whole on purpose.
const SHORTEST: Nanos = Nanos::millis(1);

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    let run = suspect.run;
    // With several nodes, one point here may be one of many.
    let is_whole = |launch: &LaunchCost| {
        run.nodes_expected <= 1
            || run.operations.get(launch.op).is_some_and(|operation| operation.item.is_some())
    };
    let serial = suspect.launches().filter(|(_, launch)| {
        launch.points == 1 && launch.task_time >= SHORTEST && is_whole(launch)
    });
    let (_, longest) = serial.clone().max_by_key(|(_, launch)| launch.task_time)?;
    let kind = run.machine.processor(longest.processor)?.kind;
    let peers =
        run.machine.processors.iter().filter(|processor| processor.kind == kind).count() as i64;
    let (count, time) =
        (serial.clone().count(), serial.clone().map(|(_, launch)| launch.busy).sum::<Nanos>());
    // One launch may be slow only because it is the first.
    let is_one_off = count == 1 && time < suspect.working.span.len() / 5;
    (peers > 1 && !is_one_off && !suspect.has(&[growing_array::fault, indirect_copies::fault]))
        .then(|| Fault {
            cost: time - time / peers,
            count,
            evidence: format!(
                "runs {}{} on one of the {peers} processors, for {} in all",
                words::count(count as u64, "task", "tasks"),
                suspect.functions(serial.clone().map(|(tick, _)| tick)),
                serial.map(|(_, launch)| launch.task_time).sum::<Nanos>(),
            ),
            advice: "Move it out of the loop, or write it with operations that Legate can split."
                .into(),
        })
}
