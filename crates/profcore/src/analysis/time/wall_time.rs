//! Where the wall time went, in parts that add up to the run.

use serde::{Deserialize, Serialize};

use super::costs::{Part, WallTime};
use crate::link::{MapTask, NodeContext, Processor};
use crate::model::{Nanos, NodeId, Span};
use crate::table::{Built, Table, TableKind};
use crate::{MapReduce, Profile};

pub const WALL_TIME: TableKind =
    TableKind::whole("wall_time", "A part of the run's wall time. They add up to it.", table);

/// Where one node's wall time went.
#[derive(Serialize, Deserialize)]
pub struct NodeTime {
    pub node: NodeId,
    parts: WallTime,
    /// From the program's first launch to the end of its work.
    pub span: Span,
    /// When first calls were loading code.
    pub first_calls: Vec<Span>,
    /// How long ready meta tasks waited for a processor while no task ran.
    pub queued: Nanos,
    /// The share of the time in which tasks and copies ran that went to launches on GPUs.
    pub on_gpus: Nanos,
    /// The same for launches on other processors.
    pub off_gpus: Nanos,
}

/// Asks that of a node that logged any work.
#[derive(Serialize, Deserialize)]
pub struct NodeTimes;

impl MapTask for NodeTimes {
    type Partial = Option<NodeTime>;

    fn map(&self, context: &NodeContext) -> Option<NodeTime> {
        let (run, costs) = (context.run(), context.run().costs()?);
        let (mut on_gpus, mut off_gpus) = (Nanos::ZERO, Nanos::ZERO);
        for launch in costs.launches.iter().filter(|launch| launch.points > 0) {
            let is_on_gpu = run.machine.processor(launch.processor).is_some_and(Processor::is_gpu);
            *(if is_on_gpu { &mut on_gpus } else { &mut off_gpus }) += launch.busy;
        }
        Some(NodeTime {
            node: costs.node,
            parts: costs.wall,
            span: costs.span,
            first_calls: costs.first_calls(),
            queued: costs.queued,
            on_gpus,
            off_gpus,
        })
    }
}

impl MapReduce for NodeTimes {
    type Merged = Vec<NodeTime>;

    fn new(_: &Profile) -> Self {
        Self
    }

    fn merge(&self, _: &Profile, answers: Vec<Self::Partial>) -> Vec<NodeTime> {
        answers.into_iter().flatten().collect()
    }
}

impl Profile {
    /// The wall time of each node that logged any work.
    pub(crate) fn node_times(&self) -> &[NodeTime] {
        self.fold::<NodeTimes>()
    }

    /// Some time of the average node's.
    pub(super) fn mean_time(&self, time: impl Fn(&NodeTime) -> Nanos) -> Nanos {
        self.node_times().iter().map(time).sum::<Nanos>() / self.node_times().len().max(1) as i64
    }

    /// How long a part lasted on the average node.
    pub(super) fn wall_time(&self, part: Part) -> Nanos {
        self.mean_time(|node| node.parts[part])
    }
}

fn table(profile: &Profile) -> Built {
    let whole = profile.run.profiled.len();
    let mut rows = Part::ALL.map(|part| (part, profile.wall_time(part)));
    // Averaging rounds each part down.
    rows[Part::Runtime as usize].1 += whole - rows.iter().map(|row| row.1).sum();
    Table::<(Part, Nanos)>::new()
        .column("part", "`start_up` (with imports), `warm_up`, `tasks`, `copies`, `runtime`, `own_code` or `shutdown`; a moment goes to the first of these that was under way", |row| row.0.name())
        .column("duration_ns", "How long it lasted on the average node", |row| row.1)
        .column("share", "That over the run", |row| row.1.share_of(whole))
        .build(rows.into_iter().filter(|_| !profile.node_times().is_empty()))
}
