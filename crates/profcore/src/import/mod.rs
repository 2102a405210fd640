//! Stage 1: turns each input file into tables of records, without looking at any other file.
//!
//! [`read`] recognizes a file by its content, and hands it to [`legion`] or [`text`].

pub mod legion;
pub mod read;
pub mod text;
