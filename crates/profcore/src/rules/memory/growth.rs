use super::growth_findings::findings;
use crate::analysis::memory::leak::Verdict;
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// What the program holds grows, but is read or dropped later, is one array, or has too few
    /// steps to judge.
    code: "growth",
    title: "Growth",
    severity: Severity::Info,
    parameters: &[],
    highlight: Highlight::INSTANCES,
    check: Check::Run(|profile, _| findings(profile, |verdict| matches!(verdict, Verdict::History | Verdict::Growth))),
}
