//! Where one node's wall time went: to which part of the work, and to which launch and line.
//!
//! Every moment goes to exactly one of them, so a line's cost is time that the run took, however
//! many processors shared it. docs/concepts.md lists the parts.

mod launches;
mod sweep;

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

pub use launches::LaunchCost;
use serde::{Deserialize, Serialize};

use self::launches::Gathered;
use super::thread::{OwnCode, Thread};

use crate::link::{LaunchIndex, LinkedNode, LocalNode, Origin, Program, Role};
use crate::model::{ItemId, Nanos, NodeId, OpId, Span, merge_spans};

/// A part of the wall time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    StartUp,
    WarmUp,
    Tasks,
    Copies,
    Runtime,
    OwnCode,
    Shutdown,
}

impl Part {
    pub const ALL: [Self; 7] = [
        Self::StartUp,
        Self::WarmUp,
        Self::Tasks,
        Self::Copies,
        Self::Runtime,
        Self::OwnCode,
        Self::Shutdown,
    ];

    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::StartUp => "start_up",
            Self::WarmUp => "warm_up",
            Self::Tasks => "tasks",
            Self::Copies => "copies",
            Self::Runtime => "runtime",
            Self::OwnCode => "own_code",
            Self::Shutdown => "shutdown",
        }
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

/// A wait of the program for all that it had issued.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    /// The last launch before it.
    pub launch: LaunchIndex,
    pub wait: Span,
    /// How long the machine stood idle around its end, until new work arrived.
    pub idle: Nanos,
}

/// One source line, or else one task, on one node.
#[derive(Debug, Default)]
pub struct Line {
    pub name: String,
    /// None if it is a task.
    pub origin: Option<Origin>,
    /// The positions of its launches, in order.
    pub launches: Vec<u32>,
    pub stalls: Vec<Stall>,
    /// The program's own code around it, each stretch with the part of it in which nothing ran.
    pub own: Vec<(OwnCode, Nanos)>,
    /// The running time of each of its tasks, without warm-up.
    pub task_times: Vec<Nanos>,
    /// The positions of its API calls in the thread.
    pub calls: Vec<u32>,
}

/// The costs on one node.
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
    /// Each task with warm-up, its launch, and that warm-up, in the order of their ids.
    pub warm_ups: Vec<(ItemId, u32, Span)>,
    /// The stretches in which the runtime loaded its own code for a first launch.
    cold_starts: Vec<Span>,
    /// How long ready meta tasks waited for a processor while no task ran.
    pub queued: Nanos,
}

/// A first launch that the runtime takes longer than this to start is loading the runtime's code.
const LONGEST_WARM_START: Nanos = Nanos::millis(10);
/// An import can take this long, even after a quick start-up.
const LONG_IMPORT: Nanos = Nanos::millis(500);

/// Sorts launches into lines. One with no line of its own, such as a read through NumPy, goes with
/// the one before.
fn lines(run: &LinkedNode, launches: &[LaunchCost]) -> (Vec<Line>, Vec<u32>) {
    let (mut lines, mut positions, mut previous) = (Vec::<Line>::new(), FxHashMap::default(), None);
    let place = |(launch, at): (&LaunchCost, u32)| {
        let operation = run.operations.get(launch.op);
        let inherits = matches!(launch.role, Some(Role::InlineMapping | Role::Attach));
        let origin =
            operation.and_then(|operation| operation.origin).or(previous.filter(|_| inherits));
        previous = origin.or(previous);
        let key = origin.map(|origin| origin.source).ok_or((
            launch.task,
            operation.and_then(|operation| operation.kind).filter(|_| launch.task.is_none()),
        ));
        let line = *positions.entry(key).or_insert_with(|| {
            let name = origin
                .map(|origin| run.strings[origin.source].into())
                .or_else(|| run.op_name(launch.op));
            let name = name
                .or(launch.task.map(|task| run.task_name(task, None)))
                .unwrap_or("(unknown)".into());
            lines.push(Line { name: name.into_owned(), origin, ..Line::default() });
            lines.len() as u32 - 1
        });
        lines[line as usize].launches.push(at);
        line
    };
    let line_of = launches.iter().zip(0..).map(place).collect();
    (lines, line_of)
}

