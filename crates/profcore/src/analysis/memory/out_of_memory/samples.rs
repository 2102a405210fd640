//! Finds what samples and other text logs show of the memory that ran out.
//!
//! An error message is one moment, so it cannot tell a leak from a working set that is too large.
//! Samples can. A message's GPU number may be remapped, so every series of the same side (GPU, host
//! or Legion) counts, and only the samples tell which GPU was full.

use rustc_hash::FxHashMap;

use super::PARAMETERS;
use crate::Profile;
use crate::analysis::memory::leak::{Evidence, Growth};
use crate::analysis::memory::variables::{Holding, VariableId};
use crate::link::{Failure, Kept, Memory};
use crate::model::{Bytes, MemoryIndex, Reporter, Side, TextKind};

/// What text logs show of the memory that ran out.
#[derive(Clone, Copy)]
pub struct Samples<'a> {
    /// The leak that filled it.
    pub leak: Option<&'a Growth>,
    /// The variable of that leak, or one with many arrays that has grown to fill the memory.
    pub variable: Option<VariableId>,
    /// Whether the logs are long enough to show a leak, and no series of samples grows.
    pub would_show_leak: bool,
    /// The capacity of the largest sampled GPU.
    pub capacity: Option<Bytes>,
    /// Whether `profview record` took them, so that recording again would tell no more.
    pub is_recorded: bool,
}

/// Whether a text log's `memory` may be the one that ran out, or lie in it.
fn is_about(memory: &Memory, reporter: Reporter) -> bool {
    let side = match memory.text().and_then(|series| series.kind) {
        None => return false,
        Some(TextKind::Arrays) => Side::Legion,
        Some(TextKind::Rmm | TextKind::Gpu | TextKind::GpuProcess) => Side::Gpu,
        Some(_) => Side::Host,
    };
    side == reporter.side() && reporter != Reporter::Realm
}

impl<'a> Samples<'a> {
    /// `rmm_log` is the memory of RMM's log, if that reports `failure`. No other then counts.
    pub fn new(profile: &'a Profile, failure: &Failure, rmm_log: Option<MemoryIndex>) -> Self {
        let memories = &profile.run.machine.memories;
        let counts =
            |at| rmm_log.map_or(is_about(&memories[at], failure.reporter), |own| own == at);
        let about = || memories.entries().filter(|&(at, _)| counts(at));
        let gpus = about().filter_map(|(at, memory)| {
            let is_gpu = memory.text()?.kind == Some(TextKind::Gpu);
            Some((at, memory.static_capacity().filter(|_| is_gpu)?))
        });
        let fullness = gpus.clone().map(|(at, capacity)| {
            let needed = profile.occupancy[at].live.peak + failure.requested.unwrap_or_default();
            (memories[at].id, needed >= capacity - PARAMETERS.full_gpu_tolerance.of(capacity))
        });
        let is_full: FxHashMap<_, _> = fullness.collect();
        let is_any_full = is_full.values().any(|&full| full);
        let is_on_another_gpu = |memory: &Memory| {
            let gpu = memory.text().and_then(|series| series.gpu).unwrap_or(memory.id);
            is_any_full && is_full.get(&gpu) == Some(&false)
        };
        // An old recording's total counts shared pages many times.
        let parts =
            about().filter(|(_, it)| it.text().and_then(|it| it.kind) != Some(TextKind::Job));
        let peak = parts.map(|(at, _)| profile.occupancy[at].live.peak).max().unwrap_or_default();
        let leaks = (profile.growth.iter().filter(|row| row.is_leak()))
            .filter(|leak| counts(leak.memory) && !is_on_another_gpu(&memories[leak.memory]))
            // Address space can make a request fail, but no process is killed for it.
            .filter(|leak| leak.evidence != Evidence::AddressSpace || failure.requested.is_some())
            .filter(|leak| leak.trend.bytes >= PARAMETERS.min_leak_share.of(peak));
        let mut series = about().filter_map(|(_, memory)| memory.text());
        let is_long = series.any(|series| series.samples.len() >= PARAMETERS.min_samples);
        let leak = leaks.max_by_key(|leak| leak.trend.bytes);
        let fills = |&(id, kept): &(VariableId, Kept)| {
            let variable = profile.run.variable(id);
            let held = failure.held.unwrap_or(peak);
            variable.is_named()
                && u64::from(kept.arrays) >= PARAMETERS.many_arrays
                && kept.bytes >= PARAMETERS.min_release_share.of(held)
                && (failure.reporter.side() == Side::Legion || kept.bytes > variable.sizes[0].bytes)
        };
        let holding = Holding::at_failure(&profile.run, failure.reporter.side());
        let largest = holding.and_then(|it| it.variables.first().copied()).filter(fills);
        Self {
            leak,
            variable: leak.and_then(|leak| leak.holder.variable).or(largest.map(|(id, _)| id)),
            would_show_leak: rmm_log.is_some()
                || is_long && !profile.growth.iter().any(|row| row.grows() && counts(row.memory)),
            is_recorded: profile.run.is_recording,
            capacity: gpus.map(|(_, capacity)| capacity).max(),
        }
    }
}
