//! A log stored as a folder of Parquet tables. docs/export.md describes the format.

mod read;
mod write;

pub use read::{is_sound, is_stored, read};
pub use write::{write_batches, write_log};
