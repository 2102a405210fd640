//! Reads Legion profiler logs of any version and in any state, and says what they show.
//!
//! Data flows one way, and a module imports only from those above it:
//!
//! 1. [`model`] is the vocabulary, and [`store`] keeps one file's records.
//! 2. [`legion`] and [`text`] decode a file into a [`NodeLog`](store::NodeLog); [`read`] chooses
//!    between them.
//! 3. [`node`] makes the joins inside one log. [`run`] exchanges what crosses nodes, and gives a
//!    [`Run`](link::Run), which puts questions to each node.
//! 4. A [`Profile`] is a run with the figures that have been asked of it. [`time`], [`memory`] and
//!    [`overview`] have a module for each question, with its figures, its
//!    [`finding`] and its [`table`]. The [`catalog`] lists them.
//! 5. [`timeline`] and [`export`] write files, and [`cluster`] is where a worker comes in.
//!
//! Bad input is data: it becomes a [`Diagnostic`](model::Diagnostic), and never a panic.
//!
//! ```
//! use profcore::model::Bytes;
//! use profcore::storage::{Control, Wanted};
//! use profcore::{Profile, read, run};
//!
//! let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../sample_logs/legion2309-ring-4n");
//! let control = Control::default();
//! let logs = (0..4).map(|node| {
//!     let path = format!("{folder}/legate_{node}.prof");
//!     read::read_file(path.as_ref(), &Wanted::default(), &control)
//! });
//! let inputs = link::Inputs::of(logs, &link::ReadOptions::default());
//! let profile = Profile::new(link::link(inputs, &link::Options::default(), &control)?);
//! assert_eq!(profile.occupancy().iter().map(|held| held.peak).max(), Some(Bytes::mib(24)));
//! # Ok::<(), profcore::model::Error>(())
//! ```

pub mod analysis;
pub mod catalog;
pub mod cluster;
mod exercise;
pub mod export;
pub mod finding;
pub mod import;
pub mod link;
pub mod model;
mod profile;
pub mod storage;
pub mod table;

#[doc(hidden)]
pub use exercise::exercise;
pub(crate) use profile::MapReduce;
pub use profile::{Grouping, Profile};
