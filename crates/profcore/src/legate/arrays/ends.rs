//! Decides where each array ended, and how sure that is.
//!
//! Legate's own log names the field of each discard, so with it the ends are [`logged`]. Without it
//! they are [`inferred`]: the discards are matched to arrays twice, once with each [`TieBreak`],
//! and where the two results differ much, the arrays that they disagree on are not called held.

use rustc_hash::FxHashMap;

use super::drops::{self, DeadInterval, Lag, TieBreak};
use super::fields::Field;
use super::{Basis, State};
use crate::link::{LaunchIndex, LegateLog, Program, Release};
use crate::model::Percent;

/// What became of the array before a dead interval. There is none where the field is then written
/// in place, since the same array goes on.
#[derive(Clone, Copy)]
pub struct ArrayEnd {
    pub state: State,
    /// The program held the array at least up to here.
    pub held_until: LaunchIndex,
    pub basis: Basis,
}

/// Two matchings of the discards that differ in fewer held arrays cannot differ in a leak verdict.
const MIN_DISAGREEMENT: usize = 5;

/// A log is of another run if more of its discards come after their field was written again.
const MAX_MISPLACED: Percent = Percent(10);

/// The end before each of `intervals`, given that `discards` are those of their arrays.
pub fn inferred(
    program: &Program,
    intervals: &[DeadInterval],
    discards: &[LaunchIndex],
    lag: Option<&Lag>,
) -> Vec<Option<ArrayEnd>> {
    let [likely, other] = [TieBreak::FieldReused, TieBreak::FieldLeft]
        .map(|tie_break| drops::assign(program, intervals, discards, lag.is_some(), tie_break));
    let count_held = |taken: &[Option<LaunchIndex>]| {
        let each = intervals.iter().zip(taken);
        each.filter(|(interval, discard)| interval.closes.is_none() && discard.is_none()).count()
    };
    let disagree = count_held(&likely) >= count_held(&other) + MIN_DISAGREEMENT;
    let settled = |launch| lag.map_or(launch, |lag| lag.settled(launch));
    let end = program.end();
    let array_end = |(at, interval): (usize, &DeadInterval)| {
        let is_disputed = disagree && other[at].is_some();
        let is_proven = settled(interval.held_until) > interval.opens;
        let basis = match (is_proven, lag.is_some() || is_disputed) {
            (true, _) => Basis::Proven,
            (false, false) => Basis::Inferred,
            (false, true) => Basis::Guessed,
        };
        let (state, held_until) = match likely[at] {
            // A discard after the last launch belongs to the program's exit.
            Some(discard) if discard < end => (State::Cached, settled(discard)),
            None if interval.closes.is_some() => return None,
            _ if lag.is_some() && interval.opens > settled(end) => (State::Unknown, interval.opens),
            _ if is_disputed && !is_proven => (State::Unknown, end),
            _ => (State::Held, end),
        };
        Some(ArrayEnd { state, held_until: held_until.max(interval.opens), basis })
    };
    intervals.iter().enumerate().map(array_end).collect()
}

/// Finds a moment of Legate's log in the program's order. The log's k-th free is the profile's k-th
/// discard, and between two of those, arrays are taken to be made at an even pace.
fn launch_at(program: &Program, log: &LegateLog, release: &Release) -> LaunchIndex {
    let made = release.arrays_before;
    let next = log.discards.partition_point(|(issued, _)| issued.arrays_before < made);
    let anchor =
        |at: usize| Some((log.discards.get(at)?.0.arrays_before, *program.discards.get(at)?));
    let (from, start) = next.checked_sub(1).and_then(anchor).unwrap_or_default();
    let (to, stop) = anchor(next).unwrap_or((log.arrays.len() as u32, program.end()));
    let scaled = u64::from(stop.since(start)) * u64::from(made.saturating_sub(from));
    let offset = scaled.checked_div(to.saturating_sub(from).into());
    LaunchIndex(start.0 + offset.map_or(stop.since(start), |offset| offset as u32))
}

