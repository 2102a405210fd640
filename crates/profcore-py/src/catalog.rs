//! What the core declares: its findings, tables and diagnostics.

use profcore::catalog;
use profcore::finding::Gravity;
use profcore::model::Code;
use pyo3::prelude::*;

/// A kind of finding.
#[pyclass(frozen, get_all, module = "profview._core")]
pub struct FindingKind {
    code: &'static str,
    title: &'static str,
    meaning: &'static str,
    topic: &'static str,
    grave: bool,
    gate: bool,
}

/// A table that takes no arguments.
#[pyclass(frozen, get_all, module = "profview._core")]
pub struct TableKind {
    name: &'static str,
    doc: &'static str,
    needs_events: bool,
    attribute: bool,
}

/// Every kind of finding, the gravest first.
#[pyfunction]
pub fn finding_kinds() -> Vec<FindingKind> {
    let kinds = catalog::finding_kinds().map(|(topic, kind)| FindingKind {
        code: kind.code,
        title: kind.title,
        meaning: kind.meaning,
        topic,
        grave: kind.gravity == Gravity::Grave,
        gate: kind.gravity != Gravity::Hint,
    });
    kinds.collect()
}

/// Every table that takes no arguments.
#[pyfunction]
pub fn table_kinds() -> Vec<TableKind> {
    let kinds = catalog::tables().map(|kind| TableKind {
        name: kind.name,
        doc: kind.doc,
        needs_events: kind.needs_events,
        attribute: kind.is_attribute,
    });
    kinds.collect()
}

/// The code, severity and advice of each diagnostic.
#[pyfunction]
pub fn diagnostic_codes() -> Vec<(&'static str, &'static str, &'static str)> {
    Code::ALL.iter().map(|code| (code.name(), code.severity().name(), code.advice())).collect()
}
