//! A line that makes the program wait for a result again and again.
//!
//! The waiting itself costs nothing, since the machine works meanwhile. The cost is the idle time
//! after it, while the program and the runtime prepare the next work.

use super::{Fault, Suspect, findings, host_work, indirect_copies};
use crate::analysis::time::costs::LaunchCost;
use crate::analysis::time::exact_lines;
use crate::finding::{FindingKind, Gravity};
use crate::link::{LaunchIndex, Origin, Role};
use crate::model::{Bytes, Nanos, words};

pub const BLOCKING_READ: FindingKind = FindingKind {
    code: "blocking_read",
    title: "Blocking read",
    meaning: "A line makes the program wait for a result again and again, and the processors go idle.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, &BLOCKING_READ),
};

const FEWEST_STALLS: usize = 5;
/// Legate's tasks that give one value.
const SCALAR_TASKS: [&str; 5] =
    ["ScalarUnaryRedTask", "BinaryRedTask", "DotTask", "ReadTask", "ExtractScalar"];

/// A result that Python tests or prints is no larger than this.
const LARGEST_SCALAR: Bytes = Bytes(1024);

/// Whether the program can have waited for the value of a launch. Legate also makes it wait after
/// others, for a partition or for the other nodes, and no edit of the line would help there.
fn is_read(suspect: Suspect, tick: LaunchIndex) -> bool {
    let launch = &suspect.costs.launches[tick.0 as usize];
    match launch.role {
        Some(Role::InlineMapping) => true,
        Some(Role::Task) if !suspect.run.is_legate => true,
        Some(Role::Task) if suspect.run.launch_bytes().is_some() => {
            suspect.written(tick) <= LARGEST_SCALAR
        }
        Some(Role::Task) => suspect.runs(launch, &SCALAR_TASKS),
        _ => false,
    }
}

/// Whether a launch is Legion's own doing: it maps an array into Python again after each task that
/// uses it, if it was mapped before.
fn is_remapping(suspect: Suspect, tick: LaunchIndex) -> bool {
    let Some(before) = tick.0.checked_sub(1).map(LaunchIndex) else { return false };
    let (run, costs) = (suspect.run, suspect.costs);
    let [task, mapping] = [before, tick].map(|tick| &costs.launches[tick.0 as usize]);
    let origin = |launch: &LaunchCost| Some(run.operations.get(launch.op)?.origin?.source);
    let call = |tick| costs.thread.call(tick).map(|call| call.span);
    (task.role, mapping.role) == (Some(Role::Task), Some(Role::InlineMapping))
        && origin(mapping).is_some()
        && origin(mapping) == origin(task)
        && call(tick) == call(before)
}

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    let stalls: Vec<_> =
        suspect.line.stalls.iter().filter(|stall| is_read(suspect, stall.launch)).collect();
    let count = stalls.chunk_by(|a, b| a.launch == b.launch).count();
    // Advanced indexing waits for the size of its result, and host work for its input.
    (count >= FEWEST_STALLS && !suspect.has(&[indirect_copies::fault, host_work::fault])).then(|| {
        let idle = stalls.iter().map(|stall| stall.idle);
         let cost = idle.chain(suspect.line.own.iter().map(|own| own.1)).sum::<Nanos>();
        let remappings = stalls.iter().filter(|stall| is_remapping(suspect, stall.launch)).count();
        let (what, advice) = match remappings > stalls.len() / 2 {
            true => ("uses an array that is still mapped into Python, which makes the program wait", "Work on a copy (`a = a.copy()`), made after the array was last read or written from Python and before the loop."),
            false => ("makes the program wait for a result", "Test, print or convert the result only every so many iterations, or keep it as an array until the loop ends."),
        };
        Fault { cost, count, advice: advice.into(), evidence: format!( "{what} {} times{}, and each time the processors stand idle for {}",
                words::number(count as u64),
                suspect.functions(stalls.iter().map(|stall| stall.launch)),
                cost / count as i64,
            ), }
    })
}

/// The line on which the samples of its waits fell.
pub(super) fn locate(
    Suspect { run, costs, line, .. }: Suspect,
    fault: &Fault,
) -> Option<(Origin, String)> {
    let origin = exact_lines::of_stalls(run, costs, line)?;
    Some((origin, format!("reads what {} computes, and so {}", line.name, fault.evidence)))
}
