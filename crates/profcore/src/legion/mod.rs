//! A Legion log's bytes to records, through a fixed buffer.
//!
//! The header drives the decoder: [`header`] parses its declarations, [`plan`] compiles them
//! against our [`records`](crate::store::records), and [`decode`] runs the plan. No code asks for a
//! version number.

pub(crate) mod ahead;
pub(crate) mod buffer;
pub(crate) mod decode;
mod dump;
pub(crate) mod header;
mod plan;
pub(crate) mod sniff;
pub(crate) mod source;

pub use dump::dump;
