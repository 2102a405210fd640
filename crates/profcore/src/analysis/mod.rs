//! The figures of a run, one question a file.

mod balance;
mod busy;
mod causes;
mod channels;
mod growth;
mod heat;
mod holders;
mod latency;
mod lifespans;
mod needs;
mod occupancy;
mod overview;
mod path;
mod refusals;
mod statistics;
mod totals;
mod trend;
mod watched;

pub use balance::{Load, loads, node_traffic, usual_load};
pub use busy::{Busy, ProcessorGroup, Side, processor_groups};
pub use causes::{Causes, Firing, Reason};
pub use channels::{Channel, Route, Traffic};
pub use growth::{Evidence, Growth};
pub use heat::{HeatRow, memory_heat, processor_heat};
pub use holders::{By, Holding, holders, holders_over_time};
pub use latency::{Latencies, latencies};
pub use lifespans::{Lifespan, Lifespans, WorkClock};
pub use needs::{Needs, needs};
pub use occupancy::Occupancy;
pub use overview::{MemoryGroup, Series, memory_groups};
pub use path::{Activity, Stretch, critical_path};
pub use refusals::{Cause, Refusal, block_holders, distinct_failures};
pub use statistics::{Durations, Split, Subject, statistics};
pub use totals::{Counts, TaskTotal, task_totals};
pub use trend::{Trend, Verdict};

use crate::link::Run;
use crate::model::Diagnostic;

/// How far to add up processors or memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Not at all.
    Each,
    /// By kind within each node.
    Node,
    /// By kind across the machine.
    Kind,
}

/// A run with its figures.
#[derive(Debug)]
pub struct Profile {
    /// The run.
    pub run: Run,
    /// For each of the machine's memories, its live bytes.
    pub occupancy: Vec<Occupancy>,
    /// For each of the machine's processors, when it worked.
    pub busy: Vec<Busy>,
    /// The counts of all work, on any processor.
    work: Busy,
    /// What the channels carried.
    pub traffic: Traffic,
    /// When each instance was used.
    pub lifespans: Lifespans,
    /// The verdict on each memory and source line.
    pub growth: Vec<Growth>,
    /// For each of the run's failures, why it happened.
    pub refusals: Vec<Refusal>,
    /// Everything odd about the input, warnings first.
    pub diagnostics: Vec<Diagnostic>,
}

impl Profile {
    /// Measures `run`.
    pub fn new(run: Run) -> Self {
        let (((busy, work), occupancy), (traffic, lifespans)) = rayon::join(
            || (busy::measure(&run), occupancy::measure(&run)),
            || (channels::measure(&run), Lifespans::measure(&run)),
        );
        let refusals = refusals::explain(&run);
        let mut diagnostics = run.diagnostics.clone();
        diagnostics.extend(occupancy::over_capacity(&run, &occupancy));
        diagnostics.sort_by_key(|diagnostic| diagnostic.code);
        let profile = Self {
            run,
            occupancy,
            busy,
            work,
            traffic,
            lifespans,
            growth: Vec::new(),
            refusals,
            diagnostics,
        };
        Self { growth: profile.judge_growth(), ..profile }
    }
}
