//! The graph that is replayed, in flat arrays: 32 bytes for a vertex and 12 for an edge.
//!
//! A vertex is a piece of work, or a join of no length that stands for an event. An edge leaves its
//! vertex at an offset, since a task creates other work and triggers events while it runs.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::accounts::{Account, Accounts, Doing};
use super::queues;
use crate::link::{AllNodes, Machine};
use crate::model::{Nanos, NodeId, ProcId, ProcKind, Span};

/// A piece that waited for something unlogged keeps no more delay than an event takes to arrive.
/// The rest would be time that no change could move, so it is left out, and the unchanged replay
/// then shows by its error whether it mattered.
const MAX_UNEXPLAINED_DELAY: Nanos = Nanos::millis(1);

/// The time to replay. What came before it stays as logged.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    /// Where the replay begins. That is before `measured` if there are steps to lead into it.
    pub start: Nanos,
    /// The part whose length is asked for.
    pub measured: Span,
}

impl Stretch {
    /// The same on the common clock. A step ends when its last node has finished it.
    pub(super) fn aligned(self, nodes: &AllNodes) -> Self {
        let on_all =
            |time| nodes.clocks.each.iter().map(move |it| nodes.clocks.aligned(it.node, time));
        let latest = |time| on_all(time).max().unwrap_or(time);
        let measured = Span::new(latest(self.measured.start), latest(self.measured.stop));
        Self { start: latest(self.start), measured }
    }

    pub(super) fn span(self) -> Span {
        Span::new(self.start, self.measured.stop)
    }
}

/// What runs one piece at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Processor(ProcId, Option<ProcKind>),
    /// The device side of a GPU.
    Device(ProcId),
    /// A node's utility processors, which share one queue.
    Utility(NodeId),
}

/// Durations are nanoseconds as `f32`, which is exact to 1 part in 16 million.
#[derive(Clone, Copy, Debug)]
pub struct Vertex {
    /// When it started in the log. Of the pieces that wait for a processor, the earliest goes first.
    pub start: Nanos,
    pub duration: f32,
    /// From its last input until it is ready.
    pub delay: f32,
    /// From getting its processor until it starts.
    pub wake_up: f32,
    pub account: u32,
    /// Its position in [`Graph::resources`], or [`Vertex::NO_RESOURCE`].
    pub resource: u32,
    /// Whether the top-level task goes on with it after a wait. The vertex before it began the wait.
    pub follows_wait: bool,
}

impl Vertex {
    pub const NO_RESOURCE: u32 = u32::MAX;
}

/// A moment in a vertex.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub vertex: u32,
    pub offset: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: Point,
    pub to: u32,
}

#[derive(Debug)]
pub struct Graph {
    /// When the replay begins, on the common clock.
    pub(super) start: Nanos,
    pub(super) vertices: Vec<Vertex>,
    /// The edges of vertex `v` are `edges[first_edges[v]..first_edges[v + 1]]`.
    edges: Vec<Edge>,
    first_edges: Vec<u32>,
    /// Each resource, with how many processors it has.
    pub(super) resources: Vec<(Resource, u32)>,
    /// The joins of all the tasks and copies that had finished at each end of the measured part.
    pub(super) ends: [u32; 2],
    pub accounts: Vec<Account>,
    /// How long the program's tasks ran on average.
    pub mean_task_time: Nanos,
}

impl Graph {
    pub(super) fn edges_of(&self, vertex: u32) -> &[Edge] {
        let first = |vertex: u32| self.first_edges[vertex as usize] as usize;
        &self.edges[first(vertex)..first(vertex + 1)]
    }

    /// How long the measured part took in the log, between the same two ends as in a replay.
    pub fn logged_time(&self) -> Nanos {
        let [first, last] = self.ends.map(|end| self.vertices[end as usize].start);
        last - first
    }

    /// The account and the logged duration of each piece.
    pub fn durations(&self) -> impl Iterator<Item = (usize, Nanos)> + '_ {
        self.vertices.iter().map(|vertex| (vertex.account as usize, Nanos(vertex.duration as i64)))
    }
}

/// A piece as it was logged, on the common clock.
pub struct Piece {
    pub span: Span,
    pub ready: Nanos,
    pub account: Account,
    /// Where it ran. A copy and the program's outside thread wait for no processor.
    pub resource: Option<(Resource, ProcId)>,
    pub follows_wait: bool,
}

/// What only the building needs of a vertex.
struct Logged {
    ready: Nanos,
    last_input: Nanos,
    /// Its processor's number in `Builder::processors`.
    processor: u32,
    has_unlogged_input: bool,
    /// For a join, the positions of the edges into it.
    joined: Range<u32>,
}

pub struct Builder {
    pub stretch: Stretch,
    vertices: Vec<Vertex>,
    logged: Vec<Logged>,
    edges: Vec<Edge>,
    accounts: Accounts,
    resources: Vec<(Resource, u32)>,
    resource_numbers: FxHashMap<Resource, u32>,
    processors: FxHashMap<(Resource, ProcId), u32>,
}

impl Builder {
    pub fn new(stretch: Stretch) -> Self {
        let (vertices, logged, edges, accounts, resources, resource_numbers, processors) =
            Default::default();
        Self { stretch, vertices, logged, edges, accounts, resources, resource_numbers, processors }
    }

    pub fn vertices(&self) -> &[Vertex] {
        &self.vertices
    }

