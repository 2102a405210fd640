//! Adds the dependences that held in the run, but that Legion did not log.
//!
//! - A launch reaches its tasks through the runtime's queues, and a meta task that empties a queue
//!   names only the first to add to it as its creator. So each launch is tied to its first mapper
//!   call, and that call to its tasks and copies.
//! - Legion leaves out a precondition that has already fired. If the program waits in each step, no
//!   task names the step before, and without the waits all steps would run at once. So a task or
//!   copy is tied to the finished ones that used the same data, unless both only read or reduce it.
//! - A future that is already there is left out too, and no record says who reads one. But all points
//!   of a launch get the same futures. So what every early point waited for, the late ones need too.
//!
//! An edge is added only where the logged times agree with it, so none can close a cycle.

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Builder, Point};
use super::pieces::Pieces;
use crate::analysis::time::costs;
use crate::link::{Access, AllNodes, BoundingBox, LinkedNode, bounding_boxes};
use crate::model::{EventId, ItemId, Nanos, OpId};
use crate::storage::records::CallKind;

/// How many earlier uses of a field are searched for those that a use must follow.
const MAX_USES_SEARCHED: usize = 256;
/// How many vertices of a point's precondition are searched for the results that it waits for.
const MAX_JOINED_SEARCHED: usize = 64;

pub fn add(
    nodes: &AllNodes,
    pieces: &Pieces,
    preconditions: &FxHashMap<ItemId, Point>,
    builder: &mut Builder,
) {
    let linked = nodes.nodes();
    linked.iter().for_each(|node| tie_launches(nodes, node, pieces, builder));
    let results = FxHashSet::from_iter(pieces.results.iter().map(|result| result.0.vertex));
    for node in &linked {
        for points in points_by_launch(nodes, node, pieces, preconditions) {
            tie_late_points(&points, &results, builder);
        }
    }
    let boxes = bounding_boxes(linked.iter().map(|node| &node.local.log));
    let mut uses = Vec::new();
    for node in linked {
        node.each_use(|used| {
            let mut logged = || {
                let (vertex, finish) = pieces.first(used.item).zip(pieces.finish(used.item))?;
                uses.push(DataUse {
                    data: (node.instances.all[used.instance].uid()?, used.field),
                    points: used.points.and_then(|space| boxes.get(&space)),
                    access: used.access,
                    launch: launch_of(node, used.op).filter(|_| used.by_task),
                    created: nodes
                        .clocks
                        .aligned(node.local.id, node.item(used.item)?.times().create?),
                    vertex,
                    finish,
                });
                Some(())
            };
            logged();
        });
    }
    tie_uses(uses, builder);
}

fn launch_of(node: &LinkedNode, op: Option<OpId>) -> Option<OpId> {
    node.operations.get(op).map(|operation| operation.launch.unwrap_or(operation.id))
}

fn edge_if_in_order(builder: &mut Builder, from: Point, to: u32) {
    if from.vertex != to && builder.time(from) < builder.ready(to) {
        builder.edge(from, to);
    }
}

fn tie_launches(nodes: &AllNodes, node: &LinkedNode, pieces: &Pieces, builder: &mut Builder) {
    let aligned = |time| nodes.clocks.aligned(node.local.id, time);
    let issue = |builder: &Builder, launch| {
        let thread = &costs::of(node)?.thread;
        let index = node.program().index_of(node, Some(launch))?;
        pieces.at(builder, thread.item?, aligned(*thread.issued.get(index.0 as usize)?))
    };
    let mut first_calls = FxHashMap::default();
    for call in node.local.calls().filter(|call| call.kind == CallKind::Mapper) {
        if let Some((launch, call)) = launch_of(node, call.op).zip(call.span.zip(call.caller)) {
            let first = first_calls.entry(launch).or_insert(call);
            *first = call.min(*first);
        }
    }
    let mut mapped = FxHashMap::default();
    for (launch, (span, caller)) in first_calls {
        let Some(call) = pieces.at(builder, caller, aligned(span.start)) else { continue };
        if let Some(issued) = issue(builder, launch) {
            edge_if_in_order(builder, issued, call.vertex);
        }
        mapped.insert(launch, call);
    }
    let tasks = node.local.tasks().map(|task| (task.id, task.op));
    for (item, op) in tasks.chain(node.local.transfers().map(|copy| (copy.id, copy.row.op_id))) {
        let Some(vertex) = pieces.first(item) else { continue };
        let Some(launch) = launch_of(node, op) else { continue };
        for from in issue(builder, launch).into_iter().chain(mapped.get(&launch).copied()) {
            edge_if_in_order(builder, from, vertex);
        }
    }
}

/// One task of an index launch.
struct PointTask {
    vertex: u32,
    created: Nanos,
    precondition: Option<Point>,
}

