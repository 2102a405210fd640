//! What would mend a job that ran out of memory.

use rustc_hash::FxHashMap;

use super::Cause;
use super::holders::Holder;
use crate::Profile;
use crate::analysis::memory::leak::{self, Growth};
use crate::link::{Failure, Memory};
use crate::model::{Bytes, ReportedCause, Reporter, Side, TextKind};

/// What to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Remedy {
    /// A pile, or a leak, holds most of the memory.
    Release,
    /// The request alone exceeds it.
    ShrinkRequest,
    /// The working set does not fit.
    EnlargeMemory,
    /// Realm's own pool does not fit the device or the host.
    ShrinkPool,
    /// A task's bounded pool was too small.
    RaiseBound,
    /// Enough is free, but no hole fits.
    Reorder,
    /// The text cannot tell.
    Rerun,
}

impl Remedy {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::ShrinkRequest => "shrink_request",
            Self::EnlargeMemory => "enlarge_memory",
            Self::ShrinkPool => "shrink_pool",
            Self::RaiseBound => "raise_bound",
            Self::Reorder => "reorder",
            Self::Rerun => "rerun",
        }
    }
}

/// What other logs show of the memory that ran out.
#[derive(Clone, Copy, Default)]
pub struct Witness<'a> {
    /// The leak that filled it.
    pub leak: Option<&'a Growth>,
    /// Whether it was watched for long enough to show one.
    pub was_watched: bool,
    /// The largest capacity that it may have.
    pub capacity: Option<Bytes>,
}

/// Samples from which a leak would show.
const ENOUGH_SAMPLES: usize = 12;

/// A request that is too large for any GPU and nearly any host.
const VAST: Bytes = Bytes(1 << 40);

/// Whether a text log's `memory` is the one that refused, or lies in it.
fn is_about(memory: &Memory, failure: &Failure) -> bool {
    let Some(kind) = memory.text().and_then(|series| series.kind) else { return false };
    let side = match kind {
        TextKind::Arrays => Side::Legion,
        TextKind::Rmm | TextKind::Gpu | TextKind::GpuProcess => Side::Gpu,
        _ => Side::Host,
    };
    side == failure.reporter.side() && failure.reporter != Reporter::Realm
}

/// What the text logs of a run show of the memory behind `failure`.
pub fn witness<'a>(profile: &'a Profile, failure: &Failure) -> Witness<'a> {
    let memories = profile.run.machine.memories.entries();
    let own = failure.memory.filter(|_| failure.reporter == Reporter::RmmLog);
    let about: Vec<_> = memories
        .filter(|&(at, memory)| own.map_or(is_about(memory, failure), |own| own == at))
        .collect();
    // A small leak beside a large working set is not why the job died.
    let peak = about.iter().map(|&(at, _)| profile.occupancy[at].peak).max().unwrap_or_default();
    let is_among = |memory| about.binary_search_by_key(&memory, |pair| pair.0).is_ok();
    let leaks = leak::leaks(&profile.growth).filter(|leak| is_among(leak.memory));
    let samples = |memory: &Memory| memory.text().map_or(0, |series| series.samples.len());
    let is_device =
        |memory: &&Memory| memory.text().is_some_and(|series| series.kind == Some(TextKind::Gpu));
    // An error's GPU number may be remapped, so only the samples tell which GPU refused.
    let fullness = about.iter().filter(|pair| is_device(&pair.1)).filter_map(|&(at, memory)| {
        let needed = profile.occupancy[at].peak + failure.requested.unwrap_or_default();
        let capacity = memory.static_capacity()?;
        Some((&profile.run.strings[memory.id], needed >= capacity - capacity / 20))
    });
    let is_full: FxHashMap<_, _> = fullness.collect();
    let is_any_full = is_full.values().any(|&full| full);
    let is_on_another_gpu = |leak: &Growth| {
        // The id of a process on a GPU starts with the GPU's.
        let id = &profile.run.strings[profile.run.machine.memories[leak.memory].id];
        let gpu = id.split(":pid:").next().unwrap_or(id);
        is_full.get(gpu) == Some(&false) && is_any_full
    };
    let leaks = leaks.filter(|leak| leak.bytes() >= peak / 4 && !is_on_another_gpu(leak));
    Witness {
        leak: leaks.max_by_key(|leak| leak.bytes()),
        was_watched: own.is_some()
            || about.iter().any(|pair| samples(pair.1) >= ENOUGH_SAMPLES)
                && !leak::growing(&profile.growth).any(is_among),
        capacity: about
            .iter()
            .map(|pair| pair.1)
            .filter(is_device)
            .filter_map(Memory::static_capacity)
            .max(),
    }
}

