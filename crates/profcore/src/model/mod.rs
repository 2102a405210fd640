//! The vocabulary that every stage shares: ids, times, step series, strings and diagnostics.

mod diagnostics;
mod ids;
mod kinds;
mod packed;
mod spill;
mod steps;
mod strings;
mod time;
pub(crate) mod words;

pub(crate) use diagnostics::Tally;
pub use diagnostics::{Code, Diagnostic, Severity};
pub use ids::{EventId, ItemId, MemId, NodeId, OpId, ProcId};
pub use kinds::{Collective, MemKind, PartitionOp, ProcKind};
pub use packed::{MOST_COLUMNS, PageWriter, Pages, RawRow, Row, Rows};
pub use spill::Spill;
pub use steps::{Bin, Bytes, Steps, ratio, saturate};
pub use strings::{Strings, Sym};
pub use time::{Bins, Nanos, Span, Times, Window, merge_spans, valid_time};
