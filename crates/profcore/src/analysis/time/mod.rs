//! Questions about time: what was busy, what moved, what was waited for and why the run was slow.

mod balance;
mod busy;
mod channels;
mod costs;
mod critical_path;
mod debug_build;
mod exact_lines;
mod first_calls;
mod idle_gpu;
mod lines;
mod messages;
mod processors;
mod runtime_bound;
mod slow_lines;
mod statistics;
mod tasks;
mod thread;
mod transfers;
mod wall_time;
mod warm_up;
mod working;

pub(crate) use busy::BusyIntervals;
pub use busy::{Busy, Side};
pub use channels::{Traffic, channel_throughput};
pub(crate) use critical_path::{Activity, Causes, Reason, Stretch, critical_path};
pub use messages::{SLOW_MESSAGE, messages};
pub use processors::processor_utilization;
pub(crate) use processors::{bin_utilizations, processor_groups};
pub use statistics::{Split, statistics_by};

use crate::finding::FindingKind;
use crate::link::{JobKind, ShuffleStage};
use crate::table::TableKind;

/// What the nodes tell each other, and what later questions need of all of them.
pub(crate) type Survey =
    ((ShuffleStage<BusyIntervals>, ShuffleStage<channels::Carried>), working::TaskLoads);

/// What every report shows: first what has a node work out its costs, and then the rest.
pub(crate) type Costs = (wall_time::NodeTimes, (busy::BusyTimes, channels::Channels));
pub(crate) type Summary =
    ((warm_up::WarmUps, tasks::TaskTotals), (slow_lines::Faults, lines::LineCosts));

/// The other questions that a cluster is asked.
pub(crate) const JOBS: &[JobKind] = &[
    JobKind::of::<processors::BusySteps>(),
    JobKind::of::<processors::BusyBins>(),
    JobKind::of::<channels::Throughput>(),
    JobKind::of::<statistics::Statistics>(),
    JobKind::of::<messages::Received>(),
    JobKind::of::<messages::ReceivedIn>(),
    JobKind::of::<critical_path::LastWork>(),
    JobKind::of::<critical_path::Describe>(),
    JobKind::of::<critical_path::Meanwhile>(),
];

/// Those with a cost are shown in its order.
pub(crate) const FINDINGS: &[FindingKind] = &[
    debug_build::DEBUG_BUILD,
    runtime_bound::RUNTIME_BOUND,
    idle_gpu::IDLE_GPU,
    balance::STRAGGLER,
    slow_lines::BLOCKING_READ,
    slow_lines::TINY_TASKS,
    slow_lines::HOST_WORK,
    slow_lines::INDIRECT_COPIES,
    slow_lines::GROWING_ARRAY,
    slow_lines::TEMPORARIES,
    slow_lines::SERIAL_TASK,
    warm_up::WARM_UP,
];

pub(crate) const TABLES: &[TableKind] = &[
    lines::LINES,
    wall_time::WALL_TIME,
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
