use super::growth_findings::findings;
use crate::Profile;
use crate::analysis::memory::leak::variables::bytes_at_bound;
use crate::analysis::memory::leak::{Evidence, Growth, NotLeakReason, Verdict};
use crate::finding::Finding;
use crate::link::CapacityModel;
use crate::model::{Bytes, Percent, parameters};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// What the program holds grows, but is read or dropped later, is one array, or has too few
    /// steps to judge.
    ///
    /// ## Why it matters
    /// The growth may be meant, but a longer run needs more memory all the same.
    ///
    /// ## Example
    /// ```python
    /// for _ in range(16):
    ///     state = cn.sin(state)
    ///     frames.append(state)
    /// print(sum(frames).max() / 16)
    /// ```
    ///
    /// ## Fix
    /// Keep fewer results, write them out, or reduce them as you go.
    /// ```python
    /// for _ in range(16):
    ///     state = cn.sin(state)
    ///     total += state
    /// print(total.max() / 16)
    /// ```
    ///
    /// ## How it differs from a leak
    /// It is measured as `leak` is, with that rule's parameters. The `growth` table calls it
    /// `history` if the arrays are read or dropped later, if the growth stops well before the end, or
    /// if one array is copied into an ever larger one. It calls it `growth` if it is brief or has few
    /// steps, or if the log cannot tell whether the program still holds the arrays. In a recording it
    /// also does so if start-up, a compiler, a block that is filled slowly, a mapped file, Legion's
    /// pools and profiler, or another job on the GPU could explain it.
    ///
    /// In a recording of Python, a variable that a line of the program reads whole is a `history`. A
    /// `deque` or a cache with a bound is reported only if it would not fit at that bound, and what
    /// CuPy's or PyTorch's pool keeps for reuse only if it fills much of the GPU.
    code: "growth",
    title: "Growth",
    severity: Severity::Info,
    parameters: &[parameters],
    highlight: Highlight::INSTANCES,
    check: Check::Run(check),
}

parameters! {
    /// Many healthy programs grow a little, so growth is reported from this share of the memory's
    /// peak.
    min_share_of_peak: Percent = Percent(25),
    /// One growing array is reported from this share, since its old copies add to the peak.
    min_share_of_one_array: Percent = Percent(10),
    /// Growth with little evidence is reported only in a memory of fixed size that gets this full.
    min_fullness: Percent = Percent(50),
    /// A container with a bound is reported if it would not fit once it is full. Where the memory's
    /// size is unknown, that is taken to be this.
    max_bound: Bytes = Bytes::mib(64 << 10),
}

fn check(profile: &Profile, earlier: &[Finding]) -> Vec<Finding> {
    let mut found = findings(profile, |row| matters(profile, row));
    // A line that leaks in one memory has its finding already.
    let leaks: Vec<_> = earlier.iter().filter(|it| it.code == super::leak::RULE.code).collect();
    found.retain(|it| it.source.is_none() || leaks.iter().all(|leak| leak.source != it.source));
    found
}

/// Whether a row that is no leak is large enough for a finding.
pub(super) fn matters(profile: &Profile, row: &Growth) -> bool {
    let occupancy = &profile.occupancy[row.memory];
    let is_share_of = |share: Percent, peak| row.trend.bytes >= share.of(peak);
    let is_large = |peak| is_share_of(PARAMETERS.min_share_of_peak, peak);
    let most_held = || profile.cached.held(row.memory, &profile.occupancy).peak();
    match (row.trend.verdict, row.reason) {
        (_, Some(NotLeakReason::OneArray)) => {
            is_share_of(PARAMETERS.min_share_of_one_array, most_held())
        }
        (_, Some(NotLeakReason::Bounded)) => {
            let capacity = profile.run.machine.memories[row.memory].static_capacity();
            let most = row.variable.and_then(|id| bytes_at_bound(profile.run.variable(id).peak));
            let ranks =
                if row.evidence == Evidence::Variables { 1 } else { profile.run.nodes_per_runtime };
            most > Some(capacity.unwrap_or(PARAMETERS.max_bound) * i64::from(ranks.max(1)))
        }
        (Verdict::History, _) | (Verdict::Growth, Some(NotLeakReason::MaybeCached)) => {
            is_large(most_held())
        }
        // With a finished profile or Legate's log, the arrays have verdicts of their own.
        (_, Some(NotLeakReason::LegionsOwn)) => {
            let mut logged = profile.growth.iter().filter(|it| it.evidence == Evidence::LegateLog);
            let arrays_grow = logged.any(|it| it.trend.verdict <= Verdict::Growth);
            !profile.checks.complete && !arrays_grow && is_large(occupancy.peak)
        }
        // Legion's own pools are such blocks.
        (_, Some(NotLeakReason::FillsBlock | NotLeakReason::MappedFile)) => {
            profile.run.log_metadata.is_empty() && is_large(occupancy.peak)
        }
        (Verdict::Growth, _) => {
            profile.run.machine.memories[row.memory].model == CapacityModel::Static
                && occupancy.peak_utilization() >= Some(PARAMETERS.min_fullness.fraction())
                && is_large(occupancy.peak)
        }
        _ => false,
    }
}
