//! The core's formatter, so that a figure reads the same in a table and in a finding.

use profcore::model::words;
use pyo3::prelude::*;

/// Bytes in binary units.
#[pyfunction]
pub fn size(value: f64) -> String {
    words::size(value)
}

/// Nanoseconds in a fitting unit.
#[pyfunction]
pub fn duration(value: f64) -> String {
    words::duration(value)
}

/// A share of 1.
#[pyfunction]
pub fn percent(value: f64) -> String {
    words::percent(value)
}

/// A count.
#[pyfunction]
pub fn number(value: f64) -> String {
    words::whole(value)
}

/// A kind of processor, memory or route.
#[pyfunction]
pub fn kind_label(name: &str) -> String {
    words::kind_label(name)
}
