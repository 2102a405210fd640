//! Files for a browser and for other tools.

mod details;
mod groups;
mod lanes;
mod pack;
mod parquet;
mod relations;
mod sections;
mod tiles;
mod timeline;
mod trace;

pub use parquet::{write_log, write_tables};
pub use timeline::timeline_scripts;
pub use trace::write_trace;
