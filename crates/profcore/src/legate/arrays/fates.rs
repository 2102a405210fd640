//! Where each array ended, from Legate's own log if there is one, and else from the profile.

use rustc_hash::{FxHashMap, FxHashSet};

use super::drops::{self, Doubt, Gap, Lag};
use super::fields::Field;
use super::{Basis, State};
use crate::link::{LaunchIndex, LegateLog, Program, Release};

/// What became of the array before a gap. One whose field is overwritten in place has none.
#[derive(Clone, Copy, Debug)]
pub struct Fate {
    pub state: State,
    /// The program held it at least up to here.
    pub held_until: LaunchIndex,
    pub basis: Basis,
}

/// Two readings of the discards that differ in fewer arrays than this cannot differ in a verdict.
const HARMLESS_DIFFERENCE: usize = 5;

/// The fates in `gaps`, which `discards` must account for.
pub fn inferred(
    program: &Program,
    gaps: &[Gap],
    discards: &[LaunchIndex],
    lag: Option<&Lag>,
) -> Vec<Option<Fate>> {
    let [likely, other] = [Doubt::FieldReused, Doubt::FieldLeft]
        .map(|doubt| drops::assign(program, gaps, discards, lag.is_some(), doubt));
    let left = |taken: &[Option<usize>]| {
        gaps.iter()
            .zip(taken)
            .filter(|(gap, taken)| gap.closes.is_none() && taken.is_none())
            .count()
    };
    let is_contested = left(&likely) >= left(&other) + HARMLESS_DIFFERENCE;
    let settled = |tick| lag.map_or(tick, |lag| lag.settled(tick));
    let end = program.end();
    let fate = |((gap, likely), other): ((&Gap, Option<usize>), Option<usize>)| {
        let is_proven = settled(gap.held_until) > gap.opens;
        let basis = match (is_proven, lag.is_some() || is_contested && other.is_some()) {
            (true, _) => Basis::Proven,
            (false, false) => Basis::Inferred,
            (false, true) => Basis::Guessed,
        };
        let (state, held_until) = match likely.map(|number| discards[number]) {
            Some(discard) if discard < end => (State::Cached, settled(discard)),
            None if gap.closes.is_some() => return None,
            _ if lag.is_some() && gap.opens > settled(end) => (State::Unknown, gap.opens),
            _ if is_contested && other.is_some() && !is_proven => (State::Unknown, end),
            _ => (State::Held, end),
        };
        Some(Fate { state, held_until: held_until.max(gap.opens), basis })
    };
    gaps.iter().zip(likely).zip(other).map(fate).collect()
}

/// Turns a moment of Legate's log into a place in the program. The k-th free is the k-th discard,
/// and between two of those, arrays are taken to be made at an even pace.
fn place(program: &Program, log: &LegateLog, release: &Release) -> LaunchIndex {
    let next =
        log.discards.partition_point(|discard| discard.0.arrays_before < release.arrays_before);
    let anchor =
        |at: usize| Some((log.discards.get(at)?.0.arrays_before, *program.discards.get(at)?));
    let (from, start) = next.checked_sub(1).and_then(anchor).unwrap_or_default();
    let (to, stop) = anchor(next).unwrap_or((log.arrays.len() as u32, program.end()));
    let part = u64::from(stop.since(start)) * u64::from(release.arrays_before.saturating_sub(from));
    LaunchIndex(
        start.0
            + part
                .checked_div(to.saturating_sub(from).into())
                .map_or(stop.since(start), |part| part as u32),
    )
}

/// Settles guessed touches by `log`: the first after a field's discard must write it.
pub fn confirm_writes(program: &Program, fields: &mut [Field], log: &LegateLog) {
    let mut by_id: FxHashMap<_, _> =
        fields.iter_mut().filter_map(|field| Some((field.id?, &mut field.touches))).collect();
    for ((issued, _), &discard) in log.discards.iter().zip(&program.discards) {
        let Some(touches) = by_id.get_mut(&issued.id) else { continue };
        let next = touches.partition_point(|touch| touch.tick < discard);
        if let Some(touch) = touches.get_mut(next).filter(|touch| !touch.sure) {
            (touch.writes, touch.sure) = (true, true);
        }
    }
}

/// The fates in `gaps` by `log`; none if that is not of this run.
pub fn logged(
    program: &Program,
    fields: &[Field],
    gaps: &[Gap],
    log: &LegateLog,
    lag: Option<&Lag>,
) -> Option<Vec<Option<Fate>>> {
    let positions: FxHashMap<_, _> =
        fields.iter().zip(0..).filter_map(|(field, at)| Some((field.id?, at))).collect();
    let made: FxHashSet<_> = log.arrays.iter().map(|array| array.id).collect();
    let end = program.end();
    let fate = |held_until| Fate {
        state: if held_until < end { State::Cached } else { State::Held },
        held_until,
        basis: Basis::Logged,
    };
    let mut fates: Vec<_> =
        gaps.iter().map(|gap| gap.closes.is_none().then(|| fate(end))).collect();
    let discarded = log.discards.iter().zip(&program.discards).map(|((issued, dropped), &tick)| {
        let is_late = dropped.arrays_before < issued.arrays_before;
        (issued.id, tick, if is_late { place(program, log, dropped) } else { tick })
    });
    let waiting =
        log.undiscarded.iter().map(|release| (release.id, end, place(program, log, release)));
    let (mut unnamed, mut misfits) = (Vec::new(), 0);
    for (id, discard, dropped) in discarded.chain(waiting) {
        let Some(&field) = positions.get(&id) else {
            unnamed.extend((!made.contains(&id)).then_some(discard));
            continue;
        };
        let at =
            gaps.partition_point(|gap| (gap.field, gap.opens) <= (field, discard)).wrapping_sub(1);
        match gaps.get(at).filter(|gap| gap.field == field) {
            Some(gap) if gap.closes.is_some_and(|closes| closes < discard) => misfits += 1,
            // A field that is freed twice served an array in between that was never written.
            Some(gap) if fates[at].is_none_or(|known| known.state == State::Held) => {
                fates[at] = Some(fate(dropped.max(gap.opens)))
            }
            _ => {}
        }
    }
    // An output of unknown size has no line of its making, so only its frees can be counted.
    let outputs: Vec<_> =
        (0..gaps.len()).filter(|&at| fields[gaps[at].field].id.is_none()).collect();
    let own: Vec<_> = outputs.iter().map(|&at| gaps[at]).collect();
    outputs
        .into_iter()
        .zip(inferred(program, &own, &unnamed, lag))
        .for_each(|(at, fate)| fates[at] = fate);
    let unmade = positions.keys().filter(|id| !made.contains(id)).count();
    let fits =
        misfits * 10 <= log.discards.len() && (unmade < positions.len() || positions.is_empty());
    fits.then_some(fates)
}
