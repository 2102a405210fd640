//! One node's steps: which launches each has, and when it ran.
//!
//! The program runs ahead of its tasks, so a step is timed by its tasks and not by when it was
//! issued. It lasts until its usual launches have finished and the next step has begun to run. So a
//! checkpoint that holds the next step up counts in the step that issued it, and one that runs
//! beside later steps counts in none.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::loops::{self, Loop, Sequence};
use super::recorded::Positions;
use super::{names, ranges};
use crate::analysis::time::costs;
use crate::link::{LaunchIndex, LinkedNode, Program};
use crate::model::{Nanos, Span};
use crate::storage::records::TransferKind;

/// The steps of one node's program, in the whole log, whatever the window.
#[derive(Debug)]
pub struct NodeSteps {
    /// The first launch of each step, and then the launch after the last step.
    pub starts: Vec<LaunchIndex>,
    /// When each step began, and then when the last one ended.
    pub edges: Vec<Nanos>,
}

impl NodeSteps {
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The step that issued a launch. Set-up and what follows the loop have none.
    pub fn step_of(&self, launch: LaunchIndex) -> Option<usize> {
        let step = self.starts.partition_point(|&start| start <= launch).checked_sub(1)?;
        (step < self.count()).then_some(step)
    }

    /// The positions in the program of the launches of some steps.
    pub fn launches(&self, steps: Range<usize>) -> Range<usize> {
        let start = |step: usize| self.starts[step.min(self.count())].0 as usize;
        start(steps.start)..start(steps.end)
    }

    /// When a step ran on this node.
    pub fn span(&self, step: usize) -> Span {
        Span::new(self.edges[step], self.edges[step + 1])
    }

    fn new(node: &LinkedNode) -> Option<Self> {
        let (ran, indexes) = (when_launches_ran(node, node.program()), names::own_launches(node));
        let ran: Vec<_> = indexes.iter().map(|index| ran[index.0 as usize]).collect();
        let (sequence, found) = find_loop(node, &indexes, &ran)?;
        let after = |edge: usize| edge.checked_sub(1).map_or(indexes[0], |at| indexes[at].next());
        let mut starts: Vec<_> = found.edges.iter().map(|&edge| after(edge)).collect();
        starts[0] = indexes[found.edges[0]];
        let mut edges = time_edges(&sequence, &found, &ran)?;
        let next = ran[found.extent().end..].iter().flatten().map(|span| span.start).min();
        extend_over_own_code(node, &mut edges, next.unwrap_or(Nanos::MAX));
        Some(Self { starts, edges })
    }
}

/// For each launch, from the start of its first task or copy to the end of its last.
fn when_launches_ran(node: &LinkedNode, program: &Program) -> Vec<Option<Span>> {
    let mut ran = vec![None::<Span>; program.launches.len()];
    let tasks = node.local.tasks().map(|task| (task.op, task.extent()));
    let copies = node.local.transfers().filter(|one| one.kind != TransferKind::Partition);
    // The copies of one operation come in a row, so the last lookup is kept.
    let mut last = (None, None);
    for (op, span) in tasks.chain(copies.map(|copy| (copy.row.op_id, copy.times.span))) {
        if op != last.0 {
            last = (op, program.index_of(node, op));
        }
        if let Some((index, span)) = last.1.zip(span) {
            let known = &mut ran[index.0 as usize];
            *known = Some(known.map_or(span, |known| known.hull(span)));
        }
    }
    ran
}

