//! Attributes one node's wall time to a [`Part`], and to a launch and a source line.
//!
//! Running times cannot be added up, since processors work side by side. So every moment is given
//! out exactly once, and a line's cost is time that the user waited. The steps are:
//!
//! 1. [`launches`] collects what ran for each launch.
//! 2. [`Thread`] works out what the program's own thread was doing meanwhile.
//! 3. [`sweep`] shares the moments in which something ran.
//! 4. [`idle`] gives out the gaps in which nothing ran.
//! 5. [`charges`] lists the result launch by launch, for the rules to give each part a cause.

pub mod charges;
mod idle;
mod launches;
mod sweep;
pub mod unprofiled;

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::launches::Gathered;
pub use self::launches::LaunchCost;
use self::sweep::Activity;
use super::thread::{OwnCode, Thread};
use crate::link::{LaunchIndex, LinkedNode, Origin, Program, Role};
use crate::model::{ItemId, Nanos, NodeId, OpId, Span, merge_spans, named, parameters};

parameters! {
    /// A launch is small if its tasks are shorter than this. cuPyNumeric's best practices give it as
    /// the length that hides the cost of a launch.
    min_large_task: Nanos = Nanos::millis(1),
    /// It takes about this long to make a launch. A shorter task is mostly its own fixed cost.
    launch_overhead: Nanos = Nanos(200_000),
    /// If Legate takes longer than this to start a task that has warm-up, it is loading its own
    /// code, and the idle time is warm-up too.
    max_warm_start: Nanos = Nanos::millis(10),
    /// A pause at the first read into Python is an import, and so warm-up, if it is shorter than
    /// this or than start-up.
    long_import: Nanos = Nanos::millis(500),
}

named! {
    /// A part of the wall time. docs/concepts.md describes each.
    Part {
        StartUp = "start_up",
        WarmUp = "warm_up",
        Tasks = "tasks",
        Copies = "copies",
        Runtime = "runtime",
        OwnCode = "own_code",
        Shutdown = "shutdown",
    }
}

/// How long each part lasted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WallTime([Nanos; Part::ALL.len()]);

impl Index<Part> for WallTime {
    type Output = Nanos;

    fn index(&self, part: Part) -> &Nanos {
        &self.0[part as usize]
    }
}

impl IndexMut<Part> for WallTime {
    fn index_mut(&mut self, part: Part) -> &mut Nanos {
        &mut self.0[part as usize]
    }
}

/// A wait in which the program let everything that it had issued finish.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    /// The last launch before it.
    pub launch: LaunchIndex,
    pub wait: Span,
    /// How long the machine stood idle around its end, until new work arrived.
    pub idle: Nanos,
}

/// The warm-up at the start of one task. `launch` is the position of the task's launch.
#[derive(Clone, Copy, Debug)]
pub struct TaskWarmUp {
    pub item: ItemId,
    pub launch: u32,
    pub span: Span,
}

/// The launches of one source line on one node. Those with no line are grouped by task instead.
#[derive(Debug, Default)]
pub struct Line {
    pub name: String,
    pub origin: Option<Origin>,
    /// The positions of its launches, in order.
    pub launches: Vec<u32>,
    pub stalls: Vec<Stall>,
    /// The program's own code next to it, where the node stood idle.
    pub own_code: Vec<OwnCode>,
    /// The running time of each of its tasks, without warm-up.
    pub task_times: Vec<Nanos>,
    /// The positions of its API calls in the thread.
    pub calls: Vec<u32>,
}

impl Line {
    /// How long the node stood idle during the program's own code next to this line.
    pub fn own_code_idle(&self) -> Nanos {
        self.own_code.iter().map(|code| code.idle).sum()
    }
}

#[derive(Debug)]
pub struct NodeCosts {
    pub node: NodeId,
    pub thread: Thread,
    pub launches: Vec<LaunchCost>,
    pub lines: Vec<Line>,
    /// For each launch, the position of its line.
    line_of: Vec<u32>,
    /// From the program's first launch to the end of its work.
    pub span: Span,
    pub wall: WallTime,
    /// How long a late import may take. On a slow file system, the runtime's start-up is slow too.
    pub longest_import: Nanos,
    /// These are sorted by item.
    pub warm_ups: Vec<TaskWarmUp>,
    /// The gaps in which the runtime loaded its own code for a first launch.
    pub cold_starts: Vec<Span>,
    /// The gaps in which no task or copy ran, in order.
    pub gaps: Vec<Span>,
    /// The spans in which some task ran, in order.
    pub task_spans: Vec<Span>,
}

/// Groups launches into lines, and gives the position of each launch's line. A mapping or an
/// attachment with no line of its own, such as a read through NumPy, goes with the launch before.
fn group_by_line(node: &LinkedNode, launches: &[LaunchCost]) -> (Vec<Line>, Vec<u32>) {
    let (mut lines, mut positions, mut previous) = (Vec::<Line>::new(), FxHashMap::default(), None);
    let line_of = |(launch, at): (&LaunchCost, u32)| {
        let operation = node.operations.get(launch.op);
        let inherits = matches!(launch.role, Some(Role::InlineMapping | Role::Attach));
        let origin = operation.and_then(|one| one.origin).or(previous.filter(|_| inherits));
        previous = origin.or(previous);
        let kind = operation.and_then(|one| one.kind).filter(|_| launch.task.is_none());
        let key = origin.map(|origin| origin.source).ok_or((launch.task, kind));
        let line = *positions.entry(key).or_insert_with(|| {
            let name = origin
                .map(|origin| node.strings[origin.source].into())
                .or_else(|| node.op_name(launch.op))
                .or(launch.task.map(|task| node.task_name(task, None)))
                .unwrap_or("(unknown)".into());
            lines.push(Line { name: name.into_owned(), origin, ..Line::default() });
            lines.len() as u32 - 1
        });
        lines[line as usize].launches.push(at);
        line
    };
    let line_of = launches.iter().zip(0..).map(line_of).collect();
    (lines, line_of)
}

