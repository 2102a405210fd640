//! The core's formatter, so that a figure reads the same in a table and in a finding.

use profcore::model::{NodeId, words};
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

/// Sorted nodes as ranges.
#[pyfunction]
pub fn node_ranges(nodes: Vec<u32>) -> String {
    words::node_ranges(&nodes.into_iter().map(NodeId).collect::<Vec<_>>())
}

/// A kind of processor, memory or route.
#[pyfunction]
pub fn kind_label(name: &str) -> String {
    words::kind_label(name)
}
