//! Tables about the run as a whole, and about its input.

mod diagnostics;
mod heat;
mod inputs;
mod totals;

pub use heat::heat;

use super::TableKind;

pub(crate) const TABLES: &[TableKind] = &[
    totals::RUN,
    totals::COUNTS,
    inputs::FILES,
    inputs::RECORD_COUNTS,
    inputs::NODES,
    diagnostics::DIAGNOSTICS,
];
