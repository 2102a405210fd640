//! What each source line cost, over all nodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::costs::{LaunchCost, Line, NodeCosts};
use super::exact_lines;
use crate::Profile;
use crate::analysis::TableKind;
use crate::legate::arrays::LaunchBytes;
use crate::link::{LaunchIndex, LinkedNode, Origin};
use crate::model::statistics::{Middle, median};
use crate::model::{Bytes, Nanos, Span};
use crate::table::{Built, Table};

pub const LINES: TableKind = TableKind::whole(
    "lines",
    "A source line or, where there are none, a task; the costliest first.",
    table,
);

/// A line on some nodes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LineCost {
    name: String,
    origin: Option<Origin>,
    cost: Nanos,
    operations: usize,
    api_calls: usize,
    /// How often it called each API function, or else ran each task.
    functions: BTreeMap<String, u64>,
    task_times: Vec<Nanos>,
    runtime: Nanos,
    copies: u64,
    copy_bytes: Bytes,
    copy_time: Nanos,
    written: Option<Bytes>,
    held: Option<Bytes>,
    stalls: usize,
    stall_idle: Nanos,
    own: Nanos,
    warm_up: Nanos,
}

/// The runtime's time for a line. What it takes beyond the usual for a launch with warm-up, or
/// before any task has finished, is warm-up too.
fn runtime_and_warm_up(costs: &NodeCosts, line: &Line) -> (Nanos, Nanos) {
    let launches = || costs.launches_of(line).map(|(_, launch)| launch);
    let first_done =
        costs.launches.iter().filter(|launch| launch.points > 0).find_map(|launch| launch.finished);
    let is_warm =
        |(tick, launch): &(LaunchIndex, &LaunchCost)| {
            launch.warm_up == Nanos::ZERO
                && costs.thread.issued.get(tick.0 as usize).is_none_or(|&time| {
                    Some(time) >= first_done || launch.runtime < Nanos::millis(10)
                })
        };
    let warm = costs.launches_of(line).filter(is_warm).map(|(_, launch)| launch.runtime);
    let most = warm.max().unwrap_or(Nanos::millis(1));
    let excess: Nanos = launches().map(|launch| (launch.runtime - most).max(Nanos::ZERO)).sum();
    (
        launches().map(|launch| launch.runtime).sum::<Nanos>() - excess,
        launches().map(|launch| launch.warm_up).sum::<Nanos>() + excess,
    )
}

impl LineCost {
    fn add(&mut self, run: &LinkedNode, costs: &NodeCosts, bytes: &[LaunchBytes], line: &Line) {
        let in_window = |tick: LaunchIndex| {
            costs
                .thread
                .issued
                .get(tick.0 as usize)
                .is_some_and(|&time| run.window.keeps(Some(Span::at(time))))
        };
        let launches = || {
            costs
                .launches_of(line)
                .filter(|(tick, launch)| launch.points + launch.copies > 0 || in_window(*tick))
        };

        if launches().count() > self.operations {
            (self.operations, self.api_calls) = (launches().count(), line.calls.len());
            self.functions.clear();
            // A call that launches nothing has no line of its own, so it may be a neighbour's.
            let calls = line.calls.iter().map(|&at| &costs.thread.calls[at as usize]);
            let calls = calls
                .filter(|call| {
                    costs.thread.call(call.launch).is_some_and(|own| own.span == call.span)
                })
                .map(|call| call.function(run).to_owned());
            let mut tasks = BTreeMap::<_, u64>::new();
            launches()
                .filter_map(|(_, launch)| launch.task.filter(|_| line.calls.is_empty()))
                .for_each(|task| *tasks.entry(task).or_default() += 1);
            for (name, count) in calls.map(|name| (name, 1)).chain(
                tasks
                    .into_iter()
                    .map(|(task, count)| (run.task_name(task, None).into_owned(), count)),
            ) {
                *self.functions.entry(name).or_default() += count;
            }
        }
        for (tick, launch) in launches() {
            (self.copies, self.copy_bytes) =
                (self.copies + u64::from(launch.copies), self.copy_bytes + launch.copy_bytes);
            self.copy_time += launch.copy_time;
            if let Some(own) = bytes.get(tick.0 as usize) {
                *self.written.get_or_insert_default() += own.written;
                *self.held.get_or_insert_default() += own.held;
            }
        }
        let (runtime, warm_up) = runtime_and_warm_up(costs, line);
        (self.runtime, self.warm_up) = (self.runtime + runtime, self.warm_up + warm_up);
        self.task_times.extend(&line.task_times);
        self.cost += launches_cost(costs, line);
    }

    fn add_stalls(&mut self, line: &Line) {
        let idle = line.stalls.iter().map(|stall| stall.idle).sum();
        self.stalls = self.stalls.max(line.stalls.len());
        (self.stall_idle, self.cost) = (self.stall_idle + idle, self.cost + idle);
    }

    fn add_own(&mut self, time: Nanos) {
        (self.own, self.cost) = (self.own + time, self.cost + time);
    }

