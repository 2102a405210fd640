//! How the application's work was spread over the nodes, and whether one lags.

use super::working::{SHORTEST_WORK, TaskLoad};
use crate::Profile;
use crate::finding::{Finding, FindingKind, Gravity};
use crate::model::{Nanos, NodeId, Span, words};
use crate::table::{Built, Table, TableKind};

pub const STRAGGLER: FindingKind = FindingKind {
    code: "straggler",
    title: "Straggler",
    meaning: "One node ran tasks for much longer than the median node.",
    gravity: Gravity::Costly,
    find: |profile| {
        Vec::from_iter(
            profile.working().and_then(|working| straggler(profile.loads(), working.span)),
        )
    },
};

/// The median of the loads' times. Of two in the middle it is the lower.
fn usual_load(loads: &[TaskLoad]) -> Nanos {
    let mut times: Vec<_> = loads.iter().map(|load| load.time).collect();
    times.sort_unstable();
    times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}

fn straggler(loads: &[TaskLoad], work: Span) -> Option<Finding> {
    let usual = usual_load(loads);
    let lags =
        |load: &&TaskLoad| load.time - usual >= (usual / 2).max(work.len() / 4).max(SHORTEST_WORK);
    let nodes: Vec<NodeId> = loads.iter().filter(lags).map(|load| load.node).collect();
    let worst = loads.iter().filter(lags).max_by_key(|load| load.time)?;
    let others = if nodes.len() > 1 {
        format!(" Nodes {} all lag.", words::node_ranges(&nodes))
    } else {
        String::new()
    };
    let mean = loads.iter().map(|load| load.time).sum::<Nanos>() / loads.len() as i64;
    // Its tasks ran on several processors at once if they took longer than the work did.
    let processors = (worst.time.share_of(work.len()).ceil() as i64).max(1);
    Some(Finding {
        span: Some(work),
        node: Some(worst.node),
        count: nodes.len() as u64,
        cost: Some((worst.time - mean) / processors),
        advice: Some(
            "Spread the work evenly; `profview statistics --by node` shows which tasks differ."
                .into(),
        ),
        message: format!(
            "Node {} ran tasks for {}, against {} on the median node.{others}",
            worst.node, worst.time, usual,
        ),
        ..Finding::default()
    })
}

pub const NODE_LOADS: TableKind =
    TableKind::whole("node_loads", "A node's share of the application's work.", node_loads);

fn node_loads(profile: &Profile) -> Built {
    let loads = profile.loads();
    let mean = loads.iter().map(|load| load.time.as_f64()).sum::<f64>() / loads.len().max(1) as f64;
    Table::<&TaskLoad>::new()
        .column("node", "The node", |load| load.node)
        .column("tasks", "Its application tasks, without the top-level one", |load| load.tasks)
        .column(
            "task_ns",
            "Their running times, each on host or device, whichever is longer",
            |load| load.time,
        )
        .column("imbalance", "That over the mean of all nodes", |load| {
            (mean > 0.0).then(|| load.time.as_f64() / mean)
        })
        .column("start_ns", "When the first started", |load| Some(load.span?.start))
        .column("stop_ns", "When the last finished", |load| Some(load.span?.stop))
        .build(loads)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lagging(seconds: &[i64]) -> Option<(Option<NodeId>, u64)> {
        let load = |(node, &time)| TaskLoad {
            node: NodeId(node),
            tasks: 1,
            time: Nanos::seconds(time),
            span: None,
        };
        let loads: Vec<_> = (0..).zip(seconds).map(load).collect();
        straggler(&loads, Span::new(Nanos::ZERO, Nanos::seconds(10)))
            .map(|found| (found.node, found.count))
    }

    #[test]
    fn the_slowest_of_the_nodes_that_lag_is_named() {
        assert_eq!(lagging(&[4, 9, 4, 10, 4]), Some((Some(NodeId(3)), 2)));
    }

    #[test]
    fn a_lag_that_is_small_beside_the_run_is_none() {
        assert_eq!(lagging(&[1, 1, 3]), None);
        assert_eq!(lagging(&[8, 8, 10]), None);
    }
}
