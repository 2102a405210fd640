//! Where records are kept: one file's tables, as packed pages in memory or on disk, or as a
//! Parquet folder.

mod blob_store;
mod curve;
pub mod limits;
mod load_context;
mod log;
mod packed;
pub mod parquet;
pub mod records;
mod schema;
mod spill;

pub use blob_store::{BlobRef, BlobStore};
pub use curve::Curve;
pub use load_context::LoadContext;
pub(crate) use log::record_name;
pub use log::{FileReport, NodeLog, ReadError, RecordFilter, Status};
pub use packed::{MOST_COLUMNS, PageWriter, Pages, RawRow, Row, Rows};
pub(crate) use schema::{FieldSource, IdKind, TableSpec};
pub use schema::{Group, Record};
pub use spill::Spill;
