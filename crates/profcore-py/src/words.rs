//! The formatters of [`words`], so that a number reads the same in a table and in a finding.

use profcore::link::terms;
use profcore::model::{NodeId, words};
use pyo3::prelude::*;

#[pyfunction]
pub fn size(value: f64) -> String {
    words::size(value)
}

#[pyfunction]
pub fn duration(value: f64) -> String {
    words::duration(value)
}

#[pyfunction]
pub fn percent(value: f64) -> String {
    words::percent(value)
}

#[pyfunction]
pub fn number(value: f64) -> String {
    words::whole(value)
}

#[pyfunction]
pub fn node_ranges(nodes: Vec<u32>) -> String {
    words::node_ranges(&nodes.into_iter().map(NodeId).collect::<Vec<_>>())
}

#[pyfunction]
pub fn kind_label(name: &str) -> String {
    words::kind_label(name)
}

#[pyfunction]
pub fn memory_kind(kind: &str) -> String {
    terms::memory_kind(kind)
}
