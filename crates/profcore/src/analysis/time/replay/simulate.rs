//! Runs the graph forwards in time.
//!
//! A piece is ready its logged delay after its last input. A free processor takes the ready piece
//! that started first in the log, and keeps it to its end. Each piece remembers what it waited for
//! last, which gives the critical path of the replay.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Edge, Graph, Resource, Vertex};
use crate::model::Nanos;

/// How a replay differs from the log.
pub struct Conditions {
    /// For each account, what its durations are multiplied by.
    pub scales: Vec<f64>,
    /// Whether events take time to arrive, and threads to wake up.
    pub has_latency: bool,
    /// Whether the top-level task waits where it did.
    pub has_waits: bool,
    /// How many processors share the tasks of each that the application had.
    pub processors: u32,
}

impl Conditions {
    pub fn as_logged(graph: &Graph) -> Self {
        let scales = vec![1.0; graph.accounts.len()];
        Self { scales, has_latency: true, has_waits: true, processors: 1 }
    }
}

/// How long the measured part took in a replay, and what its critical path was doing.
pub struct Replayed {
    pub time: Nanos,
    /// The part of it that went to each account.
    pub by_account: Vec<Nanos>,
    /// The rest, in which events were arriving and threads were waking up.
    pub latency: Nanos,
}

#[derive(Clone, Copy)]
struct Progress {
    /// When the last thing that it waited for let it go: an input, or its processor.
    since: Nanos,
    /// The vertex that did so, or [`NO_CAUSE`].
    cause: u32,
    missing_inputs: u32,
    /// When it started, or `Nanos::MAX`.
    start: Nanos,
}

const NO_CAUSE: u32 = u32::MAX;

/// At one moment, pieces become ready before a processor chooses among them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    Ready(u32),
    Finished(u32),
}

struct Queue {
    free: u32,
    /// The pieces that are ready, by their logged start.
    waiting: BinaryHeap<Reverse<(Nanos, u32)>>,
}

struct Simulation<'a> {
    graph: &'a Graph,
    conditions: &'a Conditions,
    progress: Vec<Progress>,
    queues: Vec<Queue>,
    agenda: BinaryHeap<Reverse<(Nanos, Happening)>>,
}

/// Replays the graph. There is no result if the measured part waits for itself.
pub fn simulate(graph: &Graph, conditions: &Conditions) -> Option<Replayed> {
    let mut simulation = Simulation::new(graph, conditions);
    while let Some(Reverse((now, happening))) = simulation.agenda.pop() {
        match happening {
            Happening::Ready(vertex) => simulation.ready(vertex, now),
            Happening::Finished(vertex) => simulation.finished(vertex, now),
        }
    }
    simulation.result()
}

impl<'a> Simulation<'a> {
    fn new(graph: &'a Graph, conditions: &'a Conditions) -> Self {
        let queue = |&(resource, count): &(Resource, u32)| {
            let times = if let Resource::Utility(_) = resource { 1 } else { conditions.processors };
            Queue { free: count.saturating_mul(times), waiting: BinaryHeap::new() }
        };
        let unstarted =
            Progress { since: graph.start, cause: NO_CAUSE, missing_inputs: 0, start: Nanos::MAX };
        let mut simulation = Self {
            graph,
            conditions,
            progress: vec![unstarted; graph.vertices.len()],
            queues: graph.resources.iter().map(queue).collect(),
            agenda: BinaryHeap::new(),
        };
        let vertices = 0..graph.vertices.len() as u32;
        for edge in vertices.clone().flat_map(|vertex| graph.edges_of(vertex)) {
            let holds = simulation.holds(edge);
            simulation.progress[edge.to as usize].missing_inputs += u32::from(holds);
        }
        vertices.for_each(|vertex| simulation.schedule_if_complete(vertex));
        simulation
    }

    fn vertex(&self, vertex: u32) -> &'a Vertex {
        &self.graph.vertices[vertex as usize]
    }

    fn skips_wait(&self, vertex: u32) -> bool {
        !self.conditions.has_waits && self.vertex(vertex).follows_wait
    }

    fn holds(&self, edge: &Edge) -> bool {
        !self.skips_wait(edge.to) || edge.from.vertex + 1 == edge.to
    }

    fn latency(&self, vertex: u32, logged: f32) -> Nanos {
        let is_kept = self.conditions.has_latency && !self.skips_wait(vertex);
        Nanos(if is_kept { logged as i64 } else { 0 })
    }

    fn schedule_if_complete(&mut self, vertex: u32) {
        let Progress { since, missing_inputs, .. } = self.progress[vertex as usize];
        if missing_inputs == 0 {
            let ready = since + self.latency(vertex, self.vertex(vertex).delay);
            self.agenda.push(Reverse((ready, Happening::Ready(vertex))));
        }
    }

    fn ready(&mut self, vertex: u32, now: Nanos) {
        let Vertex { resource, start, .. } = *self.vertex(vertex);
        match self.queues.get_mut(resource as usize) {
            Some(queue) if queue.free == 0 => return queue.waiting.push(Reverse((start, vertex))),
            Some(queue) => queue.free -= 1,
            None => {}
        }
        self.start(vertex, now);
    }

    fn finished(&mut self, vertex: u32, now: Nanos) {
        let queue = &mut self.queues[self.graph.vertices[vertex as usize].resource as usize];
        let Some(Reverse((_, next))) = queue.waiting.pop() else { return queue.free += 1 };
        let progress = &mut self.progress[next as usize];
        (progress.since, progress.cause) = (now, vertex);
        self.start(next, now);
    }

    /// Starts a piece. The times of all that it lets go are then known.
    fn start(&mut self, vertex: u32, now: Nanos) {
        let Vertex { duration, wake_up, account, resource, .. } = *self.vertex(vertex);
        let (start, scale) =
            (now + self.latency(vertex, wake_up), self.conditions.scales[account as usize]);
        let at = |offset: f32| start + Nanos((f64::from(offset.min(duration)) * scale) as i64);
        self.progress[vertex as usize].start = start;
        if resource != Vertex::NO_RESOURCE {
            self.agenda.push(Reverse((at(duration), Happening::Finished(vertex))));
        }
        for edge in self.graph.edges_of(vertex) {
            if self.holds(edge) {
                let (next, time) = (&mut self.progress[edge.to as usize], at(edge.from.offset));
                if time >= next.since {
                    (next.since, next.cause) = (time, vertex);
                }
                next.missing_inputs -= 1;
                self.schedule_if_complete(edge.to);
            }
        }
    }

    /// Walks the critical path back from the last end to the time of the first.
    fn result(&self) -> Option<Replayed> {
        let [first, last] = self.graph.ends.map(|end| self.progress[end as usize].start);
        if last == Nanos::MAX {
            return None;
        }
        let mut by_account = vec![Nanos::ZERO; self.graph.accounts.len()];
        let (mut vertex, mut now) = (self.graph.ends[1], last);
        while let Some(progress) = self.progress.get(vertex as usize).filter(|_| now > first) {
            by_account[self.vertex(vertex).account as usize] += now - progress.start.max(first);
            (vertex, now) = (progress.cause, progress.since);
        }
        let time = last - first;
        Some(Replayed { time, latency: time - by_account.iter().copied().sum(), by_account })
    }
}