/// Whether lines with many arrays hold most of the memory, so that releasing them would make room.
fn piles_dominate(failure: &Failure, cause: Cause, holders: &[Holder]) -> bool {
    let piled: Bytes =
        holders.iter().filter(|holder| holder.has_many()).map(|holder| holder.bytes).sum();
    let held =
        failure.held.unwrap_or_default().max(holders.iter().map(|holder| holder.bytes).sum());
    // In a memory that is half empty, one line may hold all that is in use and still not fill it.
    let least = match failure.capacity.filter(|_| cause != Cause::Capacity) {
        Some(capacity) => capacity / 2,
        None => held / 2 - held / 20,
    };
    let lacking =
        failure.capacity.zip(failure.requested).map(|(all, request)| held + request - all);
    holders.first().is_some_and(Holder::has_many) && piled >= least && Some(piled) >= lacking
}

/// Whether most of what was in use on the GPU was not PyTorch's.
pub fn is_crowded_out(failure: &Failure) -> bool {
    let in_use = failure.capacity.zip(failure.free).map(|(all, free)| all - free);
    failure.reporter == Reporter::PyTorch
        && in_use.zip(failure.held).is_some_and(|(in_use, own)| own < in_use / 2)
}

/// The remedy for `failure`, whose memory these `holders` held.
pub fn remedy(failure: &Failure, cause: Cause, holders: &[Holder], witness: Witness) -> Remedy {
    let capacity = failure.capacity.or(witness.capacity);
    let request = failure.requested.unwrap_or_default();
    // CuPy gives no capacity. A pool that is all but empty has been refused for the request's sake.
    let dwarfs_pool = failure.reporter == Reporter::CuPy
        && capacity.is_none()
        && request >= Bytes::mib(1024)
        && failure.held.is_some_and(|held| held < request / 10);
    let is_vast = failure.reporter.side() != Side::Legion && capacity.is_none() && request >= VAST;
    let is_listed = !holders.is_empty() && failure.reporter != Reporter::RmmLog;
    let is_cut = failure.reporter == Reporter::Legate
        && failure
            .held
            .is_none_or(|held| holders.iter().map(|holder| holder.bytes).sum::<Bytes>() < held);
    // A small request fails only in a memory that something else has filled.
    let is_large = request >= capacity.map_or(Bytes::mib(1), |capacity| capacity / 10);
    match failure.reported_cause {
        _ if failure.reporter == Reporter::Realm => Remedy::ShrinkPool,
        Some(ReportedCause::CopyBuffers) => Remedy::EnlargeMemory,
        _ if capacity.is_some_and(|capacity| request > capacity) || dwarfs_pool || is_vast => {
            Remedy::ShrinkRequest
        }
        Some(
            ReportedCause::BoundTooLow | ReportedCause::PoolFragmented | ReportedCause::NoPool,
        ) => Remedy::RaiseBound,
        Some(ReportedCause::EagerFull) => Remedy::EnlargeMemory,
        _ if is_listed && piles_dominate(failure, cause, holders) => match holders[0].name {
            Some(_) => Remedy::Release,
            None => Remedy::Rerun,
        },
        _ if witness.leak.is_some() && !is_listed => Remedy::Release,
        _ if is_cut => Remedy::Rerun,
        _ if cause == Cause::Fragmentation => Remedy::Reorder,
        _ if is_crowded_out(failure) => Remedy::Rerun,
        Some(ReportedCause::EagerIncluded) => Remedy::EnlargeMemory,
        _ => match failure.reporter {
            Reporter::Legate | Reporter::RmmLog if cause != Cause::Capacity => Remedy::Rerun,
            Reporter::Legate | Reporter::RmmLog | Reporter::Mapper | Reporter::Killer => {
                Remedy::EnlargeMemory
            }
            Reporter::LegateAbort => Remedy::Rerun,
            _ if witness.was_watched => Remedy::EnlargeMemory,
            _ if is_large && (capacity.is_some() || failure.reporter == Reporter::Legion) => {
                Remedy::EnlargeMemory
            }
            _ => Remedy::Rerun,
        },
    }
}
