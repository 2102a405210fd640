//! Finds the program's line at which the job ended: in the notice's own stack, or else in the last
//! line samples of a recording.

use std::collections::BTreeMap;

use crate::link::{LastLine, Notice, Origin, Run};
use crate::model::{Nanos, parameters};

parameters! {
    /// A program that finished its profile, and was last seen longer than this before the end of
    /// the recording, had ended before the job did. Legion's shutdown takes a few seconds.
    max_gap: Nanos = Nanos::millis(5000),
}

/// Where the program was.
#[derive(Clone, Debug)]
pub struct Place {
    /// The program's own line and its stack.
    pub origin: Origin,
    /// Whether it comes from the last sample, which may be a few milliseconds old.
    pub is_sampled: bool,
}

impl Place {
    /// The thresholds, for the rules that name a place.
    pub const PARAMETERS: fn() -> Vec<crate::model::Parameter> = parameters;
}

/// The place of `cause`. `has_died` says that the program did not finish its profile.
pub fn find(run: &Run, cause: Option<&Notice>, has_died: bool) -> Option<Place> {
    if let Some(origin) = cause.and_then(|cause| cause.origin) {
        return Some(Place { origin, is_sampled: false });
    }
    if run.job.as_ref().is_some_and(|job| job.has_later_start) {
        return None;
    }
    let is_recent = |line: &&LastLine| has_died || line.before_end <= PARAMETERS.max_gap;
    let lines = &run.end_notices.last_lines;
    let origin = match cause.and_then(|cause| cause.rank) {
        Some(rank) => lines.get(&rank).filter(is_recent)?.origin,
        None => {
            let mut counts = BTreeMap::new();
            for &LastLine { origin, .. } in lines.values().filter(is_recent) {
                counts.entry(origin.stack).or_insert((0_usize, origin)).0 += 1;
            }
            counts.into_values().max_by_key(|&(count, _)| count)?.1
        }
    };
    Some(Place { origin, is_sampled: true })
}
