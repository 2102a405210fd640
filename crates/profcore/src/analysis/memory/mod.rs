//! Measurements of memory: how full it was, who held it, whether it grows and why it ran out.

pub(crate) mod arrays;
pub(crate) mod cached;
pub(crate) mod heap;
pub(crate) mod holders;
pub(crate) mod instances;
pub(crate) mod leak;
pub(crate) mod logged_arrays;
pub(crate) mod needs;
pub(crate) mod occupancy;
pub(crate) mod out_of_memory;
mod overview;
pub(crate) mod uses;
pub(crate) mod variables;

pub use holders::{By, holders, holders_over_time};
pub(crate) use holders::{HolderChange, changes_of_holder};
pub(crate) use occupancy::{Occupancies, over_capacity};
pub use overview::memory_utilization;
pub(crate) use overview::{Members, memory_groups};

use super::TableKind;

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
    variables::VARIABLES,
    needs::MEMORY_NEEDS,
    leak::VERDICTS,
    heap::HEAP,
    out_of_memory::FAILURES,
    out_of_memory::FAILURE_HOLDERS,
    out_of_memory::FAILURE_BLOCKS,
];
