//! A line that makes the program wait for a result again and again.
//!
//! The waiting itself costs nothing, since the machine works meanwhile. The cost is the idle time
//! after it, while the program and the runtime prepare the next work.

use super::{Fault, Suspect, findings, host_work, indirect_copies};
use crate::finding::{FindingKind, Gravity};
use crate::model::{Nanos, words};

pub const BLOCKING_READ: FindingKind = FindingKind {
    code: "blocking_read",
    title: "Blocking read",
    meaning: "A line makes the program wait for a result again and again, and the processors go idle.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, fault),
};

const FEWEST_STALLS: usize = 5;

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    let stalls = &suspect.line.stalls;
    let count = stalls.chunk_by(|a, b| a.launch == b.launch).count();
    // Advanced indexing waits for the size of its result, and host work for its input.
    (count >= FEWEST_STALLS && !suspect.has(&[indirect_copies::fault, host_work::fault])).then(|| {
        let cost = stalls.iter().map(|stall| stall.idle).sum::<Nanos>();
        Fault {
            cost,
            count,
            evidence: format!(
                "makes the program wait for a result {} times{}, and each time the processors stand idle for {}",
                words::number(count as u64),
                suspect.functions(stalls.iter().map(|stall| stall.launch)),
                cost / count as i64,
            ),
            advice: "Test, print or convert the result only every so many iterations, or keep it as an array until the loop ends.",
        }
    })
}