/// The loop that the program has marked, or else the one that was recorded or that its launches show.
fn find_loop(
    node: &LinkedNode,
    indexes: &[LaunchIndex],
    ran: &[Option<Span>],
) -> Option<(Sequence, Loop)> {
    let mut sequence = names::sequence(node, indexes, ran, |_| None);
    let positions = Positions::new(node, indexes);
    let mut found = match &positions {
        Some(positions) => positions.main_loop(&sequence),
        None => loops::main_loop(&sequence),
    };
    // In `u = 0.5 * (a + b)` both launches run one task, and only their functions differ.
    let is_one_name = positions.is_none()
        && found.as_ref().is_some_and(|found| found.usual(&sequence).count() == 1);
    if let Some(costs) = is_one_name.then(|| costs::of(node)).flatten() {
        sequence =
            names::sequence(node, indexes, ran, |index| Some(costs.thread.call(index)?.name));
        found = loops::main_loop(&sequence);
    }
    // Before 26.01 a log only bounds when each launch was issued, so an equal loop has better edges.
    let marked = ranges::edges(node, indexes).map(|edges| Loop::with_edges(&sequence, edges));
    let is_unmarked =
        |marked: &Loop| found.as_ref().is_none_or(|one| one.turns() != marked.turns());
    let found = marked.filter(is_unmarked).or(found)?;
    Some((sequence, found))
}

/// When each turn of a loop began, and then when the last one ended.
fn time_edges(sequence: &Sequence, found: &Loop, ran: &[Option<Span>]) -> Option<Vec<Nanos>> {
    let usual_work = |turn: &[usize]| {
        let is_usual = |&at: &usize| found.is_usual[sequence.launches[at] as usize];
        let hull = |spans: &mut dyn Iterator<Item = usize>| {
            spans.filter_map(|at| ran[at]).reduce(Span::hull)
        };
        hull(&mut (turn[0]..turn[1]).filter(is_usual)).or(hull(&mut (turn[0]..turn[1])))
    };
    let turns: Vec<_> = found.edges.windows(2).map(usual_work).collect();
    let first = turns.iter().flatten().next()?;
    let set_up = ran[..found.edges[0]].iter().flatten().map(|span| span.stop).max();
    let mut edge = set_up.unwrap_or(first.start).clamp(first.start, first.stop);
    let mut edges = vec![edge];
    for pair in turns.windows(2) {
        let (stop, next) = (pair[0].map(|span| span.stop), pair[1].map(|span| span.start));
        edge = edge.max(stop.max(next).unwrap_or(edge));
        edges.push(edge);
    }

    // What follows the loop can get a processor before a last task that nothing waits for.
    let last = &ran[found.edges[found.turns() - 1]..found.extent().end];
    let after = ran[found.extent().end..].iter().flatten().map(|span| span.start).min();
    let is_in_time = |span: &&Span| after.is_none_or(|after| span.start <= after);
    let stop = last.iter().flatten().filter(is_in_time).map(|span| span.stop).max();
    let stop =
        stop.filter(|&stop| stop > edge).or(last.iter().flatten().map(|span| span.stop).max());
    edges.push(edge.max(stop.unwrap_or(edge)));
    Some(edges)
}

/// Own code after the last launch may belong to the last step, or follow the loop. In a recording it
/// belongs to the step while it is on lines that earlier steps came back to, until the `next` work starts.
fn extend_over_own_code(node: &LinkedNode, edges: &mut [Nanos], next: Nanos) {
    let [_, second, .., last_start, end] = edges else { return };
    let visits = node.line_samples.of(node.local.id);
    let earlier = visits.touching(Span::new(*second, *last_start));
    // The program runs ahead, and may have left the loop while those steps ran. It comes back only to
    // lines of the loop.
    let (mut seen, mut in_loop) = (FxHashSet::default(), FxHashSet::default());
    for stay in earlier.chunk_by(|a, b| a.origin.stack == b.origin.stack) {
        in_loop.extend(seen.replace(stay[0].origin.stack));
    }
    let later = visits.touching(Span::new(*end, next)).iter();
    if let Some(last) = later.take_while(|visit| in_loop.contains(&visit.origin.stack)).last() {
        *end = last.span.stop.min(next).max(*end);
    }
}

/// A node's steps, if its program has a loop.
pub fn of(node: &LinkedNode) -> Option<&NodeSteps> {
    node.cache.get(|| NodeSteps::new(node)).as_ref()
}
