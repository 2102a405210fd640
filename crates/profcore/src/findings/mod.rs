//! What happened, in sentences: the answers at the top of every report.

mod growth;
mod out_of_memory;
mod speed;

use crate::analysis::Profile;
use crate::model::{Bytes, Nanos, NodeId, Span};

/// Every finding's code, the gravest first.
pub const CODES: &[&str] =
    &["out_of_memory", "leak", "growth", "debug_build", "runtime_bound", "idle_gpu", "straggler"];

/// One answer, with its figures. Those that do not apply to its code are none.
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
    pub steps: Option<usize>,
    pub confidence: Option<&'static str>,
    pub until_full: Option<Nanos>,
    pub outside_legion: Option<bool>,
    pub failure: Option<usize>,
    pub cause: Option<&'static str>,
    pub requested: Option<Bytes>,
    pub largest_hole: Option<Bytes>,
    pub outside: Option<Bytes>,
    pub span: Option<Span>,
    pub message: String,
}

/// The run's findings, the gravest first.
pub fn findings(profile: &Profile) -> Vec<Finding> {
    let mut all = out_of_memory::findings(profile);
    all.extend(growth::findings(profile));
    all.extend(speed::findings(profile));
    all
}
