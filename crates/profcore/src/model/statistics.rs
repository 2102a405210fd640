//! Medians.

use super::Quantity;

/// Which value a median takes when an even number of values leaves two in the middle.
#[derive(Clone, Copy, Debug)]
pub enum Middle {
    /// The smaller of the two.
    Lower,
    /// The larger of the two.
    Upper,
}

/// The median of `values`, which it reorders. It is always one of them, and never a mean of two.
pub fn median<T: Ord + Copy>(values: &mut [T], middle: Middle) -> Option<T> {
    let last = values.len().checked_sub(1)?;
    let index = match middle {
        Middle::Lower => last / 2,
        Middle::Upper => last.div_ceil(2),
    };
    Some(*values.select_nth_unstable(index).1)
}

/// The median of `sizes` when each weighs as much as it is large. It reorders them.
///
/// Many small parts should not outvote a few that make up most of a total. This gives the smallest
/// size such that the parts up to that size hold half of the total: of 1, 1, 1 and 10 it is 10.
pub fn weighted_median<T: Quantity>(sizes: &mut [T]) -> Option<T> {
    sizes.sort_unstable();
    let widened = |size: T| i128::from(size.into());
    let total: i128 = sizes.iter().copied().map(widened).sum();
    let mut covered = 0;
    sizes.iter().copied().find(|&size| {
        covered += widened(size);
        2 * covered >= total
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_even_count_has_two_middles() {
        let both = |values: &mut [i64]| [Middle::Lower, Middle::Upper].map(|m| median(values, m));
        assert_eq!(both(&mut [4, 1, 3, 2]), [Some(2), Some(3)]);
        assert_eq!(both(&mut [3, 1, 2]), [Some(2), Some(2)]);
        assert_eq!(both(&mut []), [None, None]);
    }

    #[test]
    fn a_weighted_median_follows_the_bulk_of_the_total() {
        assert_eq!(weighted_median(&mut [1, 10, 1, 1]), Some(10));
        assert_eq!(weighted_median(&mut [2, 1, 1]), Some(1));
        assert_eq!(weighted_median::<i64>(&mut []), None);
    }
}
