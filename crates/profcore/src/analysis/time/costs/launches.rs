//! Collects what ran for each of a node's launches: its tasks, its copies and the runtime's meta
//! tasks. A launch is known by its position, which is its place in the program if this node issued
//! it.

use rustc_hash::FxHashMap;

use super::sweep::Activity;
use super::{Part, TaskWarmUp};
use crate::analysis::time::first_calls::{self, Execution};
use crate::analysis::time::work_span::{is_launched, task_time};
use crate::link::{Launch, LinkedNode, Operation, Program, Role, Work, WorkKind};
use crate::model::{Bytes, Nanos, OpId, ProcId, Span};
use crate::storage::records::TransferKind;

/// What one launch cost on one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchCost {
    pub op: Option<OpId>,
    /// This is `None` if another node issued the launch.
    pub role: Option<Role>,
    pub task: Option<u32>,
    /// How many of its tasks ran here.
    pub points: u32,
    /// Where the last of them ran.
    pub processor: Option<ProcId>,
    /// Their running times, without warm-up.
    pub task_time: Nanos,
    pub warm_up: Nanos,
    /// The running time of the meta tasks that served it.
    pub runtime: Nanos,
    pub copies: u32,
    pub indirect_copies: u32,
    pub copy_bytes: Bytes,
    pub copy_time: Nanos,
    /// When its last task or copy finished.
    pub finished: Option<Nanos>,
    /// When the first of its tasks had all its inputs.
    pub ready: Option<Nanos>,
    /// Its share of the wall time in which tasks and copies ran.
    pub busy: Nanos,
    /// The part of that which went to its copies.
    pub copying: Nanos,
    /// How long the node stood idle just before it ran.
    pub idle_before: Nanos,
}

impl LaunchCost {
    /// The wall time that it accounts for.
    pub fn wall(&self) -> Nanos {
        self.busy + self.idle_before
    }

    /// Whether its tasks and its copies each take less than `limit`, on average.
    pub fn is_shorter_than(&self, limit: Nanos) -> bool {
        let each = |time: Nanos, count: u32| time / i64::from(count.max(1));
        each(self.task_time, self.points) < limit && each(self.copy_time, self.copies) < limit
    }
}

/// What one pass over a node's records finds.
#[derive(Default)]
pub struct Gathered {
    /// The program's launches, and then those of other nodes that ran something here.
    pub launches: Vec<LaunchCost>,
    /// For each of the program's launches, when the runtime first did anything for it.
    pub first_work: Vec<Nanos>,
    pub activities: Vec<Activity>,
    /// Each task's launch and running time.
    pub task_times: Vec<(u32, Nanos)>,
    pub warm_ups: Vec<TaskWarmUp>,
    /// The positions of other nodes' launches.
    remote: FxHashMap<Option<OpId>, u32>,
}

impl Gathered {
    pub fn new(node: &LinkedNode, program: &Program) -> Self {
        let cost = |&Launch { op, role, task, .. }: &Launch| LaunchCost {
            op: Some(op),
            role: Some(role),
            task,
            ..LaunchCost::default()
        };
        let mut gathered = Self {
            launches: program.launches.iter().map(cost).collect(),
            first_work: vec![Nanos::MAX; program.launches.len()],
            ..Self::default()
        };
        gathered.add_tasks(node, program);
        gathered.add_transfers(node, program);
        gathered.add_meta_tasks(node, program);
        gathered
    }

    /// The position of the launch that a task or a copy serves. Another node's is added if new.
    fn position(&mut self, node: &LinkedNode, program: &Program, op: Option<OpId>) -> u32 {
        program.index_of(node, op).map(|index| index.0).unwrap_or_else(|| {
            let operation = node.operations.get(op);
            let op = operation.and_then(|operation| operation.launch).or(op);
            *self.remote.entry(op).or_insert_with(|| {
                let task = operation.and_then(|operation| operation.task);
                self.launches.push(LaunchCost { op, task, ..LaunchCost::default() });
                self.launches.len() as u32 - 1
            })
        })
    }

    /// Notes when a task or a copy of a launch was created and finished, and returns the launch.
    fn note(&mut self, launch: u32, created: Option<Nanos>, finished: Nanos) -> &mut LaunchCost {
        if let Some((first, created)) = self.first_work.get_mut(launch as usize).zip(created) {
            *first = created.min(*first);
        }
        let cost = &mut self.launches[launch as usize];
        cost.finished = cost.finished.max(Some(finished));
        cost
    }

