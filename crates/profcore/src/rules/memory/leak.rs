use super::growth_findings::findings;
use crate::analysis::memory::leak::Verdict;
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// What the program holds grows in many steps to the end of the work, and nothing reads it
    /// again.
    code: "leak",
    title: "Leak",
    severity: Severity::Error,
    parameters: &[],
    highlight: Highlight::INSTANCES,
    check: Check::Run(|profile, _| findings(profile, |verdict| verdict == Verdict::Leak)),
}
