//! Where records are kept: one file's tables, as packed pages in memory or on disk, or as a
//! Parquet folder.

mod control;
pub mod limits;
mod log;
mod packed;
pub mod parquet;
mod post;
pub mod records;
mod schema;
mod spill;

pub use control::Control;
pub use log::{FileReport, NodeLog, Problem, Status, Wanted};
pub use packed::{MOST_COLUMNS, PageWriter, Pages, RawRow, Row, Rows};
pub use post::{Letter, Post};
pub(crate) use schema::{FieldSource, TableSpec};
pub use schema::{Group, Record};
pub use spill::Spill;
