//! Where records are kept: one file's tables, as packed pages in memory or on disk, or as a
//! Parquet folder.

mod blob_store;
pub mod limits;
mod load_context;
mod log;
mod packed;
pub mod parquet;
pub mod records;
mod schema;
mod spill;

pub use blob_store::{Letter, Post};
pub use load_context::Control;
pub use log::{FileReport, NodeLog, Problem, Status, Wanted};
pub use packed::{MOST_COLUMNS, PageWriter, Pages, RawRow, Row, Rows};
pub(crate) use schema::{FieldSource, TableSpec};
pub use schema::{Group, Record};
pub use spill::Spill;
