//! Quantities, each with a type of its own so that two cannot be mixed. They print as people
//! write them; `.0` is the bare number.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

use serde::{Deserialize, Serialize};

use super::words;

/// A whole number of some unit: time, bytes or a plain count.
pub trait Quantity: Copy + Ord + Default + Send + Sync + From<i64> + Into<i64> {}

impl Quantity for i64 {}

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident, $words:path) => {
        $(#[$doc])*
        ///
        /// A sum saturates: only garbage reaches the limit, and a diagnostic says so.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl $name {
            /// None at all.
            pub const ZERO: Self = Self(0);
            /// The least that there can be.
            pub const MIN: Self = Self(i64::MIN);
            /// The most that there can be.
            pub const MAX: Self = Self(i64::MAX);

            /// The bare number, as a float.
            #[inline]
            pub fn as_f64(self) -> f64 {
                self.0 as f64
            }

            /// This over `whole`, where nothing out of nothing is 0.
            #[inline]
            pub fn share_of(self, whole: Self) -> f64 {
                ratio(self.as_f64(), whole)
            }
        }

        impl Quantity for $name {}

        impl From<i64> for $name {
            #[inline]
            fn from(number: i64) -> Self { Self(number) }
        }

        impl From<$name> for i64 {
            #[inline]
            fn from(quantity: $name) -> Self { quantity.0 }
        }

        impl From<$name> for i128 {
            #[inline]
            fn from(quantity: $name) -> Self { quantity.0.into() }
        }

        impl Add for $name {
            type Output = Self;
            #[inline]
            fn add(self, other: Self) -> Self { Self(self.0.saturating_add(other.0)) }
        }

        impl Sub for $name {
            type Output = Self;
            #[inline]
            fn sub(self, other: Self) -> Self { Self(self.0.saturating_sub(other.0)) }
        }

        impl Neg for $name {
            type Output = Self;
            #[inline]
            fn neg(self) -> Self { Self(self.0.saturating_neg()) }
        }

        impl Mul<i64> for $name {
            type Output = Self;
            #[inline]
            fn mul(self, factor: i64) -> Self { Self(self.0.saturating_mul(factor)) }
        }

        impl Mul<$name> for i64 {
            type Output = $name;
            #[inline]
            fn mul(self, quantity: $name) -> $name { quantity * self }
        }

        impl Div<i64> for $name {
            type Output = Self;
            #[inline]
            fn div(self, parts: i64) -> Self { Self(self.0 / parts) }
        }

        impl AddAssign for $name {
            #[inline]
            fn add_assign(&mut self, other: Self) { *self = *self + other; }
        }

        impl SubAssign for $name {
            #[inline]
            fn sub_assign(&mut self, other: Self) { *self = *self - other; }
        }

        impl Sum for $name {
            #[inline]
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self { parts.fold(Self::ZERO, Add::add) }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&$words(self.as_f64()))
            }
        }
    };
}

quantity!(
    /// Nanoseconds, either a duration or a moment on a log's own clock.
    Nanos, words::duration
);
quantity!(
    /// A number of bytes. It is signed so that differences are safe in every consumer.
    Bytes, words::size
);

impl Nanos {
    /// The shortest time that a log can tell.
    pub const TICK: Self = Self(1);

    /// So many milliseconds.
    pub const fn millis(count: i64) -> Self {
        Self(count * 1_000_000)
    }

    /// So many seconds.
    pub const fn seconds(count: i64) -> Self {
        Self::millis(count * 1000)
    }

    /// The time that a log's field holds: none for Legion's "unset" values and for garbage.
    #[inline]
    pub fn logged(number: i64) -> Option<Self> {
        is_set(number).then_some(Self(number))
    }

    /// How far it is from `other`, in either direction.
    pub fn distance(self, other: Self) -> Self {
        self.max(other) - self.min(other)
    }
}

impl Bytes {
    /// So many KiB.
    pub const fn kib(count: i64) -> Self {
        Self(count << 10)
    }

    /// So many MiB.
    pub const fn mib(count: i64) -> Self {
        Self(count << 20)
    }

    /// The size that a log's unsigned field holds.
    #[inline]
    pub fn logged(number: u64) -> Self {
        Self(saturate(number))
    }
}

/// Whether a signed field holds a value. The difference of any two that do fits in 64 bits.
#[inline]
pub fn is_set(number: i64) -> bool {
    const MAX: i64 = (1 << 61) - 1;
    (number != -1) & (-MAX..=MAX).contains(&number)
}

/// Narrows a wide sum.
#[inline]
pub fn saturate(sum: impl Into<i128>) -> i64 {
    sum.into().clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// `part / whole`, where nothing out of nothing is 0.
#[inline]
pub fn ratio(part: f64, whole: impl Quantity) -> f64 {
    if whole.into() == 0 { 0.0 } else { part / whole.into() as f64 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_of_garbage_stops_at_the_limit() {
        assert_eq!([Bytes::MAX, Bytes(1)].into_iter().sum::<Bytes>(), Bytes::MAX);
        assert_eq!(Bytes::logged(u64::MAX), Bytes::MAX);
    }

    #[test]
    fn unset_and_absurd_times_are_none() {
        assert_eq!([-1, i64::MIN, 1 << 61].map(Nanos::logged), [None; 3]);
        assert_eq!(Nanos::logged(-2), Some(Nanos(-2)));
    }
}
