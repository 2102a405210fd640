//! Files for other tools.

mod parquet;
mod trace;

pub use parquet::write_tables;
pub use trace::write_trace;