    /// Adds the same line on a later node.
    fn merge(&mut self, other: Self) {
        // Every node runs the whole program, so its counts are not added up.
        if other.operations > self.operations {
            (self.operations, self.api_calls) = (other.operations, other.api_calls);
            self.functions = other.functions;
        }
        self.stalls = self.stalls.max(other.stalls);
        self.task_times.extend(other.task_times);
        for (ours, theirs) in [(&mut self.written, other.written), (&mut self.held, other.held)] {
            *ours = ours.iter().copied().chain(theirs).reduce(|a, b| a + b);
        }
        self.copies += other.copies;
        self.copy_bytes += other.copy_bytes;
        self.copy_time += other.copy_time;
        self.cost += other.cost;
        self.runtime += other.runtime;
        self.stall_idle += other.stall_idle;
        self.own += other.own;
        self.warm_up += other.warm_up;
    }
}

fn launches_cost(costs: &NodeCosts, line: &Line) -> Nanos {
    costs.launches_of(line).map(|(_, launch)| launch.wall()).sum()
}

/// The row of the `exact` line if there is one, and else that of `line`.
fn row_of<'a, 'r>(
    rows: &'r mut BTreeMap<&'a str, LineCost>,
    run: &'a LinkedNode,
    line: &'a Line,
    exact: Option<Origin>,
) -> &'r mut LineCost {
    let name = exact.map_or(&*line.name, |origin| &run.strings[origin.source]);
    rows.entry(name).or_insert_with(|| LineCost {
        name: name.into(),
        origin: exact.or(line.origin),
        ..LineCost::default()
    })
}

/// What one node's lines cost. `bytes` has each launch's, or is empty if they are not known.
pub fn of_node(run: &LinkedNode, costs: &NodeCosts, bytes: &[LaunchBytes]) -> Vec<LineCost> {
    let mut rows = BTreeMap::new();
    for line in &costs.lines {
        row_of(&mut rows, run, line, None).add(run, costs, bytes, line);
        row_of(&mut rows, run, line, exact_lines::of_stalls(run, costs, line)).add_stalls(line);
        let own: Nanos = line.own.iter().map(|own| own.1).sum();
        let mut rest = own;
        for (origin, share) in exact_lines::of_own_code(run, costs, line) {
            let part = Nanos((own.as_f64() * share).round() as i64).min(rest);
            row_of(&mut rows, run, line, Some(origin)).add_own(part);
            rest -= part;
        }
        row_of(&mut rows, run, line, None).add_own(rest);
    }
    rows.into_values().collect()
}

/// The lines of all nodes, the costliest first.
pub fn reduce(nodes: Vec<Vec<LineCost>>) -> Vec<LineCost> {
    let mut rows = BTreeMap::<_, LineCost>::new();
    for row in nodes.into_iter().flatten() {
        match rows.get_mut(&row.name) {
            Some(known) => known.merge(row),
            None => drop(rows.insert(row.name.clone(), row)),
        }
    }
    let mut rows: Vec<_> =
        rows.into_values().filter(|row| row.operations > 0 || row.cost > Nanos::ZERO).collect();
    rows.sort_by_key(|row| -row.cost);
    rows
}

fn table(profile: &Profile) -> Built {
    let (run, rows) = (&profile.run, &profile.lines);
    let (nodes, whole) = (profile.loads.len().max(1) as i64, rows.iter().map(|row| row.cost).sum());
    let median = |row: &&LineCost| median(&mut row.task_times.clone(), Middle::Lower);
    let functions = |row: &&LineCost| {
        let mut names: Vec<_> = row.functions.iter().collect();
        names.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
        names.into_iter().map(|(name, _)| name.clone()).collect::<Vec<_>>()
    };
    Table::<&LineCost>::new()
        .column("source", "The line, or else the task or kind of operation", |row| &*row.name)
        .column("provenance", "The line with its whole path; null for a task", |row| Some(&run.strings[row.origin?.provenance]))
        .column("cost_ns", "The wall time that it accounts for on the average node: its share of the time that tasks and copies ran, the idle time before them and after its stalls, and `own_ns`", |row| row.cost / nodes)
        .column("share", "That over the cost of all lines", |row| row.cost.share_of(whole))
        .column("operations", "The tasks, copies, fills and mappings that it launched, on one node", |row| row.operations)
        .column("api_calls", "Its calls of cuPyNumeric, on one node (from Legate 26.01)", |row| row.api_calls)
        .column("functions", "The functions that launched its work, or else the tasks that it ran; the commonest first", functions)
        .column("tasks", "Executions of its tasks, on all processors", |row| row.task_times.len())
        .column("task_ns", "Their running times, without warm-up", |row| row.task_times.iter().copied().sum::<Nanos>())
        .column("median_task_ns", "The median of those", median)
        .column("runtime_ns", "The running time of the meta tasks that served it, without warm-up", |row| row.runtime)
        .column("copies", "The copies and fills that were made for it", |row| row.copies)
        .column("copy_bytes", "Their bytes", |row| row.copy_bytes)
        .column("copy_ns", "Their durations, added up", |row| row.copy_time)
        .column("written_bytes", "The bytes that it wrote (Legate from 25.03; before 26.06, those of the whole instances)", |row| row.written)
        .column("held_bytes", "The bytes of the arrays that it wrote last, and that are held at the end", |row| row.held)
        .column("stalls", "How often the program waited there for all that it had issued", |row| row.stalls)
        .column("stall_ns", "How long the average node stood idle after those", |row| row.stall_idle / nodes)
        .column("own_ns", "How long the average node stood idle while the program ran its own code next to this line or, in a recording, on it", |row| row.own / nodes)
        .column("warm_up_ns", "The warm-up of its tasks and meta tasks, which is in no other column", |row| row.warm_up)
        .build(rows)
}