/// Corrects guessed accesses by `log`: the first one after a field's discard must write it.
pub fn confirm_writes(program: &Program, fields: &mut [Field], log: &LegateLog) {
    let mut by_id: FxHashMap<_, _> =
        fields.iter_mut().filter_map(|field| Some((field.id?, &mut field.accesses))).collect();
    for ((issued, _), &discard) in log.discards.iter().zip(&program.discards) {
        let Some(accesses) = by_id.get_mut(&issued.id) else { continue };
        let next = accesses.partition_point(|access| access.launch < discard);
        if let Some(access) = accesses.get_mut(next).filter(|access| !access.is_sure) {
            (access.writes, access.is_sure) = (true, true);
        }
    }
}

/// The end before each of `intervals` by `log`, or none if that log is not of this run.
pub fn logged(
    program: &Program,
    fields: &[Field],
    intervals: &[DeadInterval],
    log: &LegateLog,
    lag: Option<&Lag>,
) -> Option<Vec<Option<ArrayEnd>>> {
    let positions: FxHashMap<_, _> =
        fields.iter().zip(0..).filter_map(|(field, at)| Some((field.id?, at))).collect();
    let last_made: FxHashMap<_, _> = log.arrays.iter().map(|array| array.id).zip(0..).collect();
    let end = program.end();
    let end_at = |held_until| ArrayEnd {
        state: if held_until < end { State::Cached } else { State::Held },
        held_until,
        basis: Basis::Logged,
    };
    let mut ends: Vec<_> =
        intervals.iter().map(|interval| interval.closes.is_none().then(|| end_at(end))).collect();
    let discarded = log.discards.iter().zip(&program.discards).map(|((issued, dropped), &at)| {
        let is_late = dropped.arrays_before < issued.arrays_before;
        (issued, at, if is_late { launch_at(program, log, dropped) } else { at })
    });
    let waiting =
        log.undiscarded.iter().map(|release| (release, end, launch_at(program, log, release)));
    let (mut output_discards, mut misplaced) = (Vec::new(), 0);
    for (&Release { id, arrays_before, .. }, discard, dropped) in discarded.chain(waiting) {
        let Some(&field) = positions.get(&id) else {
            output_discards.extend((!last_made.contains_key(&id)).then_some(discard));
            continue;
        };
        let opened = intervals.partition_point(|it| (it.field, it.opens) <= (field, discard));
        let at = opened.wrapping_sub(1);
        match intervals.get(at).filter(|interval| interval.field == field) {
            Some(interval) if interval.closes.is_some_and(|next| next < discard) => misplaced += 1,
            // A field that is freed twice served an array in between that was never written.
            Some(interval) if ends[at].is_none_or(|known| known.state == State::Held) => {
                ends[at] = Some(end_at(dropped.max(interval.opens)))
            }
            _ => {}
        }
        // Whatever the profile shows after a field's last free, no array has it at the end.
        let last = intervals.partition_point(|it| it.field <= field) - 1;
        if last != at && last_made.get(&id).is_none_or(|&made| made < arrays_before) {
            ends[last] = Some(end_at(dropped.max(intervals[last].opens)));
        }
    }
    // The log has no line for the making of an output of unknown size, so its end is inferred.
    let (places, outputs): (Vec<usize>, Vec<DeadInterval>) = intervals
        .iter()
        .copied()
        .enumerate()
        .filter(|(_, it)| fields[it.field].id.is_none())
        .unzip();
    for (at, end) in places.into_iter().zip(inferred(program, &outputs, &output_discards, lag)) {
        ends[at] = end;
    }
    let shares_fields =
        positions.is_empty() || positions.keys().any(|id| last_made.contains_key(id));
    (shares_fields && misplaced <= MAX_MISPLACED.of(log.discards.len() as i64)).then_some(ends)
}