fn points_by_launch(
    nodes: &AllNodes,
    node: &LinkedNode,
    pieces: &Pieces,
    preconditions: &FxHashMap<ItemId, Point>,
) -> Vec<Vec<PointTask>> {
    let mut launches = FxHashMap::<_, Vec<_>>::default();
    for task in node.local.tasks() {
        let launch = node.operations.get(task.op).and_then(|operation| operation.launch);
        if let Some(((launch, vertex), created)) =
            launch.zip(pieces.first(task.id)).zip(task.times.create)
        {
            let created = nodes.clocks.aligned(task.node, created);
            let precondition = preconditions.get(&task.id).copied();
            launches.entry(launch).or_default().push(PointTask { vertex, created, precondition });
        }
    }
    launches.into_values().collect()
}

/// Ties the points of one launch to each of `results` that the points created before it all name.
fn tie_late_points(points: &[PointTask], results: &FxHashSet<u32>, builder: &mut Builder) {
    let mut waiters = FxHashMap::<u32, usize>::default();
    for point in points {
        let mut found = Vec::from_iter(point.precondition);
        for at in 0..MAX_JOINED_SEARCHED {
            let Some(&Point { vertex, .. }) = found.get(at) else { break };
            if !results.contains(&vertex) {
                found.extend(builder.joined(vertex).take(MAX_JOINED_SEARCHED));
            }
        }
        let is_awaited =
            |it: &&Point| results.contains(&it.vertex) && builder.time(**it) > point.created;
        let awaited = FxHashSet::from_iter(found.iter().filter(is_awaited).map(|it| it.vertex));
        awaited.into_iter().for_each(|vertex| *waiters.entry(vertex).or_default() += 1);
    }
    // One point alone may wait for its own data.
    for (vertex, count) in waiters.into_iter().filter(|&(_, count)| count > 1) {
        let (result, finished) = (builder.end(vertex), builder.time(builder.end(vertex)));
        let late = points.iter().filter(|point| point.created >= finished);
        if count + late.clone().count() == points.len() {
            late.for_each(|point| edge_if_in_order(builder, result, point.vertex));
        }
    }
}

/// One use of a field of an instance.
struct DataUse<'a> {
    /// The instance and the field.
    data: (EventId, u32),
    /// The box around the points that it uses, which is logged from format 1011 on.
    points: Option<&'a BoundingBox>,
    access: Access,
    /// For a task, its launch. The points of one launch never depend on each other.
    launch: Option<OpId>,
    created: Nanos,
    vertex: u32,
    finish: Point,
}

impl DataUse<'_> {
    /// Before format 1011 a task's privilege is not logged, so it may write.
    fn may_write(&self) -> bool {
        !matches!(self.access, Access::Read | Access::Reduce)
    }

    fn is_sibling_of(&self, other: &Self) -> bool {
        self.vertex == other.vertex || self.launch.is_some() && self.launch == other.launch
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        (self.may_write() || self.access != other.access)
            && !self.is_sibling_of(other)
            && self.on_each_side(other, |own, other| own.0 <= other.1 && other.0 <= own.1)
    }

    /// Whether whatever follows this use thereby follows `other` too.
    fn overwrites(&self, other: &Self) -> bool {
        self.may_write()
            && !self.is_sibling_of(other)
            && self.on_each_side(other, |own, other| own.0 <= other.0 && other.1 <= own.1)
    }

    /// Whether `holds` of the two boxes in every dimension. An unknown box is the whole instance.
    fn on_each_side(&self, other: &Self, holds: fn((i64, i64), (i64, i64)) -> bool) -> bool {
        let both = self.points.zip(other.points);
        both.is_none_or(|(own, other)| {
            own.iter().zip(other).all(|(&own, &other)| holds(own, other))
        })
    }
}

fn tie_uses(mut uses: Vec<DataUse>, builder: &mut Builder) {
    uses.sort_unstable_by_key(|used| (used.data, builder.vertices()[used.vertex as usize].start));
    let (mut tied, mut writers) = (FxHashSet::default(), Vec::<&DataUse>::new());
    for field in uses.chunk_by(|a, b| a.data == b.data) {
        for (at, later) in field.iter().enumerate() {
            writers.clear();
            let earlier = field[..at].iter().rev().take(MAX_USES_SEARCHED);
            for earlier in earlier.filter(|earlier| later.conflicts_with(earlier)) {
                match writers.iter().find(|writer| writer.overwrites(earlier)) {
                    Some(writer) if writer.overwrites(later) => break,
                    Some(_) => continue,
                    None => writers.extend(earlier.may_write().then_some(earlier)),
                }
                // What was still running when `later` was created is among its logged preconditions.
                let is_left_out = builder.time(earlier.finish) <= later.created;
                if is_left_out && tied.insert((earlier.vertex, later.vertex)) {
                    edge_if_in_order(builder, earlier.finish, later.vertex);
                }
            }
        }
    }
}
