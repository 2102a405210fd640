//! What ran for each of a node's launches.

use rustc_hash::FxHashMap;

use super::Part;
use super::sweep::Activity;
use crate::analysis::time::first_calls::{self, Execution};
use crate::analysis::time::work_span::is_launched;
use crate::link::{Launch, LinkedNode, LocalNode, Program, Role, Work, WorkKind};
use crate::model::{Bytes, ItemId, Nanos, OpId, ProcId, Span, merge_spans};
use crate::storage::records::TransferKind;

/// What one launch cost on one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchCost {
    pub op: Option<OpId>,
    /// None if another node issued it.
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
    /// Its share of the wall time in which tasks and copies ran.
    pub busy: Nanos,
    /// The wall time in which nothing ran, before it did.
    pub awaited: Nanos,
}

impl LaunchCost {
    /// The wall time that it accounts for.
    pub fn wall(&self) -> Nanos {
        self.busy + self.awaited
    }
}

/// What one pass over a node's records finds.
#[derive(Default)]
pub struct Gathered {
    /// The program's launches, and then those of other nodes that ran something here.
    pub launches: Vec<LaunchCost>,
    /// For each of the program's, when the runtime first did anything for it.
    pub first_work: Vec<Nanos>,
    pub activities: Vec<Activity>,
    /// Each task's launch and running time.
    pub task_times: Vec<(u32, Nanos)>,
    /// Each task with warm-up, and that warm-up.
    pub warm_ups: Vec<(ItemId, u32, Span)>,
    /// The sorted and disjoint stretches in which a meta task was ready and waited for its processor.
    pub queued: Vec<Span>,
    foreign: FxHashMap<Option<OpId>, u32>,
}

impl Gathered {
    /// The position of the launch that a task or a copy is for.
    fn position(&mut self, run: &LinkedNode, program: &Program, op: Option<OpId>) -> u32 {
        program.index_of(run, op).map(|tick| tick.0).unwrap_or_else(|| {
            let operation = run.operations.get(op);
            let op = operation.and_then(|operation| operation.launch).or(op);
            *self.foreign.entry(op).or_insert_with(|| {
                self.launches.push(LaunchCost {
                    op,
                    task: operation.and_then(|operation| operation.task),
                    ..LaunchCost::default()
                });
                self.launches.len() as u32 - 1
            })
        })
    }

    fn note(&mut self, launch: u32, created: Option<Nanos>, finished: Nanos) -> &mut LaunchCost {
        if let Some((first, created)) = self.first_work.get_mut(launch as usize).zip(created) {
            *first = created.min(*first);
        }
        let cost = &mut self.launches[launch as usize];
        cost.finished = cost.finished.max(Some(finished));
        cost
    }

    fn add_tasks(&mut self, run: &LinkedNode, node: &LocalNode, program: &Program) {
        let tasks: Vec<_> = node
            .tasks()
            .filter(|task| is_launched(run, program, task) && task.extent().is_some())
            .collect();
        let execution = |task: &Work| Execution {
            task: task.code,
            processor: task.processor,
            source: run
                .operations
                .get(task.op)
                .and_then(|operation| Some(operation.origin?.source)),
            start: task.extent().unwrap_or_default().start,
            time: task
                .running()
                .map(Span::len)
                .sum::<Nanos>()
                .max(task.device.unwrap_or_default().len()),
        };
        let executions: Vec<_> = tasks.iter().map(execution).collect();
        for (task, warm_up) in tasks.iter().zip(first_calls::warm_up(&executions, run.is_legate)) {
            let (extent, launch) =
                (task.extent().unwrap_or_default(), self.position(run, program, task.op));
            let cold = Span::new(extent.start, extent.start + warm_up);
            let cost = self.note(launch, task.times.create, extent.stop);
            if !run.window.keeps(Some(extent)) {
                continue;
            }
            let time = task
                .running_time(run.window)
                .max(run.window.overlap(task.device.unwrap_or_default()));
            let time = (time - run.window.overlap(cold)).max(Nanos::ZERO);
            (cost.points, cost.processor, cost.task) =
                (cost.points + 1, task.processor, Some(task.code));
            (cost.task_time, cost.warm_up) =
                (cost.task_time + time, cost.warm_up + run.window.overlap(cold));
            self.task_times.push((launch, time));
            if !cold.is_empty() {
                self.warm_ups.push((task.id, launch, cold));
                self.activities.push(Activity { span: cold, part: Part::WarmUp, launch });
            }
            let activity = |span| Activity { span, part: Part::Tasks, launch };
            match task.waits {
                [] => self.activities.push(activity(extent)),
                _ => self.activities.extend(task.running().chain(task.device).map(activity)),
            }
        }
    }

