//! A line next to which the program runs Python or NumPy while the machine stands idle.

use super::{Fault, Suspect, findings};
use crate::finding::{FindingKind, Gravity};
use crate::model::{Nanos, words};

pub const HOST_WORK: FindingKind = FindingKind {
    code: "host_work",
    title: "Host work",
    meaning: "The program runs Python or NumPy next to a line while the machine stands idle.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, fault),
};

/// Less than this between two calls is the interpreter's usual overhead.
const SHORTEST: Nanos = Nanos(300_000);
const LONG: Nanos = Nanos::millis(500);
const FEWEST: usize = 3;

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    let stretches = || suspect.line.own.iter().filter(|(own, _)| own.span.len() >= SHORTEST);
    let cost = stretches().map(|&(_, idle)| idle).sum::<Nanos>();
    let &(longest, its_idle) = stretches().max_by_key(|&&(_, idle)| idle)?;
    let count = stretches().filter(|&&(_, idle)| idle >= its_idle / 20).count();
    // A pause or two may be a late import, the exit or a busy host, unless they are long.
    let is_repeated = count >= FEWEST && its_idle <= cost - cost / 5;
    if !is_repeated && its_idle < LONG.max(suspect.profile.working()?.span.len() / 5) {
        return None;
    }
    let next = suspect.costs.line(longest.next.0);
    let until = match next.origin.is_some()
        && next.name != suspect.line.name
        && longest.next > longest.launch
    {
        true => format!(", before the next launch at {}", next.name),
        false => String::new(),
    };
    Some(Fault {
        cost,
        count,
        evidence: format!(
            "runs Python or NumPy, or is followed by code that does, {} while the machine stands idle{until}",
            words::count(count as u64, "time", "times"),
        ),
        advice: "Do that work with array operations, so that the data stays in Legate, or move it out of the loop.",
    })
}
