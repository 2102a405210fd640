//! A linked run with the measurements that every report needs.

use super::Exchanged;
use super::ending::Verdict;
use super::hang::Threads;
use super::memory::Occupancies;
use super::memory::cached::Cached;
use super::memory::leak::Growth;
use super::memory::out_of_memory::Diagnosis;
use super::memory::uses::RemoteUses;
use super::time::BusyIntervals;
use super::time::busy::MachineBusy;
use super::time::channels::Traffic;
use super::time::cores::CoreGroup;
use super::time::idle::Idle;
use super::time::lines::LineCost;
use super::time::steps::RunSteps;
use super::time::steps::slow::SlowStep;
use super::time::tasks::TaskTotal;
use super::time::wall_time::NodeTime;
use super::time::warm_up::WarmUp;
use super::time::work_span::{TaskLoad, WorkSpan};
use crate::link::{Checks, Run, Shuffled};
use crate::model::{Cache, Error, FailureIndex, List};
use crate::storage::BlobRef;

/// A measured run. [`crate::pipeline`] fills it in; any other table is computed when it is asked for.
pub struct Profile {
    /// The run.
    pub run: Run,
    /// What is odd about its records, and whether they are complete.
    pub checks: Checks,
    /// How the job ended.
    pub(crate) ending: Verdict,
    /// Where a recorded job's threads were at the end, and whether that is a hang.
    pub(crate) threads: Threads,

    /// The live bytes of each memory.
    pub occupancy: Occupancies,
    /// How many instances were alive in the window.
    pub(crate) instance_count: u64,
    /// The part of the live bytes that is Legate's cache.
    pub(crate) cached: Cached,
    /// How each memory and line grew, the gravest and then the largest first.
    pub(crate) growth: Vec<Growth>,
    /// Why each failed allocation failed.
    pub(crate) diagnoses: List<FailureIndex, Diagnosis>,

    /// The application's tasks on each node that logged any work.
    pub(crate) loads: Vec<TaskLoad>,
    /// The turns of the program's main loop, if it has one.
    pub(crate) steps: Option<RunSteps>,
    /// Those that took much longer than the others for a known reason, in order.
    pub(crate) slow_steps: Vec<SlowStep>,
    /// The work, if the run's speed can be judged.
    pub(crate) work_span: Option<WorkSpan>,
    /// Where the wall time went on each node that logged any work.
    pub(crate) node_times: Vec<NodeTime>,
    /// The warm-up of the average node.
    pub(crate) warm_up: WarmUp,
    /// Whether a recorded job's threads had to wait for cores.
    pub(crate) cores: Vec<CoreGroup>,
    /// How long each processor worked.
    pub(crate) busy: MachineBusy,
    /// Why they were idle, in a sample of the work, where the rules need that.
    pub(crate) idle: Option<Idle>,
    /// What each channel carried.
    pub(crate) traffic: Traffic,
    /// The totals of each application task, the longest first.
    pub(crate) task_totals: Vec<TaskTotal>,
    /// What each source line cost, the costliest first.
    pub(crate) lines: Vec<LineCost>,
    /// Where each node has stored the times of its tasks.
    pub(crate) task_times: Vec<BlobRef>,

    pub(crate) remote_uses: Shuffled<RemoteUses>,
    pub(crate) busy_intervals: Shuffled<BusyIntervals>,
    /// What several of the other tables are built from.
    pub(crate) cache: Cache,
}

impl Profile {
    /// Gets the nodes all that detailed tables and exports need of each other.
    pub(crate) fn exchanged(&self) -> Result<Exchanged, Error> {
        let Self { remote_uses, busy_intervals, .. } = *self;
        Ok(Exchanged { remote_uses, busy_intervals, layouts: self.run.share_layouts()? })
    }
}
