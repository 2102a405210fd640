//! The `lines` table: what each source line cost, over all nodes.
//!
//! Each node turns its [`NodeCosts`] into a row for each line, and rows of one name are then
//! merged. Where a recording's samples show that a stall or own code was on another line, it goes
//! there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::costs::{self, LaunchCost, Line, NodeCosts};
use super::exact_lines;
use super::thread::Thread;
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

/// A row of the table, for one node or several. The columns below describe its fields.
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
    own_code: Nanos,
    warm_up: Nanos,
}

/// The runtime's time that a launch is allowed if its line has no warm launch to compare with.
const DEFAULT_RUNTIME: Nanos = Nanos::millis(1);

/// How much of the runtime's time for a line is warm-up: what its launches took beyond the slowest
/// warm one. A launch is cold if its tasks had warm-up, or if it was slow before any task finished.
fn runtime_warm_up(costs: &NodeCosts, line: &Line) -> Nanos {
    let first_done =
        costs.launches.iter().filter(|launch| launch.points > 0).find_map(|launch| launch.finished);
    let is_warm = |(index, launch): &(LaunchIndex, &LaunchCost)| {
        let issued = costs.thread.issued.get(index.0 as usize);
        let is_early = issued.is_some_and(|&time| Some(time) < first_done);
        let is_slow = launch.runtime >= costs::PARAMETERS.max_warm_start;
        launch.warm_up == Nanos::ZERO && !(is_early && is_slow)
    };
    let warm = costs.launches_of(line).filter(is_warm).map(|(_, launch)| launch.runtime);
    let limit = warm.max().unwrap_or(DEFAULT_RUNTIME);
    costs.launches_of(line).map(|(_, launch)| (launch.runtime - limit).max(Nanos::ZERO)).sum()
}

/// How often a line called each API function or, if it made no calls, launched each of `tasks`.
fn count_functions(
    node: &LinkedNode,
    thread: &Thread,
    line: &Line,
    tasks: impl Iterator<Item = u32>,
) -> BTreeMap<String, u64> {
    let (mut counts, mut by_task) = (BTreeMap::new(), BTreeMap::<_, u64>::new());
    for call in line.calls.iter().map(|&at| &thread.calls[at as usize]) {
        // A call that launches nothing has no line of its own, so it may be a neighbour's.
        if thread.call(call.launch).is_some_and(|issuer| issuer.span == call.span) {
            *counts.entry(call.function(node).to_owned()).or_default() += 1;
        }
    }
    tasks.filter(|_| line.calls.is_empty()).for_each(|task| *by_task.entry(task).or_default() += 1);
    for (task, count) in by_task {
        *counts.entry(node.task_name(task, None).into_owned()).or_default() += count;
    }
    counts
}

impl LineCost {
    fn add(&mut self, node: &LinkedNode, costs: &NodeCosts, bytes: &[LaunchBytes], line: &Line) {
        let in_window = |(index, launch): &(LaunchIndex, &LaunchCost)| {
            let issued = costs.thread.issued.get(index.0 as usize);
            launch.points + launch.copies > 0
                || issued.is_some_and(|&time| node.window.keeps(Some(Span::at(time))))
        };
        let launches = || costs.launches_of(line).filter(in_window);
        if launches().count() > self.operations {
            (self.operations, self.api_calls) = (launches().count(), line.calls.len());
            let tasks = launches().filter_map(|(_, launch)| launch.task);
            self.functions = count_functions(node, &costs.thread, line, tasks);
        }
        for (index, launch) in launches() {
            self.copies += u64::from(launch.copies);
            self.copy_bytes += launch.copy_bytes;
            self.copy_time += launch.copy_time;
            if let Some(bytes) = bytes.get(index.0 as usize) {
                *self.written.get_or_insert_default() += bytes.written;
                *self.held.get_or_insert_default() += bytes.held;
            }
        }
        for (_, launch) in costs.launches_of(line) {
            self.cost += launch.wall();
            self.runtime += launch.runtime;
            self.warm_up += launch.warm_up;
        }
        let warm_up = runtime_warm_up(costs, line);
        self.runtime -= warm_up;
        self.warm_up += warm_up;
        self.task_times.extend(&line.task_times);
    }

    fn add_stalls(&mut self, line: &Line) {
        let idle: Nanos = line.stalls.iter().map(|stall| stall.idle).sum();
        self.stalls = self.stalls.max(line.stalls.len());
        self.stall_idle += idle;
        self.cost += idle;
    }

    fn add_own_code(&mut self, idle: Nanos) {
        self.own_code += idle;
        self.cost += idle;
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
        self.own_code += other.own_code;
        self.warm_up += other.warm_up;
    }
}

/// The row of the `exact` line if there is one, and else that of `line`.
fn row_of<'a, 'r>(
    rows: &'r mut BTreeMap<&'a str, LineCost>,
    node: &'a LinkedNode,
    line: &'a Line,
    exact: Option<Origin>,
) -> &'r mut LineCost {
    let name = exact.map_or(&*line.name, |origin| &node.strings[origin.source]);
    rows.entry(name).or_insert_with(|| LineCost {
        name: name.into(),
        origin: exact.or(line.origin),
        ..LineCost::default()
    })
}

/// What one node's lines cost. `bytes` has each launch's, or is empty if they are not known.
pub fn of_node(node: &LinkedNode, costs: &NodeCosts, bytes: &[LaunchBytes]) -> Vec<LineCost> {
    let mut rows = BTreeMap::new();
    for line in &costs.lines {
        row_of(&mut rows, node, line, None).add(node, costs, bytes, line);
        row_of(&mut rows, node, line, exact_lines::of_stalls(node, costs, line)).add_stalls(line);
        let idle = line.own_code_idle();
        let mut rest = idle;
        for (origin, share) in exact_lines::of_own_code(node, line) {
            let part = Nanos((idle.as_f64() * share).round() as i64).min(rest);
            row_of(&mut rows, node, line, Some(origin)).add_own_code(part);
            rest -= part;
        }
        row_of(&mut rows, node, line, None).add_own_code(rest);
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
    let (nodes, total) = (profile.loads.len().max(1) as i64, rows.iter().map(|row| row.cost).sum());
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
        .column("share", "That over the cost of all lines", |row| row.cost.share_of(total))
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
        .column("own_ns", "How long the average node stood idle while the program ran its own code next to this line or, in a recording, on it", |row| row.own_code / nodes)
        .column("warm_up_ns", "The warm-up of its tasks and meta tasks, which is in no other column", |row| row.warm_up)
        .build(rows)
}
