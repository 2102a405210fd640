//! What is particular to Legate and cuPyNumeric: the names of their tasks and functions, and the
//! program's arrays, which a profile shows only as fields and instances.

pub mod arrays;
pub mod dataflow;
pub mod names;
