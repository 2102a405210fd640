//! A finding is what a rule reports: a problem in sentences, with the measurements behind it.

use crate::model::{Bytes, FailureIndex, Nanos, NodeId, Span, named};

named! {
    /// How sure a rule is of a finding.
    #[allow(missing_docs, reason = "each is its name")]
    Confidence { Low = "low", Medium = "medium", High = "high", }
}

/// One finding. The fields that do not apply to its rule are none.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "the `findings` table documents each")]
pub struct Finding {
    pub code: &'static str,
    pub memory: Option<String>,
    pub memory_name: Option<String>,
    pub node: Option<NodeId>,
    pub count: u64,
    pub source: Option<String>,
    pub bytes: Option<Bytes>,
    pub per_second: Option<f64>,
    pub per_sample: Option<f64>,
    pub per_step: Option<f64>,
    pub full_step: Option<u64>,
    pub steps: Option<usize>,
    pub confidence: Option<Confidence>,
    pub until_full: Option<Nanos>,
    pub outside_legion: Option<bool>,
    pub failure: Option<FailureIndex>,
    pub cause: Option<&'static str>,
    pub remedy: Option<&'static str>,
    pub requested: Option<Bytes>,
    pub largest_hole: Option<Bytes>,
    pub outside: Option<Bytes>,
    pub span: Option<Span>,
    pub cost: Option<Nanos>,
    pub title: String,
    pub summary: Option<String>,
    pub message: String,
    pub advice: Option<String>,
    pub task: Option<String>,
    pub stack: Vec<String>,
    pub sources: Vec<String>,
    pub variable: Option<String>,
}
