//! The named thresholds of a rule or an analysis, which `profview explain` lists.

use std::fmt;
use std::ops::{Div, Mul};

/// A threshold, as the manual shows it.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in the source.
    pub name: &'static str,
    /// Its value, with its unit.
    pub value: String,
    /// What it decides, and why it has that value.
    pub reason: &'static str,
}

/// A share of a time, a size or a count.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub i64);

impl Percent {
    /// That share of `whole`, rounded towards 0.
    pub fn of<T: Mul<i64, Output = T> + Div<i64, Output = T>>(self, whole: T) -> T {
        whole * self.0 / 100
    }

    /// The share as a number from 0 to 1.
    pub fn fraction(self) -> f64 {
        self.0 as f64 / 100.0
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}%", self.0)
    }
}

/// Declares a module's thresholds, each with its reason as a doc comment. The code reads them from
/// the constant `PARAMETERS`, and the function `parameters` lists them for the manual.
macro_rules! parameters {
    ($($(#[doc = $reason:literal])+ $name:ident: $type:ty = $value:expr,)+) => {
        pub(crate) struct Parameters {
            $($(#[doc = $reason])+ pub(crate) $name: $type,)+
        }

        pub(crate) const PARAMETERS: Parameters = Parameters { $($name: $value,)+ };

        pub(crate) fn parameters() -> Vec<$crate::model::Parameter> {
            vec![$($crate::model::Parameter {
                name: stringify!($name),
                value: PARAMETERS.$name.to_string(),
                reason: concat!($($reason),+).trim(),
            }),+]
        }
    };
}

pub(crate) use parameters;
