//! A line next to which the program runs Python or NumPy while the machine stands idle.

use super::{Fault, Suspect, findings};
use crate::analysis::time::costs::{Line, NodeCosts};
use crate::analysis::time::exact_lines;
use crate::analysis::time::thread::OwnCode;
use crate::finding::{FindingKind, Gravity};
use crate::link::{Origin, Role};
use crate::model::{Nanos, words};

pub const HOST_WORK: FindingKind = FindingKind {
    code: "host_work",
    title: "Host work",
    meaning: "The program runs Python or NumPy next to a line while the machine stands idle.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, &HOST_WORK),
};

/// Less than this between two calls is the interpreter's usual overhead.
const SHORTEST: Nanos = Nanos(300_000);
const FEWEST: usize = 3;
/// A busy host can take the core away for this long, on a few of a line's visits.
const TIME_SLICES: Nanos = Nanos::millis(30);

/// Whether data went to Python before a stretch, or came from it afterwards.
fn moves_data(costs: &NodeCosts, own: &OwnCode) -> bool {
    matches!(costs.launches[own.launch.0 as usize].role, Some(Role::InlineMapping | Role::Attach))
}

/// Whether the pauses between a line's API calls are the program's own doing.
///
/// A busy host takes the core away at any moment, so then the API calls have such pauses too. A log
/// without those calls cannot tell.
fn pauses_are_work(Suspect { costs, line, .. }: Suspect) -> bool {
    let pauses = |line: &Line, in_call: bool| {
        let own = line.own.iter().map(|own| &own.0);
        let own = own.filter(|own| {
            own.in_call == in_call && own.span.len() >= SHORTEST && !moves_data(costs, own)
        });
        own.map(|own| own.span.len()).sum::<Nanos>()
    };
    !costs.thread.calls.is_empty()
        && pauses(line, false)
            > 4 * costs.lines.iter().map(|line| pauses(line, true)).sum::<Nanos>()
}

/// How often the program came to a line.
fn visits(suspect: Suspect) -> usize {
    suspect.line.launches.chunk_by(|a, b| a + 1 == *b).count()
}

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    let is_work = pauses_are_work(suspect);
    let stretches = || {
        let pauses = suspect.line.own.iter().filter(|(own, _)| own.span.len() >= SHORTEST);
        pauses.filter(|(own, _)| is_work && !own.in_call || moves_data(suspect.costs, own))
    };
    let cost = stretches().map(|&(_, idle)| idle).sum::<Nanos>();
    let &(longest, its_idle) = stretches().max_by_key(|&&(_, idle)| idle)?;
    let count = stretches().filter(|&&(_, idle)| idle >= its_idle / 20).count();
    // A pause or two may be a late import, the exit or a busy host, unless they are long.
    let is_repeated = count >= FEWEST
        && its_idle <= cost - cost / 5
        && (2 * count >= visits(suspect) || cost / count as i64 > TIME_SLICES);
    if !is_repeated && its_idle < suspect.costs.longest_import().max(suspect.working.span.len() / 5)
    {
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
        advice: "Do that work with array operations, so that the data stays in Legate, or move it out of the loop.".into(),
    })
}

/// The line on which most samples of those stretches fell.
pub(super) fn locate(
    Suspect { run, costs, line, .. }: Suspect,
    _: &Fault,
) -> Option<(Origin, String)> {
    let shares = exact_lines::of_own_code(run, costs, line);
    let (&(origin, _), others) = shares.split_first()?;
    let others = others.iter().filter(|row| row.1 >= 0.15).map(|row| &run.strings[row.0.source]);
    let with = match others.collect::<Vec<_>>().join(" and ") {
        names if names.is_empty() => names,
        names => format!(", together with {names},"),
    };
    Some((origin, format!("runs Python or NumPy{with} while the machine stands idle")))
}
