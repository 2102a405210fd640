use super::growth_findings::findings;
use crate::Profile;
use crate::analysis::memory::leak::Verdict;
use crate::finding::Finding;
use crate::model::{Percent, parameters};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// Most of a memory fills with arrays that the program has dropped, and that Legate keeps for
    /// reuse.
    ///
    /// ## Why it matters
    /// It looks like a leak from outside, but is none. Legate keeps a dropped array until the same
    /// shape is wanted or the memory is full, so the peak says little about what the program needs.
    /// Read the headroom in `profview memory` instead.
    ///
    /// ## Example
    /// ```python
    /// for end in range(300_000, 500_000, 12_500):
    ///     window = cn.sqrt(signal[:end])
    /// ```
    ///
    /// ## Fix
    /// None is needed. With fewer different shapes, Legate reuses more.
    /// ```python
    /// window = cn.zeros(500_000)
    /// for end in range(300_000, 500_000, 12_500):
    ///     cn.sqrt(signal[:end], out=window[:end])
    /// ```
    ///
    /// ## Limits
    /// It counts the dropped arrays whose place no later array takes, and they must add up in many
    /// steps over much of the work, by the parameters of `leak`. Without Legate's own log, which
    /// arrays were dropped is inferred, and the finding does not rule out a leak.
    code: "cache",
    title: "Cache",
    severity: Severity::Info,
    parameters: &[parameters],
    highlight: Highlight::INSTANCES,
    check: Check::Run(check),
}

parameters! {
    /// A smaller cache does not change how full the memory looks by much.
    min_share_of_peak: Percent = Percent(50),
}

fn check(profile: &Profile, _: &[Finding]) -> Vec<Finding> {
    findings(profile, |row| {
        let min_bytes = PARAMETERS.min_share_of_peak.of(profile.occupancy[row.memory].live.peak);
        row.verdict == Verdict::Cache && row.trend.bytes >= min_bytes
    })
}
