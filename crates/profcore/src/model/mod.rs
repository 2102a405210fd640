//! The vocabulary that every stage shares: ids, units, step series, statistics and diagnostics.

mod activity;
mod cache;
mod diagnostics;
mod endings;
mod error;
mod failure_kinds;
mod ids;
mod indexes;
mod kinds;
mod last_key_map;
pub mod library;
mod named;
mod parallel;
mod parameters;
mod sorting;
pub mod statistics;
mod steps;
mod strings;
mod time;
mod units;
mod variables;
mod warning_kinds;
pub mod words;

pub use activity::{Activity, StackLimit};
pub use cache::{Cache, try_init};
pub(crate) use diagnostics::Tally;
pub use diagnostics::{Code, Diagnostic, Severity};
pub use endings::{Author, Ending, NoticeKind, Signal};
pub use error::Error;
pub use failure_kinds::{ReportedCause, Reporter, Side, Software};
pub use ids::{EventId, ItemId, MemId, NodeId, OpId, ProcId};
pub use indexes::{
    CallIndex, FailureIndex, InstanceIndex, LevelIndex, List, MemoryIndex, ProcessorIndex,
    StackIndex,
};
pub use kinds::{Collective, MemKind, PartitionOp, ProcKind, TextKind};
pub(crate) use last_key_map::LastKeyMap;
pub(crate) use named::named;
pub(crate) use parallel::in_parallel;
pub(crate) use parameters::parameters;
pub use parameters::{Parameter, Percent};
pub use sorting::{partition_near, sort_nearly_sorted};
pub use steps::{Bin, Steps};
pub(crate) use strings::CommonTexts;
pub use strings::{Strings, Sym};
pub use time::{Bins, Span, Times, Window, merge_spans};
pub use units::{Bytes, Nanos, Quantity, is_set, ratio, saturate};
pub use variables::{Through, VariableMemory, VariableUse};
pub use warning_kinds::WarningKind;
