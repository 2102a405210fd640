//! A Legion log's bytes to records, through a fixed buffer.
//!
//! The header drives the decoder: [`header`] parses its declarations, [`plan`] compiles them
//! against our [`records`](crate::storage::records), [`decode`] runs the plan, and [`bulk`] packs the
//! rows that it finds. No code asks for a version number.

pub(crate) mod ahead;
pub(crate) mod buffer;
mod bulk;
pub(crate) mod decode;
mod dump;
mod header;
pub(crate) mod interleaved;
mod plan;
pub(crate) mod recent;
pub(crate) mod sniff;
pub(crate) mod source;

pub use dump::dump;