    /// Adds a piece, without what it did before the replay begins.
    pub fn piece(&mut self, piece: Piece) -> u32 {
        let begin = self.stretch.start;
        let span = Span::new(piece.span.start.max(begin), piece.span.stop);
        let (resource, processor) =
            piece.resource.map_or((Vertex::NO_RESOURCE, 0), |on| self.numbers_of(on));
        self.vertices.push(Vertex {
            start: span.start,
            duration: span.len().0 as f32,
            delay: 0.0,
            wake_up: 0.0,
            account: self.accounts.number(piece.account),
            resource,
            follows_wait: piece.follows_wait,
        });
        let ready = piece.ready.clamp(begin, span.start);
        self.logged.push(Logged {
            ready,
            last_input: begin,
            processor,
            has_unlogged_input: false,
            joined: 0..0,
        });
        self.vertices.len() as u32 - 1
    }

    fn numbers_of(&mut self, on: (Resource, ProcId)) -> (u32, u32) {
        let resource = *self.resource_numbers.entry(on.0).or_insert_with(|| {
            self.resources.push((on.0, 0));
            self.resources.len() as u32 - 1
        });
        let next = self.processors.len() as u32;
        let processor = *self.processors.entry(on).or_insert(next);
        self.resources[resource as usize].1 += u32::from(processor == next);
        (resource, processor)
    }

    /// Adds a vertex of no length that comes after all of `inputs`.
    pub fn join(&mut self, inputs: &[Point]) -> Point {
        let ready =
            inputs.iter().map(|&input| self.time(input)).max().unwrap_or(self.stretch.start);
        let (span, account) = (Span::at(ready), Doing::Runtime.into());
        let vertex =
            self.piece(Piece { span, ready, account, resource: None, follows_wait: false });
        let first = self.edges.len() as u32;
        inputs.iter().for_each(|&input| self.edge(input, vertex));
        self.logged[vertex as usize].joined = first..self.edges.len() as u32;
        self.end(vertex)
    }

    /// What a join comes after. Any other vertex has nothing here.
    pub fn joined(&self, vertex: u32) -> impl Iterator<Item = Point> + '_ {
        self.logged[vertex as usize].joined.clone().map(|at| self.edges[at as usize].from)
    }

    pub fn edge(&mut self, from: Point, to: u32) {
        let time = self.time(from);
        let last = &mut self.logged[to as usize].last_input;
        *last = time.max(*last);
        self.edges.push(Edge { from, to });
    }

    /// Notes that a piece waited for something that the log does not explain.
    pub fn unlogged_input(&mut self, vertex: u32) {
        self.logged[vertex as usize].has_unlogged_input = true;
    }

    pub fn end(&self, vertex: u32) -> Point {
        Point { vertex, offset: self.vertices[vertex as usize].duration }
    }

    /// When a point was reached in the log.
    pub fn time(&self, point: Point) -> Nanos {
        self.vertices[point.vertex as usize].start + Nanos(point.offset as i64)
    }

    /// When a vertex was ready in the log.
    pub fn ready(&self, vertex: u32) -> Nanos {
        self.logged[vertex as usize].ready
    }

    /// Gives each piece the delay and the wake-up time that it had in the log. Where two overlap on
    /// one processor, as kernels on a device do, the overlap counts for the first alone.
    fn measure_latencies(&mut self) {
        let mut order = Vec::from_iter(0..self.vertices.len() as u32);
        order.sort_by_key(|&at| self.vertices[at as usize].start);
        let mut free = vec![Nanos::MIN; self.processors.len()];
        for at in order {
            let (vertex, logged) = (&mut self.vertices[at as usize], &self.logged[at as usize]);
            let most = if logged.has_unlogged_input { MAX_UNEXPLAINED_DELAY } else { Nanos::MAX };
            vertex.delay = (logged.ready - logged.last_input).clamp(Nanos::ZERO, most).0 as f32;
            let mut since = logged.ready.max(logged.last_input);
            if vertex.resource != Vertex::NO_RESOURCE {
                let free = &mut free[logged.processor as usize];
                let span = Span::new(vertex.start, vertex.start + Nanos(vertex.duration as i64));
                vertex.duration = Span::new(span.start.max(*free), span.stop).len().0 as f32;
                since = since.max(*free);
                *free = span.stop.max(*free);
            }
            vertex.wake_up = Span::new(since, vertex.start).len().0 as f32;
        }
    }

    /// `results` are the ends of the program's tasks and copies, each with its logged time.
    pub fn finish(
        mut self,
        machine: &Machine,
        results: &[(Point, Nanos)],
        mean_task_time: Nanos,
    ) -> Graph {
        let Span { start, stop } = self.stretch.measured;
        let ends = [start, stop].map(|end| {
            let finished = results.iter().filter(|result| result.1 <= end);
            self.join(&Vec::from_iter(finished.map(|result| result.0))).vertex
        });
        self.measure_latencies();
        let Self { stretch, vertices, logged, mut edges, accounts, resources, .. } = self;
        edges.sort_unstable_by_key(|edge| edge.from.vertex);
        let mut first_edges = vec![0; vertices.len() + 1];
        edges.iter().for_each(|edge| first_edges[edge.from.vertex as usize + 1] += 1);
        (1..first_edges.len()).for_each(|at| first_edges[at] += first_edges[at - 1]);
        let (start, accounts) = (stretch.start, accounts.all);
        let mut graph = Graph {
            start,
            vertices,
            edges,
            first_edges,
            resources,
            ends,
            accounts,
            mean_task_time,
        };
        queues::merge(&mut graph, machine, logged.iter().map(|logged| logged.ready));
        graph
    }
}
