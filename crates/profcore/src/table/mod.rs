//! Builds tables: Arrow columns that each carry their meaning.
//! The terminal, the pages and Python all show these, and the reference is written from them.

mod builder;
pub(crate) mod columns;

use arrow_array::RecordBatch;

pub use builder::DOC;
pub(crate) use builder::{Bits, Table};

use crate::model::Error;

/// A table, or why it could not be built.
pub type Built = Result<RecordBatch, Error>;