/// How much of `spans` lies in `others`. Both are sorted and disjoint.
fn overlap(spans: &[Span], others: &[Span]) -> Nanos {
    let mut rest = others;
    let of_span = |span: &Span| {
        rest = &rest[rest.iter().take_while(|other| other.stop <= span.start).count()..];
        rest.iter()
            .take_while(|other| other.start < span.stop)
            .map(|other| other.clip(*span).len())
            .sum::<Nanos>()
    };
    spans.iter().map(of_span).sum()
}

/// From the program's first line to its last work, and its own code after that.
fn working_span(run: &LinkedNode, program: &Program, thread: &Thread, gathered: &Gathered) -> Span {
    let spans = || gathered.activities.iter().map(|activity| activity.span);
    let first_line = program.launches.iter().position(|launch| launch.source.is_some());
    let issued =
        first_line.and_then(|at| thread.issued.get(at)).copied().filter(|_| thread.item.is_some());
    let start = issued.or(spans().map(|span| span.start).min()).unwrap_or(run.profiled.stop);
    let at_end = thread.own.iter().filter(|own| Some(&own.span.start) >= thread.issued.last());
    let last_own = at_end.map(|own| own.span).max_by_key(|span| span.len());
    Span::new(start, spans().chain(last_own).map(|span| span.stop).max().unwrap_or(start))
        .clip(run.profiled)
}

impl NodeCosts {
    fn new(run: &LinkedNode, node: &LocalNode, program: &Program) -> Self {
        let mut gathered = Gathered::new(run, node, program);
        let thread = Thread::new(run, node, program, std::mem::take(&mut gathered.first_work));
        let span = working_span(run, program, &thread, &gathered);
        let Gathered { mut launches, mut activities, task_times, warm_ups, queued, .. } = gathered;
        activities.iter_mut().for_each(|activity| activity.span = activity.span.clip(span));
        let swept = sweep::sweep(&activities, span);
        for (activity, share) in activities.iter().zip(swept.shares) {
            launches[activity.launch as usize].busy += share;
        }
        let (mut lines, line_of) = lines(run, &launches);
        for (launch, time) in task_times {
            lines[line_of[launch as usize] as usize].task_times.push(time);
        }
        for (call, at) in
            thread.calls.iter().zip(0..).filter(|(call, _)| run.window.keeps(Some(call.span)))
        {
            lines[line_of[call.launch.0 as usize] as usize].calls.push(at);
        }
        let mut wall = swept.parts;
        wall[Part::StartUp] = span.start - run.profiled.start;
        wall[Part::Shutdown] = run.profiled.stop - span.stop;
        let mut costs = Self {
            node: node.id,
            thread,
            launches,
            lines,
            line_of,
            span,
            wall,
            warm_ups,
            cold_starts: Vec::new(),
            queued: Nanos::ZERO,
        };
        costs.cold_starts = costs.explain_idle(&swept.idle, run.is_legate);
        let mut excused = costs.cold_starts.clone();
        excused.extend(
            swept.busy.into_iter().chain([
                Span::new(Nanos(-1 << 61), span.start),
                Span::new(span.stop, Nanos(1 << 61)),
            ]),
        );
        merge_spans(&mut excused);
        costs.queued =
            queued.iter().map(|span| span.len()).sum::<Nanos>() - overlap(&queued, &excused);
        costs
    }

