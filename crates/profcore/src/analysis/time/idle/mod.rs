//! Gives each idle moment of each processor one cause and one place.
//!
//! [`costs`](super::costs) counts a node as busy while any one task runs, so it cannot say why 7 of
//! 8 processors wait. This looks at each gap between a processor's tasks instead:
//!
//! 1. [`sample`] chooses what to explain: a few typical steps for a report, or all the work.
//! 2. [`loads`] sums each task over all nodes, and notes when it ran on any of them.
//! 3. [`items`] lists what ran on one node, and finds what each item waited for last.
//! 4. [`walk`] follows that chain back from the end of each gap, until the gap is explained.
//!
//! None of that needs the event graph, which is two thirds of a large log and missing from old ones.

mod blame;
mod by_event;
pub mod groups;
pub mod items;
pub mod loads;
pub mod mapper_calls;
mod node;
mod privileges;
pub mod sample;
mod tables;
mod tracing;
mod walk;

use std::collections::BTreeMap;

pub use self::blame::{Blame, Cause, Detail, Place, Reason, RuntimeWork};
use self::loads::{Load, Loads, MeasureLoads};
pub use self::node::{ExplainIdle, Facts, KindIdle};
use self::sample::Sample;
pub use self::tables::{EFFICIENCY, IDLE, TASK_LOADS, TYPICAL_EFFICIENCY, TYPICAL_IDLE};
pub use self::tracing::Tracing;
use super::work_span::WorkSpan;
use crate::link::Run;
use crate::model::{Error, Nanos, ProcKind};

/// Why the processors were idle in a [`Sample`] of the work.
#[derive(Debug)]
pub struct Idle {
    pub sample: Sample,
    pub loads: Loads,
    /// Each kind of processor that ran tasks, on the nodes that were looked at.
    pub kinds: BTreeMap<ProcKind, KindIdle>,
    pub facts: Facts,
}

impl Idle {
    /// Explains `sample` on the nodes at these positions.
    fn on_nodes(run: &Run, sample: Sample, loads: Loads, nodes: &[usize]) -> Result<Self, Error> {
        let task = ExplainIdle { sample, loads };
        let jobs: Vec<_> = nodes.chunks(1).map(|position| (position, &task)).collect();
        let (mut kinds, mut facts) = (BTreeMap::<_, KindIdle>::new(), Facts::default());
        run.nodes.run_jobs(&jobs, |_, node| {
            node.kinds.into_iter().for_each(|(kind, one)| kinds.entry(kind).or_default().add(one));
            facts.add(node.facts);
            Ok(())
        })?;
        Ok(Self { sample: task.sample, loads: task.loads, kinds, facts })
    }

    /// What a report needs, given all nodes' `loads` in `sample`.
    ///
    /// Other rules explain all of Legate's idle time but an imbalance within a node. So any other
    /// Legate run gets none, and costs no further pass over its nodes.
    pub fn of_sample(run: &Run, sample: Sample, loads: Loads) -> Result<Option<Self>, Error> {
        if run.is_legate
            && (run.nodes_per_runtime > 1 || !loads.tasks.values().any(Load::is_uneven))
        {
            return Ok(None);
        }
        let busiest = loads.busiest.values().map(|&(_, node)| run.owner(node));
        let nodes = sample::nodes(run.node_ranges.len(), busiest);
        Self::on_nodes(run, sample, loads, &nodes).map(Some)
    }

    /// Explains all of the work on every node.
    fn of_work(run: &Run, work: WorkSpan) -> Result<Self, Error> {
        let (task, mut loads) = (MeasureLoads(Sample::whole(run, work)), Loads::default());
        run.nodes.map_reduce(&task, |_, node| loads.add(node))?;
        Self::on_nodes(run, task.0, loads, &Vec::from_iter(0..run.node_ranges.len()))
    }

    /// The kind of processor that the job is there for. A GPU's tasks are short beside a CPU's, so
    /// that is the GPUs if any ran tasks, and else the kind that was busiest.
    pub fn main_kind(&self) -> Option<(ProcKind, &KindIdle)> {
        let used = self.kinds.iter().filter(|(_, idle)| idle.busy > Nanos::ZERO);
        let main = used.max_by_key(|&(&kind, idle)| (kind == ProcKind::GPU, idle.busy));
        main.map(|(&kind, idle)| (kind, idle))
    }
}
