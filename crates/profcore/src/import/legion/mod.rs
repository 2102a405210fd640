//! Decodes a Legion profile: a text header that declares the records, and then binary records.
//!
//! [`header`] parses the declarations, [`plan`] compiles them against our
//! [`records`](crate::storage::records), [`decoder`] runs the plan, and [`packer`] packs the rows.
//!
//! No code asks for a version number. Legate is built from Legion as it stands between releases, so
//! a log may have any mix of old and new fields. Only its header says which, and each field is
//! optional. A long log has tens of millions of records, so the plan works out once where each
//! field goes, and records that the [`RecordFilter`](crate::storage::RecordFilter) leaves out are
//! only stepped over.

pub(super) mod decoder;
mod dump;
mod header;
pub(super) mod interleaved;
mod packer;
mod plan;
pub(super) mod plan_cache;

pub use dump::dump;
