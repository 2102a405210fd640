//! The times, counts and bytes that any part of a program has: a line, a function or a call stack.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::model::{Bytes, Nanos};
use crate::table::Table;

/// What some launches cost. Times and bytes are sums over all nodes. Every node runs the whole
/// program, so `operations` and `stalls` are those of one node.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Amounts {
    pub cost: Nanos,
    /// The part of `cost` that is in the steps after warm-up.
    pub steps_cost: Nanos,
    pub operations: usize,
    pub tasks: u64,
    pub task_time: Nanos,
    pub runtime: Nanos,
    pub copies: u64,
    pub copy_bytes: Bytes,
    pub copy_time: Nanos,
    pub written: Option<Bytes>,
    pub held: Option<Bytes>,
    pub stalls: usize,
    pub stall_idle: Nanos,
    pub own_code: Nanos,
    pub warm_up: Nanos,
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        self.cost += other.cost;
        self.steps_cost += other.steps_cost;
        self.operations += other.operations;
        self.tasks += other.tasks;
        self.task_time += other.task_time;
        self.runtime += other.runtime;
        self.copies += other.copies;
        self.copy_bytes += other.copy_bytes;
        self.copy_time += other.copy_time;
        for (ours, theirs) in [(&mut self.written, other.written), (&mut self.held, other.held)] {
            *ours = ours.iter().copied().chain(theirs).reduce(|a, b| a + b);
        }
        self.stalls += other.stalls;
        self.stall_idle += other.stall_idle;
        self.own_code += other.own_code;
        self.warm_up += other.warm_up;
    }
}

impl Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

/// The whole program, which turns the amounts of a part into means and shares.
#[derive(Clone, Copy)]
pub struct Whole {
    nodes: i64,
    cost: Nanos,
    /// None if the run has no steps to judge.
    steps_cost: Option<Nanos>,
}

impl Whole {
    pub fn of(profile: &Profile) -> Self {
        let total: Amounts = profile.lines.iter().map(|line| line.total()).sum();
        let steps_cost = profile.work_span.and_then(|work| work.steps).map(|_| total.steps_cost);
        Self { nodes: profile.loads.len().max(1) as i64, cost: total.cost, steps_cost }
    }

    /// A time on the average node.
    pub fn mean(self, time: Nanos) -> Nanos {
        time / self.nodes
    }

    pub fn share(self, part: Amounts) -> f64 {
        part.cost.share_of(self.cost)
    }

    pub fn steps_cost(self, part: Amounts) -> Option<Nanos> {
        self.steps_cost.map(|_| self.mean(part.steps_cost))
    }

    pub fn steps_share(self, part: Amounts) -> Option<f64> {
        Some(part.steps_cost.share_of(self.steps_cost?))
    }

    /// Adds the columns of a row's cost.
    pub fn cost_columns<'a, R>(self, table: Table<'a, R>, of: fn(&R) -> Amounts) -> Table<'a, R>
    where
        R: 'a,
    {
        table
            .column("cost_ns", "The wall time that it accounts for on the average node: its share of the time that tasks and copies ran, the idle time before them and after its stalls, and `own_ns`", move |row| self.mean(of(row).cost))
            .column("share", "That over the cost of all lines", move |row| self.share(of(row)))
            .column("steps_cost_ns", "The part of `cost_ns` that is in the steps after warm-up; null for a run with no steps", move |row| self.steps_cost(of(row)))
            .column("steps_share", "That over the same of all lines", move |row| self.steps_share(of(row)))
            .column("operations", "The tasks, copies, fills and mappings that it launched, on one node", move |row| of(row).operations)
    }

    /// Adds the columns that say what that cost went on.
    pub fn detail_columns<'a, R>(self, table: Table<'a, R>, of: fn(&R) -> Amounts) -> Table<'a, R>
    where
        R: 'a,
    {
        table
            .column("tasks", "Executions of its tasks, on all processors", move |row| of(row).tasks)
            .column("task_ns", "Their running times, without warm-up", move |row| of(row).task_time)
            .column("runtime_ns", "The running time of the meta tasks that served it, without warm-up", move |row| of(row).runtime)
            .column("copies", "The copies and fills that were made for it", move |row| of(row).copies)
            .column("copy_bytes", "Their bytes", move |row| of(row).copy_bytes)
            .column("copy_ns", "Their durations, added up", move |row| of(row).copy_time)
            .column("written_bytes", "The bytes that it wrote (Legate from 25.03; before 26.06, those of the whole instances)", move |row| of(row).written)
            .column("held_bytes", "The bytes of the arrays that it wrote last, and that are held at the end", move |row| of(row).held)
            .column("stalls", "How often the program waited there for all that it had issued", move |row| of(row).stalls)
            .column("stall_ns", "How long the average node stood idle after those", move |row| self.mean(of(row).stall_idle))
            .column("own_ns", "How long the average node stood idle while the program ran its own code next to it or, in a recording, in it", move |row| self.mean(of(row).own_code))
            .column("warm_up_ns", "The warm-up of its tasks and meta tasks, which is in no other column", move |row| of(row).warm_up)
    }

    /// Adds all the columns of a row's amounts.
    pub fn columns<'a, R: 'a>(self, table: Table<'a, R>, of: fn(&R) -> Amounts) -> Table<'a, R> {
        self.detail_columns(self.cost_columns(table, of), of)
    }
}
