//! What the core declares: its findings, tables and diagnostics.

use profcore::catalog;
use profcore::model::Code;
use profcore::rules::{self, Severity};
use pyo3::prelude::*;

/// A rule: one kind of finding.
#[pyclass(frozen, get_all, module = "profview._core")]
pub struct FindingKind {
    code: &'static str,
    title: &'static str,
    explanation: String,
    /// The name, the value and the reason of each.
    parameters: Vec<(&'static str, String, &'static str)>,
    topic: &'static str,
    grave: bool,
    gate: bool,
    highlight_items: Vec<&'static str>,
    highlight_rows: Option<&'static str>,
    highlight_one_node: bool,
    highlight_effect: Option<&'static str>,
    highlight_zoom: &'static str,
}

/// A table that takes no arguments.
#[pyclass(frozen, get_all, module = "profview._core")]
pub struct TableKind {
    name: &'static str,
    doc: &'static str,
    needs_events: bool,
    attribute: bool,
}

/// Every rule, in the order in which they run.
#[pyfunction]
pub fn finding_kinds() -> Vec<FindingKind> {
    let kinds = rules::all().map(|(topic, rule)| FindingKind {
        code: rule.code,
        title: rule.title,
        explanation: rule.explanation(),
        parameters: (rule.parameters.iter().flat_map(|list| list()))
            .map(|parameter| (parameter.name, parameter.value, parameter.reason))
            .collect(),
        topic,
        grave: rule.severity == Severity::Error,
        gate: rule.severity != Severity::Info,
        highlight_items: rule.highlight.items.to_vec(),
        highlight_rows: rule.highlight.rows,
        highlight_one_node: rule.highlight.one_node,
        highlight_effect: rule.highlight.effect,
        highlight_zoom: rule.highlight.zoom,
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
