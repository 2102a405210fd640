//! Finds the processors that take their tasks from one queue.
//!
//! Legion's default mapper lets any CPU of a node run a task, while other mappers name one. The log
//! has only where each task did run, but the two differ in when tasks wait: with one queue, no task
//! waits while a processor is idle. After a change, tasks in one queue go to whichever is free.

use std::collections::{BTreeMap, BTreeSet};

use super::accounts::Doing;
use super::graph::{Graph, Resource, Vertex};
use crate::link::Machine;
use crate::model::Nanos;

/// In one queue, tasks wait beside an idle processor only while that wakes up. So they must have
/// waited this many times as long with all processors busy.
const MIN_FULL_TO_IDLE: i64 = 4;

/// A change in the numbers of pieces that wait and that run.
struct Step {
    time: Nanos,
    waiting: i32,
    running: i32,
}

/// A node's processors of one kind.
#[derive(Default)]
struct Group {
    processors: i32,
    /// The resources among them that ran tasks other than the top-level one.
    workers: BTreeSet<u32>,
    steps: Vec<Step>,
}

impl Group {
    fn has_one_queue(&mut self) -> bool {
        self.steps.sort_unstable_by_key(|step| step.time);
        let (mut waiting, mut running) = (0, 0);
        let (mut when_full, mut when_idle) = (Nanos::ZERO, Nanos::ZERO);
        for pair in self.steps.windows(2) {
            (waiting, running) = (waiting + pair[0].waiting, running + pair[0].running);
            let total = if running >= self.processors { &mut when_full } else { &mut when_idle };
            if waiting > 0 {
                *total += pair[1].time - pair[0].time;
            }
        }
        when_full > MIN_FULL_TO_IDLE * when_idle
    }
}

/// Makes one resource of a node's processors of one kind, where they had one queue. `ready` has the
/// time at which each vertex was ready.
pub fn merge(graph: &mut Graph, machine: &Machine, ready: impl Iterator<Item = Nanos>) {
    let mut groups = BTreeMap::<_, Group>::new();
    for processor in machine.processors.iter() {
        groups.entry((processor.node, processor.kind)).or_default().processors += 1;
    }
    for (vertex, ready) in graph.vertices.iter().zip(ready) {
        let resource = graph.resources.get(vertex.resource as usize);
        let Some(&(Resource::Processor(id, kind), _)) = resource else { continue };
        let group = groups.entry((id.node(), kind)).or_default();
        if let Doing::Task(..) = graph.accounts[vertex.account as usize].doing {
            group.workers.insert(vertex.resource);
        }
        // After a wait, a task can go on only where it began.
        let ready = if vertex.follows_wait { vertex.start } else { ready };
        group.steps.extend([
            Step { time: ready, waiting: 1, running: 0 },
            Step { time: vertex.start, waiting: -1, running: 1 },
            Step { time: vertex.start + Nanos(vertex.duration as i64), waiting: 0, running: -1 },
        ]);
    }
    let mut merged = Vec::from_iter(0..graph.resources.len() as u32);
    for mut group in groups.into_values() {
        if let Some(first) = group.workers.first().copied().filter(|_| group.has_one_queue()) {
            graph.resources[first as usize].1 = group.workers.len() as u32;
            group.workers.iter().for_each(|&at| merged[at as usize] = first);
        }
    }
    for vertex in &mut graph.vertices {
        vertex.resource =
            merged.get(vertex.resource as usize).copied().unwrap_or(Vertex::NO_RESOURCE);
    }
}