    /// Gives out the stretches in which nothing ran, and returns those that are warm-up. Only a
    /// program that `loads_lazily`, as Legate does, has that outside its tasks.
    fn explain_idle(&mut self, idle: &[(Span, Option<u32>)], loads_lazily: bool) -> Vec<Span> {
        let longest_import = self.longest_import();
        let Self { thread, launches, lines, line_of, wall, .. } = self;
        let line = |tick: LaunchIndex| line_of[tick.0 as usize] as usize;
        // A wait for room in the runtime's window ends while earlier launches are still under way.
        let is_stall = |(wait, tick): &&(Span, LaunchIndex)| {
            launches[tick.0 as usize].finished.is_none_or(|time| time <= wait.stop)
        };
        let stalls: Vec<_> = thread.waits.iter().filter(is_stall).copied().collect();
        let (mut own_idle, mut cold) = (vec![Nanos::ZERO; thread.own.len()], Vec::new());
        let (mut first_own, mut next_stall) = (0, 0);
        for &(span, next) in idle {
            first_own += thread.own[first_own..]
                .iter()
                .take_while(|own| own.span.stop <= span.start)
                .count();
            let mut rest = span.len();
            for (own, total) in thread.own[first_own..]
                .iter()
                .zip(&mut own_idle[first_own..])
                .take_while(|(own, _)| own.span.start < span.stop)
            {
                let part = own.span.clip(span).len();
                wall[if own.is_first_call { Part::WarmUp } else { Part::OwnCode }] += part;
                *total += if own.is_first_call { Nanos::ZERO } else { part };
                rest -= part;
            }
            next_stall +=
                stalls[next_stall..].iter().take_while(|stall| stall.0.stop <= span.stop).count();
            let stall = stalls[..next_stall].last().filter(|stall| stall.0.stop >= span.start);
            let next = next.map(|at| &mut launches[at as usize]);
            if loads_lazily
                && rest > LONGEST_WARM_START
                && next.as_ref().is_some_and(|next| next.warm_up > Nanos::ZERO)
            {
                wall[Part::WarmUp] += rest;
                cold.push(span);
                continue;
            }
            wall[Part::Runtime] += rest;
            match (stall, next) {
                (Some(&(wait, launch)), Some(_)) => {
                    lines[line(launch)].stalls.push(Stall { launch, wait, idle: rest })
                }
                (_, Some(next)) => next.awaited += rest,
                (_, None) => {}
            }
        }
        // The first result that is brought into Python loads the code for that.
        let first_read = stalls.first().map(|stall| stall.1).filter(|_| loads_lazily);
        for (own, idle) in thread.own.iter().zip(own_idle).filter(|&(_, idle)| idle > Nanos::ZERO) {
            if Some(own.launch) == first_read && idle < longest_import {
                wall[Part::OwnCode] -= idle;
                wall[Part::WarmUp] += idle;
            } else {
                lines[line(own.launch)].own.push((*own, idle));
            }
        }
        cold
    }

    /// When a first call was loading code, in a task, in the runtime or in the program's thread.
    pub fn first_calls(&self) -> Vec<Span> {
        let in_thread = self.thread.own.iter().filter(|own| own.is_first_call).map(|own| own.span);
        let in_tasks = self.warm_ups.iter().map(|cold| cold.2);
        let mut spans: Vec<_> =
            in_tasks.chain(in_thread).chain(self.cold_starts.iter().copied()).collect();
        merge_spans(&mut spans);
        spans.retain(|span| span.len() > LONGEST_WARM_START);
        spans
    }

    /// How long a late import may take. On a slow file system, start-up is slow too.
    pub fn longest_import(&self) -> Nanos {
        self.wall[Part::StartUp].max(LONG_IMPORT)
    }

    /// The line of a launch.
    pub fn line(&self, launch: u32) -> &Line {
        &self.lines[self.line_of[launch as usize] as usize]
    }

    /// A line's launches, each with its place.
    pub fn launches_of<'a>(
        &'a self,
        line: &'a Line,
    ) -> impl Iterator<Item = (LaunchIndex, &'a LaunchCost)> + Clone {
        line.launches.iter().map(|&at| (LaunchIndex(at), &self.launches[at as usize]))
    }

    /// The wall time that a line accounts for.
    pub fn cost(&self, line: &Line) -> Nanos {
        let own = line.own.iter().map(|own| own.1);
        self.launches_of(line)
            .map(|(_, launch)| launch.wall())
            .chain(line.stalls.iter().map(|stall| stall.idle))
            .chain(own)
            .sum()
    }

    /// The last word of the API call that issued a launch: `copy`.
    pub fn function<'a>(&self, run: &'a LinkedNode, tick: LaunchIndex) -> Option<&'a str> {
        Some(self.thread.call(tick)?.function(run))
    }

    /// The operation whose line the top-level task was on from `time`: that of its next launch.
    pub fn op_after(&self, time: Nanos) -> Option<OpId> {
        self.launches.get(self.thread.launch_after(time).0 as usize)?.op
    }
}

/// A node's costs, if it logged any work.
pub fn of(node: &LinkedNode) -> Option<&NodeCosts> {
    let has_work = !node.local.log.is_startup_only();
    node.cache.get(|| has_work.then(|| NodeCosts::new(node, &node.local, node.program()))).as_ref()
}
