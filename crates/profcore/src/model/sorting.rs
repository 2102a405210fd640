//! Sorts rows that are nearly in order of time, as those of a log are.
//!
//! Each of Legion's threads logs an item when it ends, and writes its buffer when that is full. So a
//! log is a few long runs, in each of which one row in a hundred is a few places late. The standard
//! sort finds no long run in that, and starts afresh. This merge sort touches only the part in which
//! two sorted halves overlap: of 1 2 5 and 4 7 8, it merges 5 and 4.

/// Up to this length, the standard sort is by insertion.
const SHORT: usize = 20;

/// A stable sort, which takes linear time if few rows are far from their place.
pub fn sort_nearly_sorted<T, K: Ord>(rows: &mut [T], key: impl Fn(&T) -> K + Copy) {
    let mut unsorted = 0..rows.len();
    if rows.len() > SHORT {
        let (left, right) = rows.split_at_mut(rows.len() / 2);
        sort_nearly_sorted(left, key);
        sort_nearly_sorted(right, key);
        let (last, first) = (key(&left[left.len() - 1]), key(&right[0]));
        if last <= first {
            return;
        }
        unsorted.start = partition_near(left, left.len(), |row| key(row) <= first);
        unsorted.end = left.len() + partition_near(right, 0, |row| key(row) < last);
    }
    rows[unsorted].sort_by_key(key);
}

/// The same as `partition_point`, in a time that grows with the answer's distance from `guess`.
#[inline]
pub fn partition_near<T>(rows: &[T], guess: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let (mut low, mut high, mut step) = (guess, guess, 1);
    while low > 0 && !is_before(&rows[low - 1]) {
        (high, low, step) = (low - 1, low.saturating_sub(step), 2 * step);
    }
    while high < rows.len() && is_before(&rows[high]) {
        (low, high, step) = (high + 1, rows.len().min(high + step), 2 * step);
    }
    low + rows[low..high].partition_point(is_before)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn both_agree_with_the_standard_library(
            delays in prop::collection::vec(prop_oneof![9 => 0..3i64, 1 => -300..300i64], 0..400),
            guess: prop::sample::Index,
            time in -10..210i64,
        ) {
            let mut rows = Vec::from_iter((0..).zip(delays).map(|(at, by)| (at / 2 + by, at)));
            let mut expected = rows.clone();
            expected.sort_by_key(|row| row.0);
            sort_nearly_sorted(&mut rows, |row| row.0);
            prop_assert_eq!(&rows, &expected);
            let found = partition_near(&rows, guess.index(rows.len() + 1), |row| row.0 < time);
            prop_assert_eq!(found, rows.partition_point(|row| row.0 < time));
        }
    }
}
