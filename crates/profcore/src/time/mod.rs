//! Questions about time: what was busy, what moved, what was waited for and why the run was slow.

mod balance;
mod busy;
mod channels;
mod critical_path;
mod debug_build;
mod idle_gpu;
mod messages;
mod processors;
mod runtime_bound;
mod statistics;
mod tasks;
mod transfers;
mod working;

pub use busy::{Busy, Side};
pub use channels::{Traffic, channel_throughput};
pub(crate) use critical_path::{Activity, Causes, Reason, Stretch, critical_path};
pub use messages::{SLOW_MESSAGE, messages};
pub(crate) use processors::processor_groups;
pub use processors::processor_utilization;
pub use statistics::{Split, statistics_by};

use crate::finding::FindingKind;
use crate::table::TableKind;

/// The gravest first.
pub(crate) const FINDINGS: &[FindingKind] = &[
    debug_build::DEBUG_BUILD,
    runtime_bound::RUNTIME_BOUND,
    idle_gpu::IDLE_GPU,
    balance::STRAGGLER,
];

pub(crate) const TABLES: &[TableKind] = &[
    messages::SKEW,
    messages::CLOCKS,
    statistics::STATISTICS,
    balance::NODE_LOADS,
    channels::NODE_TRAFFIC,
    messages::MESSAGES,
    messages::MESSAGE_LATENCY,
    processors::PROCESSORS,
    processors::PROCESSOR_OVERVIEW,
    tasks::TASKS,
    tasks::TASK_TOTALS,
    tasks::META_TASKS,
    tasks::CALLS,
    tasks::WAITS,
    tasks::OPERATIONS,
    channels::CHANNELS,
    channels::CHANNEL_OVERVIEW,
    transfers::COPIES,
    transfers::COPY_FIELDS,
    transfers::FILLS,
    transfers::FILL_FIELDS,
    transfers::PARTITIONS,
    critical_path::CRITICAL_PATH,
    critical_path::CRITICAL_PATH_TOTALS,
];
