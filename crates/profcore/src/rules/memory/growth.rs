use super::growth_findings::findings;
use super::variable_findings::bytes_at_bound;
use crate::Profile;
use crate::analysis::memory::leak::{Doubt, Evidence, Growth, Verdict};
use crate::finding::Finding;
use crate::model::{Bytes, Percent, parameters};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// What the program holds grows, but is read or dropped later, is one array, or is too brief
    /// to judge.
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
    /// It is measured as `leak` is. The `growth` table calls it `history` if it is read or dropped
    /// later, is the result of a comprehension or a library's call, is one ever larger array, or stops
    /// well before the end. It calls it `growth` if it is brief, if the log cannot tell whether the program holds it, or if
    /// its variable has a bound. So it does if a recording shows that start-up, a compiler, a pool of
    /// threads, a block that is filled slowly, a mapped file, Legion's pools and profiler, CuPy's or
    /// PyTorch's pool, or another job on the GPU could explain it.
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
fn matters(profile: &Profile, row: &Growth) -> bool {
    let (run, occupancy) = (&profile.run, &profile.occupancy[row.memory]);
    let capacity = run.machine.memories[row.memory].static_capacity();
    let has_share = |share: Percent| {
        row.trend.bytes >= share.of(profile.cached.held(row.memory, &profile.occupancy).peak)
    };
    let is_reported = match row.reason().filter(|_| row.grows() && !row.is_leak()) {
        None => false,
        Some(Doubt::OneArray) => return has_share(PARAMETERS.min_share_of_one_array),
        Some(Doubt::Bounded) => {
            let most = row.holder.variable.and_then(|id| bytes_at_bound(run.variable(id)));
            let ranks = if row.evidence == Evidence::Variables { 1 } else { run.nodes_per_runtime };
            return most > Some(capacity.unwrap_or(PARAMETERS.max_bound) * i64::from(ranks.max(1)));
        }
        Some(Doubt::MaybeCached | Doubt::Limited | Doubt::NewThreads) => true,
        // With a finished profile or Legate's log, the arrays have verdicts of their own.
        Some(Doubt::LegionsOwn) => {
            let arrays_grow = |it: &Growth| it.evidence == Evidence::LegateLog && it.grows();
            !profile.checks.complete && !profile.growth.iter().any(arrays_grow)
        }
        // Legion's own pools are such blocks.
        Some(Doubt::FillsBlock | Doubt::MappedFile) => run.log_metadata.is_empty(),
        _ if row.verdict == Verdict::History => true,
        _ => capacity.is_some_and(|it| occupancy.live.peak >= PARAMETERS.min_fullness.of(it)),
    };
    is_reported && has_share(PARAMETERS.min_share_of_peak)
}
