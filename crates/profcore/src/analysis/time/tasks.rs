//! Every task, meta task, call, wait and operation.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::costs;
use crate::Profile;
use crate::analysis::{TableInputs, TableKind};
use crate::link::{Call, LinkedNode, NodeContext, Operation, Wait, Work, WorkKind};
use crate::model::{ItemId, Nanos, NodeId, Span};
use crate::storage::records::{CallKind, KindTable};
use crate::table::columns::{ITEM_ID, NODE, REPAIRED};
use crate::table::{Built, Table};

fn work<'a>(run: &'a LinkedNode, kinds: &'static str) -> Table<'a, Work<'a>> {
    Table::<Work>::new()
        .column("id", ITEM_ID, |work| work.id)
        .column("node", NODE, |work| work.node)
        .column("kind", kinds, |work| work.kind.name())
        .column("name", "Its name", |work| run.work_name(work))
        .column("processor", "Where it ran", |work| run.processor_id(work.processor))
        .operation(run, |work| work.op)
        .times(run, |work| work.times)
        .column("running_ns", "`duration_ns` without its waits", |work| {
            work.times.span.map(|_| work.running_time(run.window))
        })
        .events(|work| [work.fevent, work.creator, work.critical])
}

pub const TASKS: TableKind =
    TableKind::by_node("tasks", "An execution of an application task.", tasks);

fn tasks(context: &NodeContext, _: &TableInputs) -> Built {
    let run = context.linked()?;
    work(run, "`task`, `gpu_task`, `implicit_task`, or `external_thread`, which is not work")
        .column("task_id", "The number of the task", |task| task.code)
        .column("variant_id", "The number of the implementation that ran", |task| task.variant)
        .column("variant", "That implementation's name", |task| {
            run.variant_name(task.code, task.variant)
        })
        .column("gpu_start_ns", "When its first kernel started", |task| {
            task.device.map(|span| span.start)
        })
        .column("gpu_stop_ns", "When its last kernel finished", |task| {
            task.device.map(|span| span.stop)
        })
        .column("gpu_duration_ns", "The part of that interval inside the window", |task| {
            task.device.map(|span| run.window.overlap(span))
        })
        .build(run.tasks())
}

pub const META_TASKS: TableKind = TableKind::by_node(
    "meta_tasks",
    "A task of the runtime or the profiler, or a message handler.",
    meta_tasks,
);

fn meta_tasks(context: &NodeContext, _: &TableInputs) -> Built {
    let run = context.linked()?;
    work(run, "`meta`, `message` (from 24.09) or `profiler`")
        .column("sender", "The node that sent the message", |meta| meta.sender())
        .column("spawn_ns", "When it was sent, on the sender's clock", |meta| meta.spawn)
        .build(run.work().filter(|work| !work.kind.is_task()))
}

pub const TASK_TOTALS: TableKind =
    TableKind::whole("task_totals", "An application task, with its executions added up.", totals);

fn totals(profile: &Profile) -> Built {
    Table::<&TaskTotal>::new()
        .column("name", "The task's name", |total| total.name.clone())
        .column("count", "How often it ran", |total| total.count)
        .column("running_ns", "How long it held its processors, nested calls included", |total| {
            total.running
        })
        .column("gpu_duration_ns", "How long its kernels took", |total| total.device)
        .build(&profile.task_totals)
}

pub const CALLS: TableKind = TableKind::by_node(
    "calls",
    "A mapper call, a runtime call or a range that the application named.",
    calls,
);

fn calls(context: &NodeContext, _: &TableInputs) -> Built {
    let run = context.linked()?;
    Table::<Call>::new()
        .column("id", ITEM_ID, |call| call.id)
        .column("node", NODE, |call| call.node)
        .column("kind", "`mapper`, `runtime`, `application` or `async_effect`", |call| {
            call.kind.name()
        })
        .column("name", "Its name", |call| run.call_name(call))
        .column("processor", "Where it ran", |call| run.processor_id(call.processor))
        .column("caller", "The `id` of the task or meta task that it is part of", |call| {
            call.caller
        })
        .column("mapper", "The mapper that was called (from 24.06)", |call| run.mapper_name(call))
        .operation(run, |call| call.op)
        .span(run, |call| call.span)
        .column("repaired", REPAIRED, |call| call.disordered || call.across_wait)
        .build(
            run.local
                .calls()
                .filter(|call| run.window.keeps(call.span))
                .map(|call| with_op(run, call)),
        )
}

pub const WAITS: TableKind = TableKind::by_node("waits", "A pause in a task or meta task.", waits);

