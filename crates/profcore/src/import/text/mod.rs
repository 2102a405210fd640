//! What the readers of all text formats share: lines, cells, timestamps, prefixes and samples.

pub(super) mod cells;
pub(super) mod command_line;
pub(super) mod compression_limit;
pub(super) mod headerless;
pub(super) mod lines;
pub(super) mod rank_prefixes;
mod reader;
pub(super) mod realm_prefix;
mod sampler;
#[cfg(test)]
pub(super) mod testing;
pub(super) mod timestamps;
mod writer;
mod zone;

pub(super) use lines::Line;
pub(super) use reader::{Context, Reader};
pub(super) use sampler::{Reading, Sampler, lost_digits, memory_row};
pub use timestamps::Clock;
pub(super) use timestamps::Timestamp;
pub(super) use writer::RecordWriter;
pub use zone::Zone;
