//! Reads Legion profiler logs of any version and in any state, and says what they show.
//!
//! [`pipeline::run`] shows the stages in order. A module imports only from those above it here:
//!
//! - [`model`] has ids, units and diagnostics, and [`storage`] keeps records in memory or on disk.
//! - [`import`] turns each file into records.
//! - [`link`] joins the records of all files into a run, and runs tasks on its nodes.
//! - `legate` knows cuPyNumeric's names, and works out the program's arrays.
//! - [`analysis`] measures the run, and builds a [`table`] of each measurement.
//! - [`rules`] turns measurements into each [`finding`].
//! - [`pipeline`] calls those in order, and the [`catalog`] lists the tables.
//! - [`export`] writes the timeline's data, traces and Parquet files.
//! - [`worker`] is where a cluster's worker comes in.
//!
//! Bad input is data: it becomes a [`Diagnostic`](model::Diagnostic), and never a panic.
//! `exercise` is a short example that takes files through every stage.

pub mod analysis;
pub mod catalog;
mod exercise;
pub mod export;
pub mod finding;
pub mod import;
mod legate;
pub mod link;
pub mod model;
pub mod pipeline;
pub mod rules;
pub mod storage;
pub mod table;
pub mod worker;

pub use analysis::{Grouping, Profile};
#[doc(hidden)]
pub use exercise::exercise;
pub use pipeline::Report;
