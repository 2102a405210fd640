//! How much of the run was first calls, and where they fell. No line is blamed for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::costs::{NodeCosts, Part};
use super::work_span::WorkSpan;
use crate::link::LinkedNode;
use crate::model::{Nanos, merge_spans};

/// The warm-up of one node.
#[derive(Debug, Serialize, Deserialize)]
pub struct WarmUp {
    /// All of it.
    pub whole: Nanos,
    /// The part of the work in which some task had some.
    pub in_tasks: Nanos,
    /// Each task that had some, in words, the longest first.
    pub tasks: Vec<String>,
}

impl WarmUp {
    pub fn new(run: &LinkedNode, costs: &NodeCosts, work_span: WorkSpan) -> Self {
        let mut spans: Vec<_> =
            costs.warm_ups.iter().map(|cold| cold.2.clip(work_span.span)).collect();
        merge_spans(&mut spans);
        let cost = spans.iter().map(|span| span.len()).sum::<Nanos>();
        let mut longest = BTreeMap::<_, (Nanos, u32)>::new();
        for &(_, launch, span) in &costs.warm_ups {
            let known = longest.entry(costs.launches[launch as usize].task).or_default();
            *known = (*known).max((run.window.overlap(span), launch));
        }
        let mut longest: Vec<_> =
            longest.into_iter().filter_map(|(task, worst)| Some((task?, worst))).collect();
        longest.sort_by_key(|&(_, (time, _))| -time);
        let describe = |&(task, (time, launch)): &(u32, (Nanos, u32))| {
            let (name, line) = (run.task_name(task, None), costs.line(launch));
            let place = line.origin.map(|_| format!(" at {}", line.name)).unwrap_or_default();
            format!("{} ({time}{place})", name.rsplit("::").next().unwrap_or_default())
        };
        Self {
            whole: costs.wall[Part::WarmUp],
            in_tasks: cost,
            tasks: longest.iter().map(describe).collect(),
        }
    }
}
