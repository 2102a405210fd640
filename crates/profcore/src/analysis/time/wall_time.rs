//! The `wall_time` table, and what the rules about the run need of each node's [`NodeCosts`].

use serde::{Deserialize, Serialize};

use super::costs::{NodeCosts, Part, WallTime};
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{LinkedNode, Processor};
use crate::model::{Nanos, NodeId, Span};
use crate::table::{Built, Table};

pub const WALL_TIME: TableKind =
    TableKind::whole("wall_time", "A part of the run's wall time. They add up to it.", table);

/// Where one node's wall time went.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeTime {
    pub node: NodeId,
    pub parts: WallTime,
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

impl NodeTime {
    pub fn new(node: &LinkedNode, costs: &NodeCosts) -> Self {
        let (mut on_gpus, mut off_gpus) = (Nanos::ZERO, Nanos::ZERO);
        for launch in costs.launches.iter().filter(|launch| launch.points > 0) {
            let is_on_gpu = node.machine.processor(launch.processor).is_some_and(Processor::is_gpu);
            *(if is_on_gpu { &mut on_gpus } else { &mut off_gpus }) += launch.busy;
        }
        Self {
            node: costs.node,
            parts: costs.wall,
            span: costs.span,
            first_calls: costs.first_calls(),
            queued: costs.queued,
            on_gpus,
            off_gpus,
        }
    }
}

/// The mean of `time` over the nodes.
pub fn mean(nodes: &[NodeTime], time: impl Fn(&NodeTime) -> Nanos) -> Nanos {
    nodes.iter().map(time).sum::<Nanos>() / nodes.len().max(1) as i64
}

fn table(profile: &Profile) -> Built {
    let total = profile.run.profiled.len();
    let mut rows = Part::ALL.map(|part| (part, mean(&profile.node_times, |node| node.parts[part])));
    // Averaging rounds each part down by less than 1 ns. A larger difference would be a bug, and
    // is left for the tests to see.
    let rounding = total - rows.iter().map(|row| row.1).sum();
    rows[Part::Runtime as usize].1 += rounding.clamp(Nanos::ZERO, Nanos(rows.len() as i64));
    Table::<(Part, Nanos)>::new()
        .column("part", "`start_up` (with imports), `warm_up`, `tasks`, `copies`, `runtime`, `own_code` or `shutdown`; a moment goes to the first of these that was under way", |row| row.0.name())
        .column("duration_ns", "How long it lasted on the average node", |row| row.1)
        .column("share", "That over the run", |row| row.1.share_of(total))
        .build(rows.into_iter().filter(|_| !profile.node_times.is_empty()))
}
