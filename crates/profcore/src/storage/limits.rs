//! The limits on a log. Each is far above what Legion writes, and keeps a damaged file from
//! costing unbounded time or memory.

use super::ReadError;

/// Bytes of header. Real ones have 4 to 10 KB.
pub const HEADER_BYTES: usize = 1 << 20;
/// Fields in one record. Real ones have at most 13.
pub const FIELDS: usize = 256;
/// Bytes in one field that is not a string. Real ones have at most 16.
pub const FIELD_BYTES: usize = 4096;
/// Bytes in one string. The longest real ones are backtraces of some KB.
pub const STRING_BYTES: usize = 16 << 20;
/// Dimensions of a point. Legion allows 9.
pub const DIMENSIONS: u64 = 64;
/// Nodes in a run. Realm's ids have 16 bits for the node.
pub const NODES: u64 = 1 << 16;
/// Inflated bytes for each byte of gzip. Real logs have 3 to 10.
const INFLATION: u64 = 100;
/// Records that a file may keep, or lines that it may have, before [`INFLATION`] is enforced.
const INFLATION_GRACE_RECORDS: usize = 4_000_000;
/// Inflated bytes before it is enforced, however few records they hold.
const INFLATION_GRACE_BYTES: u64 = 256 << 20;

/// Whether so many bytes are beyond [`INFLATION`], be it enforced yet or not.
pub fn is_highly_compressed(compressed: u64, inflated: u64) -> bool {
    inflated / compressed.max(1) > INFLATION
}

/// The error of a file whose first `compressed` bytes gave too many `inflated` ones.
pub fn excess_inflation(
    compressed: u64,
    inflated: u64,
    records: impl FnOnce() -> usize,
) -> Option<ReadError> {
    let is_excess = is_highly_compressed(compressed, inflated)
        && (inflated >= INFLATION_GRACE_BYTES || records() > INFLATION_GRACE_RECORDS);
    is_excess.then(|| ReadError::limit("compression ratio", INFLATION, "to 1"))
}
