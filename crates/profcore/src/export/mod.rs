//! Stage 5: the timeline's data, and files for other tools.

mod all_views;
mod json_trace;
mod parquet;
mod perfetto;
pub mod timeline;

pub use json_trace::write_trace;
pub(crate) use parquet::Encode;
pub use parquet::write_tables;
pub use perfetto::write_protobuf_trace;
