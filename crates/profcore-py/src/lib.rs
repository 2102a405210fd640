//! Python bindings of `profcore`. They only translate: arguments in, Arrow tables out.

mod catalog;
mod cluster;
mod errors;
mod job;
mod logs;
mod profile;
mod resources;
mod signal_deadline;
mod table;
mod words;
mod zones;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    use crate::{
        catalog::{FindingKind, TableKind, diagnostic_codes, finding_kinds, table_kinds},
        cluster::work,
        logs::{Logs, convert, dump, is_sound, read},
        profile::Profile,
        resources::{cores, free_memory},
        signal_deadline::SignalDeadline,
        table::Table,
        words::{duration, kind_label, memory_kind, node_ranges, number, percent, size},
        zones::TimeZone,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The library that `profview record --heap` preloads, or nothing if it could not be built.
    #[pymodule_export]
    const HEAP_SAMPLER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/heap_sampler.so"));

    #[pymodule_export]
    const SLOW_MESSAGE_NS: i64 = profcore::analysis::time::SLOW_MESSAGE.0;
}
