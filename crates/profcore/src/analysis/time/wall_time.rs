//! The `wall_time` table, and what the rules about the run need of each node's [`NodeCosts`].

use serde::{Deserialize, Serialize};

use super::costs::{NodeCosts, Part, WallTime};
use super::start_up::{self, EarlyTime};
use super::thread::OwnCode;
use super::work_span::{TaskLoad, WorkSpan};
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{LinkedNode, Processor};
use crate::model::{Nanos, NodeId, Span, Window, merge_spans};
use crate::table::{Built, Table};

pub const WALL_TIME: TableKind =
    TableKind::whole("wall_time", "A part of the run's wall time. They add up to it.", table);

/// Where one node's wall time went.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeTime {
    pub node: NodeId,
    pub parts: WallTime,
    /// The same inside the [`WorkSpan`].
    pub in_work: WallTime,
    /// The running times of its tasks inside the [`WorkSpan`], added up.
    pub task_time_in_work: Nanos,
    /// From the program's first launch to the end of its work.
    pub span: Span,
    /// What it did before that.
    pub start_up: Vec<EarlyTime>,
    /// When first calls were loading code.
    pub first_calls: Vec<Span>,
    /// The share of the work in which tasks and copies ran that went to launches on GPUs.
    pub on_gpus: Nanos,
    /// The same for launches on other processors.
    pub off_gpus: Nanos,
}

/// How much of `spans`, which are in order and disjoint, lies in `bounds`.
pub fn inside(spans: &[Span], bounds: Span) -> Nanos {
    let from = &spans[spans.partition_point(|span| span.stop <= bounds.start)..];
    from.iter()
        .take_while(|span| span.start < bounds.stop)
        .map(|span| span.clip(bounds).len())
        .sum()
}

/// The parts of a node's wall time that lie in `work`. They add up to it.
fn parts_in(costs: &NodeCosts, work: Span) -> WallTime {
    let (mut parts, active) = (WallTime::default(), work.clip(costs.span));
    parts[Part::StartUp] = Span::new(work.start, costs.span.start).clip(work).len();
    parts[Part::Shutdown] = work.len() - active.len() - parts[Part::StartUp];

    let mut warm_tasks: Vec<_> = costs.warm_ups.iter().map(|warm_up| warm_up.span).collect();
    merge_spans(&mut warm_tasks);
    let [in_tasks, warm_in_tasks, idle, cold] =
        [&costs.task_spans, &warm_tasks, &costs.gaps, &costs.cold_starts]
            .map(|all| inside(all, active));
    parts[Part::Tasks] = in_tasks - warm_in_tasks;
    parts[Part::Copies] = active.len() - in_tasks - idle;

    // The own code that no line has is warm-up, and cuPyNumeric's Python is the runtime's.
    let idle_in = |code: &OwnCode| inside(&costs.gaps, code.span.clip(active));
    let all_code: Nanos = costs.thread.own_code.iter().map(idle_in).sum();
    let in_cold =
        costs.thread.own_code.iter().map(|code| inside(&costs.cold_starts, code.span.clip(active)));
    let warm_in_runtime = cold - in_cold.sum();
    parts[Part::WarmUp] = warm_in_tasks + warm_in_runtime + all_code;
    parts[Part::Runtime] = idle - all_code - warm_in_runtime;
    for code in costs.lines.iter().flat_map(|line| &line.own_code) {
        let time = idle_in(code);
        parts[Part::WarmUp] -= time;
        parts[if code.is_library { Part::Runtime } else { Part::OwnCode }] += time;
    }
    parts
}

impl NodeTime {
    pub fn new(node: &LinkedNode, costs: &NodeCosts, work_span: Option<WorkSpan>) -> Self {
        let work = work_span.map(|work_span| work_span.span).unwrap_or_default();
        let (mut on_gpus, mut off_gpus) = (Nanos::ZERO, Nanos::ZERO);
        let is_in_work = |time: Nanos| work.start < time && time <= work.stop;
        let launches =
            costs.launches.iter().filter(|launch| launch.finished.is_some_and(is_in_work));
        for launch in launches.filter(|launch| launch.points > 0) {
            let is_on_gpu = node.machine.processor(launch.processor).is_some_and(Processor::is_gpu);
            *(if is_on_gpu { &mut on_gpus } else { &mut off_gpus }) += launch.busy;
        }
        Self {
            node: costs.node,
            parts: costs.wall,
            in_work: parts_in(costs, work),
            task_time_in_work: TaskLoad::in_window(node, Window { span: work, trimmed: true }).time,
            span: costs.span,
            start_up: start_up::of_node(node, costs),
            first_calls: costs.first_calls(),
            on_gpus,
            off_gpus,
        }
    }
}

/// The mean of `time` over the nodes.
pub fn mean(nodes: &[NodeTime], time: impl Fn(&NodeTime) -> Nanos) -> Nanos {
    nodes.iter().map(time).sum::<Nanos>() / nodes.len().max(1) as i64
}

fn table(profile: &Profile) -> Built {
    let (wall, not_profiled) = (profile.run.wall.len(), profile.run.not_profiled.len());
    let row = |part| (Some(part), mean(&profile.node_times, |node| node.parts[part]));
    let mut rows = Vec::from(Part::ALL.map(row));
    // Averaging rounds each part down by less than 1 ns. A larger difference would be a bug, and
    // is left for the tests to see.
    let rounding = wall - rows.iter().map(|row| row.1).sum();
    rows[Part::Runtime as usize].1 += rounding.clamp(Nanos::ZERO, Nanos(Part::ALL.len() as i64));
    rows.extend((not_profiled > Nanos::ZERO).then_some((None, not_profiled)));
    let steps =
        profile.work_span.and_then(|work_span| work_span.steps.and(Some(work_span.span.len())));
    let in_work = |part| mean(&profile.node_times, |node| node.in_work[part]);
    let in_steps = |part: Option<Part>| steps.map(|_| part.map_or(Nanos::ZERO, in_work));
    Table::<(Option<Part>, Nanos)>::new()
        .column("part", "`start_up` (with imports), `warm_up`, `tasks`, `copies`, `runtime`, `own_code` or `shutdown`; a moment goes to the first of these that was under way. A recorded job that outlasts its profile also has `not_profiled`", |row| row.0.map_or("not_profiled", Part::name))
        .column("duration_ns", "How long it lasted on the average node", |row| row.1)
        .column("share", "That over the run", |row| row.1.share_of(wall + not_profiled))
        .column("steps_ns", "How much of it lies in the steps after warm-up; null if those are not judged", |row| in_steps(row.0))
        .column("steps_share", "That over those steps", |row| Some(in_steps(row.0)?.share_of(steps?)))
        .build(rows.into_iter().filter(|_| !profile.node_times.is_empty()))
}
