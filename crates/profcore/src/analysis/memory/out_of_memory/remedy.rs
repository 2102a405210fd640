//! Picks what to change in a job that ran out of memory.
//!
//! The same cause can need opposite fixes: a full memory may hold a leak, or be too small. So the
//! remedy also weighs the request, the holders and the samples, in one ordered list of cases. Where
//! none of them decides, the remedy is to run again with more logs, and never a guess.

use super::holders::Holder;
use super::samples::Samples;
use super::{Cause, PARAMETERS};
use crate::link::Failure;
use crate::model::{Bytes, ReportedCause, Reporter, Side, Software, named};

named! {
    /// What to change. The text of the rule `out_of_memory` explains each.
    Remedy {
        Release = "release",
        ShrinkRequest = "shrink_request",
        EnlargeMemory = "enlarge_memory",
        ShrinkPool = "shrink_pool",
        RaiseBound = "raise_bound",
        Reorder = "reorder",
        Rerun = "rerun",
    }
}

/// Whether lines with many arrays hold so much that releasing those would make room.
fn would_release_help(failure: &Failure, cause: Cause, holders: &[Holder], listed: Bytes) -> bool {
    let releasable: Bytes =
        holders.iter().filter(|it| it.has_many_arrays()).map(|it| it.bytes).sum();
    let held = failure.held.unwrap_or_default().max(listed);
    // In a memory that is half empty, one line may hold all that is in use and still not fill it.
    let min_bytes = match failure.capacity.filter(|_| cause != Cause::Capacity) {
        Some(capacity) => PARAMETERS.min_release_share.of(capacity),
        None => PARAMETERS.min_release_share.of(held) - PARAMETERS.release_tolerance.of(held),
    };
    let lacking =
        failure.capacity.zip(failure.requested).map(|(all, request)| held + request - all);
    holders.first().is_some_and(Holder::has_many_arrays)
        && Some(releasable) >= lacking.max(Some(min_bytes))
}

/// Whether the request would fail even in an empty memory.
fn is_too_large(failure: &Failure, request: Bytes, capacity: Option<Bytes>) -> bool {
    let dwarfs_pool = failure.reporter == Reporter::CuPy
        && request >= PARAMETERS.min_cupy_request
        && failure.held.is_some_and(|held| held < PARAMETERS.max_cupy_pool.of(request));
    let is_huge = failure.reporter.side() != Side::Legion && request >= PARAMETERS.huge_request;
    capacity.map_or(dwarfs_pool || is_huge, |capacity| request > capacity)
}

/// Whether PyTorch or Julia failed on a GPU that something else had mostly filled.
pub fn others_hold_most(failure: &Failure) -> bool {
    let in_use = failure.capacity.zip(failure.free).map(|(all, free)| all - free);
    let outside_cache = failure.free.map(|free| free - failure.spare.unwrap_or_default());
    let is_full = failure.capacity.map(|all| PARAMETERS.full_share.of(all)) <= in_use;
    (failure.reporter == Reporter::PyTorch || failure.software == Software::Julia)
        && (is_full || failure.requested > outside_cache)
        && in_use
            .zip(failure.held)
            .is_some_and(|(all, own)| own < PARAMETERS.min_pytorch_share.of(all))
}

/// The remedy for `failure`, whose memory these `holders` held.
pub fn remedy(failure: &Failure, cause: Cause, holders: &[Holder], samples: Samples) -> Remedy {
    use ReportedCause::*;
    let (reporter, request) = (failure.reporter, failure.requested.unwrap_or_default());
    let capacity = failure.capacity.or(samples.capacity);
    let listed = holders.iter().map(|holder| holder.bytes).sum();
    // The holders in RMM's log are streams, and XLA's are buffers that it has yet to get.
    let lists_lines = !holders.is_empty() && reporter.side() == Side::Legion;
    let has_large_buffer = failure.software == Software::Xla
        && holders.first().is_some_and(|it| it.bytes >= PARAMETERS.min_buffer_share.of(request));
    let is_cut_short =
        reporter == Reporter::Legate && failure.held.is_none_or(|held| listed < held);
    let is_large = match capacity {
        Some(capacity) => request >= PARAMETERS.large_request.of(capacity),
        None => reporter == Reporter::Legion && request >= PARAMETERS.large_legion_request,
    };
    match failure.reported_cause {
        _ if reporter == Reporter::Realm => Remedy::ShrinkPool,
        Some(CopyBuffers) => Remedy::EnlargeMemory,
        _ if is_too_large(failure, request, capacity) || has_large_buffer => Remedy::ShrinkRequest,
        Some(BoundTooLow | PoolFragmented | NoPool) => Remedy::RaiseBound,
        Some(EagerFull) => Remedy::EnlargeMemory,
        _ if lists_lines && would_release_help(failure, cause, holders, listed) => {
            holders[0].name.map_or(Remedy::Rerun, |_| Remedy::Release)
        }
        _ if (samples.leak.is_some() || samples.variable.is_some()) && !lists_lines => {
            Remedy::Release
        }
        _ if is_cut_short => Remedy::Rerun,
        _ if cause == Cause::Fragmentation => Remedy::Reorder,
        _ if others_hold_most(failure) || cause == Cause::WITH_ROOM => Remedy::Rerun,
        _ if failure.is_capped() => Remedy::EnlargeMemory,
        Some(EagerIncluded) => Remedy::EnlargeMemory,
        _ => match reporter {
            Reporter::Legate | Reporter::RmmLog if cause == Cause::Capacity => {
                Remedy::EnlargeMemory
            }
            Reporter::Legate | Reporter::RmmLog | Reporter::LegateAbort => Remedy::Rerun,
            Reporter::Mapper | Reporter::Killer => Remedy::EnlargeMemory,
            Reporter::Cuda if failure.software.reserves_gpu() => Remedy::EnlargeMemory,
            _ if samples.would_show_leak || is_large => Remedy::EnlargeMemory,
            _ => Remedy::Rerun,
        },
    }
}