    fn add_tasks(&mut self, node: &LinkedNode, program: &Program) {
        let has_run = |task: &Work| is_launched(node, program, task) && task.extent().is_some();
        let tasks: Vec<_> = node.local.tasks().filter(has_run).collect();
        let executions: Vec<_> = tasks.iter().map(|task| execution(node, task)).collect();
        let window = node.window;
        let may_only_load = |at: usize, time| first_calls::may_only_load(node, &tasks[at], time);
        for (task, warm_up) in tasks.iter().zip(first_calls::warm_up(&executions, may_only_load)) {
            let extent = task.extent().unwrap_or_default();
            let launch = self.position(node, program, task.op);
            let cost = self.note(launch, task.times.create, extent.stop);
            cost.ready = cost.ready.into_iter().chain(task.times.ready).min();
            if !window.keeps(Some(extent)) {
                continue;
            }
            let cold = Span::new(extent.start, extent.start + warm_up);
            let time = (task_time(task, window) - window.overlap(cold)).max(Nanos::ZERO);
            cost.points += 1;
            cost.processor = task.processor;
            cost.task = Some(task.code);
            cost.task_time += time;
            cost.warm_up += window.overlap(cold);
            self.task_times.push((launch, time));
            if !cold.is_empty() {
                self.warm_ups.push(TaskWarmUp { item: task.id, launch, span: cold });
                self.activities.push(Activity { span: cold, part: Part::WarmUp, launch });
            }
            let activity = |span| Activity { span, part: Part::Tasks, launch };
            match task.waits {
                [] => self.activities.push(activity(extent)),
                _ => self.activities.extend(task.running().chain(task.device).map(activity)),
            }
        }
    }

    fn add_transfers(&mut self, node: &LinkedNode, program: &Program) {
        // The copies of one operation come in a row, so the last lookup is kept.
        let mut last = None;
        for transfer in node.local.transfers().filter(|one| one.kind != TransferKind::Partition) {
            let (op, Some(span)) = (transfer.row.op_id, transfer.times.span) else { continue };
            let launch = match last {
                Some((known, launch)) if known == op => launch,
                _ => self.position(node, program, op),
            };
            last = Some((op, launch));
            let cost = self.note(launch, transfer.times.create, span.stop);
            if node.window.keeps(Some(span)) {
                let is_indirect =
                    cost.role == Some(Role::Copy) && transfer.field_rows().any(|row| row.indirect);
                cost.copies += 1;
                cost.indirect_copies += u32::from(is_indirect);
                cost.copy_bytes += transfer.size;
                cost.copy_time += node.window.overlap(span);
                self.activities.push(Activity { span, part: Part::Copies, launch });
            }
        }
    }

    fn add_meta_tasks(&mut self, node: &LinkedNode, program: &Program) {
        let mut served = node.by_operation();
        for operation in node.operations.all() {
            if let Some(launch) = served_launch(node, program, &operation) {
                served.entry(operation.id, || launch);
            }
        }
        let window = node.window;
        node.local.each_meta_task(
            #[inline(always)]
            |meta| {
                if meta.kind != WorkKind::Profiler
                    && let Some((at, is_own)) = meta.op.and_then(|op| served.get(op))
                    && let Some(span) = meta.times.span
                {
                    let at = at as usize;
                    self.launches[at].runtime += match meta.waits {
                        [] => window.overlap(span),
                        _ => meta.running_time(window),
                    };
                    if is_own {
                        let created = meta.times.create.unwrap_or(span.start);
                        self.first_work[at] = self.first_work[at].min(created);
                    }
                }
            },
        );
    }
}

fn execution(node: &LinkedNode, task: &Work) -> Execution {
    let on_host: Nanos = task.running().map(Span::len).sum();
    Execution {
        task: task.code,
        processor: task.processor,
        source: node.operations.get(task.op).and_then(|operation| Some(operation.origin?.source)),
        start: task.extent().unwrap_or_default().start,
        time: on_host.max(task.device.unwrap_or_default().len()),
    }
}

/// The position of the launch that the runtime's work on `op` serves, and whether `op` is part of
/// that launch. An operation that is no launch, such as a partition, serves the launch after it.
fn served_launch(node: &LinkedNode, program: &Program, op: &Operation) -> Option<(u32, bool)> {
    op.parent.filter(|_| op.node == node.local.id)?;
    let id = op.launch.unwrap_or(op.id);
    let after = || program.launches.partition_point(|launch| launch.op < id);
    let at = program.index_of(node, Some(op.id)).map_or_else(after, |index| index.0 as usize);
    Some((at as u32, program.launches.get(at)?.op == id))
}
