//! A log stored as a folder of Parquet tables. docs/reference/formats.md describes the format.

mod encode;
mod join;
mod read;
mod write;

pub use encode::{encode, write_batches};
pub use join::Joined;
pub use read::{is_sound, is_stored, read};
pub use write::write_log;
