//! Stage 1: turns each input file into tables of records, without looking at any other file.
//!
//! [`read`] recognizes a file by its content. A Legion profile goes to [`legion`], and text goes to
//! the readers that `registry` lists. Each input format has a file or folder here. `stream` and
//! [`text`] hold what the formats share. Readers only fill tables: no analysis lives here.

mod cores;
mod crash;
mod ending;
mod file_type;
mod heap;
mod legate_log;
pub mod legion;
mod nvidia_smi;
pub(crate) mod output_name;
mod process;
pub mod read;
mod recording;
mod redact_stored;
mod registry;
mod rmm;
mod rocm_smi;
mod runtime_warnings;
mod stream;
mod table;
pub mod text;
mod threads;
mod variables;

pub(crate) use ending::backtrace::own_line;
