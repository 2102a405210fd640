//! A Legion log's bytes to records, through a fixed buffer.
//!
//! The header drives the decoder: [`header`] parses its declarations, [`plan`] compiles them
//! against our [`records`](crate::storage::records), [`decoder`] runs the plan, and [`packer`] packs the
//! rows that it finds. No code asks for a version number.

pub(super) mod decoder;
mod dump;
mod header;
pub(super) mod interleaved;
mod packer;
mod plan;
pub(super) mod plan_cache;

pub use dump::dump;
