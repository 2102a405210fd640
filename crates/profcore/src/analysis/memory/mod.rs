//! Questions about memory: how full it was, who held it, whether it leaks and why it ran out.

mod arrays;
mod holders;
mod instances;
mod leak;
mod needs;
mod occupancy;
mod out_of_memory;
mod overview;
mod uses;

pub use holders::{By, holders, holders_over_time};
pub(crate) use holders::{HolderChange, changes_of_holder};
pub use occupancy::Occupancy;
pub(crate) use occupancy::over_capacity;
pub use overview::memory_utilization;
pub(crate) use overview::{Members, memory_groups};
pub use uses::Lifespan;

use crate::finding::FindingKind;
use crate::link::{InTurn, JobKind, ShuffleStage};
use crate::table::TableKind;

/// What the nodes tell each other, and what later questions need of all of them.
pub(crate) type Survey = (ShuffleStage<uses::RemoteUses>, occupancy::LiveBytes);

/// What every report shows: what has a node work out its arrays, and then the verdicts.
pub(crate) type Summary = InTurn<arrays::Caches, leak::Verdicts>;

/// The other questions that a cluster is asked.
pub(crate) const JOBS: &[JobKind] = &[
    JobKind::of::<holders::HoldersAt>(),
    JobKind::of::<holders::HoldersOf>(),
    JobKind::of::<needs::NeedsIn>(),
    JobKind::of::<arrays::ArrayRows>(),
    JobKind::of::<instances::ContentsOf>(),
];

/// The gravest first.
pub(crate) const FINDINGS: &[FindingKind] =
    &[out_of_memory::OUT_OF_MEMORY, leak::LEAK, leak::GROWTH, leak::CACHE];

pub(crate) const TABLES: &[TableKind] = &[
    occupancy::MEMORIES,
    overview::MEMORY_OVERVIEW,
    instances::INSTANCES,
    instances::INSTANCE_FIELDS,
    instances::UNFINISHED_INSTANCES,
    uses::USES,
    arrays::ARRAYS,
    occupancy::SAMPLES,
    holders::PEAK_HOLDERS,
    needs::MEMORY_NEEDS,
    leak::VERDICTS,
    out_of_memory::FAILURES,
    out_of_memory::FAILURE_HOLDERS,
    out_of_memory::FAILURE_BLOCKS,
];
