//! The tables that list every task, meta task, call, wait and operation, and the totals by task.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::costs;
use crate::Profile;
use crate::analysis::{TableInputs, TableKind};
use crate::link::{Call, LinkedNode, NodeContext, Operation, Wait, Work, WorkKind};
use crate::model::{ItemId, Nanos, OpId, Span};
use crate::storage::records::{CallKind, KindTable};
use crate::table::columns::{ITEM_ID, NODE, REPAIRED};
use crate::table::{Built, Table};

/// The columns that `tasks` and `meta_tasks` share.
fn work_columns<'a>(node: &'a LinkedNode, kinds: &'static str) -> Table<'a, Work<'a>> {
    Table::<Work>::new()
        .column("id", ITEM_ID, |work| work.id)
        .column("node", NODE, |work| work.node)
        .column("kind", kinds, |work| work.kind.name())
        .column("name", "Its name", |work| node.work_name(work))
        .column("processor", "Where it ran", |work| node.processor_id(work.processor))
        .operation(node, |work| work.op)
        .times(node, |work| work.times)
        .column("running_ns", "`duration_ns` without its waits", |work| {
            work.times.span.map(|_| work.running_time(node.window))
        })
        .events(|work| [work.fevent, work.creator, work.critical])
}

pub const TASKS: TableKind =
    TableKind::by_node("tasks", "An execution of an application task.", tasks);

fn tasks(context: &NodeContext, _: &TableInputs) -> Built {
    let node = context.linked()?;
    work_columns(
        node,
        "`task`, `gpu_task`, `implicit_task`, or `external_thread`, which is not work",
    )
    .column("task_id", "The number of the task", |task| task.code)
    .column("variant_id", "The number of the implementation that ran", |task| task.variant)
    .column("variant", "That implementation's name", |task| {
        node.variant_name(task.code, task.variant)
    })
    .column("gpu_start_ns", "When its first kernel started", |task| {
        task.device.map(|span| span.start)
    })
    .column("gpu_stop_ns", "When its last kernel finished", |task| {
        task.device.map(|span| span.stop)
    })
    .column("gpu_duration_ns", "The part of that interval inside the window", |task| {
        task.device.map(|span| node.window.overlap(span))
    })
    .build(node.tasks())
}

pub const META_TASKS: TableKind = TableKind::by_node(
    "meta_tasks",
    "A task of the runtime or the profiler, or a message handler.",
    meta_tasks,
);

fn meta_tasks(context: &NodeContext, _: &TableInputs) -> Built {
    let node = context.linked()?;
    work_columns(node, "`meta`, `message` (from 24.09) or `profiler`")
        .column("sender", "The node that sent the message", |meta| meta.sender())
        .column("spawn_ns", "When it was sent, on the sender's clock", |meta| meta.spawn)
        .build(node.work().filter(|work| !work.kind.is_task()))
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
    let node = context.linked()?;
    let in_window = node.local.calls().filter(|call| node.window.keeps(call.span));
    Table::<Call>::new()
        .column("id", ITEM_ID, |call| call.id)
        .column("node", NODE, |call| call.node)
        .column("kind", "`mapper`, `runtime`, `application` or `async_effect`", |call| {
            call.kind.name()
        })
        .column("name", "Its name", |call| node.call_name(call))
        .column("processor", "Where it ran", |call| node.processor_id(call.processor))
        .column("caller", "The `id` of the task or meta task that it is part of", |call| {
            call.caller
        })
        .column("mapper", "The mapper that was called (from 24.06)", |call| node.mapper_name(call))
        .operation(node, |call| call.op)
        .span(node, |call| call.span)
        .column("repaired", REPAIRED, |call| call.disordered || call.across_wait)
        .build(in_window.map(|call| Call { op: call_op(node, &call), ..call }))
}

pub const WAITS: TableKind = TableKind::by_node("waits", "A pause in a task or meta task.", waits);

