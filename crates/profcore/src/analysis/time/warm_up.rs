//! Sums up a node's warm-up for the `warm_up` rule. [`super::first_calls`] finds each task's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::costs::{NodeCosts, Part, TaskWarmUp};
use super::work_span::WorkSpan;
use crate::link::LinkedNode;
use crate::model::{Nanos, merge_spans};

#[derive(Debug, Serialize, Deserialize)]
pub struct WarmUp {
    /// The node's warm-up in tasks, in the runtime and in the program's thread.
    pub total: Nanos,
    /// The part of the work in which any task was warming up.
    pub in_tasks: Nanos,
    /// The tasks with warm-up, the longest first: "MatMulTask (211 ms at walk.py:5)".
    pub tasks: Vec<String>,
}

impl WarmUp {
    pub fn new(node: &LinkedNode, costs: &NodeCosts, work_span: WorkSpan) -> Self {
        let (mut spans, mut longest) = (Vec::new(), BTreeMap::<_, (Nanos, u32)>::new());
        for &TaskWarmUp { launch, span, .. } in &costs.warm_ups {
            spans.push(span.clip(work_span.whole));
            let Some(task) = costs.launches[launch as usize].task else { continue };
            let known = longest.entry(task).or_default();
            *known = (*known).max((node.window.overlap(span), launch));
        }
        merge_spans(&mut spans);
        let mut longest = Vec::from_iter(longest);
        longest.sort_by_key(|&(_, (time, _))| -time);
        let describe = |(task, (time, launch)): (u32, (Nanos, u32))| {
            let (name, line) = (node.task_name(task, None), costs.line(launch));
            let place = line.origin.map(|_| format!(" at {}", line.name)).unwrap_or_default();
            format!("{} ({time}{place})", name.rsplit("::").next().unwrap_or_default())
        };
        Self {
            total: costs.wall[Part::WarmUp],
            in_tasks: spans.iter().map(|span| span.len()).sum(),
            tasks: longest.into_iter().map(describe).collect(),
        }
    }
}
