//! One node's steps: which launches each has, and when it ran.
//!
//! The program runs ahead of its tasks, so a step is timed by its tasks and not by when it was
//! issued. It lasts until its usual launches have finished and the next step has begun to run. So a
//! checkpoint that holds the next step up counts in the step that issued it, and one that runs
//! beside later steps counts in none.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::loops::{self, Loop, Name, Sequence};
use crate::legate::names::{TaskKind, task_kind};
use crate::link::{Launch, LaunchIndex, LinkedNode, Program, Role};
use crate::model::{Nanos, OpId, Span};
use crate::storage::records::TransferKind;

/// The steps of one node's program, in the whole log, whatever the window.
#[derive(Debug)]
pub struct NodeSteps {
    /// The first launch of each step, and then the launch after the last step.
    starts: Vec<LaunchIndex>,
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
        let program = node.program();
        let ran = when_launches_ran(node, program);
        let indexes = own_launches(node, program);
        let sequence = sequence(node, program, &indexes, &ran);
        let found = loops::main_loop(&sequence)?;
        let ran: Vec<_> = indexes.iter().map(|index| ran[index.0 as usize]).collect();
        let after = |edge: usize| edge.checked_sub(1).map_or(indexes[0], |at| indexes[at].next());
        let mut starts: Vec<_> = found.edges.iter().map(|&edge| after(edge)).collect();
        starts[0] = indexes[found.edges[0]];
        Some(Self { starts, edges: time_edges(&sequence, &found, &ran)? })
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

/// The launches whose order is the program's. Those of other tasks interleave with them by chance,
/// and Legate puts a fill off until its array is used.
fn own_launches(node: &LinkedNode, program: &Program) -> Vec<LaunchIndex> {
    let parent = |op: Option<OpId>| node.operations.get(op).and_then(|operation| operation.parent);
    let is_own = |launch: &Launch| match program.main {
        _ if launch.role == Role::Fill && node.is_legate => false,
        Some(main) => parent(Some(launch.op)) == Some(main),
        None => parent(parent(Some(launch.op))).is_none(),
    };
    let launches = (0..).map(LaunchIndex).zip(&program.launches);
    launches.filter(|(_, launch)| is_own(launch)).map(|(index, _)| index).collect()
}

fn sequence(
    node: &LinkedNode,
    program: &Program,
    indexes: &[LaunchIndex],
    ran: &[Option<Span>],
) -> Sequence {
    let is_cut = program.main.is_some() && node.execution(program.main).is_none();
    let mut sequence = Sequence { is_cut, ..Sequence::default() };
    let (mut names, mut lines) = (FxHashMap::default(), FxHashMap::default());
    let mut finished = ran.iter().flatten().map(|span| span.start).min().unwrap_or_default();
    for &index in indexes {
        let launch = program.launch(index);
        let name = *names.entry((launch.role, launch.task, launch.source)).or_insert_with(|| {
            let count = lines.len() as u32;
            let line = launch.source.map(|source| *lines.entry(source).or_insert(count));
            let kind = launch.task.and_then(|task| task_kind(node, task));
            let is_read = launch.role == Role::InlineMapping || kind == Some(TaskKind::Scalar);
            sequence.names.push(Name { line, is_read });
            sequence.names.len() as u32 - 1
        });
        let stop = ran[index.0 as usize].map_or(finished, |span| span.stop.max(finished));
        sequence.launches.push(name);
        sequence.times.push(stop - finished);
        finished = stop;
    }
    sequence
}

/// When each turn of a loop began, and then when the last one ended.
fn time_edges(sequence: &Sequence, found: &Loop, ran: &[Option<Span>]) -> Option<Vec<Nanos>> {
    let usual_work = |turn: &[usize]| {
        let usual = (turn[0]..turn[1]).filter(|&at| found.is_usual[sequence.launches[at] as usize]);
        usual.filter_map(|at| ran[at]).reduce(Span::hull)
    };
    let turns: Vec<_> = found.edges.windows(2).map(usual_work).collect();
    let first = turns.iter().flatten().next()?;
    let stop_of = |launches: Range<usize>| ran[launches].iter().flatten().map(|s| s.stop).max();
    let set_up = stop_of(0..found.edges[0]).unwrap_or(first.start);
    let mut edge = set_up.clamp(first.start, first.stop);
    let mut edges = vec![edge];
    for (at, turn) in turns.iter().enumerate() {
        let next = match turns.get(at + 1) {
            Some(next) => next.map(|span| span.start),
            None => stop_of(found.edges[at]..found.edges[at + 1]),
        };
        edge = edge.max(turn.map(|span| span.stop).max(next).unwrap_or(edge));
        edges.push(edge);
    }
    Some(edges)
}

/// A node's steps, if its program has a loop.
pub fn of(node: &LinkedNode) -> Option<&NodeSteps> {
    node.cache.get(|| NodeSteps::new(node)).as_ref()
}
