//! Measurements of time: what was busy, what moved, what was waited for and what each line cost.
//!
//! [`costs`] gives each moment of the run to a source line, and the rules about speed build on it.
//! [`critical_path`] follows the event graph instead. Most other modules each build a few tables.

mod amounts;
pub(crate) mod busy;
pub(crate) mod channels;
pub(crate) mod cores;
pub(crate) mod costs;
pub(crate) mod critical_path;
pub(crate) mod evidence;
pub(crate) mod exact_lines;
pub(crate) mod first_calls;
mod functions;
pub(crate) mod idle;
pub(crate) mod lines;
pub(crate) mod lost_waits;
pub(crate) mod messages;
pub(crate) mod periods;
pub(crate) mod processors;
mod replay;
mod start_up;
pub(crate) mod statistics;
pub(crate) mod steps;
pub(crate) mod task_medians;
pub(crate) mod tasks;
pub(crate) mod thread;
mod transfers;
pub(crate) mod wake_ups;
pub(crate) mod wall_time;
pub(crate) mod warm_up;
mod what_if;
pub(crate) mod work_span;

pub(crate) use busy::{BusyIntervals, Side};
pub use channels::channel_throughput;
pub(crate) use critical_path::{Activity, Causes, Reason, Segment, critical_path};
pub use functions::{Outline, OutlinedLine, set_outline};
pub use messages::{SLOW_MESSAGE, messages};
pub use periods::costs_by_period;
pub use processors::processor_utilization;
pub(crate) use processors::{bin_utilizations, processor_groups};
pub use statistics::{Split, statistics_by};
pub use what_if::{Change, Without, what_if, what_if_names};

use super::TableKind;

pub(crate) const TABLES: &[TableKind] = &[
    lines::LINES,
    functions::STATEMENTS,
    functions::FUNCTIONS,
    functions::STACKS,
    functions::API_FUNCTIONS,
    wall_time::WALL_TIME,
    start_up::START_UP,
    idle::IDLE,
    idle::EFFICIENCY,
    idle::TASK_LOADS,
    idle::TYPICAL_IDLE,
    idle::TYPICAL_EFFICIENCY,
    steps::STEPS,
    steps::STEP_TOTALS,
    cores::CORES,
    wake_ups::WAKE_UPS,
    messages::SKEW,
    messages::CLOCKS,
    statistics::STATISTICS,
    work_span::NODE_LOADS,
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
