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

/// The elements of `sorted` that have `key`. They must be sorted by `key_of`.
fn with_key<T, K: Ord>(sorted: &[T], key: K, key_of: impl Fn(&T) -> K) -> &[T] {
    let rest = &sorted[sorted.partition_point(|element| key_of(element) < key)..];
    &rest[..rest.iter().take_while(|element| key_of(element) == key).count()]
}
