//! How the application's work and its traffic were spread over the nodes.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::Profile;
use crate::link::{Node, Run, Work, WorkKind};
use crate::model::{Bytes, Nanos, NodeId, Span};

/// The application's tasks on one node, without the top-level task that launches them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// The node.
    pub node: NodeId,
    /// How many ran.
    pub tasks: u64,
    /// How long they ran, each on its host or its device, whichever was longer.
    pub time: Nanos,
    /// From the start of the first to the end of the last.
    pub span: Option<Span>,
}

fn is_launched(run: &Run, task: &Work) -> bool {
    matches!(task.kind, WorkKind::Task | WorkKind::GpuTask)
        && run.operations.get(task.op).is_none_or(|operation| {
            operation.parent.or(operation.launch).is_some() || operation.kind.is_none()
        })
}

/// The load of each node that logged any work.
pub fn loads(run: &Run) -> Vec<Load> {
    let of_node = |node: &Node| {
        let mut load = Load { node: node.id, ..Load::default() };
        for task in
            node.tasks().filter(|task| run.window.keeps(task.extent()) && is_launched(run, task))
        {
            let host = task.running_time(run.window);
            load.tasks += 1;
            load.time = load
                .time
                .saturating_add(host.max(task.device.map_or(0, |span| run.window.overlap(span))));
            load.span = load
                .span
                .into_iter()
                .chain(task.extent().map(|span| span.clip(run.window.span)))
                .reduce(Span::hull);
        }
        load
    };
    run.nodes.par_iter().filter(|node| !node.log.is_startup_only()).map(of_node).collect()
}

/// The median of the loads' times. Of two in the middle it is the lower.
pub fn usual_load(loads: &[Load]) -> Nanos {
    let mut times: Vec<_> = loads.iter().map(|load| load.time).collect();
    times.sort_unstable();
    times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or(0)
}

/// For each source and destination node, the direct copies between them and their bytes.
pub fn node_traffic(profile: &Profile) -> BTreeMap<(NodeId, NodeId), (u64, Bytes)> {
    let mut pairs = BTreeMap::<_, (u64, Bytes)>::new();
    for channel in &profile.traffic.channels {
        if let Some((src, dst)) = channel.key.src.zip(channel.key.dst) {
            let (copies, bytes) = pairs.entry((src.node(), dst.node())).or_default();
            (*copies, *bytes) = (*copies + channel.transfers, bytes.saturating_add(channel.bytes));
        }
    }
    pairs
}
