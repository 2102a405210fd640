//! A line that spends its time on copies, casts and reshapes that compute nothing.

use super::{Fault, Suspect, findings, growing_array, indirect_copies, tiny_tasks, wall};
use crate::analysis::time::costs::LaunchCost;
use crate::finding::{FindingKind, Gravity};
use crate::link::LaunchIndex;
use crate::model::{Bytes, words};

pub const TEMPORARIES: FindingKind = FindingKind {
    code: "temporaries",
    title: "Temporaries",
    meaning: "A line spends its time on copies, casts and reshapes that compute nothing.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, &TEMPORARIES),
};

/// The functions whose result has only values that their input had.
const ONLY_COPY: [&str; 24] = [
    "copy",
    "__copy__",
    "__deepcopy__",
    "astype",
    "array",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "reshape",
    "ravel",
    "flatten",
    "concatenate",
    "append",
    "stack",
    "vstack",
    "hstack",
    "dstack",
    "column_stack",
    "tile",
    "repeat",
    "roll",
    "pad",
    "meshgrid",
    "broadcast_to",
];
const FEWEST: usize = 3;

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    let only_copies = |&(tick, launch): &(LaunchIndex, &LaunchCost)| {
        launch.points > 0
            && (suspect.runs(launch, &["ConvertTask"])
                || suspect.function(tick).is_some_and(|name| ONLY_COPY.contains(&name)))
    };
    let copies = suspect
        .launches()
        .filter(only_copies)
        .filter(|&(tick, _)| suspect.written(tick) > Bytes::ZERO);
    let (count, cost) = (copies.clone().count(), wall(copies.clone()));
    let is_much = count >= FEWEST && cost >= wall(suspect.launches()) / 4;
    (is_much && !suspect.has(&[growing_array::fault, indirect_copies::fault, tiny_tasks::fault])).then(|| Fault {
        cost,
        count,
        evidence: format!(
            "writes {} in {} copies and casts that compute nothing{}",
            copies.clone().map(|(tick, _)| suspect.written(tick)).sum::<Bytes>(),
            words::number(count as u64),
            suspect.functions(copies.map(|(tick, _)| tick)),
        ),
        advice: "Drop the copies that nothing needs, use views and `out=`, and keep one dtype throughout.".into(),
    })
}
