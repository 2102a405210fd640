//! The exact median time of each line's tasks on all nodes, without holding every task's time.
//!
//! Each node leaves its times in a blob, which is on disk for a large run. A first pass over the
//! blobs counts the times by their leading bits, which tells in which narrow range the median lies.
//! A second pass tells the times in that range apart.

use rustc_hash::FxHashMap;

use super::costs::NodeCosts;
use crate::model::{Error, Nanos};
use crate::storage::{BlobRef, BlobStore};

/// A range is about 0.1% of its times wide.
const LEADING_BITS: u32 = 10;

/// A time for each name of a line.
type ByLine = FxHashMap<String, Nanos>;

/// Stores the times of a node's tasks, by line.
pub fn store(costs: &NodeCosts, blobs: &BlobStore) -> Result<BlobRef, Error> {
    blobs.put(&Vec::from_iter(costs.lines.iter().map(|line| (&line.name, &line.task_times))))
}

/// The start of the range that has `time`.
fn range_of(time: Nanos) -> Nanos {
    let low_bits = (i64::BITS - time.0.leading_zeros()).saturating_sub(LEADING_BITS);
    Nanos(time.0 >> low_bits << low_bits)
}

/// The median of each line's times, which are rounded down unless they lie in its `exact` range.
fn pass(stored: &[BlobRef], blobs: &BlobStore, exact: &ByLine) -> Result<ByLine, Error> {
    let mut lines = FxHashMap::<String, FxHashMap<Nanos, u64>>::default();
    for blob in stored {
        for (name, times) in blobs.get::<Vec<(String, Vec<Nanos>)>>(blob)? {
            let (exact, counts) = (exact.get(&name).copied(), lines.entry(name).or_default());
            let round = |time| if Some(range_of(time)) == exact { time } else { range_of(time) };
            times.into_iter().for_each(|time| *counts.entry(round(time)).or_default() += 1);
        }
    }
    let median = |(name, counts): (String, FxHashMap<Nanos, u64>)| {
        let (total, mut counts) = (counts.values().sum::<u64>(), Vec::from_iter(counts));
        counts.sort_unstable();
        let mut seen = 0;
        let (time, _) = counts.into_iter().find(|&(_, count)| {
            seen += count;
            2 * seen >= total
        })?;
        Some((name, time))
    };
    Ok(lines.into_iter().filter_map(median).collect())
}

/// The lower median for each line that has tasks.
pub fn of(stored: &[BlobRef], blobs: &BlobStore) -> Result<ByLine, Error> {
    pass(stored, blobs, &pass(stored, blobs, &ByLine::default())?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::statistics::{Middle, median};

    proptest! {
        #[test]
        fn the_median_is_that_of_all_times_together(
            nodes in prop::collection::vec(
                prop::collection::vec(prop_oneof![0..9i64, 1_000_000..1_003_000i64, 0..i64::MAX], 0..20),
                0..5,
            ),
        ) {
            let blobs = BlobStore::local(std::env::temp_dir());
            let stored = Vec::from_iter(nodes.iter().map(|it| blobs.put(&vec![("a", it)]).unwrap()));
            let expected = median(&mut nodes.concat(), Middle::Lower).map(Nanos);
            prop_assert_eq!(of(&stored, &blobs).unwrap().get("a").copied(), expected);
        }
    }
}