fn waits(context: &NodeContext, _: &TableInputs) -> Built {
    let run = context.linked()?;
    let owned = run
        .work()
        .flat_map(|work| work.waits.iter().map(move |wait| (work.node, Some(work.id), wait)));
    let orphans = run.local.orphan_waits().iter().map(|wait| (run.local.id, None, wait));
    let overlap = |start, stop| run.window.overlap(Span::new(start, stop));
    Table::<(NodeId, Option<ItemId>, &Wait)>::new()
        .column("task", "The `id` of the task or meta task that waited", |row| row.1)
        .column("node", NODE, |row| row.0)
        .span(run, |row| Some(row.2.span))
        .column("ready_ns", "When the awaited event fired", |row| row.2.ready)
        .column("blocked_ns", "The part of `duration_ns` before that", |row| {
            overlap(row.2.span.start, row.2.ready)
        })
        .column("event", "The awaited event (from 24.09)", |row| row.2.event)
        .column("repaired", REPAIRED, |row| row.2.repaired)
        .column(
            "source",
            "The line of the last launch before it, or of the task that waited",
            |row| wait_source(run, row.1?, row.2),
        )
        .build(owned.chain(orphans).filter(|row| run.window.keeps(Some(row.2.span))))
}

pub const OPERATIONS: TableKind = TableKind::by_node(
    "operations",
    "An operation: a task, slice, index launch, copy, fill and so on.",
    operations,
);

fn operations(context: &NodeContext, _: &TableInputs) -> Built {
    let run = context.linked()?;
    Table::<&Operation>::new()
        .column("op_id", "Its id", |operation| operation.id)
        .column("node", "The first node whose log mentions it", |operation| operation.node)
        .column("kind", "Legion's name for its kind", |operation| {
            Some(run.kind_name(KindTable::Operation, operation.kind?))
        })
        .column("name", "Its task's name, or else its kind", |operation| {
            run.operation_name(operation)
        })
        .column("parent_op_id", "The task that issued it", |operation| operation.parent)
        .column("launch_op_id", "For a point task or slice, its index launch", |operation| {
            operation.launch
        })
        .column(
            "source",
            "Its source line, with as little of the path as is unambiguous",
            |operation| Some(&run.strings[operation.origin?.source]),
        )
        .column("provenance", "The same with the whole path", |operation| {
            Some(&run.strings[operation.origin?.provenance])
        })
        .build(run.operations.all().iter().filter(|operation| operation.node == run.local.id))
}

/// The executions of one task, added up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskTotal {
    /// The task's name.
    name: String,
    /// How often it ran.
    count: u64,
    /// How long it held its processors.
    running: Nanos,
    /// How long its kernels took.
    device: Nanos,
}

/// The totals of each application task on one node.
pub fn totals_of(run: &LinkedNode) -> Vec<TaskTotal> {
    let mut totals = FxHashMap::<_, TaskTotal>::default();
    for task in run.tasks().filter(|task| task.kind != WorkKind::ExternalThread) {
        let named = || TaskTotal { name: run.work_name(&task).into(), ..TaskTotal::default() };
        let total = totals.entry((task.code, task.variant)).or_insert_with(named);
        total.count += 1;
        total.running += task.running_time(run.window);
        total.device += run.window.overlap(task.device.unwrap_or_default());
    }
    totals.into_values().collect()
}

/// The totals of all nodes. The longest on host or device comes first.
pub fn reduce(nodes: Vec<Vec<TaskTotal>>) -> Vec<TaskTotal> {
    let mut totals = FxHashMap::<_, TaskTotal>::default();
    for part in nodes.into_iter().flatten() {
        let total = totals.entry(part.name).or_default();
        total.count += part.count;
        total.running += part.running;
        total.device += part.device;
    }
    let mut totals: Vec<_> =
        totals.into_iter().map(|(name, total)| TaskTotal { name, ..total }).collect();
    totals.sort_by(|a, b| {
        (b.running.max(b.device), &a.name).cmp(&(a.running.max(a.device), &b.name))
    });
    totals
}

fn wait_source<'a>(run: &'a LinkedNode, task: ItemId, wait: &Wait) -> Option<&'a str> {
    let Some(costs) = costs::of(run).filter(|costs| costs.thread.item == Some(task)) else {
        return run.op_source(run.work_with_id(task)?.op);
    };
    let waits = &costs.thread.waits;
    let &(_, launch) = waits
        .get(waits.partition_point(|known| known.0 < wait.span))
        .filter(|known| known.0 == wait.span)?;
    Some(&run.strings[costs.line(launch.0).origin?.source])
}

/// A call, with the launch that it leads to if it is a range of the top-level task.
pub(super) fn with_op(run: &LinkedNode, call: Call) -> Call {
    let launch = || {
        let costs = costs::of(run).filter(|costs| costs.thread.item == call.caller)?;
        costs.op_after(call.span.filter(|span| span.stop > costs.span.start)?.start)
    };
    if call.kind == CallKind::Application {
        Call { op: call.op.or_else(launch), ..call }
    } else {
        call
    }
}
