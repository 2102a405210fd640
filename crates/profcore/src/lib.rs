//! Reads Legion profiler logs of any version and in any state, and measures what they record.
//!
//! Data flows one way, and each stage knows only the one before it:
//!
//! 1. [`read`] decodes each file alone into a [`NodeLog`](read::NodeLog).
//! 2. [`link`] joins the logs into a [`Run`](link::Run): copies to instances, operations to names
//!    and source lines, waits to tasks.
//! 3. [`analysis`] measures the run, giving a [`Profile`](analysis::Profile).
//! 4. [`findings`] says what the figures mean, and [`tables`] presents a profile as Arrow tables.
//! 5. [`export`] writes files: the timeline's data, a trace, and Parquet.
//!
//! Bad input is data: it becomes a [`Diagnostic`](model::Diagnostic), and never a panic.
//!
//! ```
//! use profcore::{Control, analysis::Profile, link, read};
//!
//! let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../sample_logs/legion2309-ring-4n");
//! let control = Control::default();
//! let logs = (0..4).map(|node| {
//!     let path = format!("{folder}/legate_{node}.prof");
//!     read::read_file(path.as_ref(), &read::Wanted::default(), &control)
//! });
//! let run = link::link(logs.collect(), &link::Options::default(), &control)?;
//! let profile = Profile::new(run);
//! assert_eq!(profile.occupancy[1].peak, 24 << 20);
//! # Ok::<(), profcore::Error>(())
//! ```

pub mod analysis;
mod control;
mod error;
mod exercise;
pub mod export;
pub mod findings;
pub mod link;
pub mod model;
pub mod read;
pub mod tables;
pub mod text;

pub use control::Control;
pub use error::Error;
#[doc(hidden)]
pub use exercise::exercise;
