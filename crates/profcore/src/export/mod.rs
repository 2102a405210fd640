//! Files for other tools.

mod json_trace;
mod parquet;
mod perfetto;
pub mod timeline;

pub use json_trace::write_trace;
pub(crate) use parquet::Encode;
pub use parquet::write_tables;
pub use perfetto::write_protobuf_trace;
