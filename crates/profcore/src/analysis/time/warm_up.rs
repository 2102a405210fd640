//! Splits the run's warm-up into parts that add up to it. [`super::first_calls`] finds each task's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::costs::{NodeCosts, Part};
use crate::link::LinkedNode;
use crate::model::Nanos;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WarmUp {
    /// The warm-up in tasks, in the runtime and in the program's thread, as `wall_time` has it.
    pub total: Nanos,
    /// The part of it in each task, by name. The rest is Legate's own.
    pub tasks: BTreeMap<String, Nanos>,
}

impl WarmUp {
    /// One node's. A moment in which several tasks warm up goes to the one that started first.
    pub fn new(node: &LinkedNode, costs: &NodeCosts) -> Self {
        let mut in_order: Vec<_> = costs.warm_ups.iter().collect();
        in_order.sort_by_key(|warm_up| warm_up.span);
        let (mut tasks, mut rest) = (BTreeMap::<_, Nanos>::new(), costs.span);
        for warm_up in in_order {
            let span = warm_up.span.clip(rest);
            rest.start = span.stop;
            if let Some(task) = costs.launches[warm_up.launch as usize].task {
                let name = node.task_name(task, None);
                *tasks.entry(name.rsplit("::").next().unwrap_or_default().into()).or_default() +=
                    span.len();
            }
        }
        Self { total: costs.wall[Part::WarmUp], tasks }
    }

    /// That of the average node.
    pub fn mean(nodes: Vec<Self>) -> Self {
        let (count, mut sum) = (nodes.len().max(1) as i64, Self::default());
        for node in nodes {
            sum.total += node.total;
            node.tasks
                .into_iter()
                .for_each(|(task, time)| *sum.tasks.entry(task).or_default() += time);
        }
        let tasks = sum.tasks.into_iter().map(|(task, time)| (task, time / count));
        Self {
            total: sum.total / count,
            tasks: tasks.filter(|task| task.1 > Nanos::ZERO).collect(),
        }
    }
}
