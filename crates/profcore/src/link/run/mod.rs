//! What is true of the whole run: its inputs, names, machine and clocks.

pub(super) mod build;
pub(super) mod clocks;
pub(super) mod extent;
pub(super) mod file_checks;
pub(super) mod input_set;
pub(super) mod inputs;
mod job_clock;
pub(super) mod job_status;
pub(super) mod language;
pub(super) mod line_to_change;
pub(super) mod machine;
pub(super) mod metadata;
pub(super) mod names;
pub(super) mod options;
pub(super) mod places;
pub(super) mod provenance;
pub(super) mod record_checks;
pub(super) mod rewrite;
mod separate_runtimes;
