//! Work is what ran on a processor: a task of the application, or a meta task of the runtime.
//!
//! A node's rows of work are its tasks followed by its meta tasks. Work pauses while it waits for
//! an event, and other work can use the processor meanwhile. Legion logs those waits as separate
//! records, which are joined to their work here.

use serde::{Deserialize, Serialize};

use super::children::{Children, find_parents};
use crate::link::{LocalNode, Message};
use crate::model::{
    EventId, ItemId, Nanos, NodeId, OpId, ProcId, Span, Times, Window, named, sort_nearly_sorted,
};
use crate::storage::NodeLog;
use crate::storage::records::{Meta, MetaRecord, MetaWait, Task, TaskRecord, TaskWait};

named! {
    WorkKind {
        Task = "task",
        GpuTask = "gpu_task",
        /// A top-level task on one of the application's own threads.
        ImplicitTask = "implicit_task",
        /// Legion's stand-in for an outside thread. It lasts until shutdown, and is not work.
        ExternalThread = "external_thread",
        /// A task of the runtime.
        Meta = "meta",
        /// The runtime handling a message from another node.
        Message = "message",
        /// The profiler handling a measurement.
        Profiler = "profiler",
    }
}

impl WorkKind {
    /// Whether it is logged as a task of the application.
    pub fn is_task(self) -> bool {
        self < Self::Meta
    }
}

/// A pause in a task: blocked until `ready`, then runnable but not running.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wait {
    /// The whole pause, inside its task.
    pub span: Span,
    /// When the awaited event fired.
    pub ready: Nanos,
    pub event: Option<EventId>,
    /// Whether the logged times were out of order or outside the task.
    pub repaired: bool,
}

impl Wait {
    /// Moves the `logged` start, ready time and stop into order, and inside the `task`.
    fn new(logged: [Option<Nanos>; 3], event: Option<EventId>, task: Option<Span>) -> Self {
        let [start, ready, stop] = logged;
        let span =
            Span::between(start, stop).or(task.map(|task| Span::new(task.start, task.start)));
        let span = span.map(|span| task.map_or(span, |task| span.clip(task))).unwrap_or_default();
        let ready = ready.unwrap_or(span.stop).clamp(span.start, span.stop);
        Self { span, ready, event, repaired: [span.start, ready, span.stop].map(Some) != logged }
    }
}

/// One execution of a task or meta task.
#[derive(Clone, Copy, Debug)]
pub struct Work<'a> {
    pub id: ItemId,
    /// The node whose log holds it.
    pub node: NodeId,
    pub kind: WorkKind,
    /// The operation that it is, or serves.
    pub op: Option<OpId>,
    /// The task id, or the kind of meta task.
    pub code: u32,
    /// Which implementation of the task ran.
    pub variant: u32,
    pub processor: Option<ProcId>,
    /// Its times on the host.
    pub times: Times,
    /// When a message was sent, on the sender's clock.
    pub spawn: Option<Nanos>,
    /// From the start of its first kernel to the end of its last.
    pub device: Option<Span>,
    /// Whether a GPU task's device times were unset or reversed.
    pub bad_device_times: bool,
    /// The finish event of the task that issued it.
    pub creator: Option<EventId>,
    /// The event that it had to wait for.
    pub critical: Option<EventId>,
    /// Its own finish event.
    pub fevent: Option<EventId>,
    /// Its waits, in order of their starts.
    pub waits: &'a [Wait],
}

impl Work<'_> {
    /// The time from its start to its end, on host or device.
    #[inline(always)]
    pub fn extent(&self) -> Option<Span> {
        match (self.times.span, self.device) {
            (Some(host), Some(device)) => Some(host.hull(device)),
            (host, device) => host.or(device),
        }
    }

    /// The intervals in which it held its processor.
    #[inline]
    pub fn running(&self) -> impl Iterator<Item = Span> + '_ {
        running(self.times.span, self.waits)
    }

    /// How long it held its processor inside `window`.
    #[inline]
    pub fn running_time(&self, window: Window) -> Nanos {
        self.running().map(|span| window.overlap(span)).sum()
    }

    /// The message that it handles, if that came from another node.
    #[inline]
    pub fn message(&self) -> Option<Message> {
        let sender = self.sender().filter(|&sender| sender != self.node)?;
        Some(Message { sender, sent: self.spawn?, received: self.times.create? })
    }

    /// For a message, the node that sent it.
    pub fn sender(&self) -> Option<NodeId> {
        self.creator.filter(|_| self.kind == WorkKind::Message).map(EventId::node)
    }
}

/// The parts of `span` that are outside all `waits`.
#[inline]
pub(super) fn running(span: Option<Span>, waits: &[Wait]) -> impl Iterator<Item = Span> + '_ {
    let Span { start: mut from, stop } = span.unwrap_or_default();
    let pauses = waits.iter().map(|wait| wait.span).chain([Span::at(stop)]);
    pauses.filter_map(move |pause| {
        let before = Span::new(from, pause.start.min(stop));
        from = from.max(pause.stop);
        (!before.is_empty()).then_some(before)
    })
}

/// Where and when each row of a log's work ran.
pub(super) fn processors_and_spans(
    log: &NodeLog,
) -> impl Iterator<Item = (Option<ProcId>, Option<Span>)> + '_ {
    let tasks = log.rows::<Task>().map(|task| (task.proc_id, Span::between(task.start, task.stop)));
    tasks.chain(log.rows::<Meta>().map(|meta| (meta.proc_id, Span::between(meta.start, meta.stop))))
}

