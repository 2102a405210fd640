//! A line that gathers or scatters through advanced indexing.

use rustc_hash::FxHashSet;

use super::{Fault, Suspect, findings, wall};
use crate::analysis::time::costs::LaunchCost;
use crate::finding::{FindingKind, Gravity};
use crate::link::{LaunchIndex, Role};
use crate::model::{Bytes, Nanos, words};

pub const INDIRECT_COPIES: FindingKind = FindingKind {
    code: "indirect_copies",
    title: "Indirect copies",
    meaning: "A line gathers or scatters through advanced indexing.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, &INDIRECT_COPIES),
};

/// cuPyNumeric's tasks that build an index or apply a mask, and those that stand in for an indirect copy.
const INDEXING_TASKS: [&str; 8] = [
    "ZipTask",
    "WrapTask",
    "AdvancedIndexingTask",
    "TakeTask",
    "GatherTask",
    "ScatterTask",
    "ZipGatherTask",
    "ZipScatterTask",
];
const FEWEST: usize = 3;

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    let indexes = |launch| suspect.runs(launch, &INDEXING_TASKS);
    let indirect =
        suspect.launches().filter(|(_, launch)| launch.role == Some(Role::Copy) || indexes(launch));
    let copies: u64 = indirect.clone().map(|(_, launch)| u64::from(launch.indirect_copies)).sum();
    let count = indirect.clone().count();
    if count < FEWEST || copies == 0 && !indirect.clone().any(|(_, launch)| indexes(launch)) {
        return None;
    }
    let call = |tick: LaunchIndex| suspect.costs.thread.call(tick).map(|call| call.span);
    let calls: FxHashSet<_> =
        indirect.clone().filter_map(|(tick, _)| Some(call(tick)?.start)).collect();
    let belongs = |&(tick, launch): &(LaunchIndex, &LaunchCost)| {
        launch.role != Some(Role::Task)
            || suspect.runs(launch, &INDEXING_TASKS)
            || call(tick).is_some_and(|span| calls.contains(&span.start))
    };
    let stalls: Nanos = suspect.line.stalls.iter().map(|stall| stall.idle).sum();
    let moved: Bytes = indirect
        .clone()
        .filter(|(_, launch)| launch.indirect_copies > 0)
        .map(|(_, launch)| launch.copy_bytes)
        .sum();
    let evidence = match copies {
        0 => format!(
            "selects by a mask or an index array, in {} operations",
            words::number(count as u64)
        ),
        _ => format!(
            "gathers or scatters {moved} through an index array, in {}",
            words::count(copies, "indirect copy", "indirect copies")
        ),
    };
    Some(Fault {
        cost: wall(suspect.launches().filter(belongs)) + stalls,
        count,
        evidence,
        advice: "Use slices where the pattern is regular, and `where` or `putmask` where it is a condition.".into(),
    })
}
