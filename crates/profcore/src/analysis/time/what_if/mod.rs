//! Predicts how long the program's steps would take after a change, by replaying them.
//!
//! [`sample`] chooses what to replay, [`change`] turns a change into the conditions of a replay, and
//! [`verdict`] decides whether the result deserves a figure. The figure is the measured time, times
//! the changed replay over the unchanged one, so that an error which both share cancels.

mod change;
mod names;
mod sample;
mod verdict;

use rayon::prelude::*;

pub use self::change::{Change, Without};
pub use self::names::what_if_names;
use self::sample::Sample;
use self::verdict::{Prediction, Unchanged};
use crate::Profile;
use crate::model::{Error, Nanos};
use crate::table::{Built, Table};

/// The most replays that run at once. Each needs memory for every vertex.
const MAX_REPLAYS_AT_ONCE: usize = 4;

/// The replay of typical steps, which most questions share.
struct Typical(Result<Unchanged, String>);

/// The replay of all steps, for a name that the typical ones lack.
struct Whole(Result<Unchanged, String>);

fn unchanged<'a>(
    profile: &'a Profile,
    sample: &Sample,
    change: Option<&Change>,
) -> Result<&'a Result<Unchanged, String>, Error> {
    let typical = || Unchanged::new(profile, sample.typical(profile)).map(Typical);
    let typical = &profile.cache.try_get(typical)?.0;
    let lacks_name = |typical: &Unchanged| {
        typical.sample.is_part
            && change.is_some_and(|it| it.absent_name(profile, &typical.graph).is_some())
    };
    if !typical.as_ref().is_ok_and(lacks_name) {
        return Ok(typical);
    }
    Ok(&profile.cache.try_get(|| Unchanged::new(profile, sample.clone()).map(Whole))?.0)
}

/// A row for `change` or, with none, for each of the changes that are worth trying.
///
/// The run must have been read with its event graph.
pub fn what_if(profile: &Profile, change: Option<&Change>) -> Built {
    let sample = Sample::all(profile);
    let replayed = match (verdict::missing_records(profile), &sample) {
        (Some(reason), _) => &Err(reason),
        (None, None) => &Err("The logs hold no task that the program launched.".into()),
        (None, Some(sample)) => unchanged(profile, sample, change)?,
    };
    let mut rows = match (replayed, change) {
        (Err(reason), _) => vec![Prediction::refused(change.cloned(), reason.clone())],
        (Ok(unchanged), Some(change)) => vec![unchanged.predict(profile, change)],
        (Ok(unchanged), None) => match unchanged.misses() {
            Some(reason) => vec![Prediction::refused(None, reason)],
            None => {
                let changes = change::worth_trying(profile, &unchanged.graph);
                let share = changes.len().div_ceil(MAX_REPLAYS_AT_ONCE);
                let changes = changes.par_iter().with_min_len(share);
                changes.map(|change| unchanged.predict(profile, change)).collect()
            }
        },
    };
    rows.sort_by_key(|row| row.ratio.map_or(u64::MAX, f64::to_bits));
    table(profile, &rows, sample.as_ref(), replayed.as_ref().ok())
}

fn table(
    profile: &Profile,
    rows: &[Prediction],
    all: Option<&Sample>,
    unchanged: Option<&Unchanged>,
) -> Built {
    let measured = all.map(|all| all.stretch.measured.len());
    let scaled = |ratio: Option<f64>| Some(Nanos((measured?.as_f64() * ratio?) as i64));
    let steps = all.and_then(|all| all.steps.as_ref());
    let replayed_steps = unchanged.and_then(|it| it.sample.steps.as_ref());
    Table::<&Prediction>::new()
        .column("change", "The change in words; null where no change could be tried", |row| {
            row.change.as_ref().map(|change| change.describe(&profile.run))
        })
        .column("flags", "The same as arguments of `profview what-if`", |row| {
            row.change.iter().flat_map(Change::flags).collect::<Vec<_>>()
        })
        .column(
            "measured_ns",
            "How long the steps after warm-up took or, with no steps, all the work",
            |_| measured,
        )
        .column(
            "predicted_ns",
            "How long they would take after the change; null where the replay cannot tell",
            |row| scaled(row.ratio),
        )
        .column("saved_ns", "The first less the second", |row| Some(measured? - scaled(row.ratio)?))
        .column("speedup", "The first over the second", |row| {
            row.ratio.filter(|&ratio| ratio > 0.0).map(f64::recip)
        })
        .column("limit", "What would then take most of the critical path", |row| {
            row.limit.as_ref().map(|limit| &*limit.0)
        })
        .column("limit_share", "Its share of that path", |row| {
            row.limit.as_ref().map(|limit| limit.1)
        })
        .column("assumes", "What the figure takes for granted", |row| row.assumes.clone())
        .column("reason", "Why there is no figure", |row| row.reason.clone())
        .column(
            "replay_error",
            "How much longer than the log the unchanged replay took, as a share",
            |_| unchanged.map(Unchanged::error),
        )
        .column("first_step", "The first of the measured steps; null if the run has none", |_| {
            steps.map(|steps| steps.start)
        })
        .column("steps", "How many they are", |_| steps.map(|steps| steps.len()))
        .column(
            "replayed_steps",
            "How many of them were replayed. In a large run, typical steps stand for the rest",
            |_| replayed_steps.map(|steps| steps.len()),
        )
        .build(rows)
}
