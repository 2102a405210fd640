use super::growth_findings::findings;
use crate::analysis::memory::leak::Verdict;
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// Most of a memory fills with arrays that the program has dropped, and that Legate keeps for
    /// reuse.
    code: "cache",
    title: "Cache",
    severity: Severity::Info,
    parameters: &[],
    highlight: Highlight::INSTANCES,
    check: Check::Run(|profile, _| findings(profile, |verdict| verdict == Verdict::Cache)),
}