    fn add_transfers(&mut self, run: &LinkedNode, node: &LocalNode, program: &Program) {
        let mut last = None;
        for transfer in node.transfers().filter(|transfer| transfer.kind != TransferKind::Partition)
        {
            let (op, Some(span)) = (transfer.row.op_id, transfer.times.span) else { continue };
            let launch = last
                .filter(|&(known, _)| known == op)
                .map_or_else(|| self.position(run, program, op), |(_, launch)| launch);
            last = Some((op, launch));
            let cost = self.note(launch, transfer.times.create, span.stop);
            if run.window.keeps(Some(span)) {
                (cost.copies, cost.copy_bytes) = (cost.copies + 1, cost.copy_bytes + transfer.size);
                cost.indirect_copies += u32::from(
                    cost.role == Some(Role::Copy) && transfer.field_rows().any(|row| row.indirect),
                );
                cost.copy_time += run.window.overlap(span);
                self.activities.push(Activity { span, part: Part::Copies, launch });
            }
        }
    }

    /// The runtime's work for a partition or a close serves the launch that follows it.
    fn add_meta_tasks(&mut self, run: &LinkedNode, node: &LocalNode, program: &Program) {
        let mut served = run.by_operation();
        for row in node.task_count()..node.work_count() {
            let meta = node.work_at(row);
            let Some(span) = meta.times.span.filter(|_| meta.kind != WorkKind::Profiler) else {
                continue;
            };
            if let Some(wait) = meta.times.ready.map(|ready| Span::new(ready, span.start)) {
                // Meta tasks queue behind each other, so joining neighbours leaves little to sort.
                match self.queued.last_mut() {
                    Some(last) if wait.start <= last.stop && last.start <= wait.stop => {
                        *last = last.hull(wait)
                    }
                    _ => self.queued.push(wait),
                }
            }
            let Some(op) = meta.op else { continue };
            let find = || {
                let operation = run
                    .operations
                    .get(Some(op))
                    .filter(|operation| operation.node == node.id && operation.parent.is_some())?;
                let id = operation.launch.unwrap_or(op);
                let after = || program.launches.partition_point(|launch| launch.op < id);
                let at = program.index_of(run, Some(op)).map_or_else(after, |tick| tick.0 as usize);
                Some((at as u32, program.launches.get(at)?.op == id))
            };
            if let Some((at, is_own)) = *served.entry(op, find) {
                let at = at as usize;
                self.launches[at].runtime += if meta.waits.is_empty() {
                    run.window.overlap(span)
                } else {
                    meta.running_time(run.window)
                };
                if is_own {
                    self.first_work[at] =
                        self.first_work[at].min(meta.times.create.unwrap_or(span.start));
                }
            }
        }
        merge_spans(&mut self.queued);
    }

    pub fn new(run: &LinkedNode, node: &LocalNode, program: &Program) -> Self {
        let cost = |launch: &Launch| LaunchCost {
            op: Some(launch.op),
            role: Some(launch.role),
            task: launch.task,
            ..LaunchCost::default()
        };
        let mut gathered = Self {
            launches: program.launches.iter().map(cost).collect(),
            first_work: vec![Nanos::MAX; program.launches.len()],
            ..Self::default()
        };
        gathered.add_tasks(run, node, program);
        gathered.add_transfers(run, node, program);
        gathered.add_meta_tasks(run, node, program);
        gathered
    }
}