impl LocalNode {
    /// Its tasks, then its meta tasks.
    #[inline(always)]
    pub fn work(&self) -> impl Iterator<Item = Work<'_>> {
        (0..self.work_count()).map(
            #[inline(always)]
            |row| self.work_at(row),
        )
    }

    /// Visits the same. For millions of rows this is faster, since each table gets a loop of its own.
    #[inline(always)]
    pub fn each_work<'a>(&'a self, mut visit: impl FnMut(Work<'a>)) {
        for row in 0..self.task_count() {
            visit(self.task_at(row));
        }
        self.each_meta_task(visit);
    }

    /// Visits its meta tasks.
    #[inline(always)]
    pub fn each_meta_task<'a>(&'a self, mut visit: impl FnMut(Work<'a>)) {
        self.log.rows().fold(
            self.task_count(),
            #[inline(always)]
            |row, meta| {
                visit(self.meta_task(row, meta));
                row + 1
            },
        );
    }

    /// The finish event of each row of its work.
    pub fn work_events(&self) -> impl Iterator<Item = Option<EventId>> + '_ {
        let tasks = self.log.rows::<Task>().map(|task| task.fevent);
        tasks.chain(self.log.rows::<Meta>().map(|meta| meta.fevent))
    }

    /// The same for one row.
    #[inline(always)]
    pub fn work_event(&self, row: usize) -> Option<EventId> {
        match row.checked_sub(self.task_count()) {
            Some(row) => self.log.row::<Meta>(row).fevent,
            None => self.log.row::<Task>(row).fevent,
        }
    }

    /// Its application tasks.
    pub fn tasks(&self) -> impl Iterator<Item = Work<'_>> {
        (0..self.log.row_count::<Task>()).map(|row| self.task_at(row))
    }

    /// Its waits that belong to no logged task.
    pub fn orphan_waits(&self) -> &[Wait] {
        self.waits.orphans()
    }

    /// The work with id `first_id + row`.
    #[inline(always)]
    pub fn work_at(&self, row: usize) -> Work<'_> {
        match row.checked_sub(self.task_count()) {
            Some(meta_row) => self.meta_task(row, self.log.row(meta_row)),
            None => self.task_at(row),
        }
    }

    #[inline(always)]
    fn meta_task(&self, row: usize, meta: Meta) -> Work<'_> {
        Work {
            id: self.first_id.plus(row),
            node: self.id,
            kind: match meta.record {
                MetaRecord::Runtime => WorkKind::Meta,
                MetaRecord::Message => WorkKind::Message,
                MetaRecord::Profiler => WorkKind::Profiler,
            },
            op: meta.op_id,
            code: meta.lg_id.unwrap_or(0),
            variant: 0,
            processor: meta.proc_id,
            times: Times::new(meta.create, meta.ready, meta.start, meta.stop),
            spawn: meta.spawn,
            device: None,
            bad_device_times: false,
            creator: meta.creator,
            critical: meta.critical,
            fevent: meta.fevent,
            waits: self.waits.of(row),
        }
    }

    #[inline(always)]
    fn task_at(&self, row: usize) -> Work<'_> {
        let task: Task = self.log.row(row);
        let kind = match task.record {
            TaskRecord::Host => WorkKind::Task,
            TaskRecord::Gpu => WorkKind::GpuTask,
            TaskRecord::Implicit if self.outside_threads.contains(&task.task_id) => {
                WorkKind::ExternalThread
            }
            TaskRecord::Implicit => WorkKind::ImplicitTask,
        };
        let device = task.gpu_start.zip(task.gpu_stop);
        Work {
            id: self.first_id.plus(row),
            node: self.id,
            kind,
            op: task.op_id,
            code: task.task_id,
            variant: task.variant_id,
            processor: task.proc_id,
            times: Times::new(task.create, task.ready, task.start, task.stop),
            spawn: None,
            device: device.map(|(start, stop)| Span::new(start.min(stop), stop)),
            bad_device_times: kind == WorkKind::GpuTask
                && device.is_none_or(|(start, stop)| start > stop),
            creator: task.creator,
            critical: task.critical,
            fevent: task.fevent,
            waits: self.waits.of(row),
        }
    }
}

/// Groups a log's waits by their row of work.
pub(super) fn join_waits(log: &NodeLog) -> Children<Wait> {
    let (tasks, metas) = (log.row_count::<Task>(), log.row_count::<Meta>());
    let task_keys = log.rows::<TaskWait>().map(|wait| (wait.after, wait.op_id));
    let parents = find_parents(tasks, |row| log.row::<Task>(row).op_id, task_keys);
    let task_waits = log.rows::<TaskWait>().zip(parents).map(|(wait, parent)| {
        let task = parent.map(|row| log.row::<Task>(row as usize));
        let span = task.and_then(|task| Span::between(task.start, task.stop));
        (
            parent,
            Wait::new([wait.wait_start, wait.wait_ready, wait.wait_end], wait.wait_event, span),
        )
    });

    let meta_key = |row| (log.row::<Meta>(row).op_id, log.row::<Meta>(row).lg_id);
    let meta_keys = log.rows::<MetaWait>().map(|wait| (wait.after, (wait.op_id, wait.lg_id)));
    let parents = find_parents(metas, meta_key, meta_keys);
    let meta_waits = log.rows::<MetaWait>().zip(parents).map(|(wait, parent)| {
        let meta = parent.map(|row| log.row::<Meta>(row as usize));
        let span = meta.and_then(|meta| Span::between(meta.start, meta.stop));
        let times = [wait.wait_start, wait.wait_ready, wait.wait_end];
        (parent.map(|row| row + tasks as u32), Wait::new(times, wait.wait_event, span))
    });

    let mut waits: Vec<_> = task_waits.chain(meta_waits).collect();
    sort_nearly_sorted(&mut waits, |(parent, wait)| (*parent, wait.span));
    Children::new(tasks + metas, waits)
}