/// The time between start-up and shutdown. It begins with the first launch that has a line. It ends
/// with the last task or copy, or with the longest piece of own code after the last launch.
fn program_span(node: &LinkedNode, program: &Program, thread: &Thread, ran: &[Activity]) -> Span {
    let spans = || ran.iter().map(|activity| activity.span);
    let first_line = program.launches.iter().position(|launch| launch.source.is_some());
    let issued = thread.item.and(first_line).and_then(|at| thread.issued.get(at).copied());
    let start = issued.or(spans().map(|span| span.start).min()).unwrap_or(node.profiled.stop);
    let own_code = thread.own_code.iter().map(|code| code.span);
    let at_end = own_code.filter(|span| Some(&span.start) >= thread.issued.last());
    let stop = spans().chain(at_end.max_by_key(|span| span.len())).map(|span| span.stop).max();
    Span::new(start, stop.unwrap_or(start)).clip(node.profiled)
}

impl NodeCosts {
    fn new(node: &LinkedNode) -> Self {
        let program = node.program();
        let Gathered { mut launches, first_work, mut activities, task_times, warm_ups, .. } =
            Gathered::new(node, program);
        let thread = Thread::new(node, program, first_work, &launches);
        let span = program_span(node, program, &thread, &activities);

        activities.iter_mut().for_each(|activity| activity.span = activity.span.clip(span));
        let swept = sweep::sweep(&activities, span);
        for (activity, share) in activities.iter().zip(swept.shares) {
            let launch = &mut launches[activity.launch as usize];
            launch.busy += share;
            launch.copying += if activity.part == Part::Copies { share } else { Nanos::ZERO };
        }
        let mut wall = swept.parts;
        wall[Part::StartUp] = span.start - node.wall.start;
        wall[Part::Shutdown] = node.wall.stop - span.stop;

        let (mut lines, line_of) = group_by_line(node, &launches);
        for (launch, time) in task_times {
            lines[line_of[launch as usize] as usize].task_times.push(time);
        }
        for (call, at) in thread.calls.iter().zip(0..) {
            if node.window.keeps(Some(call.span)) {
                lines[line_of[call.launch.0 as usize] as usize].calls.push(at);
            }
        }
        let mut costs = Self {
            node: node.local.id,
            thread,
            launches,
            lines,
            line_of,
            span,
            wall,
            longest_import: (span.start - node.profiled.start).max(PARAMETERS.long_import),
            warm_ups,
            cold_starts: Vec::new(),
            gaps: swept.idle.iter().map(|&(gap, _)| gap).collect(),
            task_spans: swept.busy,
        };
        costs.attribute_idle(&swept.idle, node.is_legate);
        costs
    }

    /// When a first call was loading code, in a task, in the runtime or in the program's thread.
    pub fn first_calls(&self) -> Vec<Span> {
        let mut spans = self.cold_starts.clone();
        spans.extend(self.warm_ups.iter().map(|warm_up| warm_up.span));
        let own_code = self.thread.own_code.iter();
        // Legate loads its own code while it prepares its first task, if the program waits for that.
        let first = self.warm_ups.iter().map(|warm_up| warm_up.span.start).min();
        let before = Span::new(self.span.start, first.unwrap_or(self.span.start));
        let in_python: Nanos = own_code.clone().map(|code| code.span.clip(before).len()).sum();
        let is_first = self.task_spans.first().is_some_and(|task| task.start >= before.stop);
        spans.extend(Some(before).filter(|_| is_first && in_python < before.len() / 2));
        spans.extend(own_code.filter(|code| code.is_first_call).map(|code| code.span));
        merge_spans(&mut spans);
        spans.retain(|span| span.len() > PARAMETERS.max_warm_start);
        spans
    }

    /// The position of a launch's line.
    pub fn line_position(&self, launch: LaunchIndex) -> usize {
        self.line_of[launch.0 as usize] as usize
    }

    /// The line of a launch.
    pub fn line(&self, launch: u32) -> &Line {
        &self.lines[self.line_of[launch as usize] as usize]
    }

    fn line_mut(&mut self, launch: u32) -> &mut Line {
        &mut self.lines[self.line_of[launch as usize] as usize]
    }

    pub fn launches_of<'a>(
        &'a self,
        line: &'a Line,
    ) -> impl Iterator<Item = (LaunchIndex, &'a LaunchCost)> + Clone {
        line.launches.iter().map(|&at| (LaunchIndex(at), &self.launches[at as usize]))
    }

    /// The wall time that a line accounts for.
    pub fn cost(&self, line: &Line) -> Nanos {
        let launches = self.launches_of(line).map(|(_, launch)| launch.wall());
        let stalls = line.stalls.iter().map(|stall| stall.idle);
        launches.chain(stalls).sum::<Nanos>() + line.own_code_idle()
    }

    /// The operation whose line the top-level task was on from `time`: that of its next launch.
    pub fn op_after(&self, time: Nanos) -> Option<OpId> {
        self.launches.get(self.thread.launch_after(time).0 as usize)?.op
    }
}

/// A node's costs, if it logged any work.
pub fn of(node: &LinkedNode) -> Option<&NodeCosts> {
    let has_work = !node.local.log.is_startup_only();
    node.cache.get(|| has_work.then(|| NodeCosts::new(node))).as_ref()
}