fn waits(context: &NodeContext, _: &TableInputs) -> Built {
    let node = context.linked()?;
    let owned =
        node.work().flat_map(|work| work.waits.iter().map(move |wait| (Some(work.id), wait)));
    let orphans = node.local.orphan_waits().iter().map(|wait| (None, wait));
    Table::<(Option<ItemId>, &Wait)>::new()
        .column("task", "The `id` of the task or meta task that waited", |&(task, _)| task)
        .column("node", NODE, |_| node.local.id)
        .span(node, |(_, wait)| Some(wait.span))
        .column("ready_ns", "When the awaited event fired", |(_, wait)| wait.ready)
        .column("blocked_ns", "The part of `duration_ns` before that", |(_, wait)| {
            node.window.overlap(Span::new(wait.span.start, wait.ready))
        })
        .column("event", "The awaited event (from 24.09)", |(_, wait)| wait.event)
        .column("repaired", REPAIRED, |(_, wait)| wait.repaired)
        .column(
            "source",
            "The line of the last launch before it, or of the task that waited",
            |&(task, wait)| wait_source(node, task?, wait),
        )
        .build(owned.chain(orphans).filter(|(_, wait)| node.window.keeps(Some(wait.span))))
}

pub const OPERATIONS: TableKind = TableKind::by_node(
    "operations",
    "An operation: a task, slice, index launch, copy, fill and so on.",
    operations,
);

fn operations(context: &NodeContext, _: &TableInputs) -> Built {
    let node = context.linked()?;
    Table::<Operation>::new()
        .column("op_id", "Its id", |operation| operation.id)
        .column("node", "The first node whose log mentions it", |operation| operation.node)
        .column("kind", "Legion's name for its kind", |operation| {
            Some(node.kind_name(KindTable::Operation, operation.kind?))
        })
        .column("name", "Its task's name, or else its kind", |operation| {
            node.operation_name(operation)
        })
        .column("parent_op_id", "The task that issued it", |operation| operation.parent)
        .column("launch_op_id", "For a point task or slice, its index launch", |operation| {
            operation.launch
        })
        .column(
            "source",
            "Its source line, with as little of the path as is unambiguous",
            |operation| Some(&node.strings[operation.origin?.source]),
        )
        .column("provenance", "The same with the whole path", |operation| {
            Some(&node.strings[operation.origin?.provenance])
        })
        .column(
            "stack",
            "The program's frames, the outermost first; only in a recording",
            |operation| Some(node.stack_names(operation.origin?.stack)),
        )
        .column(
            "api_function",
            "The function of cuPyNumeric's that launched it; only in a recording",
            |operation| node.strings.get(node.places().call(operation.origin?).function),
        )
        .column(
            "scope",
            "The name that the program gave with `Scope(provenance=...)`; only in a recording",
            |operation| node.strings.get(node.places().call(operation.origin?).scope),
        )
        .build(node.operations.all().filter(|operation| operation.node == node.local.id))
}

/// The executions of one task, added up: a row of `task_totals`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskTotal {
    pub name: String,
    count: u64,
    running: Nanos,
    device: Nanos,
}

/// The totals of each application task on one node.
pub fn totals_of(node: &LinkedNode) -> Vec<TaskTotal> {
    let mut totals = FxHashMap::<_, TaskTotal>::default();
    for task in node.tasks().filter(|task| task.kind != WorkKind::ExternalThread) {
        let named = || TaskTotal { name: node.work_name(&task).into(), ..TaskTotal::default() };
        let total = totals.entry((task.code, task.variant)).or_insert_with(named);
        total.count += 1;
        total.running += task.running_time(node.window);
        total.device += node.window.overlap(task.device.unwrap_or_default());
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

/// The line at which a task waited. For the top-level task, that is the line of its last launch.
fn wait_source<'a>(node: &'a LinkedNode, task: ItemId, wait: &Wait) -> Option<&'a str> {
    let Some(costs) = costs::of(node).filter(|costs| costs.thread.item == Some(task)) else {
        return node.op_source(node.work_with_id(task)?.op);
    };
    let waits = &costs.thread.waits;
    let &(span, launch) = waits.get(waits.partition_point(|&(span, _)| span < wait.span))?;
    let origin = costs.line(launch.0).origin.filter(|_| span == wait.span)?;
    Some(&node.strings[origin.source])
}

/// The operation of a call. A range of the top-level task logs none, and gets the next launch.
pub(super) fn call_op(node: &LinkedNode, call: &Call) -> Option<OpId> {
    if call.op.is_some() || call.kind != CallKind::Application {
        return call.op;
    }
    let costs = costs::of(node).filter(|costs| costs.thread.item == call.caller)?;
    costs.op_after(call.span.filter(|span| span.stop > costs.span.start)?.start)
}
