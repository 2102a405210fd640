//! A file's bytes, decompressed if need be, seen through a buffer of fixed size.

pub mod buffer;
pub mod gzip;
pub mod read_ahead;
