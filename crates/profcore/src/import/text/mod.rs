//! What the readers of all text formats share: lines, cells, timestamps, prefixes and samples.

pub(super) mod cells;
pub(super) mod command_line;
pub(super) mod compression_limit;
pub(super) mod headerless;
pub(super) mod lines;
pub(super) mod rank_prefixes;
pub(super) mod reader;
pub(super) mod realm_prefix;
pub(super) mod sampler;
#[cfg(test)]
pub(super) mod testing;
pub(super) mod timestamps;
pub(super) mod writer;
mod zone;

pub use timestamps::Clock;
pub use zone::Zone;
