//! Stage 3: measurements of a linked run, and their tables.

pub mod memory;
pub mod overview;
pub mod time;
