//! A line that copies an ever larger array.

use super::{Fault, Suspect, findings, wall};
use crate::finding::{FindingKind, Gravity};
use crate::model::{Bytes, words};

pub const GROWING_ARRAY: FindingKind = FindingKind {
    code: "growing_array",
    title: "Growing array",
    meaning: "A line copies an ever larger array.",
    gravity: Gravity::Costly,
    find: |profile| findings(profile, &GROWING_ARRAY),
};

/// The functions that copy their inputs into a larger array.
const JOINS: [&str; 12] = [
    "concatenate",
    "append",
    "vstack",
    "hstack",
    "dstack",
    "stack",
    "row_stack",
    "column_stack",
    "block",
    "insert",
    "pad",
    "resize",
];
/// Writing the old contents into a new array's slice.
const ASSIGNS: [&str; 2] = ["__setitem__", "copyto"];
const FEWEST_LAUNCHES: usize = 8;

/// The first and the last of four equal parts of `sizes`, if each part is larger than the one before.
fn growth(sizes: &[Bytes]) -> Option<(Bytes, Bytes)> {
    let length = Some(sizes.len() / 4).filter(|_| sizes.len() >= FEWEST_LAUNCHES)?;
    let largest: Vec<_> =
        sizes.rchunks_exact(length).take(4).filter_map(|part| part.iter().max().copied()).collect();
    let [last, .., first] = largest[..] else { return None };
    (largest.windows(2).all(|pair| pair[0] > pair[1]) && last >= first + first / 4)
        .then_some((first, last))
}

pub(super) fn fault(suspect: Suspect) -> Option<Fault> {
    let copies = suspect.launches().filter(|&(tick, launch)| match suspect.function(tick) {
        Some(name) => JOINS.contains(&name) || ASSIGNS.contains(&name),
        None => suspect.runs(launch, &["UnaryOpTask"]),
    });
    let sizes: Vec<_> = copies.clone().map(|(tick, _)| suspect.written(tick)).collect();
    let (first, last) = growth(&sizes)?;
    Some(Fault {
        cost: wall(copies.clone()),
        count: sizes.len(),
        evidence: format!(
            "copies an ever larger array{}: {first} after a quarter of its {} copies and {last} at the end, {} in all",
            suspect.functions(copies.map(|(tick, _)| tick)),
            words::number(sizes.len() as u64),
            sizes.iter().copied().sum::<Bytes>(),
        ),
        advice: "Allocate the whole array once and write into its slices, or collect the pieces in a list and join them after the loop.".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sizes_that_rise_throughout_are_growth() {
        let of = |size: fn(i64) -> i64| growth(&(1..=40).map(size).map(Bytes).collect::<Vec<_>>());
        assert_eq!(
            of(|step| if step % 2 == 0 { 10 * step } else { 1 }),
            Some((Bytes(100), Bytes(400)))
        );
        assert_eq!(of(|_| 500), None);
        assert_eq!(of(|step| 10 * step.min(20)), None);
        assert_eq!(of(|step| 10_000 + step), None);
    }
}
